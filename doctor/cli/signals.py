"""Stopping on Ctrl-C, SIGTERM or a hang-up with nothing left behind."""

import contextlib
import os
import signal
import sys
import threading
from collections.abc import Iterator
from types import FrameType

from gpudoctor.system import process
from gpudoctor.system.workspace import open_workspaces

_GRACE_SECONDS = 3


@contextlib.contextmanager
def stopping_cleanly() -> Iterator[None]:
    """Exits with 128 plus the signal's number, as a shell reports it."""
    received: list[int] = []

    def announce() -> int:
        with contextlib.suppress(OSError):
            print(f"gpudoctor: stopped by {signal.Signals(received[0]).name}", file=sys.stderr, flush=True)
        return 128 + received[0]

    def give_up() -> None:
        """A thread may be busy in a user's reference function, which nothing can interrupt. The watchdog cleans up."""
        if sys.stderr.isatty():
            sys.stderr.write("\x1b[?25h\n")  # the spinner hid the cursor
        os._exit(announce())

    def on_signal(number: int, frame: FrameType | None) -> None:
        if received:
            return
        received.append(number)
        for workspace in open_workspaces:
            workspace.processes.cancel()
        # While threads are at work, they raise by themselves. Raising here would abandon them mid-write.
        if not open_workspaces:
            raise process.Cancelled
        deadline = threading.Timer(_GRACE_SECONDS, give_up)
        deadline.daemon = True
        deadline.start()

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, on_signal)
    try:
        yield
    except process.Cancelled:
        sys.exit(announce())
