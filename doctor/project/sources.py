"""Reading the project's own files, for names that may not compile. Only a compile can prove that."""

import functools
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from gpudoctor.checks import changes
from gpudoctor.project.conditions import outside_conditions, surely_included
from gpudoctor.project.headers import Scan
from gpudoctor.system.files import read_if_present

_COMMENT_OR_STRING = re.compile(r"""//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n]){1,4}'""", re.DOTALL)
_NAME = re.compile(r"\b[A-Za-z_]\w*(?:::\w+)*")
_MACRO = re.compile(r"#[ \t]*define[ \t]+(\w+)((?:\\\r?\n|.)*)")
_MODULE = re.compile(r"(?m)^\s*(export\s+)?(import|module)\b")
# Roughly: a template's name, and all up to the next template.
_TEMPLATE = re.compile(r"(?s)\btemplate\s*<[^{(;]{0,400}?(\w+)\s*(?:[({]|:\s)(.*?)(?=\ntemplate\b|\Z)")
# A name that one file uses rightly is most often used rightly in all, so a large project is not compiled whole.
MOST_FILES_FOR_A_NAME = 4


class Proof(NamedTuple):
    """A unit that is worth compiling."""

    scan: Scan
    # Old names fail on new architectures, and new instructions on old ones.
    on_oldest_arch: bool
    # Nothing in it is suspect, so it is left out if it is slow.
    is_sample: bool = False


class Sources:
    """The files that are the project's own: all that lie outside the toolkit and the compiler's folders."""

    def __init__(self, installed: Sequence[str], versions: Mapping[str, str]) -> None:
        self._installed = tuple(f"{os.path.realpath(folder)}/" for folder in installed if folder)
        self.is_own = functools.cache(self._is_own)
        self._code = functools.cache(lambda file: _COMMENT_OR_STRING.sub(" ", read_if_present(file)))
        self._names = functools.cache(lambda file: _names_in(self._code(file)))
        self._known = functools.cache(lambda name: (changes.change_of(name, versions), changes.FIRST_ARCH.get(name, 0)))
        self._suspects = functools.cache(lambda file: sorted(n for n in self._names(file) if any(self._known(n))))
        self._wrappers = functools.cache(lambda name, file: _wrappers_of(name, self._code(file)))

    def place_of_include(self, header: str, scan: Scan) -> str:
        """The file and line that include a header. The project's own files are searched first."""
        included = re.compile(rf'(?m)^[ \t]*#[ \t]*include[ \t]*["<]{re.escape(header)}[">]')
        for file in sorted(scan.files, key=lambda file: not self.is_own(file)):
            text = read_if_present(file)
            if match := included.search(text):
                return f"{file}:{text.count(chr(10), 0, match.start()) + 1}"
        return scan.unit.source

    def proofs(self, scans: Sequence[Scan], oldest: Mapping[str, int]) -> list[Proof]:
        """The fewest units that between them reach each suspect. `oldest` is each source's oldest architecture."""
        covered: dict[str, set[tuple[str, bool]]] = {}
        proofs = []
        for scan in sorted(
            scans,
            key=lambda scan: (bool(scan.missing), os.path.getsize(scan.unit.source)),
        ):
            ways = set()
            own = list(filter(self.is_own, scan.files))
            for file, name in ((each, name) for each in own for name in self._suspects(each)):
                change, first_arch = self._known(name)
                too_new = oldest.get(scan.unit.source, 999) < first_arch
                is_gone = change and not (change.header and _includes(scan, change.header))
                places = covered.setdefault(name, set())
                if not (too_new or is_gone) or len(places) >= MOST_FILES_FOR_A_NAME or (file, True) in places:
                    continue
                # A name in a macro or a template fails only in a unit that uses that.
                wrappers = self._wrappers(name, file)
                is_used = not wrappers or any(wrappers & self._names(other) for other in own if other != file)
                if (file, is_used) not in places:
                    places.add((file, is_used))
                    ways.add(too_new)
            proofs += [Proof(scan, way) for way in sorted(ways)]
        return proofs

    def sample(self, scans: Sequence[Scan], count: int) -> list[Proof]:
        """Units that between them reach the most headers, since a toolchain's faults mostly show in those."""
        left = {scan.unit.source: scan for scan in scans if not _MODULE.search(self._code(scan.unit.source))}
        reached: set[str] = set()
        chosen: list[Proof] = []
        while left and len(chosen) < count:
            scan = max(left.values(), key=lambda scan: len(set(scan.files) - reached))
            reached.update(left.pop(scan.unit.source).files)
            chosen.append(Proof(scan, on_oldest_arch=True, is_sample=True))
        return chosen

    def conditional_suspect(self, scan: Scan) -> str | None:
        """A removed or changed name that the unit has under some #if."""
        own = list(filter(self.is_own, scan.files))
        suspects = [(file, name) for file in own for name in self._suspects(file) if self._known(name)[0]]
        sure = surely_included(scan.unit.source, own)[0] if suspects else []
        for file, name in suspects:
            if file not in sure or outside_conditions(self._code(file)).count(name) < self._code(file).count(name):
                return name
        return None

    def _is_own(self, file: str) -> bool:
        return not os.path.realpath(file).startswith(self._installed)


def with_statements(output: str, directory: str) -> str:
    """A compiler's errors, with the start of each statement that began on an earlier line than the one it shows."""

    def extended(error: re.Match[str]) -> str:
        lines = read_if_present(os.path.join(directory, error[1])).split("\n")[: int(error[2] or error[3])]
        statement = re.split(r"[;{}]\s*\n", "\n".join(lines[-8:]))[-1]
        return f"{error[0]}\n  {' '.join(statement.split())}"

    return re.sub(r"(?m)^([^\s:(][^\n:(]*)(?:\(([0-9]+)\)|:([0-9]+):[0-9]+): error.*", extended, output)


def _names_in(code: str) -> frozenset[str]:
    return frozenset(each for name in set(_NAME.findall(code)) for each in _spellings(name))


def _wrappers_of(name: str, code: str) -> frozenset[str]:
    """The macros and templates that may hold the name, and those that hold them in turn."""
    bodies = [(match[1], _names_in(match[2])) for pattern in (_MACRO, _TEMPLATE) for match in pattern.finditer(code)]
    found = [name]
    for inner in found:
        found += {wrapper for wrapper, names in bodies if inner in names}.difference(found)
    return frozenset(found[1:])


def _spellings(name: str) -> Iterator[str]:
    yield name
    if "::" in name:
        parts = name.split("::")
        yield from ("::".join(parts[:2]), *parts)


def _includes(scan: Scan, header: str) -> bool:
    return any(file.endswith(f"/{header}") for file in scan.files)
