"""NVRTC through ctypes, which needs no GPU and adds no flags.

As a script it finds the NVRTC that CuPy would load in the interpreter that runs it, so it imports nothing of ours.
"""

from __future__ import annotations

import base64
import ctypes
import glob
import json
import os
import sys
from collections.abc import Sequence


class CompileError(Exception):
    """NVRTC refused a kernel; the message is its log."""


def compile_kernel(
    nvrtc: ctypes.CDLL, source: str, arch: int, machine_code: bool = True, options: Sequence[str] = ()
) -> bytes:
    """A cubin, or else PTX."""
    program, size = ctypes.c_void_p(), ctypes.c_size_t()
    nvrtc.nvrtcCreateProgram(ctypes.byref(program), source.encode(), b"kernel.cu", 0, None, None)
    machine_code = machine_code and hasattr(nvrtc, "nvrtcGetCUBIN")

    def fetch(what: str) -> bytes:
        getattr(nvrtc, f"nvrtcGet{what}Size")(program, ctypes.byref(size))
        buffer = ctypes.create_string_buffer(size.value)
        getattr(nvrtc, f"nvrtcGet{what}")(program, buffer)
        return buffer.raw

    try:
        target = f"--gpu-architecture={'sm' if machine_code else 'compute'}_{arch}"
        words = [word.encode() for word in (target, *options)]
        status = nvrtc.nvrtcCompileProgram(program, len(words), (ctypes.c_char_p * len(words))(*words))
        if status:
            raise CompileError(fetch("ProgramLog").rstrip(b"\0").decode(errors="replace") or f"NVRTC error {status}")
        return fetch("CUBIN" if machine_code else "PTX")
    finally:
        nvrtc.nvrtcDestroyProgram(ctypes.byref(program))


def supported_archs(nvrtc: ctypes.CDLL) -> list[int]:
    """Empty before NVRTC 11.2, which cannot be asked."""
    if not hasattr(nvrtc, "nvrtcGetNumSupportedArchs"):
        return []
    count = ctypes.c_int()
    nvrtc.nvrtcGetNumSupportedArchs(ctypes.byref(count))
    archs = (ctypes.c_int * count.value)()
    nvrtc.nvrtcGetSupportedArchs(archs)
    return sorted(archs)


def load(toolkit_root: str) -> ctypes.CDLL:
    """The NVRTC that CuPy would load, or else any that can be found."""
    # Whoever asks for it by name gets one that was preloaded.
    for preloaded in os.environ.get("LD_PRELOAD", "").replace(":", " ").split():
        if "/libnvrtc.so" in preloaded:
            return ctypes.CDLL(preloaded)
    try:
        from cuda.pathfinder import load_nvidia_dynamic_lib

        return ctypes.CDLL(load_nvidia_dynamic_lib("nvrtc").abs_path)
    except Exception:  # pathfinder is missing, found nothing, or ignores this CUDA version
        pass
    wheels = [os.path.join(glob.escape(folder), "nvidia/*/lib/libnvrtc.so.*") for folder in sys.path]
    in_wheels = [path for pattern in wheels for path in sorted(glob.glob(pattern), reverse=True)]
    candidates = [*in_wheels, "libnvrtc.so.13", "libnvrtc.so.12", "libnvrtc.so.11.2", "libnvrtc.so"]
    if toolkit_root:
        candidates += sorted(glob.glob(os.path.join(glob.escape(toolkit_root), "lib*/libnvrtc.so*")))
    for candidate in candidates:
        try:
            return _load_with_builtins(candidate) if candidate in in_wheels else ctypes.CDLL(candidate)
        except OSError as error:
            if not str(error).startswith(f"{candidate}: cannot open"):
                raise
    raise FileNotFoundError("no libnvrtc in the wheels, on the loader's path or in the toolkit")


def _load_with_builtins(path: str) -> ctypes.CDLL:
    """The wheel of NVRTC 13.0 does not look for its builtins beside itself, so its users load them first."""
    for builtins in glob.glob(f"{glob.escape(os.path.dirname(path))}/libnvrtc-builtins.so.*"):
        ctypes.CDLL(builtins)
    return ctypes.CDLL(path)


def is_found_by_name(name: str) -> bool:
    """Whether the loader finds it unaided, which is all that CuPy tries before 14."""
    try:
        ctypes.CDLL(name)
    except OSError:
        return False
    return True


def main() -> dict[str, object]:
    """What the probe reports; or with `--compile LIBRARY SOURCE ARCH` a cubin, and with `--ptx` PTX."""
    if sys.argv[1] in ("--compile", "--ptx"):
        with open(sys.argv[3]) as source:
            cubin = compile_kernel(
                _load_with_builtins(sys.argv[2]), source.read(), int(sys.argv[4]), sys.argv[1] != "--ptx"
            )
        return {"cubin": base64.b64encode(cubin).decode()}
    if sys.argv[1] == "--by-name":
        return {"found": is_found_by_name(sys.argv[2])}
    try:
        nvrtc = load(sys.argv[1])
    except OSError as error:
        return {"state": "absent" if isinstance(error, FileNotFoundError) else "failed", "detail": str(error)}
    major, minor = ctypes.c_int(), ctypes.c_int()
    nvrtc.nvrtcVersion(ctypes.byref(major), ctypes.byref(minor))
    with open("/proc/self/maps") as maps:
        path = next((line.split(None, 5)[5].strip() for line in maps if "/libnvrtc.so" in line), "")
    archs = supported_archs(nvrtc)
    answer: dict[str, object] = {"state": "ok", "path": path, "version": f"{major.value}.{minor.value}", "archs": archs}
    try:
        compile_kernel(nvrtc, 'extern "C" __global__ void k(float* x) { *x = sinf(*x); }', max(archs, default=70))
    except CompileError as error:
        answer.update(state="failed", detail=str(error))
    return answer


if __name__ == "__main__":
    print("\ngpudoctor:" + json.dumps(main()), flush=True)
