"""Spotting, before a build starts, the command lines and build folders that would escape the plan."""

import contextlib
import os
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from gpudoctor.model.errors import UsageError
from gpudoctor.model.results import Plan
from gpudoctor.system.files import read_if_present
from gpudoctor.toolchain import archs
from gpudoctor.toolchain.call import CompilerCall
from gpudoctor.watch import build_files
from gpudoctor.watch.build_files import OPTIMISED_TYPES, cmake_cache, pinned_build_type

_COMPILER = re.compile(r"(?:[\w.]+-)*(?:g\+\+|c\+\+|gcc|clang\+\+)(?:-[0-9.]+)?")
_FLAG_VARIABLE = re.compile(r"CMAKE_(CXX|CUDA)_FLAGS\w*|(?!LD)\w*FLAGS|OPT\w*")


class Conflict(NamedTuple):
    """A way in which a command would not obey the plan."""

    problem: str
    advice: str
    # False where it is not certain that the command is affected.
    refuse: bool = True


def conflicts(plan: Plan, command: Sequence[str], cwd: Path) -> list[Conflict]:
    """What can be seen before the command runs."""
    words = list(build_files.command_words(command))
    programs = [os.path.basename(word) for word in words if "=" not in word]
    settings = dict(build_files.command_settings(words, cwd))
    named = sorted(build_files.named_folders(words, cwd))
    builds = [] if "--fresh" in words else [folder for folder in named if cmake_cache(folder)]
    found = [*_in_settings(plan, settings), *_in_compiler_call(plan, words, programs)]
    found += [conflict for folder in builds for conflict in _in_build_folder(plan, folder, settings)]
    # A script may use a build folder that its command line does not show.
    if not builds and "cmake" not in programs:
        nearby = [path.parent for pattern in ("*/", "build/*/") for path in cwd.glob(f"{pattern}CMakeCache.txt")]
        found += [c._replace(refuse=False) for folder in sorted(nearby) for c in _in_build_folder(plan, folder, {})]
    cached = {name: value for folder in builds for name, value in cmake_cache(folder).items()}
    for folder in named:
        found += _in_project(plan, folder, cached | settings, certain="cmake" in programs)
        if "make" in programs and folder not in builds:
            found += _in_makefile(plan, folder, settings)
    return list(dict.fromkeys(found))


def _drop_it(plan: Plan) -> str:
    fixable = plan.build_type == "Debug" and plan.host_cures
    return "take it off the command line: the plan supplies it" + (", or keep Release with --fix" if fixable else "")


def _in_settings(plan: Plan, settings: Mapping[str, str]) -> Iterator[Conflict]:
    debug = plan.build_type == "Debug"
    for name, value in settings.items():
        if name in ("CMAKE_BUILD_TYPE", "--config", "--buildtype") and debug and value.lower() in OPTIMISED_TYPES:
            yield Conflict(f"the command asks for {name}={value}, but the plan is Debug", _drop_it(plan))
        elif _FLAG_VARIABLE.fullmatch(name) and debug and _optimises(value):
            yield Conflict(f"the command optimises with {name}={value}, but the plan is Debug", _drop_it(plan))
        elif name in ("CXXFLAGS", "CMAKE_CXX_FLAGS") and _lacks_cures(plan, value) and "CXXFLAGS" not in value:
            problem = f"the command's {name} replaces the plan's, and so loses {' '.join(plan.host_cures)}"
            yield Conflict(problem, "export CXXFLAGS before `gpudoctor run` instead")
        elif option := _departs(plan, name, value):
            yield Conflict(f"the command's {name}={value} is not what was checked", f"give it to gpudoctor as {option}")


def _in_compiler_call(plan: Plan, words: Sequence[str], programs: Sequence[str]) -> Iterator[Conflict]:
    level = next(filter(_optimises, words), None)
    host_compiles = any(_COMPILER.fullmatch(name) or "CXX" in name for name in programs)
    passes_cures_on = "nvcc" in programs or any("CXXFLAGS" in word for word in words)
    if level and plan.build_type == "Debug" and (host_compiles or "nvcc" in programs):
        yield Conflict(f"the command optimises with {level}, but the plan is Debug", _drop_it(plan))
    elif level and host_compiles and not passes_cures_on and _lacks_cures(plan, " ".join(words)):
        cures = " ".join(plan.host_cures)
        yield Conflict(
            f"a compiler that is called directly does not read CXXFLAGS, which holds {cures}", f"add {cures}"
        )


