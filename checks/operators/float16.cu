// CUDA's half on the device, and `Soft`, which rounds with integer code and so can judge it.
#include <gpudoctor.h>
#ifdef __CUDACC__
#include <cuda_fp16.h>
#endif

const int kResults = 9, kComparisons = 6;

GD_HOST_DEVICE inline uint32_t shift_to_nearest_even(uint32_t value, int shift) {
  return (value + (1u << (shift - 1)) - 1 + (value >> shift & 1)) >> shift;
}

struct Soft {
  uint16_t bits;

  GD_HOST_DEVICE static Soft of(float value) {
    uint32_t word;
    memcpy(&word, &value, 4);
    const uint32_t sign = word >> 16 & 0x8000, size = word & 0x7fffffff;
    uint32_t rounded = 0;
    if (size > 0x7f800000) rounded = 0x7e00;
    else if (size >= 0x47800000) rounded = 0x7c00;
    else if (size >= 0x38800000) rounded = shift_to_nearest_even(size - 0x38000000, 13);
    else if (size >= 0x33000000) rounded = shift_to_nearest_even((size & 0x7fffff) | 0x800000, 126 - (int)(size >> 23));
    return Soft{(uint16_t)(sign | rounded)};
  }

  GD_HOST_DEVICE float value() const {
    const uint32_t size = bits & 0x7fffu;
    float result = (float)size / 16777216.0f;  // right for denormals
    uint32_t word;
    memcpy(&word, &result, 4);
    if (size >= 0x400) word = (size << 13) + (size >= 0x7c00 ? 0x70000000 : 0x38000000);
    word |= (bits & 0x8000u) << 16;
    memcpy(&result, &word, 4);
    return result;
  }
};

struct Answers {
  uint16_t result[kResults];  // + - * / += -= *= /= and negation
  bool holds[kComparisons];   // == != < <= > >=
};

// float has more than twice half's precision, so rounding twice gives the correctly rounded result.
GD_HOST_DEVICE inline Answers soft_answers(uint16_t a_bits, uint16_t b_bits) {
  const float a = Soft{a_bits}.value(), b = Soft{b_bits}.value();
#ifdef __CUDA_ARCH__
  const float quotient = __fdiv_rn(a, b);  // exact even under --use_fast_math
#else
  const float quotient = a / b;
#endif
  const uint16_t sum = Soft::of(a + b).bits, difference = Soft::of(a - b).bits;
  const uint16_t product = Soft::of(a * b).bits, ratio = Soft::of(quotient).bits;
  return Answers{{sum, difference, product, ratio, sum, difference, product, ratio, (uint16_t)(a_bits ^ 0x8000)},
                 {a == b, a != b, a < b, a <= b, a > b, a >= b}};
}

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 530
__device__ inline uint16_t to_half(float value) { return __half_as_ushort(__float2half(value)); }
__device__ inline float to_float(uint16_t bits) { return __half2float(__ushort_as_half(bits)); }

__device__ inline Answers answers(uint16_t a_bits, uint16_t b_bits) {
  const __half a = __ushort_as_half(a_bits), b = __ushort_as_half(b_bits);
  __half result[kResults] = {a + b, a - b, a * b, a / b, a, a, a, a, -a};
  result[4] += b;
  result[5] -= b;
  result[6] *= b;
  result[7] /= b;
  Answers found = {{}, {a == b, a != b, a < b, a <= b, a > b, a >= b}};
  for (int i = 0; i < kResults; ++i) found.result[i] = __half_as_ushort(result[i]);
  return found;
}
#else
// The CPU has no half. Nor has a GPU below sm_53, where the cases are skipped.
GD_HOST_DEVICE inline uint16_t to_half(float value) { return Soft::of(value).bits; }
GD_HOST_DEVICE inline float to_float(uint16_t bits) { return Soft{bits}.value(); }
GD_HOST_DEVICE inline Answers answers(uint16_t a, uint16_t b) { return soft_answers(a, b); }
#endif

GD_HOST_DEVICE inline int32_t one_nan(uint16_t bits) { return (bits & 0x7fff) > 0x7c00 ? 0x7e00 : bits; }

struct Convert {
  const float* x;
  bool soft;
  int32_t* bits;
  GD_HOST_DEVICE void operator()(int64_t i) const { bits[i] = one_nan(soft ? Soft::of(x[i]).bits : to_half(x[i])); }
};

GD_KERNEL(float16_convert) {
  call.expect(1, 1);
  gd::for_each(call, call.in(0).size,
               Convert{call.in(0).data<float>(), call.config("soft") != 0, call.out(0).data<int32_t>()});
}

struct EveryValue {
  float* widened;
  int32_t *round_trip, *negated;
  GD_HOST_DEVICE void operator()(int64_t i) const {
    widened[i] = to_float((uint16_t)i);
    round_trip[i] = one_nan(to_half(widened[i]));
    negated[i] = one_nan(answers((uint16_t)i, 0).result[8]);
  }
};

GD_KERNEL(float16_every_value) {
  call.expect(0, 3);
  gd::for_each(call, call.out(0).size,
               EveryValue{call.out(0).data<float>(), call.out(1).data<int32_t>(), call.out(2).data<int32_t>()});
}

struct Arithmetic {
  const uint16_t *a, *b;
  bool soft;
  uint16_t* result;
  int32_t* holds;
  GD_HOST_DEVICE void operator()(int64_t i) const {
    const Answers found = soft ? soft_answers(a[i], b[i]) : answers(a[i], b[i]);
    for (int k = 0; k < kResults; ++k) result[i * kResults + k] = (uint16_t)one_nan(found.result[k]);
    for (int k = 0; k < kComparisons; ++k) holds[i * kComparisons + k] = found.holds[k];
  }
};

GD_KERNEL(float16_arithmetic) {
  call.expect(2, 2);
  gd::for_each(call, call.in(0).size,
               Arithmetic{call.in(0).data<uint16_t>(), call.in(1).data<uint16_t>(), call.config("soft") != 0,
                          call.out(0).data<uint16_t>(), call.out(1).data<int32_t>()});
}

// For one left operand, counts per operator the right operands on which half and Soft agree.
struct EveryPair {
  int32_t* agreed;
  GD_HOST_DEVICE void operator()(int64_t a) const {
    int32_t counts[kResults + kComparisons] = {};
    for (int b = 0; b < 65536; ++b) {
      const Answers hard = answers((uint16_t)a, (uint16_t)b), soft = soft_answers((uint16_t)a, (uint16_t)b);
      for (int k = 0; k < kResults; ++k) counts[k] += one_nan(hard.result[k]) == one_nan(soft.result[k]);
      for (int k = 0; k < kComparisons; ++k) counts[kResults + k] += hard.holds[k] == soft.holds[k];
    }
    for (int k = 0; k < kResults + kComparisons; ++k) agreed[a * (kResults + kComparisons) + k] = counts[k];
  }
};

GD_KERNEL(float16_every_pair) {
  call.expect(0, 1);
  gd::for_each(call, call.out(0).dim(0), EveryPair{call.out(0).data<int32_t>()});
}
