"""The calls of a Makefile, from a dry run."""

import fnmatch
import functools
import glob
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from gpudoctor.project.locate import MAKEFILES
from gpudoctor.project.shell import MAKES, Shell
from gpudoctor.project.steps import Command
from gpudoctor.project.tools import BuildTools
from gpudoctor.system.files import read_if_present

_OWN_LINE = r"g?make(?:\[[0-9]+\])?: "
_FOLDER = re.compile(rf"{_OWN_LINE}(Entering|Leaving) directory [`'](.*)'$")
_TARGET = re.compile(
    r"(?P<file>.*):(?P<line>[0-9]+): (?:update )?target '(?P<name>.*?)' (?:due to|does not exist)"
    r"|<builtin>: (?:update )?target '(?P<builtin>.*?)'"
)
_REFERENCE = r"\$(?:[({](?:[^(){}]|[({][^(){}]*[)}])*[)}]|.)"
# Even a dry run tries to make a file that is included. So each make shows the environment that it gives to its recipes.
_EXPORTS = ".gpudoctor-exports"
_SHOWING_EXPORTS = (f'--eval={_EXPORTS}: ; @env -0 > "$$GPUDOCTOR_EXPORTS/$$$$"', f"--eval=-include {_EXPORTS}")
_NO_RULE = r"No rule to make target [`'](.*?)'"
# These follow from another error, or from a step that the dry run only printed.
_CONSEQUENCE = r"\] Error [0-9]|No such file or directory\. +Stop|no makefile found|Waiting for unfinished"


class RecipeLine(NamedTuple):
    """Shell text, and the folder that make is in."""

    text: str
    directory: str
    # False for a line that starts with `-`.
    is_required: bool


def read_makefile(makefile: Path, arguments: Sequence[str], tools: BuildTools) -> None:
    """Note the steps for these variables and targets."""
    if make := tools.find("make"):
        _dry_run(make, [*naming(makefile), *arguments], makefile.parent, tools, set())


def naming(makefile: Path) -> list[str]:
    """The option that makes make read it, if it needs one. The arguments may name another, and make would read both."""
    default = next((name for name in MAKEFILES if makefile.with_name(name).exists()), makefile.name)
    return [] if makefile.name == default else ["-f", makefile.name]


def _dry_run(make: str, arguments: Sequence[str], folder: Path, tools: BuildTools, done: set[tuple[str, ...]]) -> None:
    exports = tools.workspace.new_folder()
    # With more than one job, the lines of different folders would mix.
    command = [make, "-n", "-k", "-w", "--trace", *_SHOWING_EXPORTS, *arguments, "-j1"]
    showing = replace(tools, environ={**tools.environ, "GPUDOCTOR_EXPORTS": str(exports)})
    result, text = showing.listing(command, folder)
    environments = _environments(exports)
    shell_in = functools.cache(lambda place: Shell(replace(tools, environ=environments.get(place, tools.environ))))
    for line in recipe_lines(text, str(folder), tools):
        for step in _commands(line, shell_in(line.directory)):
            tools.steps.add(step)
            # make follows $(MAKE), which is its own whole path, in a dry run too. A plain `make` it only prints.
            if step.words[0] in MAKES and (step.directory, *step.words) not in done:
                done.add((step.directory, *step.words))
                if not (step.is_required and os.path.isdir(step.directory)):
                    why = "does not exist yet" if step.is_required else "the build may do without"
                    tools.steps.hidden[step.directory] = f"make is to run in {step.directory}, which {why}"
                    continue
                inner = replace(tools, environ=step.environ or tools.environ)
                _dry_run(make, step.words[1:], Path(step.directory), inner, done)
    errors = [line for line in result.output.splitlines() if "***" in line]
    if any(_stops_the_build(line, tools) for line in errors) or not (result.ok or errors):
        # What a Makefile says of a missing tool, it says with $(info) as often as with $(error).
        said = "" if tools.steps.calls else text
        tools.failed("make", said + result.output, result.refused)
    elif not result.ok:
        tools.steps.hidden[str(folder)] = f"make's dry run stopped short: {errors[0]}"


