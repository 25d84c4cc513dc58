"""Reading the project's own files, for names that may not compile. Only a compile can prove that."""

import functools
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from gpudoctor.checks import changes
from gpudoctor.project.headers import Reach
from gpudoctor.system.files import read_if_present

_COMMENT_OR_STRING = re.compile(r"""//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n]){1,4}'""", re.DOTALL)
_NAME = re.compile(r"\b[A-Za-z_]\w*(?:::\w+)*")
# A name that one file uses rightly is most often used rightly in all, so a large project is not compiled whole.
MOST_FILES_FOR_A_NAME = 4


class Proof(NamedTuple):
    """A unit that is worth compiling."""

    reach: Reach
    # Old names fail on new architectures, and new instructions on old ones.
    on_oldest_arch: bool


class Sources:
    """The files that are the project's own: all that lie outside the toolkit and the compiler's folders."""

    def __init__(self, installed: Sequence[str]) -> None:
        self._installed = tuple(f"{os.path.realpath(folder)}/" for folder in installed if folder)
        self.is_own = functools.cache(self._is_own)
        self._names = functools.cache(self._names_in)

    def place_of_include(self, header: str, reach: Reach) -> str:
        """The file and line that include a header. The project's own files are searched first."""
        included = re.compile(rf'(?m)^[ \t]*#[ \t]*include[ \t]*["<]{re.escape(header)}[">]')
        for file in sorted(reach.files, key=lambda file: not self.is_own(file)):
            text = read_if_present(file)
            if match := included.search(text):
                return f"{file}:{text.count(chr(10), 0, match.start()) + 1}"
        return reach.unit.source

    def proofs(self, reaches: Sequence[Reach], versions: Mapping[str, str], oldest: Mapping[str, int]) -> list[Proof]:
        """The fewest units that between them reach each suspect. `oldest` is each source's oldest architecture."""
        known = functools.cache(lambda name: (changes.change_of(name, versions), changes.FIRST_ARCH.get(name, 0)))
        suspects = functools.cache(
            lambda file: [(name, *known(name)) for name in self._names(file) if any(known(name))]
        )
        covered: dict[str, set[str]] = {}
        proofs = []
        for reach in sorted(reaches, key=lambda reach: (bool(reach.missing), os.path.getsize(reach.unit.source))):
            ways = set()
            for file in filter(self.is_own, reach.files):
                for name, change, first_arch in suspects(file):
                    too_new = oldest.get(reach.unit.source, 999) < first_arch
                    is_gone = change and not (change.header and _includes(reach, change.header))
                    files = covered.setdefault(name, set())
                    if (too_new or is_gone) and file not in files and len(files) < MOST_FILES_FOR_A_NAME:
                        files.add(file)
                        ways.add(too_new)
            proofs += [Proof(reach, way) for way in sorted(ways)]
        return proofs

    def _is_own(self, file: str) -> bool:
        return not os.path.realpath(file).startswith(self._installed)

    def _names_in(self, file: str) -> list[str]:
        code = _COMMENT_OR_STRING.sub(" ", read_if_present(file))
        return sorted({each for name in set(_NAME.findall(code)) for each in _spellings(name)})


def with_statements(output: str, directory: str) -> str:
    """A compiler's errors, with the start of each statement that began on an earlier line than the one it shows."""

    def extended(error: re.Match[str]) -> str:
        lines = read_if_present(os.path.join(directory, error[1])).split("\n")[: int(error[2] or error[3])]
        statement = re.split(r"[;{}]\s*\n", "\n".join(lines[-8:]))[-1]
        return f"{error[0]}\n  {' '.join(statement.split())}"

    return re.sub(r"(?m)^([^\s:(][^\n:(]*)(?:\(([0-9]+)\)|:([0-9]+):[0-9]+): error.*", extended, output)


def _spellings(name: str) -> Iterator[str]:
    yield name
    if "::" in name:
        parts = name.split("::")
        yield from ("::".join(parts[:2]), *parts)


def _includes(reach: Reach, header: str) -> bool:
    return any(file.endswith(f"/{header}") for file in reach.files)
