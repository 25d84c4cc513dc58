// A tiled product, with one fault for each value of `fault`. A plain run gives the right numbers with most of them.
#include <gpudoctor.h>

enum Fault { kNone, kNoBarrier, kReadsPastInput, kReadsUnset, kDivergentBarrier, kOverflows };
const int kTile = 4;

GD_CPU_KERNEL(product) {
  const int fault = call.config("fault"), n = call.in(0).dim(0);
  const float *a = call.in(0).data<float>(), *b = call.in(1).data<float>();
  for (int at = 0; at < n * n; ++at) {
    float sum = 0;
    for (int k = 0; k < n; ++k) sum += a[at / n * n + k] * b[k * n + at % n];
    call.out(0).data<float>()[at] = sum;
  }
  volatile float ignored = fault == kReadsPastInput ? a[n * n] : 0;  // cpu reads-past-input
  volatile int count = 2147483647;
  if (fault == kOverflows) count = count + 1;  // cpu overflows
}

#ifdef __CUDACC__
template <int kFault> __global__ void tiles(const float* a, const float* b, float* c, const float* unset, int n) {
  __shared__ float left[kTile][kTile], right[kTile][kTile];
  const int x = threadIdx.x, y = threadIdx.y, row = blockIdx.y * kTile + y, column = blockIdx.x * kTile + x;
  float sum = 0;
  for (int start = 0; start < n; start += kTile) {
    // What is read past the end is multiplied by a zero.
    const bool in_a = row < n && (start + x < n || kFault == kReadsPastInput);
    left[y][x] = in_a ? a[row * n + start + x] : 0;  // gpu reads-past-input, gpu no-barrier
    right[y][x] = column < n && start + y < n ? b[(start + y) * n + column] : 0;
    __syncthreads();
    for (int k = 0; k < kTile; ++k) sum += left[y][k] * right[k][x];
    if (kFault != kNoBarrier) __syncthreads();
  }
  if (kFault == kReadsUnset && __float_as_int(*unset) == 0x12345) sum = 0;  // gpu reads-unset
  if (row < n && column < n) c[row * n + column] = sum;
}

__global__ void half_waits(volatile float* scratch) {
  if (threadIdx.x % 2) {
    __syncthreads();  // gpu divergent-barrier
  } else {
    scratch[threadIdx.x] = 1;
    __syncthreads();  // gpu divergent-barrier
    scratch[threadIdx.x] = 2;
  }
}

GD_GPU_KERNEL(product) {
  const int fault = call.config("fault"), n = call.in(0).dim(0), blocks = (n + kTile - 1) / kTile;
  auto kernel = fault == kNoBarrier        ? tiles<kNoBarrier>
                : fault == kReadsPastInput ? tiles<kReadsPastInput>
                : fault == kReadsUnset     ? tiles<kReadsUnset>
                                           : tiles<kNone>;
  float* scratch;
  gd::check(cudaMalloc(&scratch, 32 * sizeof(float)));
  kernel<<<dim3(blocks, blocks), dim3(kTile, kTile), 0, call.stream()>>>(
      call.in(0).data<float>(), call.in(1).data<float>(), call.out(0).data<float>(), scratch, n);
  if (fault == kDivergentBarrier) half_waits<<<1, 32, 0, call.stream()>>>(scratch);
  gd::check(cudaStreamSynchronize(call.stream()));
  gd::check(cudaFree(scratch));
}
#endif
