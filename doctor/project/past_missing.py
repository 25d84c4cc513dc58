"""Getting past a package that stops configuring, so that it hides no other fault."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from gpudoctor.checks.catalogue import with_header
from gpudoctor.logs.shapes import missing_names
from gpudoctor.model.facts import Facts
from gpudoctor.model.project import EXAMINING, Need
from gpudoctor.project.build_files import statements
from gpudoctor.project.conditions import outside_conditions
from gpudoctor.project.steps import Steps
from gpudoctor.project.tools import BuildTools
from gpudoctor.system.files import read_if_present
from gpudoctor.toolchain.call import SOURCE_SUFFIXES

_MOST_PACKAGES = 8
_MOST_FILES = 5000
_LACKS_SOMETHING = r"(?i)not found|not find|no package|unable to find|cannot find|is required|missing"
_NOTFOUND_HEADLINE = r"CMake Error: The following variables are used in this project, but they .*\n.*\n"


def lacks_a_package(steps: Steps) -> bool:
    """Whether configuring stopped for want of something, other than a compiler."""
    said = (failure.output.rpartition("CMake Error")[2][-3000:] for failure in steps.failures)
    return any(re.search(_LACKS_SOMETHING, text) and not re.search(r"CMAKE_\w+_COMPILER", text) for text in said)


def configure_cmake_again(command: Sequence[str], folder: Path, tools: BuildTools) -> None:
    """Its own errors are only messages this time."""
    override = f"-DCMAKE_PROJECT_INCLUDE={Path(__file__).with_suffix('.cmake')}"
    output = tools.attempt([command[0], override, *command[1:]], folder, **{EXAMINING: "1"}).output
    own_errors = output.partition("-- Configuring done")[0]
    _note_new([*re.findall(r"gpudoctor goes on without (\S+)", output), *_packages_in(own_errors)], tools.steps)


def configure_again(command: Sequence[str], folder: Path, tools: BuildTools) -> bool:
    """With pkg-config saying that each missing package is there. Returns whether that got to the end."""
    pretended, output = tools.workspace.new_folder(), tools.steps.failures[-1].output
    search_path = ":".join(filter(None, [tools.environ.get("PKG_CONFIG_PATH"), str(pretended)]))
    for _ in range(_MOST_PACKAGES):
        names = [name for name in _packages_in(output) if not (pretended / f"{name}.pc").exists()]
        if not names:
            break
        _note_new(names, tools.steps)
        for name in names:
            (pretended / f"{name}.pc").write_text(f"Name: {name}\nDescription:\nVersion: 9999\n")
        result = tools.attempt(command, folder, PKG_CONFIG_PATH=search_path)
        if result.ok:
            return True
        output = result.output
    return False


def _packages_in(output: str) -> list[str]:
    return [missing.name for missing in missing_names(output) if missing.kind == "package"]


def _note_new(packages: Sequence[str], steps: Steps) -> None:
    named = {name.lower() for failure in steps.failures for name in _packages_in(failure.output)}
    steps.needs += [Need("package", name, "the build") for name in packages if name.lower() not in named]


def name_what_was_sought(source: Path, steps: Steps) -> None:
    """CMake names only the variable that it could not fill. The project's files say which library that was for."""
    for failure in [each for each in steps.failures if re.search(_NOTFOUND_HEADLINE, each.output)]:
        output = failure.output
        for statement in statements(source):
            search = re.match(
                r'(?i)\s*find_(library|path)\s*\(\s*(\w+)\s+(?:NAMES\s+)?"?([\w./+-]+)["\s)]', statement.text
            )
            uses = search and rf"(?m)^{search[2]}(?: \(ADVANCED\))?\n(?: +(?:linked by|used as) .*\n)+"
            if search and uses and re.search(uses, output):
                output, place = re.sub(uses, "", output), f"{statement.file}:{statement.line}"
                name = re.sub(r"^lib(.*)\.(a|so)$", r"\1", search[3])
                steps.needs.append(Need("library" if search[1].lower() == "library" else "header", name, place))
        output = re.sub(rf"{_NOTFOUND_HEADLINE}(?!\w)", "", output)
        steps.failures.remove(failure)
        steps.failures += [replace(failure, output=output)] if "CMake Error" in output else []


def name_missing_build_program(steps: Steps) -> None:
    """CMake names the generator, and then goes on to blame the compilers."""
    for failure in list(steps.failures):
        if generator := re.search(r'unable to find a build program corresponding to "(\w+)', failure.output):
            steps.failures.remove(failure)
            steps.needs.append(Need("program", "ninja" if generator[1] == "Ninja" else "make", "CMake"))


def libraries_in_sources(folder: Path, facts: Facts) -> Iterator[Need]:
    """The missing CUDA libraries that sources include, for a project whose calls could not be learnt."""
    files = (os.path.join(place, name) for place, _, names in os.walk(folder) for name in sorted(names))
    sources = (file for file in files if file.endswith((*SOURCE_SUFFIXES, ".h", ".hpp", ".cuh")))
    for file, _ in zip(sources, range(_MOST_FILES), strict=False):
        for name in re.findall(
            r'(?m)^[ \t]*#[ \t]*include[ \t]*["<](.*?)[">]', outside_conditions(read_if_present(file))
        ):
            if (library := with_header(name)) and facts.libraries is not None and library.id not in facts.libraries:
                yield Need("header", name, file, is_reached=False)
