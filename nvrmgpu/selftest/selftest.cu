// The self-test's kernel. answers.go computes the same on the CPU, and survey.go reads the reports.
//
// Every block does the same work with the same data, and takes all the shared memory that a block can have, so that it
// has an SM to itself. Each thread boils the results of a unit down to one signature. No step rounds in a way that IEEE
// 754 leaves open, so there is one right answer on any GPU.
#include <cuda_fp16.h>
#include <mma.h>

using namespace nvcuda;
typedef unsigned word;

constexpr int threads = 128; // a warp for each of an SM's four partitions
constexpr int rounds = 8;
constexpr int side = 16, elements = side * side, tensorRounds = 2;

// The rows of a block's report, each with a word for every thread.
enum { Place, Seal, Integer, Shared, Float, Tensor, rows };

// next steps a generator, and returns a number in which every bit depends on all of its state.
__device__ word next(word &state) {
  state = state * 0x2C9277B5 + 0xAC564B05;
  word x = (state ^ state >> 15) * 0x85EBCA6B;
  return x ^ x >> 13;
}

// fold adds a result to a signature. One wrong result always changes it.
__device__ void fold(word &signature, word result) { signature = __funnelshift_l(signature, signature, 5) * 0x9E3779B1 + result; }

__device__ word smid() {
  word id;
  asm volatile("mov.u32 %0, %%smid;" : "=r"(id)::"memory");
  return id;
}

__device__ word testIntegers(word state) {
  word signature = state;
#pragma unroll 1
  for (int i = 0; i < rounds; i++) {
    word a = next(state), b = next(state);
    fold(signature, __umulhi(a, b));
    fold(signature, min(a, b) - (a & ~b));
    fold(signature, __funnelshift_r(a, b, state) + __popc(a) + __clz(b));
    fold(signature, __brev(a) ^ __byte_perm(a, b, 0x2704));
    fold(signature, __dp4a(a, b, state));
  }
  return signature;
}

__device__ uint4 pattern(word seed, word index) {
  word x = seed + index * 0x9E3779B1;
  return {x, x * 3, x * 5, x * 7};
}

__device__ word difference(uint4 a, uint4 b) { return (a.x ^ b.x) | (a.y ^ b.y) | (a.z ^ b.z) | (a.w ^ b.w); }
__device__ uint4 inverse(uint4 a) { return {~a.x, ~a.y, ~a.z, ~a.w}; }

// testShared writes every bit as 0 and as 1, and has another warp read it. It returns the bits that were wrong.
__device__ word testShared(uint4 *cells, int count, word seed) {
  word wrong = 0;
#pragma unroll 1
  for (int i = threadIdx.x; i < count; i += threads)
    cells[i] = pattern(seed, i);
  __syncthreads();
#pragma unroll 1
  for (int i = threads - 1 - threadIdx.x; i < count; i += threads) {
    wrong |= difference(cells[i], pattern(seed, i));
    cells[i] = inverse(pattern(seed, i));
  }
  __syncthreads();
#pragma unroll 1
  for (int i = threadIdx.x; i < count; i += threads)
    wrong |= difference(cells[i], inverse(pattern(seed, i)));
  return wrong;
}

// The operands have any sign and fraction, and a magnitude from 0.5 up to 8, so that every bit of a result varies.
__device__ float toSingle(word x) { return __uint_as_float((x & 0x81FFFFFF) + 0x3F000000); }
__device__ double toDouble(word high, word low) { return __hiloint2double((high & 0x803FFFFF) + 0x3FE00000, low); }

// The low five bits of each half of x, as numbers. From 1024 on, the bits of a half count in steps of one.
constexpr word bothAre1024 = 0x64006400;
__device__ __half2 toHalves(word bits) { return reinterpret_cast<__half2 &>(bits); }
__device__ __half2 smallHalves(word x) { return __hsub2(toHalves(x & 0x001F001F | bothAre1024), toHalves(bothAre1024)); }

__device__ word testFloats(word state) {
  word signature = state;
#pragma unroll 1
  for (int i = 0; i < rounds; i++) {
    word x = next(state), y = next(state), z = next(state);
    float a = toSingle(x), b = toSingle(y), c = toSingle(z);
    fold(signature, __float_as_uint(__fadd_rn(a, b)));
    fold(signature, __float_as_uint(__fmul_rn(b, c)));
    fold(signature, __float_as_uint(__fmaf_rn(a, b, c)));
    double d = __dmul_rn(__dadd_rn(toDouble(x, y), toDouble(y, z)), toDouble(z, x));
    fold(signature, __double2loint(d));
    fold(signature, __double2hiint(d));
    __half2 h = __hfma2(smallHalves(x), smallHalves(y), toHalves(bothAre1024));
    fold(signature, reinterpret_cast<word &>(h));
  }
  return signature;
}

