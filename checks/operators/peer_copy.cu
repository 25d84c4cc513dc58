// Copies between every two GPUs under test, directly where they can reach each other. A bad IOMMU or ACS setting spoils
// those without an error. With one GPU, it copies to itself.
#include <gpudoctor.h>
#include <stdlib.h>

#ifdef __CUDACC__
// Memory on one GPU, or with a negative index on the host.
struct Bytes {
  Bytes(int device, size_t size) : device(device) {
    if (device < 0) {
      data = static_cast<uint8_t*>(malloc(size));
      gd::require(data != nullptr, "cannot allocate %zu bytes", size);
      return;
    }
    gd::check(cudaSetDevice(device));
    gd::check(cudaMalloc(&data, size));
  }
  ~Bytes() { device < 0 ? free(data) : (void)cudaFree(data); }
  int device;
  uint8_t* data = nullptr;
};

struct RestoringDevice {
  RestoringDevice() { gd::check(cudaGetDevice(&before)); }
  ~RestoringDevice() { cudaSetDevice(before); }
  int before;
};

static void allow_direct_access(int from, int to) {
  int is_possible = 0;
  if (from != to) gd::check(cudaDeviceCanAccessPeer(&is_possible, from, to));
  if (!is_possible) return;
  gd::check(cudaSetDevice(from));
  const cudaError_t status = cudaDeviceEnablePeerAccess(to, 0);
  // Past a GPU's limit of peers, the copy goes through the host.
  if (status == cudaErrorPeerAccessAlreadyEnabled || status == cudaErrorTooManyPeers) cudaGetLastError();
  else gd::check(status);
}

static void copy_between(int from, int to, const Bytes& sent, const Bytes& received, size_t size) {
  allow_direct_access(from, to);
  allow_direct_access(to, from);
  Bytes source(from, size), target(to, size);
  gd::check(cudaMemset(target.data, 0, size));
  gd::check(cudaDeviceSynchronize());
  gd::check(cudaSetDevice(from));
  gd::check(cudaMemcpy(source.data, sent.data, size, cudaMemcpyHostToDevice));
  gd::check(cudaMemcpyPeer(target.data, to, source.data, from, size));
  gd::check(cudaDeviceSynchronize());
  gd::check(cudaSetDevice(to));
  gd::check(cudaMemcpy(received.data, target.data, size, cudaMemcpyDeviceToHost));
  for (size_t at = 0; at < size; ++at)
    if (received.data[at] != sent.data[at])
      gd::require(false, "from GPU %d to GPU %d, byte %zu of %zu arrived as %d, not %d", from, to, at, size,
                  received.data[at], sent.data[at]);
}

GD_GPU_KERNEL(peer_copy) {
  call.expect(1, 1);
  const size_t size = call.in(0).size;
  Bytes sent(-1, size), received(-1, size);
  gd::check(cudaMemcpy(sent.data, call.in(0).data<uint8_t>(), size, cudaMemcpyDeviceToHost));
  {
    RestoringDevice own;
    // Each GPU's worker sends from its own GPU.
    for (int i = 0; i < call.device_count; ++i)
      if (call.devices[i] != own.before || call.device_count == 1)
        copy_between(own.before, call.devices[i], sent, received, size);
  }
  gd::check(cudaMemcpy(call.out(0).data<uint8_t>(), received.data, size, cudaMemcpyHostToDevice));
}
#endif
