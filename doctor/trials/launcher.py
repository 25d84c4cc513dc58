"""Running the kernels of a cubin or of PTX, in a process that is replaced whenever one takes it down."""

import sys
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from gpudoctor.model.facts import Facts
from gpudoctor.probe.child import script_command
from gpudoctor.system.conversation import Conversation
from gpudoctor.system.process import Result
from gpudoctor.system.workspace import Workspace
from gpudoctor.trials import ONE_QUEUE


class LaunchError(Exception):
    """The module did not load, or a kernel crashed or hung."""


class Launch(NamedTuple):
    """One block of a kernel that takes `(const void* operands, void* results, int n)`."""

    kernel: str
    operand_offset: int
    result_offset: int
    n: int


class Launched(NamedTuple):
    """What the kernels wrote, over zeros; and those that the module lacks."""

    results: bytes
    absent: Sequence[str]


class Launcher:
    """One GPU. It starts at once, so that its context is made while the kernels are compiled."""

    def __init__(self, device: int, workspace: Workspace) -> None:
        self._device, self._workspace = device, workspace
        self._folder, self._lock = workspace.new_folder(), threading.Lock()
        self._conversation: Conversation | None = self._start()

    def run(
        self, module: Path, launches: Sequence[Launch], operands: bytes, result_bytes: int, threads: int
    ) -> Launched:
        """May raise LaunchError."""
        operands_file, results_file = self._folder / "operands", self._folder / "results"
        files = {"module_path": str(module), "operands_path": str(operands_file), "results_path": str(results_file)}
        request = {**files, "launches": launches, "result_bytes": result_bytes, "threads": threads}
        with self._lock:
            operands_file.write_bytes(operands)
            self._conversation = self._conversation or self._start()
            answer = self._conversation.ask(request, self._workspace.timeout)
            if isinstance(answer, Result):
                self.close()
                raise LaunchError(answer.output.strip().rpartition("\n")[2] or f"the launch {answer.ending}")
            return Launched(results_file.read_bytes(), answer["absent"])

    def close(self) -> None:
        """End the process."""
        if self._conversation:
            self._conversation.stop()
        self._conversation = None

    def _start(self) -> Conversation:
        python, script = [sys.executable, "-S"], Path(__file__).with_name("launcher_child.py")
        return Conversation(
            lambda end: script_command(python, script, str(end), str(self._device)), self._workspace, ONE_QUEUE
        )


def takes_one_context(facts: Facts, workspace: Workspace) -> bool:
    """An exclusive GPU has only one, and a compute-sanitizer that gpudoctor runs under hangs on two."""
    return workspace.is_under_sanitizer or any(gpu.exclusive for gpu in facts.gpus)
