#include "segments.h"

struct Matrix {
  const float* values;
  const int32_t *offsets, *indices;
  int64_t rows, columns;
  gd::Kind kind;
};

static Matrix matrix(const gd::Tensor& t) { return Matrix{t.data<float>(), t.offsets, t.indices, t.dim(0), t.dim(1), t.kind}; }

struct SparseProduct {
  Matrix a, b, c;
  gd::Writer<float> write;

  GD_HOST_DEVICE float element(int64_t row, int64_t column) const {
    const int64_t depth = a.columns, width = b.columns;
    float sum = 0;
    if (a.kind == gd::kCsr) {
      for (int p = a.offsets[row]; p < a.offsets[row + 1]; ++p) sum += a.values[p] * b.values[a.indices[p] * width + column];
    } else if (b.kind == gd::kCsc) {
      for (int p = b.offsets[column]; p < b.offsets[column + 1]; ++p) sum += a.values[row * depth + b.indices[p]] * b.values[p];
    } else if (b.kind == gd::kCsr) {
      for (int64_t k = 0; k < depth; ++k)
        for (int p = b.offsets[k]; p < b.offsets[k + 1]; ++p)
          if (b.indices[p] == column) sum += a.values[row * depth + k] * b.values[p];
    } else {
      for (int64_t k = 0; k < depth; ++k) sum += a.values[row * depth + k] * b.values[k * width + column];
    }
    return sum;
  }

  GD_HOST_DEVICE void operator()(int64_t i) const {
    if (c.kind == gd::kCsr) write(i, element(segment_of(i, c.offsets, c.rows), c.indices[i]));
    else if (c.kind == gd::kCsc) write(i, element(c.indices[i], segment_of(i, c.offsets, c.columns)));
    else write(i, element(i / c.columns, i % c.columns));
  }
};

GD_KERNEL(sparse_mul) {
  call.expect(2, 1);
  SparseProduct p = {matrix(call.in(0)), matrix(call.in(1)), matrix(call.out(0)), call.out(0).writer<float>()};
  gd::require(p.a.kind == gd::kDense || (p.a.kind == gd::kCsr && p.b.kind == gd::kDense),
              "a sparse left operand must be CSR, and the right one dense");
  gd::for_each(call, call.out(0).size, p);
}
