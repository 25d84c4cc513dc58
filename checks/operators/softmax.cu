#include "reduce.h"

GD_CPU_KERNEL(softmax) {
  call.expect(1, 1);
  const int64_t width = call.in(0).dim(1);
  for (int64_t row = 0; row < call.in(0).dim(0); ++row) {
    const float* x = call.in(0).data<float>() + row * width;
    float* y = call.out(0).data<float>() + row * width;
    float largest = x[0];
    double sum = 0;
    for (int64_t i = 0; i < width; ++i) largest = fmaxf(largest, x[i]);
    for (int64_t i = 0; i < width; ++i) sum += y[i] = expf(x[i] - largest);
    for (int64_t i = 0; i < width; ++i) y[i] = (float)(y[i] / sum);
  }
}

GD_CPU_KERNEL(softmax_grad) {
  call.expect(2, 1);
  const float *y = call.in(0).data<float>(), *dy = call.in(1).data<float>();
  float* dx = call.out(0).data<float>();
  const int64_t width = call.in(0).dim(1);
  for (int64_t start = 0; start < call.in(0).size; start += width) {
    double dot = 0;
    for (int64_t i = start; i < start + width; ++i) dot += dy[i] * y[i];
    for (int64_t i = start; i < start + width; ++i) dx[i] = y[i] * (dy[i] - (float)dot);
  }
}

#ifdef __CUDACC__
// One block per row.
__global__ void softmax_rows(const float* x, int64_t width, float* y) {
  const int64_t first = blockIdx.x * width + threadIdx.x, end = (blockIdx.x + 1) * width;
  float largest = -INFINITY, sum = 0;
  for (int64_t i = first; i < end; i += blockDim.x) largest = fmaxf(largest, x[i]);
  largest = block_reduce(largest, Max());
  for (int64_t i = first; i < end; i += blockDim.x) sum += y[i] = expf(x[i] - largest);
  sum = block_reduce(sum, Sum());
  for (int64_t i = first; i < end; i += blockDim.x) y[i] /= sum;
}

__global__ void softmax_grad_rows(const float* y, const float* dy, int64_t width, float* dx) {
  const int64_t first = blockIdx.x * width + threadIdx.x, end = (blockIdx.x + 1) * width;
  float dot = 0;
  for (int64_t i = first; i < end; i += blockDim.x) dot += dy[i] * y[i];
  dot = block_reduce(dot, Sum());
  for (int64_t i = first; i < end; i += blockDim.x) dx[i] = y[i] * (dy[i] - dot);
}

GD_GPU_KERNEL(softmax) {
  call.expect(1, 1);
  const gd::Tensor& x = call.in(0);
  softmax_rows<<<(unsigned)x.dim(0), gd::kBlock, 0, call.stream()>>>(x.data<float>(), x.dim(1), call.out(0).data<float>());
}

GD_GPU_KERNEL(softmax_grad) {
  call.expect(2, 1);
  const gd::Tensor& y = call.in(0);
  softmax_grad_rows<<<(unsigned)y.dim(0), gd::kBlock, 0, call.stream()>>>(y.data<float>(), call.in(1).data<float>(),
                                                                          y.dim(1), call.out(0).data<float>());
}
#endif
