"""A worker's GPU: CuPy owns the memory and the stream, and NVRTC fills a pool of kernels."""

import contextlib
import ctypes
from collections.abc import Sequence
from typing import Any

import cupy
import numpy as np

from gpudoctor.harness.abi import call_kernel
from gpudoctor.harness.protocol import GUARD_BYTES, Reply, Request
from gpudoctor.probe import nvrtc_child

_BLOCK = 256
_OUT_OF_MEMORY = 2


class Gpu:
    """One device, with a stream of its own."""

    def __init__(self, index: int) -> None:
        self._device = cupy.cuda.Device(index)
        self._device.use()
        self._stream = cupy.cuda.Stream()
        self._nvrtc: ctypes.CDLL | None = None
        self._pool: dict[str, tuple[str, Any]] = {}

    def run(self, request: Request, hosted: Sequence[int]) -> Reply:
        """Copy the buffers at `hosted` to the device, run the kernel, and copy them back."""
        runtime = cupy.cuda.runtime
        left_out = GUARD_BYTES if request["sanitizer"] else 0
        sizes = [size - 2 * left_out for _, size in request["buffers"]]
        hosted = [address + left_out for address in hosted]
        # Plain allocations, one per buffer: a pool would hide stray accesses from compute-sanitizer.
        addresses: list[int] = []
        try:
            for index, (source, size) in enumerate(zip(hosted, sizes, strict=True)):
                addresses.append(runtime.malloc(size))
                # To initcheck, poison would be a value that was set.
                if not (request["sanitizer"] == "initcheck" and index in request["unset"]):
                    runtime.memcpy(addresses[-1], source, size, runtime.memcpyHostToDevice)
            values = [address + GUARD_BYTES - left_out for address in addresses]
            self._device.synchronize()
            if request["runtime_kernel"]:
                reply = self._launch(request, values, *request["runtime_kernel"])
            else:
                reply = call_kernel(request, values, self._stream.ptr)
            if reply["status"] == "ran":
                self._device.synchronize()
            # The values were judged in the run without a sanitizer.
            if reply["status"] == "ran" and not request["sanitizer"]:
                for target, address, size in zip(hosted, addresses, sizes, strict=True):
                    runtime.memcpy(target, address, size, runtime.memcpyDeviceToHost)
            return reply
        except (runtime.CUDARuntimeError, cupy.cuda.driver.CUDADriverError) as error:
            return cuda_failure(error)
        finally:
            with contextlib.suppress(runtime.CUDARuntimeError):
                for address in addresses:
                    runtime.free(address)

    def _launch(self, request: Request, addresses: Sequence[int], name: str, source: str, toolkit: str) -> Reply:
        pooled = name in self._pool
        if not pooled:
            try:
                self._pool[name] = source, self._compile(name, source, toolkit, bool(request["sanitizer"]))
            except (nvrtc_child.CompileError, OSError) as error:
                return Reply(status="refused", detail=f"NVRTC cannot compile {name}: {error}")
        if self._pool[name][0] != source:
            return Reply(status="refused", detail=f"two different runtime kernels are named {name}")
        size = request["tensors"][request["inputs"]]["size"]
        pointers = [np.uint64(addresses[tensor["values"] or 0]) for tensor in request["tensors"]]
        blocks = max(1, -(-size // _BLOCK))
        self._pool[name][1]((blocks,), (_BLOCK,), (*pointers, np.int64(size)), stream=self._stream)
        return Reply(status="ran", detail=f"{name} came from the pool" if pooled else f"NVRTC compiled {name}")

    def _compile(self, name: str, source: str, toolkit: str, with_lines: bool) -> Any:
        # Not CuPy's RawKernel, which adds -ftz=true and has a cache that can hide a broken NVRTC.
        self._nvrtc = self._nvrtc or nvrtc_child.load(toolkit)
        own = int(self._device.compute_capability)
        arch = max((known for known in nvrtc_child.supported_archs(self._nvrtc) if known <= own), default=own)
        module = cupy.cuda.Module()
        options = ["-lineinfo"] if with_lines else []
        module.load(nvrtc_child.compile_kernel(self._nvrtc, source, arch, arch // 10 == own // 10, options))
        return module.get_function(name)


def cuda_failure(error: Exception) -> Reply:
    """The reply for an error that CUDA raised."""
    return Reply(status="no-memory" if getattr(error, "status", 0) == _OUT_OF_MEMORY else "crashed", detail=str(error))
