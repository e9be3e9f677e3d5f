extern "C" __global__ void brighten(unsigned char *pixels, int n, int amount) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) pixels[i] = min(pixels[i] + amount, 255);
}
