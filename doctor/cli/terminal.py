"""Writing results to stdout, and progress to stderr."""

import contextlib
import logging
import os
import sys
import time
from collections.abc import Iterator, Sequence
from typing import Any, TextIO

from gpudoctor.model.text import printable
from gpudoctor.system.process import command_log
from gpudoctor.system.workspace import Progress

_SECONDS_BETWEEN_LINES = 10
# A question has to stop them.
_spinners: list[Any] = []


def emit(text: str, stream: TextIO | None = None) -> None:
    """A reader that has gone away, as after `| head`, does not change the exit code."""
    stream = stream or sys.stdout
    try:
        if text:
            print(text, file=stream, flush=True)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def notify(message: str) -> None:
    """Tell the user something beside the result."""
    emit(printable(f"gpudoctor: {message}"), sys.stderr)


def confirm(lines: Sequence[str]) -> bool:
    """Show these, and ask whether to go on."""
    for spinner in _spinners:
        spinner.stop()
    print(*map(printable, lines), "Go on? [y/N] ", sep="\n", end="", file=sys.stderr, flush=True)
    answer = sys.stdin.readline()
    for spinner in _spinners:
        spinner.start()
    return answer.strip().lower() in ("y", "yes")


def show_cursor() -> None:
    """For an exit that leaves the spinner, which hid it, no time to end. The spinner may still hold `sys.stderr`."""
    if sys.stderr.isatty():
        os.write(2, b"\x1b[?25h\n")


class _ToTerminal(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        notify(record.getMessage().replace("\n", " "))


@contextlib.contextmanager
def show_commands() -> Iterator[Progress]:
    """A line for each command that is run, in place of the spinner."""
    handler = _ToTerminal()
    command_log.setLevel(logging.INFO)
    command_log.addHandler(handler)
    try:
        yield lambda message: None
    finally:
        command_log.removeHandler(handler)


@contextlib.contextmanager
def progress_line(wanted: bool) -> Iterator[Progress]:
    """A spinner on a terminal, and silence in a log."""
    if not wanted or not sys.stderr.isatty() or os.environ.get("TERM") == "dumb":
        yield lambda message: None
        return
    from rich.console import Console
    from rich.text import Text

    with Console(stderr=True).status("", spinner="line") as status:
        _spinners.append(status)
        try:
            yield lambda message: status.update(Text(printable(message), no_wrap=True, overflow="crop"))
        finally:
            _spinners.remove(status)


@contextlib.contextmanager
def counting_line() -> Iterator[Progress]:
    """For work that takes minutes: the spinner on a terminal, and a line now and then in a log."""
    if sys.stderr.isatty():
        with progress_line(True) as progress:
            yield progress
        return
    last = time.monotonic()

    def now_and_then(message: str) -> None:
        nonlocal last
        if time.monotonic() - last >= _SECONDS_BETWEEN_LINES:
            last = time.monotonic()
            notify(message)

    yield now_and_then
