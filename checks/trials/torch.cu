// What a torch extension includes. It is compiled as CUDA and as C++, and never run.
#include <ATen/core/Tensor.h>
#ifdef WITH_CUDA_CONTEXT
// This brings the headers of cuBLAS, cuSPARSE and cuSOLVER.
#include <ATen/cuda/CUDAContext.h>
#endif

#ifdef __CUDACC__
__global__ void scale(float* x, float factor) { x[threadIdx.x] *= factor; }
#endif

float* data_of(const at::Tensor& tensor) { return tensor.data_ptr<float>(); }
