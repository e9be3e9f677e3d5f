// CUTLASS's float GEMMs that use no tensor core: c = a * b, all row-major and n square.
#include <cutlass/gemm/device/gemm.h>

using namespace cutlass;
using Rows = layout::RowMajor;

// The host would build the parameters. Here each thread does, which costs little beside its share of the product.
template <typename Device> __device__ void multiply(float *a, float *b, float *c, int n) {
  using Gemm = typename Device::GemmKernel;
  static_assert(Gemm::kThreadCount == 256 && Gemm::Mma::Shape::kM == 128 && Gemm::Mma::Shape::kN == 128, "the benchmark launches this shape");
  __shared__ typename Gemm::SharedStorage storage;
  typename Gemm::Params params({n, n, n}, {n / 128, n / 128, 1}, {a, n}, {b, n}, {c, n}, {c, n}, {1.0f, 0.0f});
  Gemm()(params, storage);
}

// The default one loads its tiles through registers.
using Plain = gemm::device::Gemm<float, Rows, float, Rows, float, Rows>;
extern "C" __global__ void __launch_bounds__(256) plain(float *a, float *b, float *c, int n) { multiply<Plain>(a, b, c, n); }

// Ampere's has four tiles on their way at once, with cp.async.
using Ampere = gemm::device::Gemm<float, Rows, float, Rows, float, Rows, float, arch::OpClassSimt, arch::Sm80, Plain::ThreadblockShape,
                                  Plain::WarpShape, Plain::InstructionShape, Plain::EpilogueOutputOp, Plain::ThreadblockSwizzle, 4>;
extern "C" __global__ void __launch_bounds__(256) ampere(float *a, float *b, float *c, int n) { multiply<Ampere>(a, b, c, n); }
