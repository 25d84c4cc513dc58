// Threads that work together without a tree in shared memory: through shuffles, and through atomics.
#include <gpudoctor.h>

const int kBins = 256;

GD_CPU_KERNEL(warp_sum) {
  call.expect(1, 1);
  const int64_t* x = call.in(0).data<int64_t>();
  const int64_t width = call.in(0).dim(1);
  for (int64_t row = 0; row < call.in(0).dim(0); ++row) {
    int64_t sum = 0;
    for (int64_t column = 0; column < width; ++column) sum += x[row * width + column];
    call.out(0).data<int64_t>()[row] = sum;
  }
}

GD_CPU_KERNEL(histogram) {
  call.expect(1, 1);
  const uint8_t* x = call.in(0).data<uint8_t>();
  int32_t* counts = call.out(0).data<int32_t>();
  memset(counts, 0, kBins * sizeof *counts);
  for (int64_t i = 0; i < call.in(0).size; ++i) ++counts[x[i]];
}

#ifdef __CUDACC__
const int kWarp = 32;

// A warp for each row.
__global__ void sum_rows(const long long* x, int64_t rows, int64_t width, long long* sums) {
  const int64_t row = gd::thread_index() / kWarp;
  const int lane = threadIdx.x % kWarp;
  if (row >= rows) return;
  long long sum = 0;
  for (int64_t column = lane; column < width; column += kWarp) sum += x[row * width + column];
  for (int distance = kWarp / 2; distance > 0; distance /= 2) {
#if __CUDACC_VER_MAJOR__ >= 9
    sum += __shfl_down_sync(0xffffffffu, sum, distance);
#elif __CUDA_ARCH__ >= 300
    sum += __shfl_down(sum, distance);
#endif
  }
  if (lane == 0) sums[row] = sum;
}

GD_GPU_KERNEL(warp_sum) {
  call.expect(1, 1);
  const int64_t rows = call.in(0).dim(0);
  sum_rows<<<gd::blocks(rows * kWarp), gd::kBlock, 0, call.stream()>>>(
      call.in(0).data<long long>(), rows, call.in(0).dim(1), call.out(0).data<long long>());
}

// Each block counts in shared memory, and then adds its counts to the others'. It has a thread for each bin.
__global__ void count_bytes(const uint8_t* x, int64_t size, int32_t* counts) {
  __shared__ int32_t own[kBins];
  own[threadIdx.x] = 0;
  __syncthreads();
  for (int64_t i = gd::thread_index(); i < size; i += (int64_t)gridDim.x * blockDim.x) atomicAdd(&own[x[i]], 1);
  __syncthreads();
  atomicAdd(&counts[threadIdx.x], own[threadIdx.x]);
}

GD_GPU_KERNEL(histogram) {
  call.expect(1, 1);
  int32_t* counts = call.out(0).data<int32_t>();
  const int64_t size = call.in(0).size;
  gd::check(cudaMemsetAsync(counts, 0, kBins * sizeof *counts, call.stream()));
  count_bytes<<<min(gd::blocks(size), 64u), kBins, 0, call.stream()>>>(call.in(0).data<uint8_t>(), size, counts);
}
#endif
