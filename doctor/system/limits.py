"""Limits on processes and memory, and telling a tool that met one from a tool that is broken."""

import errno
import math
import os
import re
import resource

from gpudoctor.model.errors import ExhaustedError
from gpudoctor.system.files import read_if_present

_NO_PROCESS = r"(?i)(fork|spawnp?|execvp?|thread)\b.{0,60}Resource temporarily unavailable|Cannot fork|start new thread"
_NO_MEMORY = (
    r"(?i)cannot allocate|failed to map segment|memory exhausted|bad_alloc|MemoryError|allocation (still )?fail"
    r"|out of memory allocating|error: out of memory|cannot map zero-fill|start new thread"
)
# nvcc's steps need a few hundred MiB each. Below this, some of them crash or exit without a word on memory.
_TIGHT_MEMORY = 2**30
_FEW_PROCESSES = 1024
_ROOM = 2**25
# Room for Python, NumPy's libraries and the first buffer of its BLAS.
_MEMORY_FOR_NUMPY = 192 * 2**20


def memory_limit() -> int | None:
    """The bytes that `ulimit -v` or `ulimit -d` allows each process, if either is set."""
    limits = [resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    return min((limit for limit in limits if limit != resource.RLIM_INFINITY), default=None)


def prepare_for_numpy() -> None:
    """Its BLAS takes a buffer and starts a thread for each core as it loads, and ends the process if it cannot."""
    if (memory_limit() or math.inf) < _MEMORY_FOR_NUMPY:
        raise exhausted("gpudoctor has too little memory for NumPy")
    processes = resource.getrlimit(resource.RLIMIT_NPROC)[0]
    if memory_limit() or 0 <= processes < _FEW_PROCESSES or _task_limit() < _FEW_PROCESSES:
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


def lacks_room(folder: str) -> bool:
    """Whether a folder is too full for a compiler's temporary files."""
    try:
        volume = os.statvfs(folder)
    except OSError:
        return False
    return bool(volume.f_blocks and volume.f_bavail * volume.f_frsize < _ROOM) or bool(
        volume.f_files and not volume.f_favail
    )


def exhausted(what: str) -> ExhaustedError:
    """The error for `what`, such as "nvcc ran out of memory", with the limits that are in force."""
    limits = []
    if memory := memory_limit():
        limits.append(f"{memory // 2**20} MiB for each process (ulimit -v, ulimit -d)")
    processes = resource.getrlimit(resource.RLIMIT_NPROC)[0]
    if processes != resource.RLIM_INFINITY:
        limits.append(f"{processes} processes (ulimit -u)")
    if _task_limit() != math.inf:
        limits.append(f"{_task_limit()} tasks (the container's or job's pids limit)")
    known = f" The limits are {', and '.join(limits)}." if limits else ""
    return ExhaustedError(f"{what}, so nothing can be said of the toolchain.{known} Raise the limit, and run again")


def raise_if_tool_exhausted(tool: str, output: str, *, crashed: bool) -> None:
    """Raise ExhaustedError if a limit is the likely reason why a tool failed."""
    memory = memory_limit()
    if memory and (re.search(_NO_MEMORY, output) or (memory < _TIGHT_MEMORY and (crashed or _died(output)))):
        raise exhausted(f"{tool} ran out of memory")
    if re.search("No space left on device|Disk quota exceeded", output):
        raise ExhaustedError(f"{tool} found the temporary folder full; make room there, or set TMPDIR to another")
    if "Too many open files" in output:
        raise exhausted(f"{tool} could not open a file (ulimit -n)")
    if re.search(_NO_PROCESS, output):
        raise exhausted(f"{tool} could not start a process")


def as_exhaustion(error: BaseException) -> ExhaustedError | None:
    """The error to show, if a limit is the cause of one of Python's own."""
    if isinstance(error, MemoryError) or (isinstance(error, OSError) and error.errno == errno.ENOMEM):
        return exhausted("gpudoctor ran out of memory")
    if isinstance(error, OSError) and error.errno == errno.EMFILE:
        return exhausted("gpudoctor could not open a file (ulimit -n)")
    if isinstance(error, BlockingIOError) or (isinstance(error, RuntimeError) and re.search(_NO_PROCESS, str(error))):
        return exhausted("gpudoctor could not start a process or a thread")
    if (
        isinstance(error, ImportError | SystemError | RuntimeError)
        and (memory_limit() or _TIGHT_MEMORY) < _TIGHT_MEMORY
    ):
        return exhausted("gpudoctor ran out of memory")
    return None


def _task_limit() -> float:
    text = read_if_present("/sys/fs/cgroup/pids.max").strip()
    return int(text) if text.isdigit() else math.inf


def _died(output: str) -> bool:
    return re.search(r"died due to signal|Segmentation fault|Aborted|internal compiler error", output) is not None
