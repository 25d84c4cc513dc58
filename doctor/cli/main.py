"""The entry point: the platform check, and errors turned into exit codes."""

import contextlib
import gc
import io
import os
import sys
from typing import NoReturn


def main() -> None:
    """Run the command that `sys.argv` names, and exit."""
    if sys.platform != "linux":
        _leave(f"this is {sys.platform}; only Linux and WSL are supported", 2)
    if sys.argv[0].endswith("__main__.py") and sys.path[0] == os.getcwd():
        del sys.path[0]  # `python -m` puts the working folder first, where a numpy.py would shadow NumPy
    _prepare_streams()
    try:
        _run()
    except KeyboardInterrupt:  # before the handlers were in place
        _leave("stopped by SIGINT", 130)
    except MemoryError:  # too early, or too badly, for anything more to be said
        _leave("out of memory; raise the limit (ulimit -v, ulimit -d), and run again", 2)
    finally:
        gc.freeze()


def _prepare_streams() -> None:
    for number, (name, mode) in enumerate((("stdin", "r"), ("stdout", "w"), ("stderr", "w"))):
        # The next file to be opened would take a closed stream's number, and children would get it as that stream.
        if getattr(sys, name) is None:
            os.dup2(os.open(os.devnull, os.O_RDWR), number)
            os.set_inheritable(number, True)
            if name != "stdin":
                setattr(sys, name, open(number, mode, closefd=False))  # noqa: SIM115
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="surrogateescape" if "utf" in stream.encoding.lower() else "replace")


def _run() -> None:
    # Start-up makes many objects and no garbage. Not scanning them, now or at exit, shortens a warm check.
    gc.disable()
    from gpudoctor.model.errors import NotInstalledError, UsageError
    from gpudoctor.system.limits import as_exhaustion

    try:
        from gpudoctor.cli.signals import stopping_cleanly

        with stopping_cleanly():
            from gpudoctor.cli.app import app

            gc.freeze()
            gc.set_threshold(100_000)
            gc.enable()
            sys.exit(app(prog_name="gpudoctor", standalone_mode=False))
    except Exception as raised:
        error = as_exhaustion(raised) or raised
        if isinstance(error, UsageError):
            _leave(str(error), 1 if isinstance(error, NotInstalledError) else 2)
        # Typer's own errors quote the arguments, so they are masked like ours. With none, it has shown the help.
        if hasattr(error, "format_message"):
            _leave(f"{error.format_message().rstrip('.') or 'name a command'}; see --help", 2)
        if isinstance(error, OSError):
            _leave(f"{error.strerror or error}" + (f": {error.filename}" if error.filename else ""), 2)
        raise


def _leave(message: str, code: int) -> NoReturn:
    from gpudoctor.model.text import printable

    with contextlib.suppress(OSError):
        print(f"gpudoctor: {printable(message)}", file=sys.stderr)
    sys.exit(code)
