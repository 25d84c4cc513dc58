#include <cstdio>

struct Name { char text[16]; };
struct Task { unsigned queue : 3, priority : 8, id : 21; Name name; unsigned checksum; };

// Correct code that gcc 12.2 gets wrong in Release.
void fill(Task* task) {
  task->priority = 200;
  task->id = 7;
  task->name = Name{"greet-the-world"};
  task->checksum = 0x12345678u;
}

__global__ void greet() { printf("Hello from the GPU\n"); }

int main() {
  Task task = {};
  void (*volatile call)(Task*) = fill;
  call(&task);
  const bool right = task.checksum == 0x12345678u;
  std::printf("checksum %08x: %s\n", task.checksum, right ? "right" : "WRONG");

  cudaDeviceProp gpu;
  if (cudaGetDeviceProperties(&gpu, 0) == cudaSuccess) {
    std::printf("%s\n", gpu.name);
    std::printf("%d kHz\n", gpu.clockRate);
    greet<<<1, 1>>>();
    cudaDeviceSynchronize();
  }
  return right ? 0 : 1;
}
