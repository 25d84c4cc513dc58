"""Run as a script: loads GPU code through the driver's own API, and launches its kernels. It needs no CUDA runtime."""

import ctypes
import sys


class DriverError(Exception):
    """A call of the driver failed."""


class Gpu:
    """A context on one device."""

    def __init__(self, index: int) -> None:
        self._cuda = ctypes.CDLL("libcuda.so.1")
        device, context = ctypes.c_int(), ctypes.c_void_p()
        self._call("cuInit", 0)
        self._call("cuDeviceGet", ctypes.byref(device), index)
        self._call("cuDevicePrimaryCtxRetain", ctypes.byref(context), device)
        self._call("cuCtxSetCurrent", context)

    def run(
        self,
        module_path: str,
        operands_path: str,
        results_path: str,
        launches: list[tuple[str, int, int, int]],
        result_bytes: int,
        threads: int,
    ) -> list[str]:
        """Launch the kernels, write their results to a file, and give the names of those that the module lacks."""
        with open(module_path, "rb") as file, open(operands_path, "rb") as operands_file:
            image, operands = file.read(), operands_file.read()
        module, memory = ctypes.c_void_p(), ctypes.c_uint64()
        results = ctypes.create_string_buffer(result_bytes)
        # Aligned for any type.
        results_at = -(-len(operands) // 256) * 256
        self._call("cuModuleLoadData", ctypes.byref(module), image)
        self._call("cuMemAlloc_v2", ctypes.byref(memory), ctypes.c_size_t(results_at + len(results)))
        on_device = ctypes.c_uint64(memory.value + results_at)
        self._call("cuMemcpyHtoD_v2", memory, operands, ctypes.c_size_t(len(operands)))
        self._call("cuMemsetD8_v2", on_device, 0, ctypes.c_size_t(len(results)))
        absent = []
        for name, operand_offset, result_offset, number in launches:
            kernel = ctypes.c_void_p()
            if self._cuda.cuModuleGetFunction(ctypes.byref(kernel), module, name.encode()):
                absent.append(name)
                continue
            addresses = (memory.value + operand_offset, on_device.value + result_offset)
            values = (*map(ctypes.c_uint64, addresses), ctypes.c_int(number))
            pointers = (ctypes.c_void_p * len(values))(*map(ctypes.addressof, values))
            self._call("cuLaunchKernel", kernel, 1, 1, 1, threads, 1, 1, 0, None, pointers, None)
        self._call("cuMemcpyDtoH_v2", results, on_device, ctypes.c_size_t(len(results)))
        self._call("cuMemFree_v2", memory)
        self._call("cuModuleUnload", module)
        with open(results_path, "wb") as results_file:
            results_file.write(results.raw)
        return absent

    def _call(self, function: str, *arguments: object) -> None:
        if status := getattr(self._cuda, function)(*arguments):
            name = ctypes.c_char_p()
            self._cuda.cuGetErrorName(status, ctypes.byref(name))
            raise DriverError(f"{function} failed with {(name.value or b'error').decode()} ({status})")


def main(channel: int, index: int) -> None:
    """Serve requests until the parent hangs up. After an error the context cannot be trusted, so that ends it."""
    gpu = Gpu(index)
    # The driver makes one context at a time, so the sooner it is asked, the sooner a check ends.
    import json

    with open(channel, "rb") as requests, open(channel, "w", closefd=False) as answers:
        for line in requests:
            print(json.dumps({"absent": gpu.run(**json.loads(line))}), file=answers, flush=True)


if __name__ == "__main__":
    try:
        main(int(sys.argv[1]), int(sys.argv[2]))
    except (DriverError, OSError) as error:
        sys.exit(str(error))
