"""The statements in a project's build files, in whichever language, as far as it takes to find a setting."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from gpudoctor.system.files import read_if_present

_BUILD_FILE = re.compile(
    r"(GNUm|[Mm])ake(file.*|\..*|defs.*)|.*\.(mk|mak|make|cmake|sh|bash|m4|ac|am|config)|CMakeLists\.txt"
    r"|meson(\.build|_options\.txt|\.options)|setup\.py|build\.(rs|py)|pyproject\.toml|configure|SConstruct|SConscript"
)
_NOT_THE_BUILD = (".git", ".github", "CMakeFiles", "node_modules", "site-packages", "autom4te.cache")
_MOST_FILES = 3000
_MOST_LINES_OF_A_STATEMENT = 30
_ASSIGNMENT = re.compile(
    r"""(?ix)\s*(?: (?:set|option)\s*\(\s*'?(\w+) | (?:list|string)\s*\(\s*\w+\s+(\w+)
    | (?:(?:export|override|let|const)\s+)*(?:[\w-]+\.)*(\w+)\s*[:?+!]*= )"""
)


class Statement(NamedTuple):
    """One line, or several that belong together, less those that are comments."""

    file: str
    # Where it starts.
    line: int
    text: str

    @property
    def variable(self) -> str:
        """The one that it sets, if any."""
        match = _ASSIGNMENT.match(self.text)
        return match[match.lastindex or 0] if match and not self.text.startswith("\t$") else ""


def statements(folder: Path) -> Iterator[Statement]:
    """Those of the files nearest to the top come first."""
    files: list[str] = []
    for place, folders, names in os.walk(folder):
        is_generated = "CMakeCache.txt" in names and "CMakeLists.txt" not in names
        folders[:] = [] if is_generated else sorted(name for name in folders if name not in _NOT_THE_BUILD)
        files += [
            os.path.join(place, name) for name in sorted(names) if _BUILD_FILE.fullmatch(name) and not is_generated
        ]
    for file in sorted(files, key=lambda file: file.count("/"))[:_MOST_FILES]:
        yield from statements_in(file)


def statements_in(file: str) -> Iterator[Statement]:
    """A statement goes on after a backslash, and while a bracket is open."""
    lines: list[str] = []
    depth = 0
    for number, line in enumerate([*read_if_present(file).split("\n"), ""], 1):
        lines.append("" if line.lstrip().startswith(("#", "//", "dnl ")) else line)
        depth += sum(map(lines[-1].count, "([")) - sum(map(lines[-1].count, ")]"))
        goes_on = (depth > 0 and line.strip()) or lines[-1].rstrip().endswith("\\")
        if not goes_on or len(lines) >= _MOST_LINES_OF_A_STATEMENT:
            if any(lines):
                yield Statement(file, number - len(lines) + 1, "\n".join(lines))
            lines, depth = [], 0
