// Correct kernels in the patterns of ptxas's known wrong-code bugs, each named after its rule, which has the operands
// and the right result. NVRTC compiles this too, so it includes nothing.
struct Operands {
  int a, b, c;
  unsigned long long w;
};

// The thread's index keeps the operands out of uniform registers, as in a real kernel.
#define PATTERN(name, expression)                                                     \
  extern "C" __global__ void name(const Operands* all, long long* results, int n) {  \
    const int a = all[threadIdx.x].a, b = all[threadIdx.x].b, c = all[threadIdx.x].c; \
    const unsigned long long w = all[threadIdx.x].w;                                  \
    results[threadIdx.x] = (expression);                                              \
  }

PATTERN(ptxas_minmax_negation, max(max(-a, b), c))
PATTERN(ptxas_clamp_abs, max(min(abs(a), n), 0))
PATTERN(ptxas_packed_add, (short)__vadd2(a, 0x00030005u))
PATTERN(ptxas_rotate_sub, (w >> 56) - (w << 8))
PATTERN(ptxas_shift_range, (unsigned)((int)(a | 0x90000000u) >> 3) > 0xfa000000u ? b : c)
PATTERN(ptxas_negated_mulhi,
        c + ((int)(0u - (unsigned)((unsigned long long)(unsigned)a * (unsigned)b >> 32)) >> 11))
#if __CUDACC_VER_MAJOR__ >= 12
PATTERN(ptxas_relu_compare, __vimax_s32_relu(a, b) != b ? c : 0)
#endif
