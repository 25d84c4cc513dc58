#include <gpudoctor.h>

struct RowwiseAdd {
  const float *x, *bias;
  int64_t width;
  float* y;
  GD_HOST_DEVICE void operator()(int64_t i) const { y[i] = x[i] + bias[i % width]; }
};

GD_KERNEL(rowwise_add) {
  call.expect(2, 1);
  const gd::Tensor& x = call.in(0, gd::kDense);
  gd::for_each(call, x.size, RowwiseAdd{x.data<float>(), call.in(1).data<float>(), x.dim(1), call.out(0).data<float>()});
}
