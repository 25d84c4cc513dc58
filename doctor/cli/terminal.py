"""Writing results to stdout, and progress to stderr."""

import contextlib
import os
import sys
from collections.abc import Iterator
from typing import TextIO

from gpudoctor.model.text import printable
from gpudoctor.system.workspace import Progress


def emit(text: str, stream: TextIO | None = None) -> None:
    """A reader that has gone away, as after `| head`, does not change the exit code."""
    stream = stream or sys.stdout
    try:
        if text:
            print(text, file=stream, flush=True)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


@contextlib.contextmanager
def progress_line() -> Iterator[Progress]:
    """A spinner on a terminal, and silence in a log."""
    if not sys.stderr or not sys.stderr.isatty() or os.environ.get("TERM") == "dumb":
        yield lambda message: None
        return
    from rich.console import Console
    from rich.text import Text

    with Console(stderr=True).status("", spinner="line") as status:
        yield lambda message: status.update(Text(printable(message), no_wrap=True, overflow="crop"))
