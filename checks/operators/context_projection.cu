#include "segments.h"

struct Projection {
  const float* x;
  const int32_t* offsets;
  int64_t sequences, width, start, length;
  gd::Writer<float> write;
  GD_HOST_DEVICE void operator()(int64_t i) const {
    const int64_t row = i / (width * length), source = row + start + i / width % length;
    const int64_t sequence = segment_of(row, offsets, sequences);
    const bool inside = source >= offsets[sequence] && source < offsets[sequence + 1];
    write(i, inside ? x[source * width + i % width] : 0.0f);
  }
};

GD_KERNEL(context_projection) {
  call.expect(1, 1);
  const gd::Tensor& x = call.in(0, gd::kSequence);
  gd::for_each(call, call.out(0).size,
               Projection{x.data<float>(), x.offsets, x.segments, x.dim(1), (int64_t)call.config("start"),
                          (int64_t)call.config("length"), call.out(0).writer<float>()});
}
