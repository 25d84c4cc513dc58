"""The driver and its GPUs. Nothing here is ever cached."""

import os
import re
import sys

from gpudoctor.model.facts import Driver, Gpu
from gpudoctor.probe.child import ask_child_that_ends_slowly
from gpudoctor.probe.failure import failure
from gpudoctor.system.files import read_if_present
from gpudoctor.system.limits import exhausted, memory_limit, raise_if_tool_exhausted
from gpudoctor.system.workspace import Workspace

_OUT_OF_MEMORY = 2
_EXCLUSIVE_PROCESS = 3
_DRIVER_VERSION = r"[0-9]{3,4}\.[0-9]+(?:\.[0-9]+)?"


def probe_driver(workspace: Workspace) -> tuple[Driver, tuple[Gpu, ...]]:
    """Load the driver in a child process, and ask it for the GPUs."""
    nvml_folders = [folder for folder in sys.path if folder and os.path.exists(os.path.join(folder, "pynvml.py"))]
    # A process that has started the driver takes half as long again to end.
    answer, result = ask_child_that_ends_slowly(
        [sys.executable, "-S"], "driver_child.py", nvml_folders[:1], workspace, workspace.driver_timeout
    )
    module = "".join(re.findall(_DRIVER_VERSION, read_if_present("/proc/driver/nvidia/version"))[:1])
    if answer is None:
        return Driver(*failure("loading libcuda.so.1", result), kernel_module=module), ()
    if "load_error" in answer:
        raise_if_tool_exhausted("the driver", answer["load_error"], crashed=False)
        return Driver("failed", answer["load_error"], kernel_module=module), ()
    if "absent" in answer:
        return Driver("absent", "libcuda.so.1 is not on the loader's path", kernel_module=module), ()
    # CUDA reserves far more address space than it uses.
    if answer["init_error"] == _OUT_OF_MEMORY and memory_limit():
        raise exhausted("the driver ran out of memory")
    gpus = []
    for index, (name, capability, bus, mode, uuid) in enumerate(answer["gpus"]):
        state = answer.get("states", {}).get(bus.lower()[-12:], {})
        gpus.append(Gpu(index, name, capability, exclusive=mode == _EXCLUSIVE_PROCESS, uuid=_as_shown(uuid), **state))
    in_file_name = re.findall(rf"libcuda\.so\.({_DRIVER_VERSION})", answer["path"])
    driver = Driver(
        "ok",
        path=answer["path"],
        version=in_file_name[0] if in_file_name else answer.get("version", ""),
        cuda=f"{answer['cuda'] // 1000}.{answer['cuda'] % 1000 // 10}" if answer["cuda"] else "",
        kernel_module=module,
        init_error=answer["init_error"],
        nvml_error=answer.get("nvml_error", 0),
        physical_gpus=answer.get("physical_gpus"),
    )
    return driver, tuple(gpus)


def _as_shown(uuid: str) -> str:
    """32 hexadecimal digits, as nvidia-smi writes them."""
    return re.sub(r"(.{8})(.{4})(.{4})(.{4})(.{12})", r"GPU-\1-\2-\3-\4-\5", uuid)
