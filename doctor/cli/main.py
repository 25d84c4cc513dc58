"""The entry point: the platform check, signals, and errors turned into exit codes."""

import contextlib
import io
import os
import signal
import sys
from types import FrameType
from typing import NoReturn


class Interrupted(BaseException):
    """Not a KeyboardInterrupt, which Typer would turn into an exit code of its own."""

    def __init__(self, number: int) -> None:
        self.number = number


def main() -> None:
    if sys.platform != "linux":
        _leave(f"this is {sys.platform}; only Linux and WSL are supported", 2)
    if __package__ and sys.path and sys.argv[0].endswith("__main__.py") and not getattr(sys.flags, "safe_path", False):
        del sys.path[0]  # `python -m` puts the working folder first, where a numpy.py would shadow NumPy
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="surrogateescape" if "utf" in stream.encoding.lower() else "replace")
    try:
        _run()
    except Interrupted as interrupt:
        _leave(f"stopped by {signal.Signals(interrupt.number).name}", 128 + interrupt.number)
    except KeyboardInterrupt:
        _leave("stopped by SIGINT", 128 + signal.SIGINT)


def _run() -> None:
    from gpudoctor import process
    from gpudoctor.errors import UsageError

    def interrupt(number: int, frame: FrameType | None) -> None:
        # A second signal must not cut the clean-up short.
        for each in stopping:
            signal.signal(each, signal.SIG_IGN)
        process.cancel_all()
        raise Interrupted(number)

    stopping = [n for n in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP) if signal.getsignal(n) != signal.SIG_IGN]
    for number in stopping:
        signal.signal(number, interrupt)
    from gpudoctor.cli.app import app

    try:
        app(prog_name="gpudoctor")
    except UsageError as error:
        _leave(str(error), 2)
    except OSError as error:
        _leave(f"{error.strerror or error}" + (f": {os.fsdecode(error.filename)}" if error.filename else ""), 2)


def _leave(message: str, code: int) -> NoReturn:
    from gpudoctor.text import printable

    with contextlib.suppress(OSError):
        print(f"gpudoctor: {printable(message)}", file=sys.stderr)
    sys.exit(code)
