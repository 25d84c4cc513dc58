#include <gpudoctor.h>

// A matrix as the product sees it, whichever way it is stored.
struct Operand {
  const float* data;
  int64_t rows, columns;
  bool transposed;
  GD_HOST_DEVICE float at(int64_t row, int64_t column) const {
    return data[transposed ? column * rows + row : row * columns + column];
  }
};

static Operand operand(const gd::Tensor& tensor, bool transposed) {
  return Operand{tensor.data<float>(), tensor.dim(transposed), tensor.dim(!transposed), transposed};
}

struct Product {
  Operand a, b;
  gd::Writer<float> write;
};

static Product product(const gd::Call& call) {
  call.expect(2, 1);
  Product p = {operand(call.in(0, gd::kDense), call.config("transpose_a") != 0),
               operand(call.in(1, gd::kDense), call.config("transpose_b") != 0), call.out(0).writer<float>()};
  gd::require(p.a.columns == p.b.rows, "the inner extents of the operands differ");
  return p;
}

GD_CPU_KERNEL(mul) {
  Product p = product(call);
  for (int64_t row = 0; row < p.a.rows; ++row)
    for (int64_t column = 0; column < p.b.columns; ++column) {
      float sum = 0;
      for (int64_t k = 0; k < p.a.columns; ++k) sum += p.a.at(row, k) * p.b.at(k, column);
      p.write(row * p.b.columns + column, sum);
    }
}

#ifdef __CUDACC__
const int kTile = 16;

__global__ void mul_tiles(Product p) {
  __shared__ float a[kTile][kTile], b[kTile][kTile];
  const int x = threadIdx.x, y = threadIdx.y;
  const int64_t row = blockIdx.y * kTile + y, column = blockIdx.x * kTile + x;
  float sum = 0;
  for (int64_t start = 0; start < p.a.columns; start += kTile) {
    a[y][x] = row < p.a.rows && start + x < p.a.columns ? p.a.at(row, start + x) : 0.0f;
    b[y][x] = column < p.b.columns && start + y < p.b.rows ? p.b.at(start + y, column) : 0.0f;
    __syncthreads();
    for (int k = 0; k < kTile; ++k) sum += a[y][k] * b[k][x];
    __syncthreads();
  }
  if (row < p.a.rows && column < p.b.columns) p.write(row * p.b.columns + column, sum);
}

GD_GPU_KERNEL(mul) {
  Product p = product(call);
  dim3 grid((unsigned)(p.b.columns + kTile - 1) / kTile, (unsigned)(p.a.rows + kTile - 1) / kTile);
  mul_tiles<<<grid, dim3(kTile, kTile), 0, call.stream()>>>(p);
}
#endif
