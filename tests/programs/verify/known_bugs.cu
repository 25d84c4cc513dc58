// Correct code. Each kernel does ordinary work around one pattern that ptxas 13.0 gets wrong on sm_90.
#include <cstdio>
#include <vector>

constexpr int N = 1 << 14;

#define KERNEL(name, expression)                                                              \
  __global__ void name(const int* x, const unsigned long long* wide, long long* out, int n) { \
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < N; i += gridDim.x * blockDim.x) { \
      const int a = x[i], b = x[N + i], c = x[2 * N + i];                                     \
      const unsigned long long w = wide[i];                                                   \
      out[i] += (expression);                                                                 \
    }                                                                                         \
  }

KERNEL(minmax_negation, max(max(-a, b), c))
KERNEL(packed_add, (short)__vadd2(a, 0x00030005u))
KERNEL(rotate_sub, (w >> 56) - (w << 8))
KERNEL(shift_range, (unsigned)((int)(a | 0x90000000u) >> 3) > 0xfa000000u ? b : c)
KERNEL(negated_mulhi, c + ((int)(0u - (unsigned)((unsigned long long)(unsigned)a * (unsigned)b >> 32)) >> 11))
KERNEL(relu_compare, __vimax_s32_relu(a, b) != b ? c : 0)
KERNEL(sound, a ^ b ^ c)

int main() {
  std::vector<unsigned> values(5 * N);
  unsigned state = 1;
  for (unsigned& value : values) value = (state = state * 1664525u + 1013904223u) ^ state >> 15;
  for (int i = 2 * N; i < 3 * N; i++) values[i] = (int)values[i] >> 4;
  int* x;
  long long* out;
  cudaMalloc(&x, 5 * N * sizeof *x);
  cudaMalloc(&out, N * sizeof *out);
  cudaMemcpy(x, values.data(), 5 * N * sizeof *x, cudaMemcpyHostToDevice);
  cudaMemset(out, 0, N * sizeof *out);
  for (auto kernel : {minmax_negation, packed_add, rotate_sub, shift_range, negated_mulhi, relu_compare, sound})
    kernel<<<8, 128>>>(x, (unsigned long long*)(x + 3 * N), out, 100);
  std::vector<unsigned long long> results(N);
  if (cudaMemcpy(results.data(), out, N * sizeof *out, cudaMemcpyDeviceToHost)) return 2;
  unsigned long long sum = 0;
  for (auto result : results) sum = sum * 31 + result;
  printf("%llx\n", sum);
}
