"""Following glibc's loader by reading: which files a process would get, and what they would lack."""

import os
import re
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import filterfalse

from gpudoctor.binaries.elf import DamagedError, read_binary, read_symbols
from gpudoctor.binaries.symbols import Symbols
from gpudoctor.model.binaries import Binary, Load, Missing, Unmet

_DEFAULT_FOLDERS = ("/lib/{cpu}-linux-gnu", "/usr/lib/{cpu}-linux-gnu", "/lib64", "/usr/lib64", "/lib", "/usr/lib")

# The paths of a library's copies, by its name.
Copies = Callable[[str], Sequence[str]]


def _no_copies(name: str) -> Sequence[str]:
    return ()


@dataclass(slots=True)
class Process:
    """The libraries in a process."""

    # By each name that a later library could ask for.
    by_name: dict[str, Binary] = field(default_factory=dict)
    # For each one that was searched for, the other places where the search would have gone on.
    passed_over: dict[str, Sequence[str]] = field(default_factory=dict)
    # The program's RPATH, which serves all that it opens.
    rpath: tuple[str, ...] = ()
    # The libraries that were not found. One that is asked for again is the same fault.
    lacking: set[str] = field(default_factory=set)

    def copy(self) -> "Process":
        """One that more can be loaded into."""
        return Process(dict(self.by_name), dict(self.passed_over), self.rpath, set(self.lacking))

    @property
    def binaries(self) -> tuple[Binary, ...]:
        """Each of them once, in the order of loading."""
        return tuple(dict.fromkeys(self.by_name.values()))


