"""Spotting, before a build starts, the command lines and build folders that would escape the plan."""

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from gpudoctor.flags import OPTIMISED
from gpudoctor.results import Plan
from gpudoctor.text import read_if_present

_OPTIMISED_TYPES = ("release", "relwithdebinfo", "minsizerel")
_SHELLS = ("sh", "bash", "dash", "zsh", "ksh")
_COMPILER = re.compile(r"(?:[\w.]+-)*(?:g\+\+|c\+\+|gcc|clang\+\+)(?:-[0-9.]+)?")
_FLAG_VARIABLE = re.compile(r"(?:CMAKE_(?:CXX|CUDA)_FLAGS\w*|\w*FLAGS|OPT\w*)")


class Conflict(NamedTuple):
    problem: str
    advice: str
    # False where it is not certain that the command is affected.
    refuse: bool = True


def conflicts(plan: Plan, command: Sequence[str], cwd: Path) -> list[Conflict]:
    words = list(_words(command))
    settings = dict(_settings(words))
    found = list(_in_command(plan, words, settings))
    named = _named_folders(words, cwd)
    builds = {folder for folder in named if _has(folder, "CMakeCache.txt")}
    if "--fresh" not in words and "rm" not in words:
        found += [conflict for folder in sorted(builds) for conflict in _in_build_folder(plan, folder, settings)]
    # A script may use a build folder that its command line does not show.
    if not builds and "-B" not in (word[:2] for word in words):
        nearby = [path.parent for pattern in ("*/", "build/*/") for path in cwd.glob(f"{pattern}CMakeCache.txt")]
        found += [c._replace(refuse=False) for folder in sorted(nearby) for c in _in_build_folder(plan, folder, {})]
    if plan.build_type == "Debug" and not plan.host_cures:
        for folder in sorted(filter(_pins_release, named)):
            problem = f"{folder / 'CMakeLists.txt'} sets an optimised CMAKE_BUILD_TYPE, which beats the plan's Debug"
            advice = "put it inside if(NOT CMAKE_BUILD_TYPE), or use `cmake -C` with `gpudoctor env --format cmake`"
            found.append(
                Conflict(problem, advice, refuse="cmake" in map(os.path.basename, words) and "-C" not in words)
            )
    return list(dict.fromkeys(found))


def _words(command: Sequence[str]) -> Iterator[str]:
    """The command's words, and those of a script given to a shell's -c."""
    in_shell = False
    for previous, word in zip(["", *command], command, strict=False):
        in_shell = in_shell or os.path.basename(word) in _SHELLS
        if in_shell and re.fullmatch(r"-[a-z]*c", previous):
            lexer = shlex.shlex(word, posix=True, punctuation_chars=True)
            lexer.whitespace_split = True
            try:
                yield from list(lexer)
            except ValueError:
                yield from word.split()
        else:
            yield word


def _settings(words: Sequence[str]) -> Iterator[tuple[str, str]]:
    for previous, word in zip(["", *words], words, strict=False):
        if previous == "--config":
            yield "--config", word
        elif match := re.fullmatch(r"(?:-D)?(\w+|--config|--buildtype)(?::\w+)?=(.*)", word, re.DOTALL):
            yield match[1], match[2]
        # As in CMAKE_ARGS="-DCMAKE_BUILD_TYPE=Release" or pip's -Ccmake.build-type=Release.
        if nested := re.search(r"(?:CMAKE_BUILD_TYPE(?::\w+)?|cmake\.build-type)=(\w+)", word):
            yield "CMAKE_BUILD_TYPE", nested[1]


def _in_command(plan: Plan, words: Sequence[str], settings: dict[str, str]) -> Iterator[Conflict]:
    debug, cures = plan.build_type == "Debug", " ".join(plan.host_cures)
    drop = "take it off the command line: the plan supplies it" + (
        ", or keep Release with --fix" if debug and cures else ""
    )
    for name, value in settings.items():
        if name in ("CMAKE_BUILD_TYPE", "--config", "--buildtype") and debug and value.lower() in _OPTIMISED_TYPES:
            yield Conflict(f"the command asks for {name}={value}, but the plan is Debug", drop)
        elif _FLAG_VARIABLE.fullmatch(name) and debug and any(map(OPTIMISED.fullmatch, value.split())):
            yield Conflict(f"the command optimises with {name}={value}, but the plan is Debug", drop)
        elif name in ("CXXFLAGS", "CMAKE_CXX_FLAGS") and _lacks_cures(plan, value) and "CXXFLAGS" not in value:
            yield Conflict(f"the command's {name} replaces the plan's, and so loses {cures}", "export CXXFLAGS instead")
        elif _is_other_compiler(plan, name, value):
            yield Conflict(f"the command's {name}={value} is not the compiler that was checked", _name_it(name))
    programs = [os.path.basename(word) for word in words]
    compiles = any(_COMPILER.fullmatch(name) or "CXX" in name for name in programs if "=" not in name)
    passes_them_on = any("CXXFLAGS" in word for word in words)
    level = next(filter(OPTIMISED.fullmatch, words), None)
    if level and debug and (compiles or "nvcc" in programs):
        yield Conflict(f"the command optimises with {level}, but the plan is Debug", drop)
    elif level and compiles and not (passes_them_on or "nvcc" in programs) and _lacks_cures(plan, " ".join(words)):
        problem = f"a compiler that is called directly does not read CXXFLAGS, which holds {cures}"
        yield Conflict(problem, f"add {cures}")


