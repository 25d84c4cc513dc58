// Kernels that are compiled rightly, and that a replay could misjudge or disturb. What it prints never changes.
#include <cooperative_groups.h>
#include <cstdio>
#include <thread>

constexpr int N = 4096;
#define I (blockIdx.x * blockDim.x + threadIdx.x)

__global__ void fill(int* x) { x[I] = I; }
__global__ void shared_race(const int* x, int* out) {
  __shared__ int tile[256];
  tile[threadIdx.x] = x[I];
  out[I] = tile[255 - threadIdx.x];
}
__global__ void global_race(int* out) { out[I % 64] += I; }
__global__ void last_writer(int* out) { out[0] = I; }
__global__ void warp_without_sync(const int* x, int* out) {
  __shared__ int tile[64];
  tile[threadIdx.x] = x[threadIdx.x], tile[threadIdx.x + 32] = 0;
  __syncwarp();
  for (int step = 16; step; step /= 2) tile[threadIdx.x] += tile[threadIdx.x + step];
  out[threadIdx.x] = tile[threadIdx.x];
}
__global__ void unset_shared(int* out, int never) {
  __shared__ int tile[256];
  if (never) tile[threadIdx.x] = 1;
  __syncthreads();
  out[I] = tile[threadIdx.x];
}
__global__ void unset_local(const int* x, int* out, int count) {
  int values[64];
  for (int i = 0; i < count; i++) values[i] = x[i];
  out[I] = values[x[I] % 64];
}
__global__ void tickets(int* counter, int* out) { out[I] = atomicAdd(counter, 1); }
__global__ void approximate(const int* x, float* out) {
  out[I] = __fdividef(__sinf(x[I]), x[I] + 3.f) + rsqrtf(x[I] + 1.f) * __expf(x[I] * -1e-3f);
}
__global__ void passes_nans(float* out) {
  out[I] = out[I] > 0 ? out[I] : -out[I];
}
__global__ void histogram(const int* x, int* bins) { atomicAdd(&bins[x[I] % 16], 1); }
__global__ void prints() { printf("once\n"); }
template <int Which> __global__ void add(int* x) { x[I] += Which; }
__global__ void waits(volatile int* flag, int* x) {
  while (!*flag) continue;
  x[I] += 1;
}
__global__ void releases(volatile int* flag) { *flag = 1; }
__global__ void cooperates(int* x) {
  int mirrored = x[N - 1 - I];
  cooperative_groups::this_grid().sync();
  x[I] = mirrored;
}

int* zeros() {
  int* x;
  cudaMalloc(&x, N * sizeof *x);
  cudaMemset(x, 0, N * sizeof *x);
  return x;
}
void show(const char* what, const int* x) {
  static int values[N];
  if (cudaDeviceSynchronize() || cudaMemcpy(values, x, sizeof values, cudaMemcpyDefault)) exit(2);
  unsigned sum = 0;
  for (int value : values) sum = sum * 31 + value;
  printf("%s %x\n", what, sum);
}

int main() {
  int *x = zeros(), *scratch = zeros(), *bins = zeros(), *managed, *pinned, *pooled;
  fill<<<16, 256>>>(x);
  shared_race<<<16, 256>>>(x, scratch);
  global_race<<<16, 256>>>(scratch);
  last_writer<<<16, 256>>>(scratch);
  warp_without_sync<<<1, 32>>>(x, scratch);
  unset_shared<<<16, 256>>>(scratch, 0);
  unset_local<<<16, 256>>>(x, scratch, 8);
  tickets<<<16, 256>>>(zeros(), scratch);
  approximate<<<16, 256>>>(x, (float*)scratch);
  cudaMemset(scratch, 0xff, N * sizeof(int));
  cudaMemset2D(scratch, sizeof(int), 0x12, 1, N);
  passes_nans<<<16, 256>>>((float*)scratch);
  histogram<<<16, 256>>>(x, bins);
  prints<<<1, 1>>>();
  show("histogram", bins);

  cudaStream_t first, second;
  for (auto stream : {&first, &second}) cudaStreamCreateWithFlags(stream, cudaStreamNonBlocking);
  cudaMallocManaged(&managed, N * sizeof(int));
  cudaMallocHost(&pinned, N * sizeof(int));
  cudaMallocAsync(&pooled, N * sizeof(int), first);
  for (int* each : {managed, pinned, pooled}) cudaMemsetAsync(each, 0, N * sizeof(int), first);
  add<1><<<16, 256, 0, first>>>(managed);
  add<2><<<16, 256, 0, first>>>(pinned);
  add<3><<<16, 256, 0, first>>>(pooled);
  show("managed", managed), show("pinned", pinned), show("pooled", pooled);

  cudaGraph_t graph;
  cudaGraphExec_t ready;
  cudaStreamBeginCapture(first, cudaStreamCaptureModeGlobal);
  add<4><<<16, 256, 0, first>>>(x);
  cudaStreamEndCapture(first, &graph);
  cudaGraphInstantiate(&ready, graph, 0);
  cudaGraphLaunch(ready, first);
  show("graph", x);

  // Loading a kernel waits for the GPU, so this one is loaded beforehand.
  cudaFuncAttributes unused;
  cudaFuncGetAttributes(&unused, releases);
  int* flag = zeros();
  cudaDeviceSynchronize();
  waits<<<16, 256, 0, first>>>(flag, x);
  releases<<<1, 1, 0, second>>>(flag);
  show("waiting", x);

  void* arguments[] = {&x};
  cudaLaunchCooperativeKernel((void*)cooperates, 16, 256, arguments);
  show("cooperative", x);

  std::thread other([&] { for (int i = 0; i < 2000; i++) add<5><<<16, 256, 0, second>>>(bins); });
  for (int i = 0; i < 2000; i++) add<6><<<16, 256, 0, first>>>(x);
  other.join();
  show("one thread", x), show("the other", bins);
  return 3;
}
