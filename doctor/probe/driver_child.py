"""Run as a script, in a process of its own: a bad driver library can hang or crash its caller."""

import ctypes
import os
import sys

_UNCORRECTED, _SINCE_DRIVER_LOAD = 1, 0
# Repeated single-bit errors, and a double-bit one.
_RETIREMENT_CAUSES = (0, 1)
# For heat, and by the power brake. The general bit is also set while a healthy GPU changes its clocks.
_HARDWARE_SLOWDOWN = 0x40 | 0x80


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
        capability, uuid = major.value * 10 + minor.value, ctypes.create_string_buffer(16)
        has_uuid = hasattr(cuda, "cuDeviceGetUuid") and cuda.cuDeviceGetUuid(uuid, device) == 0
        identity = uuid.raw.hex() if has_uuid else ""
        gpus.append([name.value.decode(errors="replace"), capability, bus.value.decode(), mode.value, identity])
    return {"path": loaded_path("libcuda.so"), "cuda": version.value, "init_error": error, "gpus": gpus}


def ask_nvml() -> dict[str, object]:
    """NVML sees hidden GPUs too, and gives their state without making a context."""
    try:
        import pynvml
    except ImportError:
        return {}
    try:
        pynvml.nvmlInit()
        count, version = pynvml.nvmlDeviceGetCount(), pynvml.nvmlSystemGetDriverVersion()
    except pynvml.NVMLError as error:
        return {"nvml_error": error.value}
    return {"version": version, "physical_gpus": count, "states": dict(map(gpu_state, range(count)))}


def gpu_state(index: int) -> tuple[str, dict[str, int]]:
    """A GPU's place on the bus, and the fields of `Gpu` that NVML can fill. Many GPUs lack some of them."""
    import contextlib

    import pynvml

    try:
        handle = pynvml.nvmlDeviceGetHandleByIndex(index)
        bus = pynvml.nvmlDeviceGetPciInfo(handle).busId.lower()[-12:]
    except pynvml.NVMLError:
        return "lost", {}
    state: dict[str, int] = {}
    with contextlib.suppress(pynvml.NVMLError):
        memory = pynvml.nvmlDeviceGetMemoryInfo(handle)
        state |= {"free_mib": memory.free >> 20, "total_mib": memory.total >> 20}
    with contextlib.suppress(pynvml.NVMLError):
        state["ecc_errors"] = pynvml.nvmlDeviceGetTotalEccErrors(handle, _UNCORRECTED, _SINCE_DRIVER_LOAD)
    with contextlib.suppress(pynvml.NVMLError):
        _, _, pending, failed = pynvml.nvmlDeviceGetRemappedRows(handle)
        state |= {"remap_pending": bool(pending), "remap_failed": bool(failed)}
    with contextlib.suppress(pynvml.NVMLError):
        state["retirement_pending"] = bool(pynvml.nvmlDeviceGetRetiredPagesPendingStatus(handle))
    with contextlib.suppress(pynvml.NVMLError):
        state["retired_pages"] = sum(len(pynvml.nvmlDeviceGetRetiredPages(handle, why)) for why in _RETIREMENT_CAUSES)
    with contextlib.suppress(pynvml.NVMLError):
        reasons = pynvml.nvmlDeviceGetCurrentClocksThrottleReasons(handle)
        state["hardware_slowdown"] = bool(reasons & _HARDWARE_SLOWDOWN)
    return bus, state


def ask_both(cuda: ctypes.CDLL) -> dict[str, object]:
    """Side by side, since each spends its time waiting for the driver."""
    import threading

    from_nvml: dict[str, object] = {}
    thread = threading.Thread(target=lambda: from_nvml.update(ask_nvml()))
    thread.start()
    from_cuda = ask_cuda(cuda)
    thread.join()
    return from_cuda | from_nvml


def main() -> None:
    """Print the answer as one line of JSON."""
    try:
        cuda = ctypes.CDLL("libcuda.so.1")
    except OSError as error:
        if str(error).startswith("libcuda.so.1: cannot open shared object file"):
            # The usual end on a build machine, where importing json would double this probe's time.
            print('gpudoctor:{"absent": true}', flush=True)
            return
        answer: dict[str, object] = {"load_error": str(error)}
    else:
        sys.path.extend(sys.argv[2:])
        answer = ask_both(cuda)
    import json

    print("\ngpudoctor:" + json.dumps(answer), flush=True)


if __name__ == "__main__":
    main()
    # This tells the parent that the answer is there.
    os.close(int(sys.argv[1]))
