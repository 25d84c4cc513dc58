"""Which of nvcc's options compress GPU code with Zstandard, and which drivers can unpack that."""

import re

from gpudoctor.toolchain.call import CompilerCall
from gpudoctor.toolchain.versions import release

FIRST_CUDA = "12.4"


def is_beyond(driver_cuda: str) -> bool:
    """Whether a driver is known to lack it."""
    return bool(driver_cuda) and release(driver_cuda) < release(FIRST_CUDA)


def zstd_mode(call: CompilerCall, *, has_ptx: bool) -> str:
    """The mode by which CUDA 12's nvcc uses it in this call, or nothing."""
    passed_on = " ".join(re.split(r"[\s,=]+", " ".join(call.values("-Xfatbin"))))
    if call.has("-no-compress") or re.search(r"-compress false\b", passed_on):
        return ""
    # nvcc's own option comes last on fatbinary's command line, and so wins.
    mode = call.last("-compress-mode") or "".join(re.findall(r"-compress-mode (\w+)", passed_on)[-1:])
    # Unlike `size`, `balance` leaves finished machine code as it is.
    has_something = has_ptx or "-compress-all" in passed_on or call.has("-G")
    return mode if mode == "size" or (mode == "balance" and has_something) else ""
