"""Where the toolchains of locks are installed, and which locks use each."""

import contextlib
import hashlib
import json
import os
import shutil
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from gpudoctor.model.lock import Lock
from gpudoctor.model.records import to_data


def data_folder(environ: Mapping[str, str]) -> Path:
    """Not the cache, which may be emptied: build folders and programs remember paths in here."""
    home = environ.get("XDG_DATA_HOME", "")
    return Path(home if os.path.isabs(home) else os.path.expanduser("~/.local/share")) / "gpudoctor"


def _name_for(value: object) -> str:
    """The same in every release, unlike the cache's."""
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:12]


@dataclass(frozen=True, slots=True)
class Toolchain:
    """The folder of one set of packages."""

    folder: Path

    @classmethod
    def of(cls, lock: Lock, environ: Mapping[str, str]) -> "Toolchain":
        """Locks that name the same packages share one."""
        key = [
            sorted(lock.conda.items()),
            sorted(lock.replacements.items()),
            sorted(lock.wheels.items()),
            [v for v in to_data(lock.install).values() if v],
        ]
        return cls(data_folder(environ) / "toolchains" / _name_for(key))

    @property
    def programs(self) -> Path:
        """The compilers and build tools that were asked for, and nothing that came with them."""
        return self.folder / "bin"

    @property
    def cuda(self) -> Path:
        """nvcc and the libraries, laid out as NVIDIA's installer does."""
        return self.folder / "cuda"

    @property
    def replacements(self) -> Path:
        """With `bin` and `lib`: the compilers that stand in for those that miscompile."""
        return self.folder / "replacements" / "nvidia" / "cu13"

    def with_its_ptxas(self, toolkit: Path) -> Path:
        """A copy of a toolkit, made of links. The linker has to be as new as the code that it is given."""
        copy = self.folder / f"cuda-{_name_for([str(toolkit), (toolkit / 'bin' / 'nvcc').stat().st_size])}"
        if not copy.exists():
            draft = Path(tempfile.mkdtemp(dir=self.folder))
            (draft / "bin").mkdir()
            for file in (*toolkit.iterdir(), *(toolkit / "bin").iterdir()):
                own = draft / file.relative_to(toolkit)
                if file.name == "nvcc":
                    # It finds its toolkit from where it really lies.
                    shutil.copy(file, own)
                elif not own.exists():
                    own.symlink_to(self.replacements / "bin" / file.name if file.name in ("ptxas", "nvlink") else file)
            draft.chmod(0o755)
            # Another process may have made it meanwhile.
            with contextlib.suppress(OSError):
                draft.rename(copy)
        return copy

    @property
    def is_installed(self) -> bool:
        """`users` is made last, so an install that was cut short has none."""
        return (self.folder / "users").is_dir()

    @property
    def users(self) -> list[Path]:
        """The locks that have used it."""
        return [link.readlink() for link in self.folder.glob("users/*")]

    def add_user(self, lock_file: Path) -> None:
        """So that --undo in another project leaves it. The store may be another user's, as in an image."""
        with contextlib.suppress(OSError):
            self._note_of(lock_file).symlink_to(lock_file)

    def remove_user(self, lock_file: Path) -> None:
        """The reverse."""
        self._note_of(lock_file).unlink(missing_ok=True)

    def _note_of(self, lock_file: Path) -> Path:
        return self.folder / "users" / _name_for(str(lock_file))