def _in_build_folder(plan: Plan, folder: Path, settings: Mapping[str, str]) -> Iterator[Conflict]:
    path, cached = folder / "CMakeCache.txt", {**cmake_cache(folder), **settings}
    build_type = cached.get("CMAKE_BUILD_TYPE", "")
    kept_type = "CMAKE_BUILD_TYPE" not in settings and "CMAKE_CONFIGURATION_TYPES" not in cached
    advice = f"delete {folder}, or configure another folder under `gpudoctor run`"
    pinned = pinned_build_type(Path(cached.get("CMAKE_HOME_DIRECTORY", folder)))
    optimised = build_type.lower() in OPTIMISED_TYPES
    flag_sets = [cached[name] for name in ("CMAKE_CXX_FLAGS", "CMAKE_CUDA_FLAGS") if name in cached]
    if plan.build_type == "Debug" and optimised:
        if kept_type:
            yield Conflict(f"{path} holds CMAKE_BUILD_TYPE={build_type}, but the plan is Debug", advice)
    elif (pinned or build_type.lower() != "debug") and any(_lacks_cures(plan, text) for text in flag_sets):
        yield Conflict(f"{path} was configured without {' '.join(plan.host_cures)}", advice)
    elif plan.build_type == "Debug" and any(map(_optimises, flag_sets)):
        yield Conflict(f"{path} holds optimising flags, but the plan is Debug", advice)
    elif plan.build_type == "Release" and kept_type and not (optimised or pinned):
        yield Conflict(f"{path} holds CMAKE_BUILD_TYPE={build_type}, but the plan is Release", advice, refuse=False)
    for name, value in cached.items():
        if name not in settings and _departs(plan, name, value):
            yield Conflict(f"{path} holds {name}={value}, which is not what was checked", advice)


def _in_project(plan: Plan, folder: Path, cached: Mapping[str, str], certain: bool) -> Iterator[Conflict]:
    """A cure flag outlives the project's own level. Without one, nothing in the environment does."""
    pin = pinned_build_type(folder) if plan.build_type == "Debug" and not plan.host_cures else None
    if pin and _optimises(cached.get(f"CMAKE_CXX_FLAGS_{pin.build_type.upper()}", "-O3")):
        yield Conflict(
            f"{folder / 'CMakeLists.txt'} sets an optimised CMAKE_BUILD_TYPE, which beats the plan's Debug",
            "put it inside if(NOT CMAKE_BUILD_TYPE), or use `cmake -C` with `gpudoctor env --format cmake`",
            refuse=certain and pin.unconditional,
        )


def _in_makefile(plan: Plan, folder: Path, settings: Mapping[str, str]) -> Iterator[Conflict]:
    for name, operator, value in build_files.makefile_assignments(folder):
        line = f"the Makefile's `{name} {operator} {value.strip()}`"
        if name in settings:
            continue
        if operator != "?=" and _departs(plan, name, value.strip()):
            advice = f"run `make CXX={plan.cxx}`, or give that compiler to gpudoctor as --host-compiler"
            yield Conflict(f"{line} is not the compiler that was checked", advice, refuse=False)
        elif (name, operator) == ("CXXFLAGS", "?=") and any(
            not word.startswith(("-O", "-g")) for word in value.split()
        ):
            advice = "export those flags as CXXFLAGS, which the plan keeps, or write += in the Makefile"
            yield Conflict(f"{line} gives way to the plan's CXXFLAGS", advice, refuse=False)


def _departs(plan: Plan, name: str, value: str) -> str | None:
    """If the setting differs from the plan's, the option that would have had it checked."""
    if name == "CMAKE_CUDA_ARCHITECTURES" and plan.archs_chosen:
        with contextlib.suppress(UsageError):
            given = [archs.parse_arch(word).name for word in archs.parse_list(value)]
            return "--arch" if given != [archs.parse_arch(word).name for word in plan.archs] else None
    planned, option = {
        "CMAKE_CUDA_COMPILER": (plan.nvcc, "--nvcc"),
        "CMAKE_CUDA_HOST_COMPILER": (plan.host_compiler, "--host-compiler"),
        "CMAKE_CXX_COMPILER": (plan.cxx, "--host-compiler"),
        "CXX": (plan.cxx if _COMPILER.fullmatch(os.path.basename(value)) else None, "--host-compiler"),
    }.get(name, (None, None))
    program = planned and (value if os.path.isabs(value) else shutil.which(value))
    if not planned or not program or "ccache" in os.path.realpath(program):
        return None
    # nvcc on PATH is often a short script that runs the one in the toolkit.
    wrapped = os.path.exists(planned) and os.path.getsize(planned) < 4096
    aliases = re.findall(r"/[^\s\"']+", read_if_present(planned)) if wrapped else []
    return None if os.path.realpath(program) in map(os.path.realpath, (planned, *aliases)) else option


def _lacks_cures(plan: Plan, text: str) -> bool:
    return any(cure not in text for cure in plan.host_cures)


def _optimises(flags: str) -> bool:
    return CompilerCall.of_flags("gcc", flags.split()).level in ("-O1", "-O2", "-O3", "-Os", "-Oz", "-Ofast")
