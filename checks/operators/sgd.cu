#include <gpudoctor.h>

struct Sgd {
  const float *param, *grad;
  float rate;
  float* updated;
  GD_HOST_DEVICE void operator()(int64_t i) const { updated[i] = param[i] - rate * grad[i]; }
};

GD_KERNEL(sgd) {
  call.expect(2, 1);
  gd::for_each(call, call.in(0).size,
               Sgd{call.in(0).data<float>(), call.in(1).data<float>(), (float)call.config("rate"),
                   call.out(0).data<float>()});
}
