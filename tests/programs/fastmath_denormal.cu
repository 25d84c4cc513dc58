// FLAG SEMANTICS: --use_fast_math flushes denormals on the device.
#include <cstdio>
__global__ void scale(float* x, float factor) { *x *= factor; }
int main() {
  float value = 1.17549435e-38f, *copy;
  if (cudaMalloc(&copy, 4) != cudaSuccess) return 2;
  cudaMemcpy(copy, &value, 4, cudaMemcpyHostToDevice);
  scale<<<1, 1>>>(copy, 0.5f);
  unsigned bits = 0;
  cudaMemcpy(&bits, copy, 4, cudaMemcpyDeviceToHost);
  std::printf("bits=%08x\n", bits);
  return bits != 0x00400000u;
}
