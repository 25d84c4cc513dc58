"""What a command line, a CMake project or a Makefile says about how it will build."""

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from gpudoctor.system.files import read_if_present

OPTIMISED_TYPES = ("release", "relwithdebinfo", "minsizerel")
_SHELLS = ("sh", "bash", "dash", "zsh", "ksh")


class Pin(NamedTuple):
    """A project's own choice of an optimised build type."""

    build_type: str
    unconditional: bool


def command_words(command: Sequence[str]) -> Iterator[str]:
    """The command's words, and those of a script given to a shell's -c."""
    in_shell = False
    for previous, word in zip(["", *command], command, strict=False):
        in_shell = in_shell or os.path.basename(word) in _SHELLS
        if in_shell and re.fullmatch(r"-[a-z]*c", previous):
            lexer = shlex.shlex(word.replace("\n", " ; "), posix=True, punctuation_chars=True)
            lexer.whitespace_split = True
            try:
                yield from list(lexer)
            except ValueError:
                yield from word.split()
        else:
            yield word


def command_settings(words: Sequence[str], cwd: Path) -> Iterator[tuple[str, str]]:
    """The variables and options that the words set."""
    for previous, word in zip(["", *words], words, strict=False):
        if previous == "--config":
            yield "--config", word
        elif previous == "-C" and os.path.isfile(cwd / word):
            yield from re.findall(r'(?m)^set\((CMAKE_\w+) "(.*)" CACHE .* FORCE\)$', read_if_present(cwd / word))
        elif match := re.fullmatch(r"(?:-D)?(\w+|--config|--buildtype)(?::\w+)?=(.*)", word, re.DOTALL):
            yield match[1], match[2]
        # As in CMAKE_ARGS="-DCMAKE_BUILD_TYPE=Release" or pip's -Ccmake.build-type=Release.
        if nested := re.search(r"(?:CMAKE_BUILD_TYPE(?::\w+)?|cmake\.build-type)=(\w+)", word):
            yield "CMAKE_BUILD_TYPE", nested[1]


def named_folders(words: Sequence[str], cwd: Path) -> set[Path]:
    """The working folder and those on the command line, less any that the command deletes."""
    named, deleting = {cwd}, False
    deleted: set[Path] = set()
    for word in words:
        deleting = word == "rm" or (deleting and word not in (";", "&&", "||", "|"))
        name = re.sub(r"^(-[BCS]|--[a-z-]+=)|(?<=/)(\*|CMakeCache\.txt)$", "", word)
        if name and os.path.isdir(cwd / name):
            (deleted if deleting else named).add(Path(os.path.normpath(cwd / name)))
    return named - deleted


def cmake_cache(folder: Path) -> dict[str, str]:
    """CMake's own entries in a build folder's cache."""
    return dict(re.findall(r"(?m)^(CMAKE_\w+):\w+=(.*)$", read_if_present(folder / "CMakeCache.txt")))


def pinned_build_type(folder: Path) -> Pin | None:
    """A default, inside `if(NOT CMAKE_BUILD_TYPE)` or in the cache without FORCE, is no pin."""
    conditions: list[str] = []
    text = re.sub(r"#.*", "", read_if_present(folder / "CMakeLists.txt").lower())
    for command, arguments in re.findall(r"\b(if|endif|set)\s*\(([^)]*)", text):
        conditions = {"if": [*conditions, arguments], "endif": conditions[:-1], "set": conditions}[command]
        name, value, *rest = [*(word.strip('"') for word in arguments.split()), "", ""]
        is_default = any("build_type" in condition for condition in conditions) or (
            "cache" in rest and "force" not in rest
        )
        if (command, name) == ("set", "cmake_build_type") and value in OPTIMISED_TYPES and not is_default:
            return Pin(value, unconditional=not conditions)
    return None


def makefile_assignments(folder: Path) -> list[tuple[str, str, str]]:
    """Name, operator and value of each unindented assignment."""
    text = "".join(read_if_present(folder / name) for name in ("GNUmakefile", "makefile", "Makefile"))
    return re.findall(r"(?m)^(\w+)[ \t]*([:?]?=)[ \t]*([^#\n]*)", text)
