// A scan and a sort over the whole device, as CUB does them. It takes seconds to compile.
#include <gpudoctor.h>

#ifdef __CUDACC__
#if __CUDACC_VER_MAJOR__ >= 11 && __cplusplus >= 201703L
#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_scan.cuh>

// CUB is called once for the size of its workspace, and again with that.
template <class Algorithm> static void with_workspace(const gd::Call& call, Algorithm algorithm) {
  size_t bytes = 0;
  void* workspace = nullptr;
  gd::check(algorithm(workspace, bytes));
  gd::check(cudaMalloc(&workspace, bytes));
  gd::check(algorithm(workspace, bytes));
  gd::check(cudaStreamSynchronize(call.stream()));
  gd::check(cudaFree(workspace));
}

GD_GPU_KERNEL(cub_scan) {
  call.expect(1, 1);
  with_workspace(call, [&](void* workspace, size_t& bytes) {
    return cub::DeviceScan::InclusiveSum(workspace, bytes, call.in(0).data<int32_t>(), call.out(0).data<int32_t>(),
                                         (int)call.in(0).size, call.stream());
  });
}

GD_GPU_KERNEL(cub_sort) {
  call.expect(1, 1);
  with_workspace(call, [&](void* workspace, size_t& bytes) {
    return cub::DeviceRadixSort::SortKeys(workspace, bytes, call.in(0).data<float>(), call.out(0).data<float>(),
                                          (int)call.in(0).size, 0, 32, call.stream());
  });
}
#else
GD_GPU_KERNEL(cub_scan) { gd::skip("CUB needs CUDA 11 and C++17"); }
GD_GPU_KERNEL(cub_sort) { gd::skip("CUB needs CUDA 11 and C++17"); }
#endif
#endif
