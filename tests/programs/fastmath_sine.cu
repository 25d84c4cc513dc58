// FLAG SEMANTICS: --use_fast_math swaps sinf for an approximation, which no other switch undoes.
#include <cmath>
__global__ void sine(float* x) { *x = sinf(*x); }
int main() {
  float value = 1e7f, *copy;
  if (cudaMalloc(&copy, 4) != cudaSuccess) return 2;
  cudaMemcpy(copy, &value, 4, cudaMemcpyHostToDevice);
  sine<<<1, 1>>>(copy);
  cudaMemcpy(&value, copy, 4, cudaMemcpyDeviceToHost);
  return !(std::fabs(value - std::sin(1e7)) < 1e-5);
}
