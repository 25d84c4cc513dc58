"""Running users' Python code so that nothing it does can end the run, or get into the report.

A reference can leave its process in ways that no `except` sees: os._exit, or a crash in a C library. So the whole run
is a child process. If it ends early it is run again, with one reference at a time, which shows whose fault it was.
"""

import contextlib
import ctypes
import mmap
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from typing import TextIO

from gpudoctor.model.errors import UsageError
from gpudoctor.system.foreground import die_with_parent
from gpudoctor.system.process import STOP_SIGNALS, Result

_NOBODY, _FINISHED = -1, -2


class ReferenceGuard:
    """In the child: tells the parent which operator's code is running, and refuses those that ended a process."""

    def __init__(self) -> None:
        self.one_at_a_time = False
        # By the operator's place in the selection: how it ended a process.
        self.fatal: dict[int, str] = {}
        self.state = _shared_number(_NOBODY)
        # The child's own exit code is not enough, since an exit handler of the user's can still change it.
        self.verdict = _shared_number(-1)
        self._lock = threading.Lock()

    @contextlib.contextmanager
    def running(self, operator: int) -> Iterator[None]:
        """Enter this around an operator's reference, fill and prepare."""
        if operator in self.fatal:
            raise UsageError(f"the reference, fill or prepare ended its process, which {self.fatal[operator]}")
        if not self.one_at_a_time:
            yield
            return
        with self._lock:
            self.state.value = operator
            try:
                yield
            finally:
                self.state.value = _NOBODY


def supervised(run: Callable[[ReferenceGuard], int]) -> int:
    """The exit code of `run`, once it has come to its end. In the child this returns or raises as `run` does."""
    guard, parent = ReferenceGuard(), os.getpid()
    while True:
        guard.state.value = _NOBODY
        child = os.fork()
        if child == 0:
            die_with_parent()
            if os.getppid() != parent:
                os._exit(1)
            try:
                guard.verdict.value = run(guard)
                return guard.verdict.value
            finally:
                guard.state.value = _FINISHED
        code, was_stopped = _wait(child)
        if guard.verdict.value >= 0:
            return guard.verdict.value
        if guard.state.value == _FINISHED or was_stopped:
            return code if code >= 0 else 128 - code
        ending = Result("exited", code, "").ending
        if guard.state.value != _NOBODY:
            guard.fatal[guard.state.value] = ending
        elif guard.one_at_a_time:
            raise UsageError(f"the process that loads and runs the test files {ending} before the tests were done")
        guard.one_at_a_time = True


def take_standard_output() -> TextIO:
    """A stream for the report. Whatever else is printed from now on, by Python or by C, goes to standard error."""
    report = open(os.dup(1), "w", encoding=sys.stdout.encoding, errors=sys.stdout.errors)  # noqa: SIM115
    os.dup2(2, 1)
    return report


def _shared_number(value: int) -> ctypes.c_int64:
    number = ctypes.c_int64.from_buffer(mmap.mmap(-1, ctypes.sizeof(ctypes.c_int64)))
    number.value = value
    return number


def _wait(child: int) -> tuple[int, bool]:
    """The child's exit code, and whether it was told to stop."""
    passed_on = []

    def pass_on(number: int, frame: object) -> None:
        passed_on.append(number)
        with contextlib.suppress(ProcessLookupError):
            os.kill(child, number)

    before = {number: signal.getsignal(number) for number in STOP_SIGNALS}
    for number, handler in before.items():
        if handler != signal.SIG_IGN:
            signal.signal(number, pass_on)
    status = os.waitpid(child, 0)[1]
    for number, handler in before.items():
        signal.signal(number, handler)
    return os.waitstatus_to_exitcode(status), bool(passed_on)