def _named_folders(words: Sequence[str], cwd: Path) -> set[Path]:
    names = [re.sub(r"^(-[BCS]|--[a-z-]+=)", "", word) for word in words]
    return {cwd, *(Path(os.path.normpath(cwd / name)) for name in names if name and os.path.isdir(cwd / name))}


def _in_build_folder(plan: Plan, folder: Path, settings: dict[str, str]) -> Iterator[Conflict]:
    path = folder / "CMakeCache.txt"
    cached = dict(re.findall(r"(?m)^(CMAKE_\w+):\w+=(.*)$", read_if_present(path))) | settings
    build_type = cached.get("CMAKE_BUILD_TYPE", "")
    advice = f"delete {folder}, or configure another folder under `gpudoctor run`"
    unoptimised = build_type.lower() == "debug" and not _pins_release(Path(cached.get("CMAKE_HOME_DIRECTORY", folder)))
    flag_sets = [cached[name] for name in ("CMAKE_CXX_FLAGS", "CMAKE_CUDA_FLAGS") if name in cached]
    if plan.build_type == "Debug" and build_type.lower() in _OPTIMISED_TYPES:
        if "CMAKE_BUILD_TYPE" not in settings:
            yield Conflict(f"{path} holds CMAKE_BUILD_TYPE={build_type}, but the plan is Debug", advice)
    elif not unoptimised and any(_lacks_cures(plan, text) for text in flag_sets):
        yield Conflict(f"{path} was configured without {' '.join(plan.host_cures)}", advice)
    elif plan.build_type == "Debug" and any(OPTIMISED.fullmatch(_last_level(text)) for text in flag_sets):
        yield Conflict(f"{path} holds optimising flags, but the plan is Debug", advice)
    elif plan.build_type == "Release" and unoptimised and "CMAKE_BUILD_TYPE" not in settings:
        yield Conflict(f"{path} holds CMAKE_BUILD_TYPE=Debug, but the plan is Release", advice, refuse=False)
    for name, value in cached.items():
        if name not in settings and _is_other_compiler(plan, name, value):
            yield Conflict(f"{path} holds {name}={value}, which is not the compiler that was checked", advice)


def _is_other_compiler(plan: Plan, name: str, value: str) -> bool:
    planned = {
        "CMAKE_CUDA_COMPILER": plan.nvcc,
        "CMAKE_CXX_COMPILER": plan.cxx,
        "CMAKE_CUDA_HOST_COMPILER": plan.host_compiler,
    }.get(name)
    if not planned or not os.path.isabs(value) or "ccache" in os.path.realpath(value):
        return False
    # nvcc on PATH is often a short script that runs the one in the toolkit.
    wrapped = os.path.exists(planned) and os.path.getsize(planned) < 4096
    aliases = re.findall(r"/[^\s\"']+", read_if_present(planned)) if wrapped else []
    return os.path.realpath(value) not in map(os.path.realpath, (planned, *aliases))


def _name_it(setting: str) -> str:
    return f"name it to gpudoctor instead, with {'--nvcc' if setting == 'CMAKE_CUDA_COMPILER' else '--host-compiler'}"


def _lacks_cures(plan: Plan, text: str) -> bool:
    return any(cure not in text for cure in plan.host_cures)


def _last_level(text: str) -> str:
    return ["", *(word for word in text.split() if word.startswith("-O"))][-1]


def _has(folder: Path, name: str) -> bool:
    return os.path.isfile(folder / name)


def _pins_release(folder: Path) -> bool:
    """Whether the project sets an optimised build type outside any `if`, or forces it."""
    depth = 0
    text = re.sub(r"#.*", "", read_if_present(folder / "CMakeLists.txt").lower())
    for command, arguments in re.findall(r"\b(if|endif|set)\s*\(([^)]*)", text):
        depth += {"if": 1, "endif": -1, "set": 0}[command]
        words = [word.strip('"') for word in arguments.split()]
        pins = command == "set" and words[:1] == ["cmake_build_type"] and "".join(words[1:2]) in _OPTIMISED_TYPES
        if pins and depth == 0 and ("cache" not in words or "force" in words):
            return True
    return False
