"""Running users' Python code so that nothing it does can end the run, or get into the report.

A reference can leave its process in ways that no `except` sees: os._exit, or a crash in a C library. It can also
hang in C code that keeps the interpreter's lock, which stops every thread. So the whole run is a child process. If it
ends early or stands still it is run again, if need be with one reference at a time, which shows whose fault it was.
"""

import contextlib
import ctypes
import mmap
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import TextIO

from gpudoctor.model.errors import UsageError
from gpudoctor.system.foreground import die_with_parent
from gpudoctor.system.process import STOP_SIGNALS, Result

_NOBODY, _SEVERAL, _FINISHED = -1, -2, -3
_TICK = 0.1
# A sound process may stand still for this long on a busy machine.
_LEAST_PATIENCE = 1.0


class ReferenceGuard:
    """In the child: tells the parent whose code is running, and refuses the code that ended or froze a process."""

    def __init__(self) -> None:
        self.one_at_a_time = False
        # What went wrong, by the number of an operator that ended a process, and of a case that froze one.
        self.fatal: dict[int, str] = {}
        self.frozen: dict[int, str] = {}
        self.operator, self.case = _shared_number(_NOBODY), _shared_number(_NOBODY)
        self.heartbeats = _shared_number(0)
        # The child's own exit code is not enough, since an exit handler of the user's can still change it.
        self.verdict = _shared_number(-1)
        self._running: set[tuple[int, int]] = set()
        self._turn, self._lock = threading.Lock(), threading.Lock()

    @contextlib.contextmanager
    def running(self, operator: int, case: int) -> Iterator[None]:
        """Enter this around a case's reference, fill and prepare."""
        if trouble := self.fatal.get(operator) or self.frozen.get(case):
            raise UsageError(f"the reference, fill or prepare {trouble}")
        with self._turn if self.one_at_a_time else contextlib.nullcontext():
            self._toggle(operator, case)
            try:
                yield
            finally:
                self._toggle(operator, case)

    def beat(self) -> None:
        """Show the parent, for ever, that Python's threads still get their turns."""
        while True:
            self.heartbeats.value += 1
            time.sleep(_TICK)

    def _toggle(self, operator: int, case: int) -> None:
        with self._lock:
            self._running ^= {(operator, case)}
            alone = next(iter(self._running), (_NOBODY, _NOBODY))
            self.operator.value, self.case.value = (_SEVERAL, _SEVERAL) if len(self._running) > 1 else alone


def supervised(run: Callable[[ReferenceGuard], int], timeout: float) -> int:
    """The exit code of `run`, once it has come to its end. In the child this returns or raises as `run` does."""
    guard, parent = ReferenceGuard(), os.getpid()
    # If it was ignored, the child would be reaped unseen.
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    while True:
        guard.operator.value = guard.case.value = _NOBODY
        child = os.fork()
        if child == 0:
            die_with_parent()
            if os.getppid() != parent:
                os._exit(1)
            try:
                threading.Thread(target=guard.beat, daemon=True).start()
                guard.verdict.value = run(guard)
                return guard.verdict.value
            finally:
                guard.operator.value = _FINISHED
        with _passing_on_signals(child) as received:
            code = _wait(child, guard, max(timeout, _LEAST_PATIENCE), received)
        if guard.verdict.value >= 0:
            return guard.verdict.value
        if code is None and received:
            return 128 + received[0]
        if code is not None and (guard.operator.value == _FINISHED or received):
            return code if code >= 0 else 128 - code
        ending = "hung" if code is None else Result("exited", code, "").ending
        if code is None and guard.case.value >= 0:
            guard.frozen[guard.case.value] = f"hung: it did not return in {timeout:g} s (--timeout)"
        elif not guard.one_at_a_time:
            guard.one_at_a_time = True
        elif guard.operator.value >= 0:
            guard.fatal[guard.operator.value] = f"ended its process, which {ending}"
        else:
            raise UsageError(f"the process that loads and runs the test files {ending} before the tests were done")


def take_standard_output() -> TextIO:
    """A stream for the report. Whatever else is printed from now on, by Python or by C, goes to standard error."""
    report = open(os.dup(1), "w", encoding=sys.stdout.encoding, errors=sys.stdout.errors)  # noqa: SIM115
    os.dup2(2, 1)
    return report


def _shared_number(value: int) -> ctypes.c_int64:
    number = ctypes.c_int64.from_buffer(mmap.mmap(-1, ctypes.sizeof(ctypes.c_int64)))
    number.value = value
    return number


def _wait(child: int, guard: ReferenceGuard, timeout: float, received: list[int]) -> int | None:
    """The child's exit code; or None if it had to be killed. Ticks are counted, so that Ctrl-Z uses up no time."""
    statuses: list[int] = []
    waiter = threading.Thread(target=lambda: statuses.append(os.waitpid(child, 0)[1]), daemon=True)
    waiter.start()
    heartbeats, silent_ticks = -1, 0
    while silent_ticks * _TICK <= (_LEAST_PATIENCE if received else timeout):
        waiter.join(_TICK)
        if statuses:
            return os.waitstatus_to_exitcode(statuses[0])
        # Loading a test file has no limit. Leaving has one, since a thread that was left behind may hold it up.
        is_stuck = guard.heartbeats.value == heartbeats and guard.case.value != _NOBODY
        silent_ticks = silent_ticks + 1 if is_stuck or guard.verdict.value >= 0 else 0
        heartbeats = guard.heartbeats.value
    with contextlib.suppress(ProcessLookupError):
        os.kill(child, signal.SIGKILL)
    waiter.join()
    return None


@contextlib.contextmanager
def _passing_on_signals(child: int) -> Iterator[list[int]]:
    """Gives the signals to stop that have come so far."""
    received: list[int] = []

    def pass_on(number: int, frame: object) -> None:
        received.append(number)
        with contextlib.suppress(ProcessLookupError):
            os.kill(child, number)

    before = {number: signal.getsignal(number) for number in STOP_SIGNALS}
    for number, handler in before.items():
        if handler != signal.SIG_IGN:
            signal.signal(number, pass_on)
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