// The matrices go through shared memory, since which thread holds which element differs from chip to chip.
struct Matrices {
  __half halves[2][elements];
  signed char bytes[2][elements];
  float floatAddend[elements], floatSums[threads / 32][elements];
  int intAddend[elements], intSums[threads / 32][elements];
};

template <typename Factor, typename Sum> __device__ void multiply(Sum *sums, Factor (*factors)[elements], Sum *addend) {
  wmma::fragment<wmma::matrix_a, side, side, side, Factor, wmma::row_major> a;
  wmma::fragment<wmma::matrix_b, side, side, side, Factor, wmma::col_major> b;
  wmma::fragment<wmma::accumulator, side, side, side, Sum> c;
  wmma::load_matrix_sync(a, factors[0], side);
  wmma::load_matrix_sync(b, factors[1], side);
  wmma::load_matrix_sync(c, addend, side, wmma::mem_row_major);
  wmma::mma_sync(c, a, b, c);
  wmma::store_matrix_sync(sums, c, side, wmma::mem_row_major);
}

// testTensors has every warp compute the same products, of halves and of bytes. The tensor cores' rounding and order of
// summing are not specified, so all the numbers are whole, and no sum of any of them reaches 2^23 as a float or
// overflows as an int.
__device__ word testTensors(Matrices &m, word state) {
  word signature = state;
  int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
#pragma unroll 1
  for (int round = 0; round < tensorRounds; round++) {
    __syncthreads();
    word four = next(state); // each thread gives four of the two factors' elements
    auto element = [=](int i) { return __int2half_rn((signed char)(four >> 8 * i)); };
    reinterpret_cast<word *>(m.bytes)[threadIdx.x] = four;
    reinterpret_cast<__half2 *>(m.halves)[2 * threadIdx.x] = __halves2half2(element(0), element(1));
    reinterpret_cast<__half2 *>(m.halves)[2 * threadIdx.x + 1] = __halves2half2(element(2), element(3));
#pragma unroll 1
    for (int i = threadIdx.x; i < elements; i += threads) {
      int addend = next(state);
      m.floatAddend[i] = addend >> 9;
      m.intAddend[i] = addend >> 1;
    }
    __syncthreads();
    multiply(m.floatSums[warp], m.halves, m.floatAddend);
    multiply(m.intSums[warp], m.bytes, m.intAddend);
    __syncthreads();
#pragma unroll 1
    for (int i = lane; i < elements; i += 32) {
      fold(signature, __float_as_uint(m.floatSums[warp][i] + 0.0f)); // which makes a zero positive
      fold(signature, m.intSums[warp][i]);
    }
  }
  return signature;
}

// zero and ones are what their names say, which the compiler must not know. lingering is in microseconds.
extern "C" __global__ void __launch_bounds__(threads)
    selftest(word (*reports)[rows][threads], word seed, int sharedBytes, int lingering, word zero, word ones) {
  extern __shared__ __align__(128) uint4 cells[];
  word start = smid(), t = threadIdx.x;

  // A thread whose integer unit has a stuck bit would compute wrong addresses, and could spoil any memory. So it leaves
  // at once. The rest of its block only says where it ran, and the missing signatures tell the rest.
  bool stuck = t * zero != 0 || (t ^ seed) * zero + ones != ~0u;
  bool anyStuck = __syncthreads_or(stuck);
  if (stuck)
    return;
  word(*report)[threads] = reports[blockIdx.x];
  if (!anyStuck) {
    word state = seed + t * 0x9E3779B1;
    report[Integer][t] = testIntegers(state);
    report[Shared][t] = seed ^ testShared(cells, sharedBytes / sizeof(uint4), seed);
    report[Float][t] = testFloats(state + 1);
    report[Tensor][t] = testTensors(reinterpret_cast<Matrices &>(*cells), state + 2);
#pragma unroll 1
    for (int i = 0; i < lingering; i++)
      __nanosleep(1000);
  }
  // A block that is interrupted may go on on another SM.
  word place = start | smid() << 16;
  report[Place][t] = place;
  report[Seal][t] = place ^ seed;
}
