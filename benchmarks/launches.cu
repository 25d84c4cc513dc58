// With 10 GB allocated in pieces, it launches 20 kernels once each, and prints what a later launch takes.
#include <chrono>
#include <cstdio>

template <int Which> __global__ void add(int* x) { x[blockIdx.x * blockDim.x + threadIdx.x] += Which; }
template <int Which> void launch_down_from(int* x) {
  add<Which><<<1024, 256>>>(x);
  if constexpr (Which > 1) launch_down_from<Which - 1>(x);
}

int main() {
  int* x;
  for (int i = 0; i < 10; i++) {
    if (cudaMalloc(&x, 1000000000) || cudaMemset(x, i, 1000000000)) return 2;
  }
  launch_down_from<20>(x);
  cudaDeviceSynchronize();
  auto started = std::chrono::steady_clock::now();
  for (int i = 0; i < 100000; i++) add<1><<<1, 32>>>(x);
  cudaDeviceSynchronize();
  printf("%f\n", std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - started).count() / 1e5);
}
