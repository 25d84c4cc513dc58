"""The entry point: the platform check, and errors turned into exit codes."""

import contextlib
import gc
import io
import os
import sys
from typing import NoReturn


def main() -> None:
    if sys.platform != "linux":
        _leave(f"this is {sys.platform}; only Linux and WSL are supported", 2)
    if sys.argv[0].endswith("__main__.py") and sys.path[0] == os.getcwd():
        del sys.path[0]  # `python -m` puts the working folder first, where a numpy.py would shadow NumPy
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="surrogateescape" if "utf" in stream.encoding.lower() else "replace")
    try:
        _run()
    except KeyboardInterrupt:  # before the handlers were in place
        _leave("stopped by SIGINT", 130)
    finally:
        gc.freeze()


def _run() -> None:
    from gpudoctor.cli.signals import stopping_cleanly
    from gpudoctor.model.errors import UsageError

    with stopping_cleanly():
        # Start-up makes many objects and no garbage. Not scanning them, now or at exit, shortens a warm check.
        gc.disable()
        from gpudoctor.cli.app import build_command

        command = build_command(sys.argv[1:])
        gc.freeze()
        gc.set_threshold(100_000)
        gc.enable()
        try:
            command(prog_name="gpudoctor")
        except UsageError as error:
            _leave(str(error), 2)
        except OSError as error:
            _leave(f"{error.strerror or error}" + (f": {error.filename}" if error.filename else ""), 2)


def _leave(message: str, code: int) -> NoReturn:
    from gpudoctor.model.text import printable

    with contextlib.suppress(OSError):
        print(f"gpudoctor: {printable(message)}", file=sys.stderr)
    sys.exit(code)
