// A matrix product on tensor cores: 16-bit operands, summed in float. Each warp makes one tile of the result.
#include <gpudoctor.h>

#ifdef __CUDACC__
#if __CUDACC_VER_MAJOR__ >= 11
#include <cuda_bf16.h>
#include <mma.h>

const int kTile = 16;

template <class T> __device__ void multiply_tile(const T* a, const T* b, float* product, int inner, int columns) {
#if __CUDA_ARCH__ >= 700
  using namespace nvcuda::wmma;
  const int row = blockIdx.y * kTile, column = blockIdx.x * kTile;
  fragment<matrix_a, kTile, kTile, kTile, T, row_major> left;
  fragment<matrix_b, kTile, kTile, kTile, T, row_major> right;
  fragment<accumulator, kTile, kTile, kTile, float> sum;
  fill_fragment(sum, 0.0f);
  for (int k = 0; k < inner; k += kTile) {
    load_matrix_sync(left, a + row * inner + k, inner);
    load_matrix_sync(right, b + k * columns + column, columns);
    mma_sync(sum, left, right, sum);
  }
  store_matrix_sync(product + row * columns + column, sum, columns, mem_row_major);
#endif
}

__global__ void multiply(const __half* a, const __half* b, float* product, int inner, int columns) {
  multiply_tile(a, b, product, inner, columns);
}

__global__ void multiply(const __nv_bfloat16* a, const __nv_bfloat16* b, float* product, int inner, int columns) {
#if __CUDA_ARCH__ >= 800
  multiply_tile(a, b, product, inner, columns);
#endif
}

template <class T> static void launch(const gd::Call& call) {
  const int rows = call.in(0).dim(0), inner = call.in(0).dim(1), columns = call.in(1).dim(1);
  gd::require((rows | inner | columns) % kTile == 0, "every extent must be a multiple of %d", kTile);
  multiply<<<dim3(columns / kTile, rows / kTile), 32, 0, call.stream()>>>(call.in(0).data<T>(), call.in(1).data<T>(),
                                                                        call.out(0).data<float>(), inner, columns);
}

GD_GPU_KERNEL(tensor_core) {
  call.expect(2, 1);
  call.in(0).dtype == gd::kBFloat16 ? launch<__nv_bfloat16>(call) : launch<__half>(call);
}
#else
GD_GPU_KERNEL(tensor_core) { gd::skip("it needs CUDA 11"); }
#endif
#endif
