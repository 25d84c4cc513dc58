"""Run as a script, in a process of its own: a bad driver library can hang or crash its caller."""

import ctypes
import sys


def loaded_path(name: str) -> str:
    """The file of a library that this process has loaded."""
    with open("/proc/self/maps") as maps:
        return next((line.split(None, 5)[5].strip() for line in maps if name in line.rpartition("/")[2]), "")


def ask_cuda(cuda: ctypes.CDLL) -> dict[str, object]:
    """The driver's version and GPUs, through its own API."""
    version, count = ctypes.c_int(), ctypes.c_int()
    cuda.cuDriverGetVersion(ctypes.byref(version))
    error = cuda.cuInit(0) or cuda.cuDeviceGetCount(ctypes.byref(count))
    gpus = []
    for index in range(0 if error else count.value):
        device, major, minor, mode = ctypes.c_int(), ctypes.c_int(), ctypes.c_int(), ctypes.c_int()
        name, bus = ctypes.create_string_buffer(256), ctypes.create_string_buffer(32)
        cuda.cuDeviceGet(ctypes.byref(device), index)
        cuda.cuDeviceGetName(name, len(name), device)
        cuda.cuDeviceGetPCIBusId(bus, len(bus), device)
        cuda.cuDeviceGetAttribute(ctypes.byref(major), 75, device)
        cuda.cuDeviceGetAttribute(ctypes.byref(minor), 76, device)
        cuda.cuDeviceGetAttribute(ctypes.byref(mode), 20, device)
        capability = major.value * 10 + minor.value
        gpus.append([name.value.decode(errors="replace"), capability, bus.value.decode(), mode.value])
    return {"path": loaded_path("libcuda.so"), "cuda": version.value, "init_error": error, "gpus": gpus}


def ask_nvml() -> dict[str, object]:
    """NVML sees hidden GPUs too, and gives free memory without making a context."""
    try:
        import pynvml
    except ImportError:
        return {}
    answer: dict[str, object] = {}
    try:
        pynvml.nvmlInit()
        count = pynvml.nvmlDeviceGetCount()
        memory: dict[str, list[int]] = {}
        answer = {"version": pynvml.nvmlSystemGetDriverVersion(), "physical_gpus": count, "memory": memory}
        for handle in map(pynvml.nvmlDeviceGetHandleByIndex, range(count)):
            used = pynvml.nvmlDeviceGetMemoryInfo(handle)
            memory[pynvml.nvmlDeviceGetPciInfo(handle).busId.lower()[-12:]] = [used.free >> 20, used.total >> 20]
    except pynvml.NVMLError as error:
        return answer or {"nvml_error": error.value}
    return answer


def main() -> None:
    """Print the answer as one line of JSON."""
    try:
        cuda = ctypes.CDLL("libcuda.so.1")
    except OSError as error:
        if str(error).startswith("libcuda.so.1: cannot open shared object file"):
            # The usual end on a build machine, where importing json would double this probe's time.
            print('gpudoctor:{"absent": true}')
            return
        answer: dict[str, object] = {"load_error": str(error)}
    else:
        sys.path.extend(sys.argv[1:])
        answer = ask_cuda(cuda) | ask_nvml()
    import json

    print("\ngpudoctor:" + json.dumps(answer), flush=True)


if __name__ == "__main__":
    main()
