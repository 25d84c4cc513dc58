"""The one module that starts processes. Each gets a process group, a deadline and a cap on its output."""

import contextlib
import os
import select
import signal
import subprocess
import threading
import time
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple, NoReturn

OUTPUT_KEPT = 2**18
OUTPUT_LIMIT = 2**26
_POLL_SECONDS = 0.05

_running: set[subprocess.Popen[bytes]] = set()
_cancelled = threading.Event()
no_forks = threading.Lock()


class Cancelled(BaseException):
    """The run was interrupted, and no more processes may start."""


class Result(NamedTuple):
    ended: Literal["exited", "timeout", "flooded", "not-started"]
    code: int
    output: str
    seconds: float = 0.0

    @property
    def ok(self) -> bool:
        return self.ended == "exited" and self.code == 0

    @property
    def ending(self) -> str:
        if self.ended == "timeout":
            return f"did not finish in {self.seconds:.3g} s"
        if self.ended == "flooded":
            return f"was stopped after printing {OUTPUT_LIMIT // 2**20} MiB"
        if self.ended == "not-started":
            return "could not be started"
        if self.code >= 0:
            return f"exited with {self.code}"
        names = {member.value: member.name for member in signal.Signals}
        return f"was killed by {names.get(-self.code, f'signal {-self.code}')}"


class Child:
    """A running process, its merged output, and everything that it forks."""

    def __init__(
        self,
        command: Sequence[str],
        env: Mapping[str, str] | None = None,
        cwd: str | None = None,
        pass_fds: Sequence[int] = (),
    ) -> None:
        with no_forks:
            self._process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                env=env,
                cwd=cwd,
                pass_fds=pass_fds,
                start_new_session=True,
            )
            _running.add(self._process)
        assert self._process.stdout is not None
        self._pipe = self._process.stdout
        self._head = self._tail = b""
        self._printed = 0
        if _cancelled.is_set():
            self.stop()
            raise Cancelled

    def wait(self, timeout: float, until_readable: int | None = None) -> Result | None:
        """Wait for the end of the process, or return None as soon as `until_readable` has data."""
        started = time.monotonic()
        output = self._pipe.fileno()
        poller = select.poll()
        for descriptor in [output] if until_readable is None else [output, until_readable]:
            poller.register(descriptor, select.POLLIN)
        self._printed = 0
        pause = _POLL_SECONDS
        try:
            while True:
                ready = dict(poller.poll(pause * 1000))
                if output in ready and not self._read():
                    poller.unregister(output)
                    pause = 0.001
                elif not ready:
                    pause = min(_POLL_SECONDS, pause * 2)
                raise_if_cancelled()
                if until_readable in ready:
                    return None
                seconds = time.monotonic() - started
                if self._printed > OUTPUT_LIMIT:
                    return Result("flooded", self.stop(), self.output, seconds)
                # A forked child may hold the pipe open, so the end of output is not the end of the process.
                if self._process.poll() is not None:
                    return Result("exited", self.stop(), self.output, seconds)
                if seconds > timeout:
                    return Result("timeout", self.stop(), self.output, timeout)
        except BaseException:
            self.stop()
            raise

    @property
    def output(self) -> str:
        return (self._head + self._tail).decode("utf-8", "replace")

    def stop(self) -> int:
        if self._process in _running:
            _kill_group(self._process)
            _running.discard(self._process)
            # A process stuck in a driver call cannot be reaped.
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(5)
            os.set_blocking(self._pipe.fileno(), False)
            with contextlib.suppress(BlockingIOError):
                while self._printed <= OUTPUT_LIMIT and self._read():
                    pass
            self._pipe.close()
        return -signal.SIGKILL if self._process.returncode is None else self._process.returncode

    def _read(self) -> bool:
        data = os.read(self._pipe.fileno(), 2**16)
        self._printed += len(data)
        if len(self._head) < OUTPUT_KEPT:
            self._head += data
        else:
            self._tail = (self._tail + data)[-(2**16) :]
        return bool(data)


def run(command: Sequence[str], timeout: float, env: Mapping[str, str] | None = None, cwd: str | None = None) -> Result:
    try:
        child = Child(command, env, cwd)
    except (OSError, ValueError) as error:
        return Result("not-started", 127, f"{command[0]}: {getattr(error, 'strerror', error)}")
    result = child.wait(timeout)
    assert result is not None
    return result


def cancel_all() -> None:
    """Kill every child, and make the threads that wait for them raise `Cancelled`."""
    _cancelled.set()
    for process in list(_running):
        _kill_group(process)


def raise_if_cancelled() -> None:
    if _cancelled.is_set():
        raise Cancelled


def exec_replace(command: Sequence[str], env: Mapping[str, str]) -> NoReturn:
    """Replace this process, so that signals, the terminal and the exit code are the command's own."""
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.execvpe(command[0], list(command), env)


def cores() -> int:
    return len(os.sched_getaffinity(0))


def _kill_group(process: subprocess.Popen[bytes]) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)
