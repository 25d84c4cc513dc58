#include <gpudoctor.h>

template <class T> struct Add {
  const T *x, *y;
  gd::Writer<T> write;
  GD_HOST_DEVICE void operator()(int64_t i) const { write(i, x[i] + y[i]); }
};

template <class T> static void add(const gd::Call& call) {
  gd::for_each(call, call.out(0).size, Add<T>{call.in(0).data<T>(), call.in(1).data<T>(), call.out(0).writer<T>()});
}

GD_KERNEL(add) {
  call.expect(2, 1);
  if (call.out(0).dtype == gd::kFloat64) return add<double>(call);
  if (call.out(0).dtype == gd::kInt32) return add<int32_t>(call);
  add<float>(call);
}
