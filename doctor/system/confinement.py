"""Where other people's scripts run: they can write only in the scratch folder, and what they were refused is known."""

import contextlib
import os
import socket
import tempfile
import weakref
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from gpudoctor.system import landlock

T = TypeVar("T")
LIBRARY_SOURCE = Path(__file__).with_name("confinement.c")
# With this, a file that cannot be opened for writing seems to be, and what is written to it is thrown away.
DISCARDING_WRITES = {"GPUDOCTOR_DISCARD": "1"}
# Tools fail without a cache that they can write, though the build would not.
_CACHES = (
    *("XDG_CACHE_HOME", "CCACHE_DIR", "CCACHE_TEMPDIR", "SCCACHE_DIR", "PIP_CACHE_DIR", "UV_CACHE_DIR"),
    *("CUDA_CACHE_PATH", "CUPY_CACHE_DIR", "TRITON_CACHE_DIR", "TORCH_EXTENSIONS_DIR", "TORCHINDUCTOR_CACHE_DIR"),
)


class Confinement:
    """Confines the processes that are started through it. `library` is built from `LIBRARY_SOURCE`."""

    def __init__(self, scratch: Path, own_folder: Path, project: Path, library: Path | None) -> None:
        self._scratch, self._library = scratch, library
        # The GPU's driver names its threads through /proc.
        self._ruleset = landlock.make_ruleset([str(scratch), "/proc", *_devices(project)])
        weakref.finalize(self, os.close, self._ruleset)
        self._variables = {name: str(own_folder / name.lower()) for name in _CACHES} | {"TMPDIR": str(own_folder)}
        # The user's sccache daemon would write for us, and one that we started for them would stay confined.
        self._variables |= {"SCCACHE_SERVER_PORT": str(_free_port()), "SCCACHE_IDLE_TIMEOUT": "10"}
        self._variables["SCCACHE_IGNORE_SERVER_IO_ERROR"] = "1"

    @contextlib.contextmanager
    def noting_refusals(self, environ: Mapping[str, str]) -> Iterator[tuple[dict[str, str], list[str]]]:
        """The environment for one process; and a list, which at the end has the writes that it was refused."""
        folder, refused = Path(tempfile.mkdtemp(dir=self._scratch)), list[str]()
        yield self._environment(environ, folder), refused
        with contextlib.suppress(FileNotFoundError):
            paths = dict.fromkeys(
                map(os.path.realpath, os.fsdecode((folder / "refused").read_bytes()).split("\0")[:-1])
            )
            refused += filter(_is_refused_by_us, paths)

    def _environment(self, environ: Mapping[str, str], folder: Path) -> dict[str, str]:
        variables = {name: value for name, value in environ.items() if name != "SCCACHE_SERVER_UDS"}
        for name, value in self._variables.items():
            if not environ.get(name, "").startswith(str(self._scratch)):
                variables[name] = value
        if self._library:
            variables["LD_PRELOAD"] = ":".join(filter(None, [environ.get("LD_PRELOAD"), str(self._library)]))
            variables["GPUDOCTOR_CONFINED"] = str(folder)
        return variables

    def call(self, start: Callable[[], T]) -> T:
        """Call `start` in a thread that is confined, and ends with it."""

        def confined() -> T:
            landlock.restrict_this_thread(self._ruleset)
            return start()

        with ThreadPoolExecutor(1) as thread:
            return thread.submit(confined).result()


def _is_refused_by_us(path: str) -> bool:
    """Not one that the user could not write either, nor Python's bytecode, which it does without."""
    return "/__pycache__" not in path and any(os.access(each, os.W_OK) for each in (path, os.path.dirname(path)))


def _devices(project: Path) -> Iterator[str]:
    """Terminals, GPUs and shared memory; but no disk, and not a project that lies in /dev/shm."""
    for path in Path("/dev").iterdir():
        if not path.is_symlink() and (path.is_char_device() or path.is_dir()) and not project.is_relative_to(path):
            yield str(path)


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("", 0))
        return int(probe.getsockname()[1])
