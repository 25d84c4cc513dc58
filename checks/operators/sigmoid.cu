#include <gpudoctor.h>

struct Sigmoid {
  const float* x;
  float* y;
  GD_HOST_DEVICE void operator()(int64_t i) const { y[i] = 1.0f / (1.0f + expf(-x[i])); }
};

GD_KERNEL(sigmoid) {
  call.expect(1, 1);
  gd::for_each(call, call.in(0).size, Sigmoid{call.in(0).data<float>(), call.out(0).data<float>()});
}

struct SigmoidGrad {
  const float *y, *dy;
  float* dx;
  GD_HOST_DEVICE void operator()(int64_t i) const { dx[i] = dy[i] * y[i] * (1.0f - y[i]); }
};

GD_KERNEL(sigmoid_grad) {
  call.expect(2, 1);
  gd::for_each(call, call.in(0).size,
               SigmoidGrad{call.in(0).data<float>(), call.in(1).data<float>(), call.out(0).data<float>()});
}