class Loader:
    """The loader of one machine. It reads each file once."""

    def __init__(self, environ: Mapping[str, str], cache_listing: str) -> None:
        """`cache_listing` is what `ldconfig -p` prints."""
        library_path = environ.get("LD_LIBRARY_PATH")
        self._library_path = tuple(folder or "." for folder in re.split("[:;]", library_path)) if library_path else ()
        self._preloaded = tuple(environ.get("LD_PRELOAD", "").replace(":", " ").split())
        self._cache: dict[str, list[str]] = {}
        for name, path in re.findall(r"(?m)^\s+(\S+) \(.*\) => (.+)$", cache_listing):
            self._cache.setdefault(name, []).append(path)
        self._binaries: dict[str, Binary] = {}
        self._symbols: dict[str, Symbols] = {}
        # The files whose symbols were all found once, which need no second look.
        self._satisfied: set[str] = set()
        self.damaged: dict[str, str] = {}

    def read(self, path: str) -> Binary:
        """The binary at a path. One that cannot be read raises DamagedError."""
        # The folder is what $ORIGIN means, so a link to the file itself is not followed.
        path = os.path.join(os.path.realpath(os.path.dirname(path)), os.path.basename(path))
        if path not in self._binaries:
            real = os.path.realpath(path)
            self._binaries[path] = read_binary(path) if real == path else replace(self.read(real), path=path)
        return self._binaries[path]

    def symbols(self, binary: Binary) -> Symbols:
        """Its dynamic symbols; none if they cannot be read."""
        if binary.path not in self._symbols:
            try:
                self._symbols[binary.path] = read_symbols(binary)
            except DamagedError as error:
                self.damaged[binary.path] = str(error)
                self._symbols[binary.path] = Symbols()
        return self._symbols[binary.path]

    def find(self, name: str, asker: Binary, process: Process) -> Binary | None:
        """The library that a file would get if it opened this name."""
        places = self._places(name, asker, _folders(asker, asker.rpath) + process.rpath)
        return process.by_name.get(name) or next(self._usable(places, asker.cpu), None)

    def load(
        self, root: Binary, process: Process, preloads: Copies = _no_copies, preferred: Copies = _no_copies
    ) -> Load:
        """Add a file and all that it needs.

        Its package opens a library's `preferred` copies before the loader searches, and its `preloads` after.
        """
        before, missing = process.binaries, list[Missing]()
        is_after_failure = bool(process.lacking)
        if root in before:
            return Load(root, before=before)
        if root.kind == "executable":
            process.rpath = () if root.runpath else _folders(root, root.rpath)
            if root.interpreter and not os.path.exists(root.interpreter):
                missing.append(Missing(root.interpreter, root.path))
        process.by_name[root.path] = root
        process.by_name.setdefault(root.soname or root.path, root)
        waiting = deque([(root, process.rpath)])
        while waiting:
            asker, inherited = waiting.popleft()
            rpath = inherited if asker.runpath else _folders(asker, asker.rpath) + inherited
            for name in (*(self._preloaded if asker.kind == "executable" else ()), *asker.needed):
                if name in process.by_name:
                    continue
                places = [*preferred(name), *self._places(name, asker, rpath), *preloads(name)]
                if found := next(self._usable(places, root.cpu), None):
                    process.by_name[name] = found
                    process.by_name.setdefault(found.soname or name, found)
                    process.passed_over[found.path] = places
                    waiting.append((found, rpath))
                elif name in asker.needed and name not in process.lacking:
                    process.lacking.add(name)
                    missing.append(Missing(name, asker.path))
        loaded = tuple(binary for binary in process.binaries if binary not in before)
        unmet = tuple(each for binary in loaded for each in self._unmet_versions(binary, process, preloads))
        return Load(root, loaded, before, tuple(missing), unmet, is_after_failure=is_after_failure)

    def unmet_symbols(self, load: Load, process: Process) -> Iterator[Unmet]:
        """The symbols that the newly loaded files need, and that no file in the process defines."""
        for binary in load.loaded:
            if binary.path in self._satisfied:
                continue
            wanted = self.symbols(binary).undefined
            # Its own libraries first, so that the tables of the others are seldom read.
            for other in (*filter(None, map(process.by_name.get, binary.needed)), *process.binaries):
                if wanted:
                    wanted = tuple(filterfalse(self.symbols(other).defines, wanted))
            if not wanted:
                self._satisfied.add(binary.path)
                continue
            shadows = [(other, copy) for other in process.binaries for copy in self._shadowed_by(other, process)]
            for name in dict.fromkeys(wanted):
                pair = next(((a.path, b.path) for a, b in shadows if self.symbols(b).defines(name)), ("", ""))
                yield Unmet("symbol", name.decode(errors="replace"), binary.path, *pair)

    def _unmet_versions(self, binary: Binary, process: Process, preloads: Copies) -> Iterator[Unmet]:
        for name, version in binary.needed_versions:
            provider = process.by_name.get(name)
            # The loader only warns of a library that has no versions at all.
            if provider and provider.versions and version not in provider.versions:
                places = [*self._places(name, binary, _folders(binary, binary.rpath)), *preloads(name)]
                copies = (*self._shadowed_by(provider, process), *self._usable(places, binary.cpu))
                better = next((copy.path for copy in copies if version in copy.versions), "")
                yield Unmet("version", version, binary.path, provider.path, better)

    def _shadowed_by(self, binary: Binary, process: Process) -> Iterator[Binary]:
        copies = self._usable(process.passed_over.get(binary.path, ()), binary.cpu)
        return (copy for copy in copies if not os.path.samefile(copy.path, binary.path))

    def _places(self, name: str, asker: Binary, rpath: tuple[str, ...]) -> list[str]:
        if "/" in name:
            return list(_folders(asker, (name,)))
        first = (*(() if asker.runpath else rpath), *self._library_path, *_folders(asker, asker.runpath))
        last = (f"{folder.format(cpu=asker.cpu)}/{name}" for folder in _DEFAULT_FOLDERS)
        return [*(os.path.join(folder, name) for folder in first), *self._cache.get(name, ()), *last]

    def _usable(self, places: Sequence[str], cpu: str) -> Iterator[Binary]:
        for path in filter(os.path.isfile, places):
            try:
                binary = self.read(path)
            except DamagedError as error:
                self.damaged[os.path.realpath(path)] = str(error)
                continue
            if binary.cpu == cpu and binary.kind == "library":
                yield binary


def _folders(binary: Binary, entries: tuple[str, ...]) -> tuple[str, ...]:
    origin = os.path.dirname(os.path.realpath(binary.path) if binary.kind == "executable" else binary.path)
    values = {"ORIGIN": origin, "PLATFORM": binary.cpu}
    return tuple(re.sub(r"\$\{?(ORIGIN|PLATFORM)\b\}?", lambda name: values[name[1]], entry) for entry in entries)
