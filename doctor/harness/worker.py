"""The harness's end of a worker process, which is replaced whenever a kernel takes it down."""

import contextlib
import json
import os
import socket
import sys
import tempfile
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO

import numpy as np

from gpudoctor.harness.data import Array
from gpudoctor.harness.protocol import Reply, Request
from gpudoctor.model.options import DEFAULT_TIMEOUT
from gpudoctor.model.text import first_errors
from gpudoctor.probe.child import script_command
from gpudoctor.system.limits import raise_if_tool_exhausted
from gpudoctor.system.process import Child
from gpudoctor.system.workspace import Workspace

_ALIGNMENT = 256
UNDER_SANITIZER = any(name.startswith("NV_SANITIZER") for name in os.environ)


class Worker:
    """A process that runs kernels on the CPU, or on one GPU."""

    def __init__(self, device: int | None, workspace: Workspace) -> None:
        self._device, self._workspace = device, workspace
        self._lock = threading.Lock()
        self._memory = _shared_memory(workspace.scratch)
        self._start()

    def run(self, request: Request, buffers: Sequence[Array]) -> tuple[Reply, list[Array]]:
        """The worker's reply, and the buffers as the kernel left them."""
        spans, end = [], 0
        for buffer in buffers:
            spans.append((end, buffer.nbytes))
            end += -(-buffer.nbytes // _ALIGNMENT) * _ALIGNMENT
        with self._lock:
            if self._child is None:
                self._start()
            for buffer, (start, _) in zip(buffers, spans, strict=True):
                self._memory.seek(start)
                self._memory.write(buffer.data)
            self._memory.flush()
            reply = self._exchange({**request, "buffers": spans})
            if reply["status"] in ("crashed", "no-memory"):
                self._stop()
            after = [np.empty_like(buffer) for buffer in buffers if reply["status"] == "ran"]
            for buffer, (start, _) in zip(after, spans, strict=False):
                os.preadv(self._memory.fileno(), [buffer.data], start)
            return reply, after

    def close(self) -> None:
        """End the process, and free the shared memory."""
        # Under compute-sanitizer, a GPU worker has to end by itself for its report to be complete.
        if self._child and self._device is not None and UNDER_SANITIZER:
            self._connection.close()
            self._child.wait(self._workspace.timeout)
        self._stop()
        self._memory.close()

    def _start(self) -> None:
        self._connection, theirs = socket.socketpair()
        descriptors = (theirs.fileno(), self._memory.fileno())
        place = "cpu" if self._device is None else str(self._device)
        command = script_command(
            [sys.executable], Path(__file__).with_name("worker_child.py"), *map(str, descriptors), place
        )
        # CuPy's import fails on a cache folder that it cannot write, and nothing here is to be cached.
        private = {"CUPY_CACHE_DIR": str(self._workspace.scratch / "cupy"), "OPENBLAS_NUM_THREADS": "1"}
        with theirs:
            self._child: Child | None = self._workspace.processes.start(
                command, self._workspace.tool_environment() | private, pass_fds=descriptors
            )
        self._ready = False

    def _stop(self) -> None:
        if self._child:
            self._child.stop()
            self._child = None
        self._connection.close()

    def _exchange(self, request: Request) -> Reply:
        if not self._ready:
            if greeting := self._receive(max(self._workspace.timeout, DEFAULT_TIMEOUT)):
                return greeting
            self._ready = True
        with contextlib.suppress(OSError):
            self._connection.sendall(json.dumps(request).encode() + b"\n")
        return self._receive(self._workspace.timeout)

    def _receive(self, timeout: float) -> Reply:
        assert self._child is not None
        line = b""
        while (ended := self._child.wait(timeout, self._connection.fileno())) is None:
            try:
                data = self._connection.recv(2**16)
            except OSError:
                data = b""
            if not data:
                ended = self._child.wait(timeout)
                break
            line += data
            if line.endswith(b"\n"):
                reply: Reply = json.loads(line)
                return reply
        assert ended is not None
        if ended.ended == "exited":
            raise_if_tool_exhausted("a worker", ended.output, crashed=not self._ready)
        what = f"the kernel hung: it {ended.ending}" if ended.ended == "timeout" else f"the worker {ended.ending}"
        return Reply(status="crashed", detail="\n".join([what, *first_errors(ended.output[-2000:])]))


def _shared_memory(scratch: Path) -> BinaryIO:
    # Not /dev/shm, which holds only 64 MB in a container.
    if hasattr(os, "memfd_create"):
        return open(os.memfd_create("gpudoctor"), "r+b")
    return tempfile.TemporaryFile(dir=scratch)
