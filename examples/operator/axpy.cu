#include <gpudoctor.h>

GD_CPU_KERNEL(axpy) {
  call.expect(2, 1);
  const float *x = call.in(0).data<float>(), *y = call.in(1).data<float>();
  const float alpha = call.config("alpha");
  gd::Writer<float> write = call.out(0).writer<float>();
  for (int64_t i = 0; i < call.out(0).size; ++i) write(i, alpha * x[i] + y[i]);
}

#ifdef __CUDACC__
__global__ void axpy(int64_t count, float alpha, const float* x, const float* y, gd::Writer<float> write) {
  const int64_t i = gd::thread_index();
  if (i < count) write(i, alpha * x[i] + y[i]);
}

GD_GPU_KERNEL(axpy) {
  call.expect(2, 1);
  const int64_t count = call.out(0).size;
  axpy<<<gd::blocks(count), gd::kBlock, 0, call.stream()>>>(count, call.config("alpha"), call.in(0).data<float>(),
                                                            call.in(1).data<float>(), call.out(0).writer<float>());
}
#endif
