// What an operator's .cu file is written on. Needs C++11. With --cpu-only the host compiler builds the same file,
// so keep GPU code inside #ifdef __CUDACC__.
#ifndef GPUDOCTOR_H
#define GPUDOCTOR_H

#include <math.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#ifdef __CUDACC__
#define GD_HOST_DEVICE __host__ __device__
#else
#define GD_HOST_DEVICE
#endif

struct __half;
struct __nv_bfloat16;

namespace gd {

enum DType : int32_t { kFloat16, kFloat32, kFloat64, kInt32, kBFloat16, kInt64, kInt8, kUInt8 };
enum Kind : int32_t { kDense, kSequenceIds, kSequence, kCsr, kCsc };
enum Mode : int32_t { kAssignTo, kAddTo };

namespace detail {

enum Status { kRan, kRefused, kNoMemory, kCrashed, kSkipped };

struct Error {
  Status status;
  char message[400];
};

inline const char* name(DType dtype) {
  const char* names[] = {"float16", "float32", "float64", "int32", "bfloat16", "int64", "int8", "uint8"};
  return names[dtype];
}

// Any other two-byte type, such as uint16_t, may view float16 and bfloat16.
template <class T> inline bool is(DType dtype) { return (dtype == kFloat16 || dtype == kBFloat16) && sizeof(T) == 2; }
template <> inline bool is<__half>(DType dtype) { return dtype == kFloat16; }
template <> inline bool is<__nv_bfloat16>(DType dtype) { return dtype == kBFloat16; }
template <> inline bool is<float>(DType dtype) { return dtype == kFloat32; }
template <> inline bool is<double>(DType dtype) { return dtype == kFloat64; }
template <> inline bool is<int32_t>(DType dtype) { return dtype == kInt32; }
template <> inline bool is<long>(DType dtype) { return dtype == kInt64; }
template <> inline bool is<long long>(DType dtype) { return dtype == kInt64; }
template <> inline bool is<int8_t>(DType dtype) { return dtype == kInt8; }
template <> inline bool is<uint8_t>(DType dtype) { return dtype == kUInt8; }

}  // namespace detail

// Fails the case with a printf-style message unless the condition holds.
__attribute__((format(printf, 2, 3))) inline void require(bool condition, const char* format, ...) {
  if (condition) return;
  detail::Error error = {detail::kRefused, ""};
  va_list values;
  va_start(values, format);
  vsnprintf(error.message, sizeof error.message, format, values);
  va_end(values);
  throw error;
}

// Ends the case as skipped, for a toolchain or a machine that lacks what it needs.
inline void skip(const char* reason) {
  detail::Error error = {detail::kSkipped, ""};
  snprintf(error.message, sizeof error.message, "%s", reason);
  throw error;
}

// Writes an output as its mode asks.
template <class T> struct Writer {
  T* data;
  Mode mode;
  GD_HOST_DEVICE void operator()(int64_t index, T value) const {
    data[index] = mode == kAddTo ? T(data[index] + value) : value;
  }
};

// The struct and `shape` are in host memory. `raw`, `offsets` and `indices` are where the kernel runs.
struct Tensor {
  void* raw;
  const int32_t* offsets;  // a sequence's ids, or the starts of a sparse matrix's rows (CSR) or columns (CSC)
  const int32_t* indices;  // a sparse matrix's columns (CSR) or rows (CSC)
  const int64_t* shape;
  int64_t size;      // stored values
  int64_t segments;  // one less than there are offsets
  int32_t rank;
  DType dtype;
  Kind kind;
  Mode mode;

  template <class T> T* data() const {
    require(detail::is<T>(dtype), "the kernel does not take the %s argument that was declared", detail::name(dtype));
    return static_cast<T*>(raw);
  }
  template <class T> Writer<T> writer() const { return Writer<T>{data<T>(), mode}; }
  int64_t dim(int axis) const {
    require(axis >= 0 && axis < rank, "the kernel needs axis %d of an argument of rank %d", axis, (int)rank);
    return shape[axis];
  }
};

struct Call {
  const Tensor* tensors;
  const char* const* keys;
  const double* values;
  const int32_t* devices;  // every GPU under test
  void* raw_stream;
  int32_t inputs, outputs, settings, device_count, on_gpu;

