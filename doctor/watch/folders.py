"""Build folders of CMake and Meson whose old objects were not compiled as the plan needs."""

import contextlib
import json
import math
import os
import re
import shlex
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from gpudoctor.cmake.compile_rules import mark_of
from gpudoctor.plan.edits import Edits, adding_host_flags, obeys
from gpudoctor.system.files import read_if_present
from gpudoctor.toolchain.call import CompilerCall, Family
from gpudoctor.watch.keeping import KEPT_SCRIPT, kept_by_cmake
from gpudoctor.watch.server import Process

# A file that marks a build folder, and the generator's own subfolder, which goes when the build is made afresh.
_GENERATORS = {"CMakeCache.txt": "CMakeFiles", "meson-private/coredata.dat": "meson-private"}
_LEDGER = "gpudoctor-watched.json"
_STARTS_AFRESH = ("--clean-first", "--fresh", "--wipe")
_ONLY_ASKS = ("--version", "-t", "-n", "-N", "-P", "--install")
# As the generators write them. Users' own Makefiles are never read.
_FLAGS_OF_MAKE = r"((?:C|CXX|CUDA)_(?:FLAGS|DEFINES)) = (.*)"
_COMPILE_OF_NINJA = r"build ((?:\$.|[^ :$])+).*?: (c|cpp|cuda|C|CXX|CUDA)_COMPILER"


def build_folder_of(process: Process) -> Path | None:
    """The generated build folder that cmake, meson, make or ninja is about to work in."""
    tool, arguments = os.path.basename(process.path), list(process.arguments[1:])
    if any(word in _ONLY_ASKS for word in arguments):
        return None
    named = _values(arguments, ("--build", "-B") if tool == "cmake" else ("-C", "--directory"))
    if not named and tool in ("cmake", "meson"):
        named = [word for word in arguments if _marker_in(Path(process.directory, word))]
    folder = Path(os.path.normpath(Path(process.directory, *named[-1:])))
    return folder if _marker_in(folder) else None


def asks_for_release(process: Process, folder: Path) -> bool:
    """Whether --config picks an optimised type. With a single-configuration generator it picks nothing."""
    chosen = [name.lower() for name in _values(process.arguments, ("--config",))]
    is_optimised = chosen[-1:] in (["release"], ["relwithdebinfo"], ["minsizerel"])
    return is_optimised and "CMAKE_CONFIGURATION_TYPES" in cmake_cache(folder)


def cmake_cache(folder: Path) -> dict[str, str]:
    """CMake's own entries in a build folder's cache."""
    return dict(re.findall(r"(?m)^(CMAKE_\w+):\w+=(.+)$", read_if_present(folder / "CMakeCache.txt")))


class BuildFolders:
    """Examines each folder once, and leaves a note in it, since its own files do not show that a call was edited."""

    def __init__(self, edits_for: Callable[[str | None], Edits]) -> None:
        # By the folder's compiler, or the plan's for None.
        self._edits_for = edits_for
        self._admitted: dict[Path, Sequence[str]] = {}

    def objection(self, folder: Path, process: Process) -> str | None:
        """Why the folder's objects cannot be used under the plan, if they cannot."""
        # After a clean, which may be partial, what is left is examined when the next tool comes.
        cleans = any(os.path.basename(word) == "clean" for word in process.arguments)
        if folder in self._admitted or cleans or "/CMakeFiles/" in f"{folder}/":
            return None
        compiler = _compiler_of(folder)
        edits = self._edits_for(compiler.program if compiler else None)
        if not edits.must_hold:
            return None
        if not any(word in _STARTS_AFRESH for word in process.arguments):
            for path, call in _unwatched_objects(folder, compiler, edits.must_hold):
                if not obeys(call, edits):
                    needs = "is Debug" if edits.debug else f"needs {shlex.join(edits.must_hold)}"
                    return (
                        f"{_marker_in(folder)} belongs to a build with {call.level}, but the plan {needs}. "
                        f"Its objects, such as {path.name}, would be used as they are"
                    )
        self._admitted[folder] = edits.must_hold
        _write_ledger(folder, edits.must_hold, math.inf)
        return None

    def close(self) -> None:
        """Objects that are made after now were not watched."""
        for folder, held in self._admitted.items():
            _write_ledger(folder, held, time.time())


