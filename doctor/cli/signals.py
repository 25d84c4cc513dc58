"""Stopping on Ctrl-C, SIGTERM or a hang-up with nothing left behind."""

import contextlib
import os
import signal
import sys
import threading
from collections.abc import Iterator
from types import FrameType

from gpudoctor.cli.terminal import show_cursor
from gpudoctor.system import process
from gpudoctor.system.workspace import cancel_open_workspaces, open_workspaces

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
        show_cursor()
        os._exit(announce())

    def on_signal(number: int, frame: FrameType | None) -> None:
        if received:
            return
        received.append(number)
        cancel_open_workspaces()
        # While threads are at work, they raise by themselves. Raising here would abandon them mid-write.
        if not open_workspaces:
            raise process.Cancelled
        deadline = threading.Timer(_GRACE_SECONDS, give_up)
        deadline.daemon = True
        deadline.start()

    for number in process.STOP_SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, on_signal)
    try:
        yield
    except process.Cancelled:
        sys.exit(announce())
