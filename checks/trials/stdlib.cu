// The headers that nearly every CUDA project includes. Launches a kernel on each device named in its arguments.
#include <cmath>
#include <cstdio>
#include <functional>
#include <vector>

#include <cuda_fp16.h>

__global__ void halve(float* value) { *value = __half2float(__float2half(*value * 0.5f)); }

static bool succeeded(cudaError_t status, int device) {
  if (status != cudaSuccess)
    std::printf("GPU %d: error %d, %s: %s\n", device, (int)status, cudaGetErrorName(status),
                cudaGetErrorString(status));
  return status == cudaSuccess;
}

static bool launch(int device) {
  float value = 7.0f, *copy = 0;
  if (!succeeded(cudaSetDevice(device), device) || !succeeded(cudaMalloc(&copy, sizeof value), device) ||
      !succeeded(cudaMemcpy(copy, &value, sizeof value, cudaMemcpyHostToDevice), device))
    return false;
  halve<<<1, 1>>>(copy);
  if (!succeeded(cudaGetLastError(), device) ||
      !succeeded(cudaMemcpy(&value, copy, sizeof value, cudaMemcpyDeviceToHost), device))
    return false;
  if (std::fabs(value - 3.5f) == 0) return true;
  std::printf("GPU %d: error: half of 7 came back as %g\n", device, value);
  return false;
}

int main(int count, char** arguments) {
  std::vector<int> devices(count - 1);
  // Not atoi, which ties the program to the glibc of its headers.
  for (int i = 1; i < count; ++i)
    for (const char* digit = arguments[i]; *digit; ++digit) devices[i - 1] = devices[i - 1] * 10 + (*digit - '0');
#if __cplusplus >= 201103L
  std::function<bool(int)> run = launch;
#else
  bool (*run)(int) = launch;
#endif
  int failures = 0;
  for (unsigned i = 0; i < devices.size(); ++i) failures += !run(devices[i]);
  return failures != 0;
}
