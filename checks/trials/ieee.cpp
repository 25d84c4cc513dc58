// Three promises of IEEE 754 that fast-math flags withdraw.
#include <stdio.h>
#include <string.h>

volatile double zero = 0.0, huge_value = 1e30, one = 1.0;
volatile float smallest_normal = 1.17549435e-38f, one_half = 0.5f;

static int expect(bool holds, const char* failure) {
  if (!holds) puts(failure);
  return holds ? 0 : 1;
}

int main() {
  double numerator = zero, denominator = zero, big = huge_value, small = one;
  float denormal = smallest_normal * one_half;
  unsigned bits;
  memcpy(&bits, &denormal, sizeof bits);
  return expect(__builtin_isnan(numerator / denominator), "isnan(0.0 / 0.0) is false") |
         expect(bits == 0x00400000u, "a denormal was flushed to zero") |
         expect((small + big) - big < 0.5, "(1 + 1e30) - 1e30 was reordered");
}