  void expect(int input_count, int output_count) const {
    require(inputs == input_count && outputs == output_count,
            "the kernel takes %d inputs and %d outputs, and the case declares %d and %d", input_count, output_count,
            (int)inputs, (int)outputs);
  }
  const Tensor& in(int index) const {
    require(index >= 0 && index < inputs, "the kernel needs input %d, and the case declares %d", index, (int)inputs);
    return tensors[index];
  }
  const Tensor& out(int index) const {
    require(index >= 0 && index < outputs, "the kernel needs output %d, and the case declares %d", index, (int)outputs);
    return tensors[inputs + index];
  }
  const Tensor& in(int index, Kind kind) const {
    const char* names[] = {"Dense", "SequenceIds", "Sequence", "Sparse (CSR)", "Sparse (CSC)"};
    require(in(index).kind == kind, "input %d must be %s, not %s", index, names[kind], names[in(index).kind]);
    return in(index);
  }
  double config(const char* key) const {
    for (int i = 0; i < settings; ++i)
      if (strcmp(keys[i], key) == 0) return values[i];
    require(false, "the kernel needs the config value '%s'", key);
    return 0;
  }
#ifdef __CUDACC__
  cudaStream_t stream() const { return static_cast<cudaStream_t>(raw_stream); }
#endif
};

const int kBlock = 256;

// Enough blocks of kBlock threads for one thread per element.
inline unsigned blocks(int64_t count) { return count > 0 ? (unsigned)((count + kBlock - 1) / kBlock) : 1u; }

#ifdef __CUDACC__
// Ends the case with the error's name unless a CUDA call succeeded.
inline void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  detail::Error error = {status == cudaErrorMemoryAllocation ? detail::kNoMemory : detail::kCrashed, ""};
  snprintf(error.message, sizeof error.message, "%s: %s", cudaGetErrorName(status), cudaGetErrorString(status));
  throw error;
}

__device__ inline int64_t thread_index() { return (int64_t)blockIdx.x * blockDim.x + threadIdx.x; }

namespace detail {
template <class Function> __global__ void for_each_kernel(int64_t count, Function function) {
  if (thread_index() < count) function(thread_index());
}
}  // namespace detail
#endif

// Calls function(i) for each i below count: in a loop on the CPU, and in a kernel on the GPU.
template <class Function> void for_each(const Call& call, int64_t count, Function function) {
#ifdef __CUDACC__
  if (call.on_gpu) {
    detail::for_each_kernel<<<blocks(count), kBlock, 0, call.stream()>>>(count, function);
    return;
  }
#endif
  require(!call.on_gpu, "the GPU was asked for, but this is a CPU-only build");
  for (int64_t i = 0; i < count; ++i) function(i);
}

namespace detail {

inline int enter(void (*body)(const Call&), const Call* call, char* message, int size) {
  try {
    body(*call);
#ifdef __CUDACC__
    if (call->on_gpu) {
      check(cudaGetLastError());
      check(cudaDeviceSynchronize());
    }
#endif
    return kRan;
  } catch (const Error& error) {
    snprintf(message, size, "%s", error.message);
    return error.status;
  }
}

}  // namespace detail
}  // namespace gd

#define GD_DETAIL_ENTRY(symbol, body)                                                                         \
  static void body(const gd::Call& call);                                                                     \
  extern "C" __attribute__((visibility("default"))) int symbol(const gd::Call* call, char* message, int size) { \
    return gd::detail::enter(body, call, message, size);                                                      \
  }

// Each is followed by a body, in which `call` is the gd::Call. GD_KERNEL's one body serves both places.
#define GD_CPU_KERNEL(name) \
  GD_DETAIL_ENTRY(gd_cpu_##name, gd_on_cpu_##name) static void gd_on_cpu_##name(const gd::Call& call)
#define GD_GPU_KERNEL(name) \
  GD_DETAIL_ENTRY(gd_gpu_##name, gd_on_gpu_##name) static void gd_on_gpu_##name(const gd::Call& call)
#define GD_KERNEL(name)                            \
  GD_DETAIL_ENTRY(gd_cpu_##name, gd_on_any_##name) \
  GD_DETAIL_ENTRY(gd_gpu_##name, gd_on_any_##name) static void gd_on_any_##name(const gd::Call& call)

#endif  // GPUDOCTOR_H
