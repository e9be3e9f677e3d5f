// cuRAND's MRG32k3a. Each thread skips ahead to its own subsequence, which is work on doubles, and draws from there.
#include <curand_kernel.h>

extern "C" __global__ void draw(double *out, int count) {
  int thread = blockIdx.x * blockDim.x + threadIdx.x, threads = gridDim.x * blockDim.x;
  curandStateMRG32k3a state;
  curand_init(0, thread, 0, &state);
  for (int i = 0; i < count; i++) out[i * threads + thread] = curand_uniform_double(&state);
}
