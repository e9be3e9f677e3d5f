// CUB's radix sort and scan. Its device-wide calls are host code, so these kernels run the agents that those calls
// launch, with tiles of about the size that they choose.
#include <cub/block/block_load.cuh>  // the first agent needs it, and does not say so
#include <cub/agent/agent_radix_sort_onesweep.cuh>
#include <cub/agent/agent_scan.cuh>
#include <cub/block/block_radix_sort.cuh>

using namespace cub;

// One pass over 8 bits, with 256 threads and 16 keys each. starts has the first place of each digit, and scratch zeros.
extern "C" __global__ void __launch_bounds__(256) sort_pass(const unsigned *in, unsigned *out, const int *starts, int *scratch, int n, int bit) {
  using Policy = AgentRadixSortOnesweepPolicy<256, 16, unsigned, 1, RADIX_RANK_MATCH_EARLY_COUNTS_ANY, BLOCK_SCAN_WARP_SCANS, RADIX_SORT_STORE_DIRECT, 8>;
  using Agent = AgentRadixSortOnesweep<Policy, false, unsigned, NullType, int, int>;
  __shared__ Agent::TempStorage storage;
  Agent(storage, scratch + 256, scratch, nullptr, starts, out, in, nullptr, nullptr, n, bit, 8).Process();
}

// Each block of 128 threads sorts 1,024 keys.
extern "C" __global__ void __launch_bounds__(128) sort_tiles(const unsigned *in, unsigned *out) {
  using Sort = BlockRadixSort<unsigned, 128, 8>;
  __shared__ Sort::TempStorage storage;
  unsigned keys[8];
  LoadDirectBlocked(threadIdx.x, in + blockIdx.x * 1024, keys);
  Sort(storage).Sort(keys);
  StoreDirectBlocked(threadIdx.x, out + blockIdx.x * 1024, keys);
}

__device__ ScanTileState<unsigned> tileState(void *scratch, int bytes) {
  ScanTileState<unsigned> state;
  state.Init(gridDim.x, scratch, bytes);
  return state;
}

// These two take the same grid, with 128 threads and 12 values each.
extern "C" __global__ void prepare_scan(void *scratch, int bytes) { tileState(scratch, bytes).InitializeStatus(gridDim.x); }

extern "C" __global__ void __launch_bounds__(128) scan(unsigned *in, unsigned *out, void *scratch, int bytes, int n) {
  using Policy = AgentScanPolicy<128, 12, unsigned, BLOCK_LOAD_WARP_TRANSPOSE, LOAD_DEFAULT, BLOCK_STORE_WARP_TRANSPOSE, BLOCK_SCAN_WARP_SCANS>;
  using Agent = AgentScan<Policy, unsigned *, unsigned *, Sum, NullType, int, unsigned>;
  __shared__ Agent::TempStorage storage;
  auto state = tileState(scratch, bytes);
  Agent(storage, in, out, Sum(), NullType()).ConsumeRange(n, state, 0);
}
