// The CPU side interprets the chain. The GPU's kernel is generated from it in fusion_group.py.
#include <gpudoctor.h>

enum Step { kAdd, kSub, kMul, kRelu, kSigmoid, kTanh };
const int kMostValues = 64;

static float apply(int32_t step, float a, float b) {
  switch (step) {
    case kAdd: return a + b;
    case kSub: return a - b;
    case kMul: return a * b;
    case kRelu: return a < 0 ? 0.0f : a;
    case kSigmoid: return 1.0f / (1.0f + expf(-a));
    case kTanh: return tanhf(a);
  }
  gd::require(false, "unknown step %d", (int)step);
  return 0;
}

// Input 0 is the chain, a row per step: its kind, its two operands, and the output it goes to or -1.
// Operands number the other inputs, then the earlier steps.
GD_CPU_KERNEL(fusion_group) {
  const int32_t* chain = call.in(0).data<int32_t>();
  const int64_t steps = call.in(0).dim(0), operands = call.inputs - 1;
  gd::require(operands + steps <= kMostValues, "the chain is too long");
  for (int64_t i = 0; i < call.out(0).size; ++i) {
    float values[kMostValues];
    for (int k = 0; k < operands; ++k) values[k] = call.in(k + 1).data<float>()[i];
    for (int64_t k = 0; k < steps; ++k) {
      const int32_t* step = chain + 4 * k;
      values[operands + k] = apply(step[0], values[step[1]], values[step[2]]);
      if (step[3] >= 0) call.out(step[3]).data<float>()[i] = values[operands + k];
    }
  }
}
