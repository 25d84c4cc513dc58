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

MOST_FILES = 200_000
MOST_BYTES = 2 * 2**30
# A folder outside the project is copied only if it is as small as sources are.
MOST_FILES_NEARBY = 20_000
MOST_BYTES_NEARBY = 256 * 2**20
# A larger file is copied only if it may be written, and while there is room. Otherwise it is linked.
LARGE_FILE = 8 * 2**20
# What is installed there would not work from a copy.
_INSTALLATION_MARKS = ("conda-meta", "bin/nvcc.profile")
_BUILD_FILE = re.compile(r"(GNUm|[Mm])akefile.*|.*\.(mk|cmake)|CMakeLists\.txt|meson\.build|setup\.py")
_PATH_UPWARD = re.compile(rb"(?:\.\./)+\w[\w.+-]*")
_BUILT_FILE = re.compile(r".*\.(a|o|so[.0-9]*|whl)")


class TreeCopy:
    """The copy lies at the project's own path beneath `root`, so that `../common` leads where it did.

    A build also writes around its folder. So its repository is copied with it, and so are the folders that its build
    files name and its links lead to. All else is reached through links.

    A copy that is `for_building` has the large files that tests may write, and no objects from CMake or Meson.
    """

    def __init__(self, project: Path, root: Path, scratch: Path, *, for_building: bool = False) -> None:
        self._project, self._root, self._scratch, self._is_for_building = project, root, scratch, for_building
        self._files = self._bytes = self._large_bytes = 0
        self._tops = [project]
        self._is_small = functools.cache(_is_small)
        self.folder = self.inside(project)
        repository = next((folder for folder in (project, *project.parents) if os.path.exists(folder / ".git")), None)
        self._outermost = repository if repository and self._takes(repository) else project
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

    def holds(self, path: str) -> bool:
        """Whether a file lies in the copy itself, and not behind a link."""
        return Path(path).resolve().is_relative_to(self._root.resolve())

    def in_users_words(self, text: str) -> str:
        """The text with each path in the copy as the user's own."""
        return text.replace(str(self._root), "")

    def in_own_words(self, text: str) -> str:
        """The text with each absolute path into the project as the copy's."""
        named = rf"(?:(?<![\w./)}}~+-])|(?<=-[A-Z])){re.escape(str(self._outermost))}(?![\w.+-])"
        return re.sub(named, lambda path: f"{self._root}{path[0]}", text)

    def _is_copied(self, path: Path) -> bool:
        return any(path.is_relative_to(top) for top in self._tops)

    def _takes(self, path: Path) -> bool:
        """Whether the copy has it, or will."""
        if not (self._is_copied(path) or self._stays_in_place(path)) and os.path.isdir(path) and self._is_small(path):
            self._tops.append(path)
        return self._is_copied(path)

    def _stays_in_place(self, folder: Path) -> bool:
        is_installed = folder.parent.name == "site-packages" or _is_in_git(folder, "lfs")
        return is_installed or folder == self._scratch or any(os.path.exists(folder / m) for m in _INSTALLATION_MARKS)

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
                f"{MOST_BYTES // 2**30} GiB); name a smaller folder, or for `check` its build folder"
            )
        if entry.is_symlink():
            leads_to = Path(os.path.realpath(source))
            target.symlink_to(self.inside(leads_to) if self._takes(leads_to) else leads_to)
        elif entry.is_dir():
            return self._make_folder(source, target)
        # A cache names the folder that it was made in, where CMake would then write.
        elif entry.is_file() and entry.name != "CMakeCache.txt" and os.access(source, os.R_OK):
            self._copy_file(source, target, entry.stat())
        return False

    def _make_folder(self, source: Path, target: Path) -> bool:
        # It exists already if the project itself lies inside it.
        if target.exists():
            return True
        if self._stays_in_place(source):
            target.symlink_to(source)
            return False
        target.mkdir()
        if _is_in_git(source, "objects"):
            (target / "info").mkdir()
            (target / "info" / "alternates").write_bytes(os.fsencode(f"{source}\n"))
            return False
        return not (self._is_for_building and _is_generated(source))

    def _copy_file(self, source: Path, target: Path, status: os.stat_result) -> None:
        if status.st_size <= LARGE_FILE:
            self._bytes += status.st_size
            target.write_bytes(self._relocated(source))
        elif (self._is_for_building or _is_built(source)) and self._large_bytes + status.st_size <= MOST_BYTES:
            self._large_bytes += status.st_size
            shutil.copyfile(source, target)
        else:
            target.symlink_to(source)
            return
        target.chmod(stat.S_IMODE(status.st_mode) | stat.S_IWUSR)
        # Sources stay new, so that make shows the calls for objects that the user has built already.
        if not source.name.endswith(SOURCE_SUFFIXES):
            os.utime(target, ns=(status.st_atime_ns, status.st_mtime_ns))

    def _relocated(self, source: Path) -> bytes:
        """A file's content, naming the copy where a script, a virtual environment or git names the original."""
        content = source.read_bytes()
        if source.name == ".git" and content.startswith(b"gitdir: "):
            own = Path(os.path.realpath(source.parent / os.fsdecode(content[8:]).strip()))
            shared = Path(os.path.realpath(own / read_if_present(own / "commondir").strip()))
            return os.fsencode(f"gitdir: {self.inside(own) if self._takes(shared) else own}\n")
        if _BUILD_FILE.fullmatch(source.name):
            for named in set(_PATH_UPWARD.findall(content)):
                self._takes(Path(os.path.realpath(source.parent / os.fsdecode(named))))
        # The "/src" of `root + "/src"` is no path to a project that lies in /src.
        is_named = len(self._outermost.parents) > 1 and os.fsencode(self._outermost) in content
        is_script = b"\0" not in content and not source.name.endswith(SOURCE_SUFFIXES)
        return os.fsencode(self.in_own_words(os.fsdecode(content))) if is_named and is_script else content


def _is_in_git(folder: Path, name: str) -> bool:
    return folder.name == name and os.path.isfile(folder.parent / "HEAD") and os.path.isdir(folder.parent / "refs")


def _is_generated(folder: Path) -> bool:
    is_build_folder = os.path.exists(folder / "CMakeCache.txt") or os.path.exists(folder / "meson-private")
    return folder.name == "CMakeFiles" or (is_build_folder and not os.path.exists(folder / "CMakeLists.txt"))


def _is_built(file: Path) -> bool:
    return bool(_BUILT_FILE.fullmatch(file.name)) or (not file.suffix and os.access(file, os.X_OK))


def _is_small(top: Path) -> bool:
    files = size = 0
    for folder, folders, names in os.walk(top):
        files += len(folders) + len(names)
        is_linked = folder.endswith("/site-packages")
        folders[:] = [] if is_linked else [name for name in folders if not _is_in_git(Path(folder, name), "objects")]
        with contextlib.suppress(OSError):
            sizes = (os.lstat(os.path.join(folder, name)).st_size for name in names)
            size += sum(each for each in sizes if each <= LARGE_FILE)
        if files > MOST_FILES_NEARBY or size > MOST_BYTES_NEARBY:
            return False
    return True
