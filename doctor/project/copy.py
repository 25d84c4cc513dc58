"""A project's copy in scratch space. Build scripts write beside their sources, so they run there."""

import contextlib
import os
import shutil
import stat
from pathlib import Path

from gpudoctor.model.errors import UsageError
from gpudoctor.toolchain.call import SOURCE_SUFFIXES

# Anything larger is data, which a build at most reads.
LARGEST_COPIED = 8 * 2**20
MOST_FILES = 200_000
MOST_BYTES = 2 * 2**30
_ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta")


class TreeCopy:
    """The copy lies at the project's own path beneath `root`, so that `../common` leads where it did."""

    def __init__(self, project: Path, root: Path, scratch: Path) -> None:
        self._project, self._root, self._scratch = project, root, scratch
        self._files = self._bytes = 0
        self.folder = self.inside(project)
        self.folder.mkdir(parents=True, exist_ok=True)
        self._copy(project)
        for child, parent in zip((project, *project.parents), project.parents, strict=False):
            with contextlib.suppress(PermissionError):
                for name in set(os.listdir(parent)) - {child.name}:
                    (self.inside(parent) / name).symlink_to(parent / name)

    def inside(self, path: Path) -> Path:
        """Where the copy has a path of the user's."""
        return self._root / path.relative_to(path.anchor)

    def in_users_words(self, text: str) -> str:
        """The text with each path in the copy as the user's own."""
        return text.replace(str(self._root), "")

    def in_own_words(self, text: str) -> str:
        """An argument that names the project's folder, made to name the copy."""
        return text.replace(f"{self._project}/", f"{self.folder}/") if text != str(self._project) else str(self.folder)

    def _copy(self, top: Path) -> None:
        pending = [top]
        while pending:
            folder = pending.pop()
            with contextlib.suppress(PermissionError, FileNotFoundError), os.scandir(folder) as entries:
                pending += [Path(entry.path) for entry in entries if self._copy_entry(entry)]

    def _copy_entry(self, entry: os.DirEntry[str]) -> bool:
        """Returns whether it is a folder whose entries are to follow."""
        source = Path(entry.path)
        target = self.inside(source)
        self._files += 1
        if self._files > MOST_FILES or self._bytes > MOST_BYTES:
            raise UsageError(
                f"{self._project} is too large to copy (the limits are {MOST_FILES:,} files and "
                f"{MOST_BYTES // 2**30} GiB); name its build folder or its compile_commands.json instead"
            )
        if entry.is_symlink():
            leads_to = Path(os.path.realpath(source))
            target.symlink_to(self.inside(leads_to) if leads_to.is_relative_to(self._project) else leads_to)
        elif entry.is_dir():
            if source == self._scratch or any(os.path.exists(source / mark) for mark in _ENVIRONMENT_MARKS):
                target.symlink_to(source)
                return False
            target.mkdir()
            return True
        elif entry.is_file():
            self._copy_file(source, target, entry.stat())
        return False

    def _copy_file(self, source: Path, target: Path, status: os.stat_result) -> None:
        if status.st_size > LARGEST_COPIED:
            target.symlink_to(source)
        # A cache names the folder that it was made in, where CMake would then write.
        elif source.name != "CMakeCache.txt" and os.access(source, os.R_OK):
            self._bytes += status.st_size
            shutil.copyfile(source, target)
            target.chmod(stat.S_IMODE(status.st_mode) | stat.S_IWUSR)
            # Sources stay new, so that make shows the calls for objects that the user has built already.
            if not source.name.endswith(SOURCE_SUFFIXES):
                os.utime(target, ns=(status.st_atime_ns, status.st_mtime_ns))
