#include <gpudoctor.h>

struct CrossEntropy {
  const float* x;
  const int32_t* label;
  int64_t classes;
  float* loss;
  GD_HOST_DEVICE void operator()(int64_t row) const { loss[row] = -logf(x[row * classes + label[row]]); }
};

GD_KERNEL(cross_entropy) {
  call.expect(2, 1);
  const gd::Tensor& x = call.in(0, gd::kDense);
  gd::for_each(call, x.dim(0),
               CrossEntropy{x.data<float>(), call.in(1).data<int32_t>(), x.dim(1), call.out(0).data<float>()});
}
