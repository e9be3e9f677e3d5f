struct Track {
  float position, velocity;
};

// advance predicts where each track will be after so many seconds. With mirrored, the threads take the tracks in the
// opposite order, so that another part of the GPU computes each one.
__global__ void advance(const Track *tracks, float *positions, int count, float seconds, bool mirrored) {
  int thread = blockIdx.x * blockDim.x + threadIdx.x;
  if (thread >= count)
    return;
  int i = mirrored ? count - 1 - thread : thread;
  positions[i] = tracks[i].position + seconds * tracks[i].velocity;
}
