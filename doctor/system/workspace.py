"""What every stage that does I/O needs: the environment, a deadline, the cache and a scratch folder."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from gpudoctor.model.errors import UsageError
from gpudoctor.system import process
from gpudoctor.system.cache import Cache, default_folder
from gpudoctor.toolchain.flags import is_plain

Progress = Callable[[str], None]
# Their flags are spelled out on our command lines, so that the plan's own come last.
NVCC_FLAG_VARIABLES = ("NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS")
open_scratches: set[Path] = set()


@dataclass(frozen=True, slots=True)
class Workspace:
    environ: Mapping[str, str]
    timeout: float
    cache: Cache
    scratch: Path
    progress: Progress

    def tool_environment(self) -> dict[str, str]:
        kept = {name: value for name, value in self.environ.items() if name not in NVCC_FLAG_VARIABLES}
        # English messages; and a killed compiler's temporary files go when the scratch folder does.
        return kept | {"LC_ALL": "C", "LANGUAGE": "C", "TMPDIR": str(self.scratch)}

    def run(self, command: Sequence[str], timeout: float | None = None, cwd: str | None = None) -> process.Result:
        return process.run(command, timeout or self.timeout, self.tool_environment(), cwd)

    def run_cached(self, command: Sequence[str], identity: object, timeout: float | None = None) -> process.Result:
        """Run a question whose answer depends only on the tool's `identity`. With None, nothing is remembered."""
        key = ["answer", command, identity]
        if identity and (entry := self.cache.get(key)):
            return process.Result("exited", 0, entry.value)
        result = self.run(command, timeout)
        if identity and result.ok:
            self.cache.put(key, result.output, (), 0)
        return result

    def which(self, name: str, path: str | None = None) -> str | None:
        found = shutil.which(os.path.expanduser(name), path=path or self.environ.get("PATH", os.defpath))
        return os.path.abspath(found) if found else None

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch))


@contextlib.contextmanager
def open_workspace(
    environ: Mapping[str, str], timeout: float, use_cache: bool, progress: Progress = lambda _: None
) -> Iterator[Workspace]:
    scratch = _make_scratch(environ)
    open_scratches.add(scratch)
    try:
        yield Workspace(environ, timeout, Cache(default_folder(environ) if use_cache else None), scratch, progress)
    finally:
        remove_scratch(scratch)
        process.raise_if_cancelled()


def remove_scratch(scratch: Path) -> None:
    # Twice, since a compiler that was just killed may have made one more file.
    for _ in range(2):
        shutil.rmtree(scratch, ignore_errors=True)
    open_scratches.discard(scratch)


def _make_scratch(environ: Mapping[str, str]) -> Path:
    """A folder where programs can be written and run, with a name that is safe in nvcc's shell commands."""
    parents = [environ.get("TMPDIR", ""), "/tmp", "/var/tmp", "/dev/shm", os.path.expanduser("~")]
    for parent in filter(is_plain, parents):
        with contextlib.suppress(OSError):
            volume = os.statvfs(parent)
            full = volume.f_blocks and volume.f_bavail * volume.f_frsize < 2**25
            if not full and not volume.f_flag & os.ST_NOEXEC:
                return Path(tempfile.mkdtemp(prefix="gpudoctor-", dir=parent)).absolute()
    raise UsageError("no temporary folder is writable, has room and allows programs to run; set TMPDIR to one")
