"""Ending a run at its deadline, whatever it is waiting for."""

import contextlib
import math
import os
import threading
import time
from collections.abc import Callable, Iterator

from gpudoctor.cli import STARTED
from gpudoctor.cli.terminal import show_cursor
from gpudoctor.model.errors import UsageError
from gpudoctor.system.deadline import Deadline
from gpudoctor.system.workspace import cancel_open_workspaces

_LONGEST = 10**6
# Seconds that are kept for cleaning up and reporting.
_RESERVE = 1.0


def parse_deadline(seconds: float | None) -> Deadline:
    """The value of --deadline, checked."""
    if seconds is None:
        return Deadline()
    if not 0 < seconds <= _LONGEST:
        raise UsageError(f"--deadline must be a positive number of seconds, up to {_LONGEST:,}, not {seconds:g}")
    return Deadline(seconds)


@contextlib.contextmanager
def enforcing(deadline: Deadline, report: Callable[[], None]) -> Iterator[None]:
    """If the block does not end in time, another thread calls `report` and ends the process with 1."""
    if math.isinf(deadline.seconds):
        yield
        return
    reserve = min(_RESERVE, deadline.seconds / 4)
    # Only one of the two threads gets to report.
    claim, has_ended = threading.Lock(), threading.Event()

    def give_up() -> None:
        if not claim.acquire(blocking=False):
            return
        try:
            cancel_open_workspaces()
            # If the block is stuck, the watchdog cleans up in its place.
            if not has_ended.wait(reserve / 3):
                show_cursor()
            report()
        finally:
            os._exit(1)

    timer = threading.Timer(STARTED + deadline.seconds - reserve - time.monotonic(), give_up)
    timer.start()
    try:
        yield
    finally:
        has_ended.set()
        claim.acquire()
        timer.cancel()
