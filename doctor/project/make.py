"""The calls of a Makefile, from a dry run."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from gpudoctor.project.shell import Shell
from gpudoctor.project.tools import BuildTools

_OWN_LINE = r"g?make(?:\[[0-9]+\])?: "
_FOLDER = re.compile(rf"{_OWN_LINE}(Entering|Leaving) directory [`'](.*)'$")
_TARGET = re.compile(
    r".*:[0-9]+: (?:update )?target '(.*?)' (?:due to|does not exist)|<builtin>: (?:update )?target '(.*?)'"
)
_NO_RULE = r"No rule to make target [`'](.*?)'"
# These follow from another error, or from a step that the dry run only printed.
_CONSEQUENCE = r"\] Error [0-9]|No such file or directory\. +Stop|Waiting for unfinished"


def read_makefile(makefile: Path, arguments: Sequence[str], tools: BuildTools) -> None:
    """Note the steps for these variables and targets."""
    if not (make := tools.find("make")):
        return
    named = [] if makefile.name in ("GNUmakefile", "makefile", "Makefile") else ["-f", makefile.name]
    # With more than one job, the lines of different folders would mix.
    result, text = tools.listing([make, "-n", "-k", "-w", "--trace", *named, *arguments, "-j1"], makefile.parent)
    shell = Shell(tools.environ, tools.workspace)
    for line, directory in recipe_lines(text, str(makefile.parent), tools):
        for command in shell.commands(line, directory):
            tools.steps.add(*command)
    errors = [line for line in result.output.splitlines() if "***" in line]
    if any(_stops_the_build(line, tools) for line in errors) or not (result.ok or errors):
        # What a Makefile says of a missing tool, it says with $(info) as often as with $(error).
        said = "" if tools.steps.calls else text
        tools.failed("make", said + result.output)
    elif not result.ok:
        tools.steps.gaps.append(f"make's dry run stopped short: {errors[0]}")


def recipe_lines(text: str, directory: str, tools: BuildTools) -> Iterator[tuple[str, str]]:
    """The shell text in a dry run's output, with the folder that make is in."""
    folders = [directory]
    in_recipes = False
    for line in text.replace("\\\n", " ").splitlines():
        if change := _FOLDER.match(line):
            folders = [*folders, change[2]] if change[1] == "Entering" else folders[:-1] or folders
        elif target := _TARGET.match(line):
            tools.steps.note_made([target[1] or target[2]])
            in_recipes = True
        # What comes before the first recipe is a Makefile's own $(info).
        elif in_recipes and not re.match(_OWN_LINE, line):
            yield line, folders[-1]


def _stops_the_build(error: str, tools: BuildTools) -> bool:
    if missing := re.search(_NO_RULE, error):
        # One make does not know what another one has only pretended to make.
        is_file = "needed by" in error
        return os.path.basename(missing[1]) not in tools.steps.made and not (is_file and tools.steps.may_make_more)
    return not re.search(_CONSEQUENCE, error)
