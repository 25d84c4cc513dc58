"""A copy of the working folder, in which a command builds while the user's own stays as it is."""

import os
import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from gpudoctor.model.errors import UsageError
from gpudoctor.toolchain.call import SOURCE_SUFFIXES

TREE_LIMIT = 2**31


class WorkingCopy:
    """It leaves out .git, Python environments, and the build folders of CMake and Meson."""

    def __init__(self, scratch: Path, folder: Path) -> None:
        self._original, self._scratch = Path.cwd(), scratch
        self.path = folder / (self._original.name or "root")
        size, self.has_cuda_sources = 0, False
        for parent, subfolders, names in os.walk(self._original):
            subfolders[:] = set(subfolders) - self._left_out(parent, subfolders)
            size += sum(os.lstat(os.path.join(parent, name)).st_size for name in names)
            self.has_cuda_sources |= any(name.endswith(".cu") for name in names)
            if size > TREE_LIMIT:
                raise UsageError(f"{self._original} is over 2 GiB, and has to be copied; start from a smaller folder")

    def moved(self, word: str) -> str:
        """A word of the command, with the copy in place of the working folder."""
        return re.sub(re.escape(str(self._original)) + r"(?![\w.-])", lambda _: str(self.path), word)

    def holds(self, path: str) -> bool:
        """Whether a file lies in the copy itself, and not behind a link."""
        return os.path.realpath(path).startswith(os.path.realpath(self.path.parent) + "/")

    def renew(self) -> None:
        """Make the copy afresh."""

        def copy_file(source: str, target: str) -> None:
            # Sources are made newer than anything already built, so that make rebuilds it.
            if os.path.isfile(source):
                (shutil.copy if source.endswith(SOURCE_SUFFIXES) else shutil.copy2)(source, target)

        shutil.rmtree(self.path.parent, ignore_errors=True)
        shutil.copytree(self._original, self.path, symlinks=True, ignore=self._left_out, copy_function=copy_file)
        for cache in self._original.glob("*/CMakeCache.txt"):
            (self.path / cache.parent.name).mkdir(exist_ok=True)  # for `cd build && cmake ..`
        # Environments are too large to copy, and the command may name their programs.
        for mark in (*self._original.glob("*/pyvenv.cfg"), *self._original.glob("*/conda-meta")):
            if not os.path.lexists(self.path / mark.parent.name):
                (self.path / mark.parent.name).symlink_to(mark.parent)

    def _left_out(self, folder: str, names: Sequence[str]) -> set[str]:
        def is_left_out(path: Path) -> bool:
            marks = ("pyvenv.cfg", "conda-meta", "CMakeCache.txt", "meson-private")
            is_generated = any(os.path.exists(path / mark) for mark in marks)
            return (is_generated and not os.path.exists(path / "CMakeLists.txt")) or path == self._scratch

        return {n for n in names if n in (".git", "CMakeCache.txt", "CMakeFiles") or is_left_out(Path(folder, n))}
