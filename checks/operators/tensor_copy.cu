// A small tensor class whose copy must work when the destination object is the source.
#include <gpudoctor.h>
#include <stdlib.h>

enum Place { kCpu, kPinned, kGpu };

struct Location {
  Place place;
  int device;
};

// Selects a GPU until the end of the scope.
struct OnDevice {
#ifdef __CUDACC__
  int before = -1;
  explicit OnDevice(Location where) {
    if (where.place != kGpu) return;
    gd::check(cudaGetDevice(&before));
    gd::check(cudaSetDevice(where.device));
  }
  ~OnDevice() {
    if (before >= 0) cudaSetDevice(before);
  }
#else
  explicit OnDevice(Location) {}
#endif
};

class Storage {
 public:
  Storage(Location where, size_t bytes) : where_(where), bytes_(bytes) {
    OnDevice selected(where);
    if (where.place == kCpu) data_ = malloc(bytes);
#ifdef __CUDACC__
    if (where.place == kPinned) gd::check(cudaMallocHost(&data_, bytes));
    if (where.place == kGpu) gd::check(cudaMalloc(&data_, bytes));
#endif
    gd::require(data_ != nullptr, "cannot allocate %zu bytes; a CPU-only build has no pinned or GPU memory", bytes);
    // Fresh memory can still hold an earlier copy of the same bytes.
    if (where.place != kGpu) memset(data_, 0xff, bytes);
  }
  Storage(const Storage&) = delete;
  Storage& operator=(const Storage&) = delete;
  ~Storage() {
    if (where_.place == kCpu) free(data_);
#ifdef __CUDACC__
    if (where_.place == kPinned) cudaFreeHost(data_);
    if (where_.place == kGpu) cudaFree(data_);
#endif
  }

  void swap(Storage& other) {
    exchange(where_, other.where_);
    exchange(bytes_, other.bytes_);
    exchange(data_, other.data_);
  }
  void* data() const { return data_; }
  size_t bytes() const { return bytes_; }
  bool on_gpu() const { return where_.place == kGpu; }

 private:
  template <class T> static void exchange(T& a, T& b) {
    T held = a;
    a = b;
    b = held;
  }
  Location where_;
  size_t bytes_;
  void* data_ = nullptr;
};

static void transfer(const gd::Call& call, void* to, const void* from, size_t bytes, bool with_gpu, bool on_stream) {
#ifdef __CUDACC__
  if (with_gpu && on_stream) {
    gd::check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, call.stream()));
    return gd::check(cudaStreamSynchronize(call.stream()));
  }
  if (with_gpu) {
    gd::check(cudaMemcpy(to, from, bytes, cudaMemcpyDefault));
    return gd::check(cudaDeviceSynchronize());  // copies within or between GPUs return early
  }
#endif
  memcpy(to, from, bytes);
}

// `*destination` may be `source`, so its old memory is handed to `*retired` only once the bytes are across.
static void copy(const gd::Call& call, const Storage& source, Location where, bool on_stream, Storage* destination,
                 Storage* retired) {
  Storage fresh(where, source.bytes());
  transfer(call, fresh.data(), source.data(), source.bytes(), source.on_gpu() || fresh.on_gpu(), on_stream);
  destination->swap(fresh);
  retired->swap(fresh);
}

static const Location kHost = {kCpu, 0};

static void load(const gd::Call& call, const void* from, Storage* into) {
  transfer(call, into->data(), from, into->bytes(), call.on_gpu, false);
}

// Host memory is read at once, and its end first: any delay or CUDA call would make up for a missing wait.
static void store(const gd::Call& call, const Storage& from, const Storage& staged, void* to) {
  const size_t head = from.bytes() - (from.bytes() < 4096 ? from.bytes() : 4096);
  transfer(call, (char*)staged.data() + head, (char*)from.data() + head, from.bytes() - head, from.on_gpu(), false);
  if (head) transfer(call, staged.data(), from.data(), head, from.on_gpu(), false);
  transfer(call, to, staged.data(), from.bytes(), call.on_gpu, false);
}

GD_KERNEL(tensor_copy) {
  call.expect(1, 1);
  const Place from = (Place)(int)call.config("source"), to = (Place)(int)call.config("target");
  const bool on_stream = call.config("stream") != 0;
  const void* latest = call.in(0).data<float>();
  // The bytes travel on through every pair of GPUs under test, so any pair that spoils them shows.
  for (int a = 0; a < (from == kGpu ? call.device_count : 1); ++a)
    for (int b = 0; b < (to == kGpu ? call.device_count : 1); ++b) {
      Storage tensor({from, from == kGpu ? call.devices[a] : 0}, call.in(0).size * sizeof(float));
      Storage staged(kHost, tensor.bytes()), retired(kHost, 1);
      load(call, latest, &tensor);
      copy(call, tensor, {to, to == kGpu ? call.devices[b] : 0}, on_stream, &tensor, &retired);
      store(call, tensor, staged, call.out(0).data<float>());
      latest = call.out(0).raw;
    }
}

static void round_trip(const gd::Call& call, const void* from, size_t bytes, void* to) {
  Storage host(kHost, bytes), device(kHost, 1), back(kHost, 1), retired(kHost, 1), staged(kHost, bytes);
  load(call, from, &host);
  copy(call, host, {kGpu, call.devices[0]}, true, &device, &retired);
  copy(call, device, kHost, true, &back, &retired);
  gd::require(back.data() != host.data(), "the copy shares its source's memory");
  store(call, back, staged, to);
}

GD_KERNEL(tensor_copy_sequence) {
  call.expect(1, 2);
  gd::require(call.on_gpu, "this copy needs a GPU");
  const gd::Tensor& x = call.in(0, gd::kSequence);
  round_trip(call, x.data<uint16_t>(), x.size * sizeof(uint16_t), call.out(0).data<uint16_t>());
  round_trip(call, x.offsets, (x.segments + 1) * sizeof(int32_t), call.out(1).data<int32_t>());
}
