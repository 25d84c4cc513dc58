// Reductions over the threads of a block, for the operators that sum along a row.
#pragma once
#include <gpudoctor.h>

#ifdef __CUDACC__
struct Sum {
  template <class T> __device__ T operator()(T a, T b) const { return a + b; }
};

struct Max {
  __device__ float operator()(float a, float b) const { return fmaxf(a, b); }
};

// Every thread of a block of gd::kBlock must call it, and every one gets the result.
template <class T, class Combine> __device__ T block_reduce(T value, Combine combine) {
  __shared__ T partial[gd::kBlock];
  partial[threadIdx.x] = value;
  __syncthreads();
  for (unsigned half = gd::kBlock / 2; half > 0; half /= 2) {
    if (threadIdx.x < half) partial[threadIdx.x] = combine(partial[threadIdx.x], partial[threadIdx.x + half]);
    __syncthreads();
  }
  T result = partial[0];
  __syncthreads();
  return result;
}
#endif
