"""A project's copy in scratch space. Build scripts write beside their sources, so they run there."""

import contextlib
import functools
import os
import re
import shutil
import stat
from pathlib import Path

from gpudoctor.model.errors import UsageError
from gpudoctor.system.files import read_if_present
from gpudoctor.toolchain.call import SOURCE_SUFFIXES

# Anything larger is data, which a build at most reads.
LARGEST_COPIED = 8 * 2**20
MOST_FILES = 200_000
MOST_BYTES = 2 * 2**30
# A folder outside the project is copied only if it is as small as sources are.
MOST_FILES_NEARBY = 20_000
MOST_BYTES_NEARBY = 256 * 2**20
# What is installed there would not work from a copy.
_ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta", "bin/nvcc.profile")
_BUILD_FILE = re.compile(r"(GNUm|[Mm])akefile.*|.*\.(mk|cmake)|CMakeLists\.txt|meson\.build|setup\.py")
_PATH_UPWARD = re.compile(r"(?:\.\./)+\w[\w.+-]*")


class TreeCopy:
    """The copy lies at the project's own path beneath `root`, so that `../common` leads where it did.

    A build also writes around its folder. So its repository is copied with it, and so are the folders that its build
    files name and its links lead to. All else is reached through links.
    """

    def __init__(self, project: Path, root: Path, scratch: Path) -> None:
        self._project, self._root, self._scratch = project, root, scratch
        self._files = self._bytes = 0
        self._tops = [project]
        self._is_small = functools.cache(_is_small)
        self.folder = self.inside(project)
        repository = next((folder for folder in (project, *project.parents) if os.path.exists(folder / ".git")), None)
        if repository:
            self._takes(repository)
        for top in self._tops:
            self.inside(top).mkdir(parents=True, exist_ok=True)
            self._copy(top)
        for parent in {parent for top in self._tops for parent in top.parents if not self._is_copied(parent)}:
            with contextlib.suppress(PermissionError):
                for name in set(os.listdir(parent)) - set(os.listdir(self.inside(parent))):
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

    def _is_copied(self, path: Path) -> bool:
        return any(path.is_relative_to(top) for top in self._tops)

    def _takes(self, path: Path) -> bool:
        """Whether the copy has it, or will."""
        if (
            not self._is_copied(path)
            and not self._stays_in_place(path)
            and os.path.isdir(path)
            and self._is_small(path)
        ):
            self._tops.append(path)
        return self._is_copied(path)

    def _stays_in_place(self, folder: Path) -> bool:
        return folder == self._scratch or any(os.path.exists(folder / mark) for mark in _ENVIRONMENT_MARKS)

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
        if source in self._tops:
            return False
        self._files += 1
        if self._files > MOST_FILES or self._bytes > MOST_BYTES:
            raise UsageError(
                f"{self._project} is too large to copy (the limits are {MOST_FILES:,} files and "
                f"{MOST_BYTES // 2**30} GiB); name its build folder or its compile_commands.json instead"
            )
        if entry.is_symlink():
            leads_to = Path(os.path.realpath(source))
            target.symlink_to(self.inside(leads_to) if self._takes(leads_to) else leads_to)
        elif entry.is_dir():
            # It exists already if the project itself lies inside it.
            if self._stays_in_place(source) and not target.exists():
                target.symlink_to(source)
                return False
            target.mkdir(exist_ok=True)
            return True
        elif entry.is_file():
            self._copy_file(source, target, entry.stat())
            if _BUILD_FILE.fullmatch(entry.name):
                for named in set(_PATH_UPWARD.findall(read_if_present(source))):
                    self._takes(Path(os.path.realpath(source.parent / named)))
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


def _is_small(top: Path) -> bool:
    files = size = 0
    for folder, folders, names in os.walk(top):
        files += len(folders) + len(names)
        with contextlib.suppress(OSError):
            sizes = (os.lstat(os.path.join(folder, name)).st_size for name in names)
            size += sum(each for each in sizes if each <= LARGEST_COPIED)
        if files > MOST_FILES_NEARBY or size > MOST_BYTES_NEARBY:
            return False
    return True
