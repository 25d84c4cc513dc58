#include "reduce.h"

GD_CPU_KERNEL(mean) {
  call.expect(1, 1);
  const float* x = call.in(0).data<float>();
  double sum = 0;
  for (int64_t i = 0; i < call.in(0).size; ++i) sum += x[i];
  *call.out(0).data<float>() = (float)(sum / call.in(0).size);
}

#ifdef __CUDACC__
// Writes each block's share of the sum, divided by `divisor`.
template <class In, class Out> __global__ void sum_blocks(const In* x, int64_t count, double divisor, Out* sums) {
  double sum = 0;
  for (int64_t i = gd::thread_index(); i < count; i += (int64_t)gridDim.x * blockDim.x) sum += x[i];
  sum = block_reduce(sum, Sum());
  if (threadIdx.x == 0) sums[blockIdx.x] = (Out)(sum / divisor);
}

GD_GPU_KERNEL(mean) {
  call.expect(1, 1);
  const float* x = call.in(0).data<float>();
  float* mean = call.out(0).data<float>();
  const int64_t count = call.in(0).size;
  const unsigned blocks = min(gd::blocks(count), 300u);
  double* sums;
  gd::check(cudaMalloc(&sums, blocks * sizeof(double)));
  sum_blocks<<<blocks, gd::kBlock, 0, call.stream()>>>(x, count, 1.0, sums);
  sum_blocks<<<1, gd::kBlock, 0, call.stream()>>>(sums, blocks, (double)count, mean);
  gd::check(cudaStreamSynchronize(call.stream()));
  gd::check(cudaFree(sums));
}
#endif