def _values(arguments: Sequence[str], options: Sequence[str]) -> list[str]:
    found = []
    for previous, word in zip(["", *arguments], arguments, strict=False):
        if previous in options and not word.startswith("-"):
            found.append(word)
        for option in options:
            joined = f"{option}=" if option.startswith("--") else option
            if word.startswith(joined) and word != joined:
                found.append(word.removeprefix(joined))
    return found


def _marker_in(folder: Path) -> Path | None:
    return next((folder / name for name in _GENERATORS if os.path.isfile(folder / name)), None)


def _compiler_of(folder: Path) -> CompilerCall | None:
    cache = cmake_cache(folder)
    if program := cache.get("CMAKE_CXX_COMPILER") or cache.get("CMAKE_C_COMPILER"):
        return CompilerCall.of_command([program, *cache.get("CMAKE_CXX_COMPILER_ARG1", "").split()])
    rule = re.search(r"(?m)^rule c(?:pp)?_COMPILER\n command = (.+?) \$ARGS", read_if_present(folder / "build.ninja"))
    return CompilerCall.of_command(rule[1].split()) if rule else None


def _unwatched_objects(
    folder: Path, compiler: CompilerCall | None, needed: Sequence[str]
) -> Iterator[tuple[Path, CompilerCall]]:
    """Each object that was not made under a plan with the `needed` flags, and the call that the folder has for it."""
    watched_until, kept = _watched_until(folder, needed), kept_by_cmake(folder)
    for path, language, flags in _generated_objects(folder):
        if path.is_file() and path.stat().st_mtime > watched_until:
            family: Family = "nvcc" if language.lower() == "cuda" else "gcc"
            call = CompilerCall.of_flags(family, [word.strip("\"'") for word in flags.split()])
            call = adding_host_flags(call, tuple(flag for flag in needed if f"-D{mark_of(flag)}" in call.flags))
            if kept and path.stat().st_mtime > (folder / KEPT_SCRIPT).stat().st_mtime:
                call = call.adding(kept["nvcc" if family == "nvcc" else "host"])
            yield path, call if compiler is None or family == "nvcc" else compiler.adding(call.flags)


def _generated_objects(folder: Path) -> Iterator[tuple[Path, str, str]]:
    """An object, its language and its flags."""
    for file in folder.glob("**/CMakeFiles/*.dir/flags.make"):
        flags = dict(re.findall(_FLAGS_OF_MAKE, read_if_present(file)))
        for path in file.parent.glob("**/*.o"):
            language = {".c": "C", ".cu": "CUDA"}.get(Path(path.stem).suffix, "CXX")
            yield path, language, " ".join(flags.get(f"{language}_{kind}", "") for kind in ("DEFINES", "FLAGS"))
    for file in (folder / "build.ninja", *folder.glob("CMakeFiles/impl-*.ninja")):
        with contextlib.suppress(OSError), open(file, errors="replace") as lines:
            statement, defines = None, ""
            for line in lines:
                name, _, value = line.strip().partition(" = ")
                if line.startswith("build "):
                    statement, defines = re.match(_COMPILE_OF_NINJA, line), ""
                elif name == "DEFINES":
                    defines = value
                elif statement and name in ("FLAGS", "ARGS"):
                    yield folder / re.sub(r"\$(.)", r"\1", statement[1]), statement[2], f"{defines} {value}"


def _ledger_of(folder: Path) -> Path:
    return next((folder / own for name, own in _GENERATORS.items() if (folder / name).exists()), folder) / _LEDGER


def _watched_until(folder: Path, needed: Sequence[str]) -> float:
    try:
        ledger = json.loads(read_if_present(_ledger_of(folder)))
        was_enough = "-O0" in ledger["held"] or set(needed) <= set(ledger["held"])
        return float(ledger["until"]) if was_enough else 0
    except (ValueError, LookupError, TypeError):
        return 0


def _write_ledger(folder: Path, held: Sequence[str], until: float) -> None:
    with contextlib.suppress(OSError):
        _ledger_of(folder).write_text(json.dumps({"held": held, "until": str(until)}))
