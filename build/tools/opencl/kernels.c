// The peer's side of the three large kernels of tests/bench, with the same work, inputs and shapes. It times one after
// a first run, checks its result, and prints a line in Go's benchmark format.
//
// usage: kernels vecadd|nv12_to_rgb|matmul
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static const char *source =
    "kernel void vecadd(global const float *a, global const float *b, global float *c, int n) {\n"
    "  int i = get_global_id(0);\n"
    "  if (i < n) c[i] = a[i] + b[i];\n"
    "}\n"
    "uchar sat8(int v) { return clamp(v >> 8, 0, 255); }\n"
    "kernel void nv12_to_rgb(global const uchar *restrict luma, global const uchar *restrict chroma,\n"
    "                        global uchar *restrict rgb, int w, int h, int pitch) {\n"
    "  int x = get_global_id(0), y = get_global_id(1);\n"
    "  if (x >= w || y >= h) return;\n"
    "  global const uchar *uv = chroma + (y >> 1) * pitch + (x & ~1);\n"
    "  int l = 298 * (luma[y * pitch + x] - 16) + 128, u = uv[0] - 128, v = uv[1] - 128;\n"
    "  global uchar *p = rgb + 3 * (y * w + x);\n"
    "  p[0] = sat8(l + 409 * v);\n"
    "  p[1] = sat8(l - 100 * u - 208 * v);\n"
    "  p[2] = sat8(l + 516 * u);\n"
    "}\n"
    "kernel void matmul(global const float *A, global const float *B, global float *C, int m, int n, int k) {\n"
    "  local float ta[16][16], tb[16][16];\n"
    "  int tx = get_local_id(0), ty = get_local_id(1), col = get_global_id(0), row = get_global_id(1);\n"
    "  float sum = 0.0f;\n"
    "  for (int base = 0; base < k; base += 16) {\n"
    "    ta[ty][tx] = (row < m && base + tx < k) ? A[row * k + base + tx] : 0.0f;\n"
    "    tb[ty][tx] = (col < n && base + ty < k) ? B[(base + ty) * n + col] : 0.0f;\n"
    "    barrier(CLK_LOCAL_MEM_FENCE);\n"
    "    for (int j = 0; j < 16; j++) sum += ta[ty][j] * tb[j][tx];\n"
    "    barrier(CLK_LOCAL_MEM_FENCE);\n"
    "  }\n"
    "  if (row < m && col < n) C[row * n + col] = sum;\n"
    "}\n";

// job is a kernel with two inputs, an output and then some numbers.
struct job {
  void *in[2], *want;
  size_t bytes[3], global[2], block[2];
  cl_int numbers[3];
  int count, runs;
};

static void check(cl_int status, const char *what) {
  if (status != CL_SUCCESS) {
    fprintf(stderr, "%s: error %d\n", what, status);
    exit(1);
  }
}

static double now(clockid_t clock) {
  struct timespec t;
  clock_gettime(clock, &t);
  return t.tv_sec * 1e9 + t.tv_nsec;
}

static unsigned char small(unsigned i) { return (i + 1) * 2654435761u >> 24; }

static float *floats(int n, int limit) {
  float *values = malloc(4 * n);
  for (int i = 0; i < n; i++) values[i] = small(i) % limit;
  return values;
}

static struct job vecadd(void) {
  enum { n = 1000000 };
  float *a = floats(n, 256), *b = floats(n, 256), *c = malloc(4 * n);
  for (int i = 0; i < n; i++) c[i] = a[i] + b[i];
  return (struct job){{a, b}, c, {4 * n, 4 * n, 4 * n}, {(n + 255) / 256 * 256, 1}, {256, 1}, {n}, 1, 100};
}

static unsigned char saturate(int v) { return v < 0 ? 0 : v > 65535 ? 255 : v >> 8; }

static struct job nv12_to_rgb(void) {
  enum { w = 1920, h = 1080 };
  unsigned char *luma = malloc(w * h * 3 / 2), *chroma = luma + w * h, *rgb = malloc(3 * w * h);
  for (int i = 0; i < w * h * 3 / 2; i++) luma[i] = small(i);
  for (int i = 0; i < w * h; i++) {
    unsigned char *uv = chroma + i / w / 2 * w + (i % w & ~1);
    int l = 298 * (luma[i] - 16) + 128, u = uv[0] - 128, v = uv[1] - 128;
    rgb[3 * i] = saturate(l + 409 * v), rgb[3 * i + 1] = saturate(l - 100 * u - 208 * v), rgb[3 * i + 2] = saturate(l + 516 * u);
  }
  return (struct job){{luma, chroma}, rgb, {w * h, w * h / 2, 3 * w * h}, {w, (h + 15) / 16 * 16}, {16, 16}, {w, h, w}, 3, 20};
}

static struct job matmul(void) {
  enum { n = 512 };
  float *a = floats(n * n, 16), *b = floats(n * n, 256), *c = calloc(n * n, 4);
  for (int i = 0; i < n * n; i++)
    for (int j = 0; j < n; j++) c[i / n * n + j] += a[i] * b[i % n * n + j];
  return (struct job){{a, b}, c, {4 * n * n, 4 * n * n, 4 * n * n}, {n, n}, {16, 16}, {n, n, n}, 3, 3};
}

int main(int argc, char **argv) {
  const char *name = argc == 2 ? argv[1] : "";
  struct job job = !strcmp(name, "vecadd") ? vecadd() : !strcmp(name, "matmul") ? matmul() : nv12_to_rgb();

  cl_platform_id platform;
  cl_device_id device;
  cl_int status;
  check(clGetPlatformIDs(1, &platform, NULL), "platform");
  check(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL), "device");
  cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, &status);
  check(status, "context");
  cl_command_queue queue = clCreateCommandQueue(context, device, 0, &status);
  check(status, "queue");
  cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, &status);
  check(status, "program");
  check(clBuildProgram(program, 1, &device, "", NULL, NULL), "build");
  cl_kernel kernel = clCreateKernel(program, name, &status);
  check(status, "kernel");
  cl_mem buffers[3];
  for (int i = 0; i < 3; i++) {
    buffers[i] = clCreateBuffer(context, i < 2 ? CL_MEM_COPY_HOST_PTR : 0, job.bytes[i], i < 2 ? job.in[i] : NULL, &status);
    check(status | clSetKernelArg(kernel, i, sizeof *buffers, &buffers[i]), "buffer");
  }
  for (int i = 0; i < job.count; i++) check(clSetKernelArg(kernel, 3 + i, sizeof *job.numbers, &job.numbers[i]), "number");

  double start = 0, used = 0;
  for (int run = -1; run < job.runs; run++) {
    if (run == 0) start = now(CLOCK_MONOTONIC), used = now(CLOCK_PROCESS_CPUTIME_ID);
    check(clEnqueueNDRangeKernel(queue, kernel, 2, NULL, job.global, job.block, 0, NULL, NULL), "launch");
    check(clFinish(queue), "finish");
  }
  printf("BenchmarkKernel %d %f ns/op %f cpu-ns/op\n", job.runs, (now(CLOCK_MONOTONIC) - start) / job.runs,
         (now(CLOCK_PROCESS_CPUTIME_ID) - used) / job.runs);

  void *got = malloc(job.bytes[2]);
  check(clEnqueueReadBuffer(queue, buffers[2], CL_TRUE, 0, job.bytes[2], got, 0, NULL, NULL), "read");
  check(memcmp(got, job.want, job.bytes[2]) != 0, "a wrong result");
  return 0;
}
