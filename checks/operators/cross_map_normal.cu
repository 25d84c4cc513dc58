#include <gpudoctor.h>

// The channels of one NCHW element's pixel, from `before` below it to `after` above it, clipped.
struct Window {
  int64_t channels, plane, before, after;
  GD_HOST_DEVICE void around(int64_t i, int64_t* first, int64_t* last) const {
    const int64_t below = i / plane % channels, above = channels - 1 - below;
    *first = i - (below < before ? below : before) * plane;
    *last = i + (above < after ? above : after) * plane;
  }
};

static Window window(const gd::Call& call, bool mirrored) {
  const gd::Tensor& x = call.in(0, gd::kDense);
  const int64_t size = (int64_t)call.config("size"), before = mirrored ? size / 2 : (size - 1) / 2;
  return Window{x.dim(1), x.dim(2) * x.dim(3), before, size - 1 - before};
}

struct Forward {
  Window window;
  float scale, power;
  const float* x;
  float *y, *d;
  GD_HOST_DEVICE void operator()(int64_t i) const {
    int64_t j, last;
    float sum = 0;
    for (window.around(i, &j, &last); j <= last; j += window.plane) sum += x[j] * x[j];
    d[i] = 1.0f + scale * sum;
    y[i] = x[i] * powf(d[i], -power);
  }
};

GD_KERNEL(cross_map_normal) {
  call.expect(1, 2);
  gd::for_each(call, call.in(0).size,
               Forward{window(call, false), (float)call.config("scale"), (float)call.config("power"),
                       call.in(0).data<float>(), call.out(0).data<float>(), call.out(1).data<float>()});
}

struct Backward {
  Window window;
  float scale, power;
  const float *x, *y, *d, *dy;
  gd::Writer<float> write;
  GD_HOST_DEVICE void operator()(int64_t i) const {
    int64_t j, last;
    float sum = 0;
    for (window.around(i, &j, &last); j <= last; j += window.plane) sum += dy[j] * y[j] / d[j];
    write(i, dy[i] * powf(d[i], -power) - 2.0f * scale * power * x[i] * sum);
  }
};

GD_KERNEL(cross_map_normal_grad) {
  call.expect(4, 1);
  gd::for_each(call, call.in(0).size,
               Backward{window(call, true), (float)call.config("scale"), (float)call.config("power"),
                        call.in(0).data<float>(), call.in(1).data<float>(), call.in(2).data<float>(),
                        call.in(3).data<float>(), call.out(0).writer<float>()});
}
