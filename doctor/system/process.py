"""Starting processes. Each gets a process group, a deadline and a cap on its output."""

import contextlib
import copy
import logging
import os
import select
import shlex
import signal
import subprocess
import threading
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

from gpudoctor.model.errors import WriteRefusedError
from gpudoctor.model.project import spoken_of
from gpudoctor.system.limits import as_exhaustion
from gpudoctor.system.watchdog import Watchdog

if TYPE_CHECKING:
    from gpudoctor.system.confinement import Confinement

OUTPUT_KEPT = 2**18
OUTPUT_LIMIT = 2**26
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_POLL_SECONDS = 0.05

# One line for each command, which -vv shows.
command_log = logging.getLogger("gpudoctor.commands")
# A fork copies every open file of the whole process, so this lock is the whole process's too.
no_forks = threading.Lock()


class Cancelled(BaseException):
    """The run was interrupted, and no more processes may start."""


class Result(NamedTuple):
    """How a process ended, and what it printed."""

    ended: Literal["exited", "timeout", "flooded", "not-started"]
    code: int
    output: str
    seconds: float = 0.0
    # The paths that it was confined from writing.
    refused: tuple[str, ...] = ()

    @property
    def ok(self) -> bool:
        """Whether it exited with 0."""
        return self.ended == "exited" and self.code == 0

    def raise_if_refused(self, tool: str) -> None:
        """Raise WriteRefusedError if it failed, and speaks of a file that it was not allowed to write."""
        if not self.ok and (paths := spoken_of(self.refused, self.output)):
            raise WriteRefusedError(os.path.basename(tool), self.output, paths)

    @property
    def ending(self) -> str:
        """Words that follow the program's name, such as "exited with 1"."""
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


def log_command(command: Sequence[str], seconds: float, how: str) -> None:
    """Note a command for -vv. `how` is "cached", or says how it ended."""
    if command_log.isEnabledFor(logging.INFO):
        command_log.info("%7.3f s  %-9s %s", seconds, how, shlex.join(command))


class ProcessRunner:
    """Starts processes, and sees that none outlives the run."""

    def __init__(self, scratch: Path) -> None:
        self._groups: set[int] = set()
        # A list, which the copies of `under` share, and a signal handler can change without a lock.
        self._cancelled: list[bool] = []
        self._left_to_end: list[Child] = []
        self._watchdog = Watchdog(scratch)
        self._confinement: Confinement | None = None

    @property
    def is_confined(self) -> bool:
        """Whether its processes can write only in the scratch folder."""
        return self._confinement is not None

    def under(self, confinement: "Confinement") -> "ProcessRunner":
        """A runner for the same run, whose processes are confined."""
        runner = copy.copy(self)
        runner._confinement = confinement
        return runner

    def start(
        self, command: Sequence[str], env: Mapping[str, str], cwd: str | None = None, pass_fds: Sequence[int] = ()
    ) -> "Child":
        """Start a process, with no input and its two outputs merged."""
        self.raise_if_cancelled()

        def start() -> "subprocess.Popen[bytes]":
            return subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                env=env,
                cwd=cwd,
                pass_fds=pass_fds,
                start_new_session=True,
            )

        with no_forks:
            process = self._confinement.call(start) if self._confinement else start()
            self._groups.add(process.pid)
            self._watchdog.guard(self._groups)
        return Child(process, command, self)

    def run(self, command: Sequence[str], timeout: float, env: Mapping[str, str], cwd: str | None = None) -> Result:
        """Run a process to its end."""
        if not self._confinement:
            return self._run(command, timeout, env, cwd)
        with self._confinement.noting_refusals(env) as (confined, refused):
            result = self._run(command, timeout, confined, cwd)
        return result._replace(refused=tuple(refused))

    def _run(self, command: Sequence[str], timeout: float, env: Mapping[str, str], cwd: str | None) -> Result:
        try:
            child = self.start(command, env, cwd)
        except (OSError, ValueError) as error:
            if exhaustion := as_exhaustion(error):
                raise exhaustion from error
            log_command(command, 0, "no start")
            return Result("not-started", 127, f"{command[0]}: {getattr(error, 'strerror', error)}")
        result = child.wait(timeout)
        assert result is not None
        return result

    def kill(self, group: int) -> None:
        """End a child and all that it forked."""
        _kill_group(group)
        with no_forks:
            self._groups.discard(group)
            self._watchdog.guard(self._groups)

    def leave_to_end(self, child: "Child") -> None:
        """Wait no longer for a child that has done its work. `close` ends it, if it has not ended by then."""
        child.log("answered")
        self._left_to_end.append(child)

    def cancel(self) -> None:
        """Kill every child, and make the threads that wait for them raise `Cancelled`. Safe in a signal handler."""
        self._cancelled.append(True)
        for group in list(self._groups):
            _kill_group(group)

    def raise_if_cancelled(self) -> None:
        """Raise `Cancelled` if the run was interrupted."""
        if self._cancelled:
            raise Cancelled

    def close(self) -> None:
        """Kill what still runs."""
        for child in self._left_to_end:
            child.stop()
        for group in list(self._groups):
            _kill_group(group)
        self._watchdog.dismiss()


class Child:
    """A running process, its merged output, and everything that it forks."""

    def __init__(self, process: "subprocess.Popen[bytes]", command: Sequence[str], runner: ProcessRunner) -> None:
        assert process.stdout is not None
        self._process, self._pipe, self._command, self._runner = process, process.stdout, command, runner
        self._started = time.monotonic()
        self._head = self._tail = b""
        self._printed = 0
        self._is_logged = False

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
                self._runner.raise_if_cancelled()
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
        """The start and the end of what it has printed."""
        return (self._head + self._tail).decode("utf-8", "replace")

    def output_so_far(self) -> str:
        """The same, with what is waiting in the pipe."""
        while not self._pipe.closed and self._printed <= OUTPUT_LIMIT and self._has_output() and self._read():
            pass
        return self.output

    def _has_output(self) -> bool:
        poller = select.poll()
        poller.register(self._pipe, select.POLLIN)
        return bool(poller.poll(0))

    def stop(self) -> int:
        """Kill it and its group, and give its exit code."""
        if not self._pipe.closed:
            self._runner.kill(self._process.pid)
            # A process stuck in a driver call cannot be reaped.
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(5)
            self.output_so_far()
            self._pipe.close()
            self.log(f"exit {self._code}" if self._code >= 0 else f"signal {-self._code}")
        return self._code

    def log(self, how: str) -> None:
        """Note it for -vv, unless that was done."""
        if not self._is_logged:
            log_command(self._command, time.monotonic() - self._started, how)
        self._is_logged = True

    @property
    def _code(self) -> int:
        return -signal.SIGKILL if self._process.returncode is None else self._process.returncode

    def _read(self) -> bool:
        data = os.read(self._pipe.fileno(), 2**16)
        self._printed += len(data)
        if len(self._head) < OUTPUT_KEPT:
            self._head += data
        else:
            self._tail = (self._tail + data)[-(2**16) :]
        return bool(data)


def cores() -> int:
    """How many processors this process may use."""
    return len(os.sched_getaffinity(0))


def _kill_group(group: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(group, signal.SIGKILL)
