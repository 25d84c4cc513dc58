"""Errors have few shapes. These take the name out of each; the catalogue knows what the name means."""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from gpudoctor.model.text import printable, shorten

# A mention is a word of a project's own error message, which means something only if the catalogue has it.
Kind = Literal["header", "library", "program", "package", "module", "cmake-target", "symbol", "mention"]

_Q = "['\"`‘’]"
_OWN_ERROR = r"(?:CMake Error at [^\n]*\(message\):\s|: \*\*\* |ERROR: Problem encountered: |RuntimeError: )"
_SHAPES: tuple[tuple[Kind, str], ...] = (
    ("header", r"fatal error: ([\w./+-]+): No such file"),
    ("header", rf"fatal error: {_Q}([\w./+-]+){_Q} file not found"),
    ("header", r'cannot open source file "([\w./+-]+)"'),
    ("header", rf"ERROR: C(?:\+\+)? header {_Q}([\w./+-]+){_Q} not (?:found|usable)"),
    # CMake passes on a target that it lacks as -lCUDA::cublas, having said so itself.
    ("library", r"(?:cannot find|unable to find library|library not found:?) -l:?([\w.+-]+)(?![\w.+-]|::)"),
    ("library", rf"ERROR: (?:C\+\+|C|Cuda) (?:shared or static )?library {_Q}([\w.+-]+){_Q} not found"),
    ("library", r"ERROR: [^\n]{0,200}?Couldn't find requested CUDA module '(\w+)'"),
    ("library", r"\bCUDA_(\w+)_LIBRARY(?: \(ADVANCED\))?\s+linked by target"),
    ("cmake-target", r'links\s+to(?::|\s+target)\s+"?(\w+::\w+)"?\s+but\s+the\s+target\s+was\s+not\s+found'),
    ("package", r"CMake Error at [^\n]*\n\s*Could NOT find (\w+)"),
    ("package", r'CMake Error at [^\n]*\n\s*By not providing "Find(\w+)\.cmake"'),
    ("package", r'CMake Error at [^\n]*\n\s*Could not find a package configuration file provided by\s+"(\w+)"'),
    ("package", r"CMake Error at [^\n]*\n\s*Could not find (\w+?)(?:_LIBRARY|_LIB|_INCLUDE_DIR)? using the following"),
    (
        "package",
        r"(?m)^\s*([A-Za-z0-9]+)_(?:LIBRARY|LIBRARIES|LIB|INCLUDE_DIR)(?: \(ADVANCED\))?\s+(?:linked by|used as)",
    ),
    ("package", rf"ERROR: Dependency {_Q}([\w.+-]+){_Q} not found"),
    ("package", r"ERROR: Dependency lookup for ([\w.+-]+) with method"),
    ("program", rf"ERROR: Program {_Q}([\w.+-]+){_Q} not found"),
    ("module", rf"ModuleNotFoundError: No module named {_Q}(\w+)"),
    ("symbol", rf"undefined reference to {_Q}(\w+)"),
    (
        "mention",
        rf"(?i){_OWN_ERROR}\s*(?:could not|couldn't|cannot|unable to|failed to) (?:find|locate) (?:the )?(\w+)",
    ),
    ("mention", rf"(?i){_OWN_ERROR}\s*(\w+)(?: library| headers?)? (?:was |is |could )?not (?:be )?found"),
)
# Squeezed text, one of which stands in any log that has a shape worth looking up.
SHAPE_LITERALS = (
    *(b"fatalerror", b"cannotopensource", b"cannotfindl", b"unabletofindlibrary", b"undefinedreference", b"cmakeerror"),
    *(b"hasnomember", b"isundefined", b"isnotatemplate", b"notdeclared", b"undeclared", b"notamember", b"argumentsin"),
    *(b"toofewarguments", b"nosuitableconstructor", b"isincompatiblewith", b"couldnotconvert", b"mesonbuild"),
)
# gcc and clang write file:line:column, and nvcc's front end file(line).
_DIAGNOSTIC = r"(?m)^(?P<file>[^\s:(][^\n:(]*)(?:\((?P<edg>[0-9]+)\)|:(?P<gcc>[0-9]+)(?::[0-9]+)?): (?:\w+ )?error\b"
_MOST_FOLLOWING_LINES = 2
_MOST_BEFORE = 150


class MissingName(NamedTuple):
    """A name that a tool did not find, and the line in which it says so."""

    kind: Kind
    name: str
    line: str


class Diagnostic(NamedTuple):
    """A compiler's error at a place in a source."""

    file: str
    line: int
    message: str
    # The source line that the compiler shows beneath it.
    excerpt: str


def missing_names(output: str) -> Iterator[MissingName]:
    """Each name that the output says is missing, once."""
    found: dict[tuple[Kind, str], int] = {}
    lines: dict[tuple[Kind, str], str] = {}
    for kind, pattern in _SHAPES:
        for match in re.finditer(pattern, output):
            if found.setdefault((kind, match[1]), match.start()) == match.start():
                start = max(output.rfind("\n", 0, match.start()) + 1, match.start() - _MOST_BEFORE)
                text = output[start : match.end()] + output[match.end() : match.end() + 200].partition("\n")[0]
                lines[kind, match[1]] = shorten(" ".join(printable(text).split()))
    return (MissingName(*key, lines[key]) for key in sorted(found, key=found.__getitem__))


def diagnostics(output: str) -> Iterator[Diagnostic]:
    """The errors that name a file and a line."""
    for match in re.finditer(_DIAGNOSTIC, output):
        message, *following = output[match.end() : match.end() + 2000].split("\n")[: 1 + _MOST_FOLLOWING_LINES]
        excerpt = " ".join(line for line in following if line.startswith(" "))
        yield Diagnostic(match["file"], int(match["edg"] or match["gcc"]), message.lstrip(": "), excerpt)
