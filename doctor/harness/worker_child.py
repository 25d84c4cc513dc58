"""A worker process. It only runs kernels, so whatever they do to it, the judge is out of their reach."""

import ctypes
import json
import mmap
import os
import resource
import socket
import sys
from collections.abc import Callable, Sequence

from gpudoctor.harness.abi import call_kernel
from gpudoctor.harness.protocol import GUARD_BYTES, Reply, Request

Runner = Callable[[Request, Sequence[int]], Reply]


def _run_on_cpu(request: Request, hosted: Sequence[int]) -> Reply:
    values = [address + GUARD_BYTES for address in hosted]
    if not request["sanitizer"]:
        return call_kernel(request, values, None)
    # This is the sanitizer's malloc, so it knows where each copy ends.
    libc = ctypes.CDLL(None)
    libc.malloc.restype = ctypes.c_void_p
    sizes = [size - 2 * GUARD_BYTES for _, size in request["buffers"]]
    copies = [libc.malloc(ctypes.c_size_t(size)) for size in sizes]
    for copy, address, size in zip(copies, values, sizes, strict=True):
        ctypes.memmove(copy, address, size)
    reply = call_kernel(request, copies, None)
    for copy in copies:
        libc.free(ctypes.c_void_p(copy))
    return reply


def _runner(device: str) -> Runner:
    if device == "cpu":
        return _run_on_cpu
    try:
        from gpudoctor.harness.gpu import Gpu, cuda_failure
    except Exception as error:
        advice = "install gpudoctor's extra `cuda12` or `cuda13`, whichever fits the driver"
        failure = Reply(status="refused", detail=f"CuPy cannot be imported ({error}); {advice}")
        return lambda *_: failure
    try:
        return Gpu(int(device)).run
    except Exception as error:
        failure = cuda_failure(error)
        return lambda *_: failure


def main(channel: int, memory: int, device: str) -> None:
    """Serve requests until the harness hangs up."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    run, worker = _runner(device), os.getpid()
    with socket.socket(fileno=channel) as connection, connection.makefile("rb") as requests:
        # Starting can take seconds, which must not count against a kernel's time.
        connection.sendall(b"{}\n")
        for line in requests:
            request: Request = json.loads(line)
            with mmap.mmap(memory, 0) as shared:
                base = ctypes.addressof(ctypes.c_char.from_buffer(shared))
                reply = run(request, [base + start for start, _ in request["buffers"]])
            # A kernel that forks returns twice, and only one answer is due.
            if os.getpid() != worker:
                os._exit(0)
            connection.sendall(json.dumps(reply).encode() + b"\n")


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]), sys.argv[3])
