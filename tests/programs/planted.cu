// y = 2x, with one fault planted per value of the config's `fault`. See test_harness.py.
#include <gpudoctor.h>

enum Fault {
  kNone, kOffByOne, kUnwritten, kAssigns, kAccumulates, kPastTheEnd, kBeforeTheStart, kChangesInput, kNan,
  kOneInAMillion, kInfinityForNan, kSparseIndices, kWildAddress, kHang, kAbort
};

struct Twice {
  Fault fault;
  int64_t count;
  float* x;
  int32_t* indices;
  gd::Writer<float> write;

  GD_HOST_DEVICE void operator()(int64_t i) const {
    const bool last = i == count - 1;
    float* y = write.data;
    const float right = 2 * x[fault == kOffByOne && !last ? i + 1 : i];
    if (fault == kUnwritten && last) return;
    if (fault == kAssigns) y[i] = right;
    else if (fault == kAccumulates) y[i] += right;
    else write(i, right);
    if (fault == kInfinityForNan && right != right) y[i] = INFINITY;
    if (fault == kOneInAMillion && i == 654321) y[i] += 1e-4f;
    if (!last) return;
    if (fault == kPastTheEnd) y[count] = 2 * x[count];
    if (fault == kBeforeTheStart) y[-1] = 0;
    if (fault == kChangesInput) x[i] = 0;
    if (fault == kNan) y[i] = NAN;
    if (fault == kSparseIndices) indices[i] ^= 1;
    if (fault == kWildAddress) *(volatile float*)(count * 8) = 1;
    while (fault == kHang) *(volatile float*)y = 1;
  }
};

GD_KERNEL(planted) {
  call.expect(1, 1);
  const Fault fault = (Fault)(int)call.config("fault");
  if (fault == kAbort) __builtin_abort();
  const gd::Tensor& y = call.out(0);
  gd::for_each(call, y.size, Twice{fault, y.size, call.in(0).data<float>(), (int32_t*)y.indices, y.writer<float>()});
}
