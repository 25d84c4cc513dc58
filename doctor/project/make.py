"""The calls of a Makefile, from a dry run."""

import itertools
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from gpudoctor.project.shell import MAKES, Shell
from gpudoctor.project.tools import BuildTools

_OWN_LINE = r"g?make(?:\[[0-9]+\])?: "
_FOLDER = re.compile(rf"{_OWN_LINE}(Entering|Leaving) directory [`'](.*)'$")
_TARGET = re.compile(
    r".*:[0-9]+: (?:update )?target '(.*?)' (?:due to|does not exist)|<builtin>: (?:update )?target '(.*?)'"
)
_NO_RULE = r"No rule to make target [`'](.*?)'"
# These follow from another error, or from a step that the dry run only printed.
_CONSEQUENCE = r"\] Error [0-9]|No such file or directory\. +Stop|no makefile found|Waiting for unfinished"


def read_makefile(makefile: Path, arguments: Sequence[str], tools: BuildTools) -> None:
    """Note the steps for these variables and targets."""
    if make := tools.find("make"):
        named = [] if makefile.name in ("GNUmakefile", "makefile", "Makefile") else ["-f", makefile.name]
        _dry_run(make, [*named, *arguments], makefile.parent, tools, set())


def _dry_run(make: str, arguments: Sequence[str], folder: Path, tools: BuildTools, done: set[tuple[str, ...]]) -> None:
    # With more than one job, the lines of different folders would mix.
    command = [make, "-n", "-k", "-w", "--trace", *arguments, "-j1"]
    result, text = tools.listing(command, folder)
    shell = Shell(tools.environ, tools.workspace)
    for_inner_makes = None
    for line, directory in recipe_lines(text, str(folder), tools):
        for words, where in shell.commands(line, directory):
            tools.steps.add(words, where)
            # make follows $(MAKE), which is its own whole path, in a dry run too. A plain `make` it only prints.
            if words[0] in MAKES and (where, *words) not in done:
                done.add((where, *words))
                if not os.path.isdir(where):
                    tools.steps.gaps.append(f"make is to run in {where}, which does not exist yet")
                    continue
                for_inner_makes = for_inner_makes or _with_exports(command, folder, tools)
                inner = list(itertools.takewhile(lambda word: word != ">", words[1:]))
                _dry_run(make, inner, Path(where), for_inner_makes, done)
    errors = [line for line in result.output.splitlines() if "***" in line]
    if any(_stops_the_build(line, tools) for line in errors) or not (result.ok or errors):
        # What a Makefile says of a missing tool, it says with $(info) as often as with $(error).
        said = "" if tools.steps.calls else text
        tools.failed("make", said + result.output)
    elif not result.ok:
        tools.steps.gaps.append(f"make's dry run stopped short: {errors[0]}")


def _with_exports(dry_run: Sequence[str], folder: Path, tools: BuildTools) -> BuildTools:
    """The tools in the environment that this make gives to its recipes."""
    file = tools.workspace.new_folder() / "exports"
    file.touch()
    goal = ".gpudoctor-exports"
    rule = f'--eval={goal}: ; +@env -0 > "$$GPUDOCTOR_EXPORTS"'
    tools.run([*dry_run, rule, goal], folder, GPUDOCTOR_EXPORTS=str(file))
    exported = dict(entry.split("=", 1) for entry in os.fsdecode(file.read_bytes()).split("\0") if "=" in entry)
    return BuildTools({**tools.environ, **exported}, tools.workspace, tools.steps)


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
