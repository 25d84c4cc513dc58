"""What every stage that does I/O needs: the environment, processes, a deadline, the cache and a scratch folder."""

import contextlib
import functools
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from gpudoctor.model.errors import UsageError
from gpudoctor.system.cache import Cache, default_folder
from gpudoctor.system.deadline import Deadline
from gpudoctor.system.limits import lacks_room, raise_if_tool_exhausted
from gpudoctor.system.process import ProcessRunner, Result, log_command
from gpudoctor.system.slots import CompilerSlots
from gpudoctor.toolchain.call import CompilerCall, family_of
from gpudoctor.toolchain.quoting import is_plain

Progress = Callable[[str], None]
# Their flags are spelled out on our command lines, so that the plan's own come last.
NVCC_FLAG_VARIABLES = ("NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS")
# What a shell searches when PATH is not set, as under `env -i` or in a Slurm prolog. nvcc and gcc have no such default.
DEFAULT_PATH = "/usr/local/bin:/usr/bin:/bin"
# For the signal handlers, which belong to the whole process.
open_workspaces: list["Workspace"] = []


@dataclass(frozen=True, slots=True, eq=False)
class Workspace:
    """The surroundings of one run. `open_workspace` makes it."""

    environ: Mapping[str, str]
    timeout: float
    cache: Cache
    scratch: Path
    show_progress: Progress
    processes: ProcessRunner
    deadline: Deadline
    compiler_slots: CompilerSlots = field(default_factory=CompilerSlots)

    def progress(self, stage: str) -> None:
        """Say what is being done."""
        self.deadline.stage = stage
        self.show_progress(stage)

    @property
    def driver_timeout(self) -> float:
        """For a probe that loads the driver. The trials load it again, so more than half the time would be too late."""
        return min(self.timeout, self.deadline.seconds / 2)

    @property
    def is_under_sanitizer(self) -> bool:
        """Whether compute-sanitizer runs gpudoctor itself."""
        return any(name.startswith("NV_SANITIZER") for name in self.environ)

    def tool_environment(self) -> dict[str, str]:
        """The environment of the compilers and programs that gpudoctor runs for itself."""
        kept = {name: value for name, value in self.environ.items() if name not in NVCC_FLAG_VARIABLES}
        # English messages; and a killed compiler's temporary files go when the scratch folder does.
        return kept | {"LC_ALL": "C", "LANGUAGE": "C", "TMPDIR": str(self.scratch)}

    def run(self, command: Sequence[str], timeout: float | None = None, cwd: str | None = None) -> Result:
        """Run a tool. If it fails for want of processes or memory, raise ExhaustedError and do not blame it."""
        environ = self.tool_environment()
        # sccache starts a daemon that outlives the scratch folder, and could compile nothing without its TMPDIR.
        if any(map(_leads_to_sccache, self._compilers_behind(command))):
            environ["TMPDIR"] = self.environ.get("TMPDIR", "/tmp")
        result = self.processes.run(command, timeout or self.timeout, environ, cwd)
        result.raise_if_refused(command[0])
        if result.ended == "exited" and not result.ok:
            raise_if_tool_exhausted(os.path.basename(command[0]), result.output, crashed=not 0 < result.code < 127)
        return result

    def run_cached(self, command: Sequence[str], identity: object, timeout: float | None = None) -> Result:
        """Run a question whose answer depends only on the tool's `identity`. With None, nothing is remembered."""
        key, started = ["answer", command, identity], time.monotonic()
        if identity and (entry := self.cache.get(key)):
            log_command(command, time.monotonic() - started, "cached")
            return Result("exited", 0, entry.value)
        result = self.run(command, timeout)
        if identity and result.ok:
            self.cache.put(key, result.output, (), 0)
        return result

    def which(self, name: str, path: str | None = None) -> str | None:
        """The absolute path of a program."""
        found = shutil.which(os.path.expanduser(name), path=path or self.environ["PATH"])
        return os.path.abspath(found) if found else None

    def new_folder(self) -> Path:
        """An empty folder in the scratch space."""
        return Path(tempfile.mkdtemp(dir=self.scratch))

    def _compilers_behind(self, command: Sequence[str]) -> list[str]:
        if family_of(command[0]) != "nvcc":
            return [command[0]]
        named = CompilerCall.of_command(command).last("-ccbin") or self.environ.get("NVCC_CCBIN")
        return [command[0], self.which(named or "gcc") or ""]


@functools.lru_cache(64)
def _leads_to_sccache(program: str) -> bool:
    """As a link to it, or as a script that names it."""
    try:
        with open(program, "rb") as file:
            script = file.read(2**16) if file.read(2) == b"#!" else b""
    except (OSError, ValueError):
        return False
    return b"sccache" in script or os.path.basename(os.path.realpath(program)) == "sccache"


def cancel_open_workspaces() -> None:
    """Kill every child of this process's workspaces. Safe in a signal handler."""
    for workspace in open_workspaces:
        workspace.processes.cancel()


def with_path(environ: Mapping[str, str]) -> dict[str, str]:
    """The environment, with a PATH if it has none."""
    return {**environ, "PATH": environ.get("PATH") or DEFAULT_PATH}


@contextlib.contextmanager
def open_workspace(
    environ: Mapping[str, str],
    timeout: float,
    use_cache: bool,
    progress: Progress = lambda _: None,
    deadline: Deadline | None = None,
) -> Iterator[Workspace]:
    """A workspace whose processes and files are gone afterwards."""
    cache = Cache(default_folder(environ) if use_cache else None)
    with contextlib.ExitStack() as cleanup:
        scratch = _make_scratch(environ)
        cleanup.callback(_remove, scratch)
        processes = ProcessRunner(scratch)
        cleanup.callback(processes.close)
        workspace = Workspace(with_path(environ), timeout, cache, scratch, progress, processes, deadline or Deadline())
        open_workspaces.append(workspace)
        try:
            yield workspace
        finally:
            cleanup.close()
            open_workspaces.remove(workspace)
            processes.raise_if_cancelled()


def _remove(scratch: Path) -> None:
    # Twice, since a compiler that was just killed may have made one more file.
    for _ in range(2):
        shutil.rmtree(scratch, ignore_errors=True)


def _make_scratch(environ: Mapping[str, str]) -> Path:
    """A folder where programs can be written and run, with a name that is safe in nvcc's shell commands."""
    parents = [environ.get("TMPDIR", ""), "/tmp", "/var/tmp", "/dev/shm", os.path.expanduser("~")]
    for parent in filter(is_plain, parents):
        with contextlib.suppress(OSError):
            if not lacks_room(parent) and not os.statvfs(parent).f_flag & os.ST_NOEXEC:
                return Path(tempfile.mkdtemp(prefix="gpudoctor-", dir=parent)).absolute()
    raise UsageError("no temporary folder is writable, has room and allows programs to run; set TMPDIR to one")
