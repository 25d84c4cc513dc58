"""Following glibc's loader by reading: which files a process would get, and what they would lack."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import filterfalse

from gpudoctor.binaries.elf import DamagedError, read_binary, read_symbols
from gpudoctor.binaries.search import SearchPaths
from gpudoctor.binaries.symbols import NO_SYMBOLS, Reference, Symbols
from gpudoctor.model.binaries import Binary, Load, Missing, Unmet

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
    program: Binary | None = None
    # Only what is loaded when the program starts can ask for that.
    has_executable_stack: bool = False

    def copy(self) -> "Process":
        """One that more can be loaded into."""
        return replace(self, by_name=dict(self.by_name), passed_over=dict(self.passed_over), lacking=set(self.lacking))

    @property
    def binaries(self) -> tuple[Binary, ...]:
        """Each of them once, in the order of loading."""
        return tuple(dict.fromkeys(self.by_name.values()))


class Loader:
    """The loader of one machine. It reads each file once."""

    def __init__(self, paths: SearchPaths) -> None:
        self._paths = paths
        self._binaries: dict[str, Binary] = {}
        self._symbols: dict[str, Symbols] = {}
        # For a file whose symbols were all found, the files that had them. Beside those, it needs no second look.
        self._providers: dict[Binary, set[Binary]] = {}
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
                self._symbols[binary.path] = NO_SYMBOLS
        return self._symbols[binary.path]

    def search(self, name: str, asker: Binary, process: Process) -> list[Binary]:
        """The library that a file would get if it opened this name, and then the copies that this one shadows."""
        rpath = self._paths.expanded(asker.rpath, asker) + process.rpath
        found = self._usable(self._paths.places(name, asker, rpath, process.program), asker.cpu)
        return [*filter(None, [process.by_name.get(name)]), *found]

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
            process.program, process.rpath = root, () if root.runpath else self._paths.expanded(root.rpath, root)
            if root.interpreter and not os.path.exists(root.interpreter):
                missing.append(Missing(root.interpreter, root.path))
        process.by_name[root.path] = root
        process.by_name.setdefault(root.soname or root.path, root)
        waiting = deque([(root, process.rpath)])
        while waiting:
            asker, inherited = waiting.popleft()
            rpath = inherited if asker.runpath else self._paths.expanded(asker.rpath, asker) + inherited
            for name in (*(self._paths.preloaded if asker.kind == "executable" else ()), *asker.needed):
                if name in process.by_name:
                    continue
                places = [*preferred(name), *self._paths.places(name, asker, rpath, process.program), *preloads(name)]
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
        asking = tuple(binary for binary in loaded if binary.needs_executable_stack)
        process.has_executable_stack |= root.kind == "executable" and bool(asking)
        return Load(
            root,
            loaded,
            before,
            tuple(missing),
            unmet,
            is_after_failure=is_after_failure,
            lacking_executable_stack=() if process.has_executable_stack else asking,
        )

    def unmet_symbols(self, load: Load, process: Process) -> Iterator[Unmet]:
        """The symbols that the newly loaded files need, and that no file in the process defines."""
        binaries = process.binaries
        # A version that a library lacks altogether is one fault, and not one for each symbol.
        lacking = {(each.needed_by, each.name) for each in load.unmet}
        for binary in load.loaded:
            if binary in self._providers and self._providers[binary].issubset(binaries):
                continue
            wanted, providers = list(self.symbols(binary).references), set()
            # Its own libraries first, so that the tables of the others are seldom read.
            for other in dict.fromkeys((*filter(None, map(process.by_name.get, binary.needed)), *binaries)):
                if wanted and other is not binary:
                    rest = list(filterfalse(self.symbols(other).defines, wanted))
                    if len(rest) < len(wanted):
                        providers.add(other)
                    wanted = rest
            if not wanted:
                self._providers[binary] = providers
                continue
            shadows = [(other, copy) for other in binaries for copy in self._shadowed_by(other, process)]
            for reference in dict.fromkeys(wanted):
                if (binary.path, reference.version) not in lacking:
                    yield self._unmet_symbol(reference, binary, process, shadows)

    def _unmet_symbol(
        self, reference: Reference, binary: Binary, process: Process, shadows: Sequence[tuple[Binary, Binary]]
    ) -> Unmet:
        named = (process.by_name.get(name) for name, version in binary.needed_versions if version == reference.version)
        provider = next((library.path for library in named if library), "")
        pair = next(((a.path, b.path) for a, b in shadows if self.symbols(b).defines(reference)), (provider, ""))
        return Unmet("symbol", reference.name.decode(errors="replace"), binary.path, *pair, reference.version)

    def _unmet_versions(self, binary: Binary, process: Process, preloads: Copies) -> Iterator[Unmet]:
        for name, version in binary.needed_versions:
            provider = process.by_name.get(name)
            # The loader only warns of a library that has no versions at all.
            if provider and provider.versions and version not in provider.versions:
                searched, preloaded = self.search(name, binary, process), self._usable(preloads(name), binary.cpu)
                copies = (*self._shadowed_by(provider, process), *searched, *preloaded)
                better = next((copy.path for copy in copies if version in copy.versions), "")
                yield Unmet("version", version, binary.path, provider.path, better)

    def _shadowed_by(self, binary: Binary, process: Process) -> Iterator[Binary]:
        copies = self._usable(process.passed_over.get(binary.path, ()), binary.cpu)
        return (copy for copy in copies if not os.path.samefile(copy.path, binary.path))

    def _usable(self, places: Sequence[str], cpu: str) -> Iterator[Binary]:
        for path in filter(os.path.isfile, places):
            try:
                binary = self.read(path)
            except DamagedError as error:
                self.damaged[os.path.realpath(path)] = str(error)
                continue
            if binary.cpu == cpu and binary.kind == "library":
                yield binary
