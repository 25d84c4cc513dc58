"""The harness's end of a worker process, which is replaced whenever a kernel takes it down."""

import os
import random
import sys
import tempfile
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO, cast

import numpy as np

from gpudoctor.harness.data import Array
from gpudoctor.harness.protocol import Reply, Request
from gpudoctor.harness.sanitizers import Sanitizer
from gpudoctor.model.options import DEFAULT_TIMEOUT
from gpudoctor.model.text import first_errors
from gpudoctor.probe.child import script_command
from gpudoctor.system.conversation import Conversation
from gpudoctor.system.limits import raise_if_tool_exhausted
from gpudoctor.system.process import Result
from gpudoctor.system.workspace import Workspace

_ALIGNMENT = 256
_SANITIZER_SLOWDOWN = 10
# compute-sanitizer hangs when two of its instances start on the same ports.
_SANITIZER_PORTS = range(20_000, 32_000, 100)


class Worker:
    """A process that runs kernels on the CPU, or on one GPU."""

    def __init__(self, device: int | None, workspace: Workspace, sanitizer: Sanitizer | None = None) -> None:
        self._device, self._workspace, self._sanitizer = device, workspace, sanitizer
        self._lock = threading.Lock()
        self._memory = _shared_memory(workspace.scratch)
        self._conversation: Conversation | None = self._start()

    def run(self, request: Request, buffers: Sequence[Array]) -> tuple[Reply, list[Array]]:
        """The worker's reply, and the buffers as the kernel left them. Under a sanitizer they are not read back."""
        spans, end = [], 0
        for buffer in buffers:
            spans.append((end, buffer.nbytes))
            end += -(-buffer.nbytes // _ALIGNMENT) * _ALIGNMENT
        with self._lock:
            self._conversation = self._conversation or self._start()
            for buffer, (start, _) in zip(buffers, spans, strict=True):
                self._memory.seek(start)
                self._memory.write(buffer.view(np.uint8).data)
            self._memory.flush()
            sanitizer = self._sanitizer.name if self._sanitizer else ""
            reply = self._exchange(self._conversation, {**request, "buffers": spans, "sanitizer": sanitizer})
            if reply["status"] in ("crashed", "hung", "no-memory", "reported"):
                self._stop()
            after = [np.empty_like(buffer) for buffer in buffers if reply["status"] == "ran" and not sanitizer]
            for buffer, (start, _) in zip(after, spans, strict=False):
                os.preadv(self._memory.fileno(), [buffer.view(np.uint8).data], start)
            return reply, after

    def close(self) -> None:
        """End the process, and free the shared memory."""
        # Under compute-sanitizer, a GPU worker has to end by itself for its report to be complete.
        if self._conversation and self._device is not None and self._workspace.is_under_sanitizer:
            self._conversation.finish(self._workspace.timeout)
        self._stop()
        self._memory.close()

    def _start(self) -> Conversation:
        launcher = list(self._sanitizer.launcher) if self._sanitizer else []
        if launcher:
            launcher.append(f"--port={random.choice(_SANITIZER_PORTS)}")
        script, memory = Path(__file__).with_name("worker_child.py"), self._memory.fileno()
        place = "cpu" if self._device is None else str(self._device)
        # CuPy's import fails on a cache folder that it cannot write, and nothing here is to be cached.
        variables = {"CUPY_CACHE_DIR": str(self._workspace.scratch / "cupy"), "OPENBLAS_NUM_THREADS": "1"}
        self._ready = False
        return Conversation(
            lambda end: script_command([*launcher, sys.executable], script, str(end), str(memory), place),
            self._workspace,
            {**variables, **(self._sanitizer.variables if self._sanitizer else {})},
            pass_fds=[memory],
        )

    def _stop(self) -> None:
        if self._conversation:
            self._conversation.stop()
        self._conversation = None

    def _exchange(self, conversation: Conversation, request: Request) -> Reply:
        timeout = self._workspace.timeout * (_SANITIZER_SLOWDOWN if self._sanitizer else 1)
        if not self._ready:
            if isinstance(greeting := conversation.listen(max(timeout, DEFAULT_TIMEOUT)), Result):
                return self._crash(greeting)
            self._ready = True
        answer = conversation.ask(request, timeout)
        # A worker is replaced after a report, so any report in its output is this kernel's.
        if self._sanitizer and (report := self._sanitizer.report_in(conversation.child.output_so_far())):
            return Reply(status="reported", detail=report)
        return self._crash(answer) if isinstance(answer, Result) else cast(Reply, answer)

    def _crash(self, ended: Result) -> Reply:
        if ended.ended == "exited":
            raise_if_tool_exhausted("a worker", ended.output, crashed=not self._ready)
        said = first_errors(ended.output[-2000:])
        if ended.ended == "timeout":
            return Reply(status="hung", detail="\n".join([f"the kernel hung: it {ended.ending}", *said]))
        return Reply(status="crashed", detail="\n".join([f"the worker {ended.ending}", *said]))


def _shared_memory(scratch: Path) -> BinaryIO:
    # Not /dev/shm, which holds only 64 MB in a container.
    if hasattr(os, "memfd_create"):
        return open(os.memfd_create("gpudoctor"), "r+b")
    return tempfile.TemporaryFile(dir=scratch)
