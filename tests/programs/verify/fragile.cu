// A kernel that is harmless only because ptxas drops its load and its loop. Without them gone, it faults, or is slow.
#include <cstdio>

__global__ void in_vain(const int* from, int rounds, int* out) {
  int unused;
  asm volatile("ld.global.u32 %0, [%1];" : "=r"(unused) : "l"(from));
  for (int i = 0; i < rounds; i++) asm volatile("mad.lo.s32 %0, %0, %0, 3;" : "+r"(unused));
  *out = 1;
}

int main(int count, char**) {
  int *out, value = 0;
  cudaMalloc(&out, sizeof value);
  bool is_slow = count > 1;
  in_vain<<<1, 1>>>(is_slow ? out : nullptr, is_slow ? 500'000'000 : 1, out);
  if (cudaMemcpy(&value, out, sizeof value, cudaMemcpyDefault)) return 2;
  printf("%d\n", value);
}
