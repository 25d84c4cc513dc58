"""The build folders of CMake and Meson: which one a tool works in, and what it says of itself."""

import json
import os
import re
from collections.abc import Sequence
from pathlib import Path

from gpudoctor.intercept.server import Process
from gpudoctor.system.files import read_if_present
from gpudoctor.toolchain.call import CompilerCall

# A file that marks a build folder, and the generator's own subfolder.
_GENERATORS = {"CMakeCache.txt": "CMakeFiles", "meson-private/coredata.dat": "meson-private"}


def build_folder_of(process: Process) -> Path | None:
    """The generated build folder that cmake, meson, make or ninja is about to work in."""
    tool, arguments = os.path.basename(process.path), list(process.arguments[1:])
    named = option_values(arguments, ("--build", "-B") if tool == "cmake" else ("-C", "--directory"))
    if not named and tool in ("cmake", "meson"):
        named = [word for word in arguments if _is_build_folder(Path(process.directory, word))]
    folder = Path(os.path.normpath(Path(process.directory, *named[-1:])))
    return folder if _is_build_folder(folder) else None


def asks_for_release(process: Process, folder: Path) -> bool:
    """Whether --config picks an optimised type. With a single-configuration generator it picks nothing."""
    chosen = [name.lower() for name in option_values(process.arguments, ("--config",))]
    is_optimised = chosen[-1:] in (["release"], ["relwithdebinfo"], ["minsizerel"])
    return is_optimised and "CMAKE_CONFIGURATION_TYPES" in cmake_cache(folder)


def cmake_cache(folder: Path) -> dict[str, str]:
    """CMake's own entries in a build folder's cache."""
    return dict(re.findall(r"(?m)^(CMAKE_\w+):\w+=(.+)$", read_if_present(folder / "CMakeCache.txt")))


def compiler_of(folder: Path) -> str | None:
    """The host compiler that a build folder was configured with."""
    cache = cmake_cache(folder)
    if program := cache.get("CMAKE_CXX_COMPILER") or cache.get("CMAKE_C_COMPILER"):
        return CompilerCall.of_command([program, *cache.get("CMAKE_CXX_COMPILER_ARG1", "").split()]).program
    rule = re.search(r"(?m)^rule c(?:pp)?_COMPILER\n command = (.+?) \$ARGS", read_if_present(folder / "build.ninja"))
    return CompilerCall.of_command(rule[1].split()).program if rule else None


def watched_until(folder: Path, needed: Sequence[str]) -> float:
    """Until when the folder's objects were built with these flags, by the ledger that 0.2.0 left in place of marks."""
    for own in _GENERATORS.values():
        file = folder / own / "gpudoctor-watched.json"
        try:
            ledger = json.loads(read_if_present(file))
            if "-O0" in ledger["held"] or set(needed) <= set(ledger["held"]):
                # A run that was killed left the end open.
                return min(float(ledger["until"]), file.stat().st_mtime)
        except (ValueError, LookupError, TypeError):
            continue
    return 0


def option_values(arguments: Sequence[str], options: Sequence[str]) -> list[str]:
    """The values of a build tool's options, whether they follow or are joined."""
    found = []
    for previous, word in zip(["", *arguments], arguments, strict=False):
        if previous in options and not word.startswith("-"):
            found.append(word)
        for option in options:
            joined = f"{option}=" if option.startswith("--") else option
            if word.startswith(joined) and word != joined:
                found.append(word.removeprefix(joined))
    return found


def _is_build_folder(folder: Path) -> bool:
    return any(os.path.isfile(folder / name) for name in _GENERATORS)