def _environments(exports: Path) -> dict[str, Mapping[str, str]]:
    """By the folder of each make that ran. Of MAKEFLAGS only the variables stay: its options are the dry run's."""
    found: dict[str, Mapping[str, str]] = {}
    for file in sorted(exports.iterdir(), key=os.path.getmtime):
        environ = dict(entry.split("=", 1) for entry in os.fsdecode(file.read_bytes()).split("\0") if "=" in entry)
        environ["MAKEFLAGS"] = "".join(environ.get("MAKEFLAGS", "").partition(" -- ")[1:])
        if "PWD" in environ and "PATH" in environ:
            found[os.path.realpath(environ["PWD"])] = environ
    return found


def recipe_commands(text: str, directory: str, tools: BuildTools) -> Iterator[Command]:
    """The commands in the output of a dry run whose recipes have make's own environment."""
    shell = Shell(tools)
    return (command for line in recipe_lines(text, directory, tools) for command in _commands(line, shell))


def _commands(line: RecipeLine, shell: Shell) -> Iterator[Command]:
    """A Makefile that CMake wrote keeps each link in a file."""
    for command in shell.commands(line.text, line.directory, is_required=line.is_required):
        if list(command.words[1:3]) == ["-E", "cmake_link_script"] and command.words[3:]:
            for link in read_if_present(Path(command.directory, command.words[3])).splitlines():
                yield from shell.commands(link, command.directory)
        else:
            yield command


def recipe_lines(text: str, directory: str, tools: BuildTools) -> Iterator[RecipeLine]:
    """The shell text in a dry run's output."""
    lines_of = functools.cache(lambda file: read_if_present(file).split("\n"))
    # For each make that is running: its folder, and its latest recipe as the Makefile has it.
    makes: list[tuple[str, list[str] | None]] = [(directory, None)]
    for line in text.replace("\\\n", " ").splitlines():
        folder, recipe = makes[-1]
        if _EXPORTS in line or "GPUDOCTOR_EXPORTS" in line:
            continue
        if change := _FOLDER.match(line):
            makes = [*makes, (change[2], None)] if change[1] == "Entering" else makes[:-1] or makes
        elif target := _TARGET.match(line):
            tools.steps.note_made([target["name"] or target["builtin"]])
            source = lines_of(os.path.join(folder, target["file"])) if target["file"] else []
            makes[-1] = folder, _recipe_at(source, int(target["line"] or 1))
        # What comes before the first recipe is a Makefile's own $(info).
        elif recipe is not None and not re.match(_OWN_LINE, line):
            yield RecipeLine(line, folder, not _may_fail(line, recipe))


def _recipe_at(lines: Sequence[str], number: int) -> list[str]:
    recipe: list[str] = []
    for line in map(lines.__getitem__, range(number - 1, len(lines))):
        if recipe and recipe[-1].endswith("\\"):
            recipe[-1] = f"{recipe[-1][:-1]} {line}"
        elif not recipe or line.startswith("\t"):
            recipe.append(line if line.startswith("\t") else line.partition(";")[2])
        elif not re.match(r"\s*(#|$|ifn?(eq|def)|else|endif)", line):
            break
    return recipe


def _may_fail(shown: str, recipe: Sequence[str]) -> bool:
    """A dry run does not show the `-` of a line. So the line is sought in the recipe, with any text for a variable."""

    def is_source(line: str) -> bool:
        pattern = re.sub(_REFERENCE, "*", glob.escape("".join(line.lstrip("-@+ \t").split())))
        return fnmatch.fnmatchcase("".join(shown.split()), pattern)

    lenient = [line for line in recipe if re.match(r"[@+\s]*-", line)]
    return any(map(is_source, lenient)) and not any(is_source(line) for line in recipe if line not in lenient)


def _stops_the_build(error: str, tools: BuildTools) -> bool:
    if missing := re.search(_NO_RULE, error):
        # One make does not know what another one has only pretended to make.
        is_file = "needed by" in error
        return os.path.basename(missing[1]) not in tools.steps.made and not (is_file and tools.steps.may_make_more)
    return not re.search(_CONSEQUENCE, error)
