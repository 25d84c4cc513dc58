"""The calls of a configured build folder, for its default target. Nothing is written there."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from gpudoctor.intercept.folders import cmake_cache
from gpudoctor.model.errors import UsageError
from gpudoctor.model.text import cmake_quote, first_errors
from gpudoctor.project.make import recipe_lines
from gpudoctor.project.shell import MAKES, Shell
from gpudoctor.project.steps import Command, is_compiler
from gpudoctor.project.tools import BuildTools
from gpudoctor.system.files import read_if_present

# CMake's old FindCUDA hides each nvcc call in a script. With this in place of the real command, it only shows them.
_SHOWING_COMMANDS = """
function(execute_process)
  file(APPEND {log} "${{ARGN}}\\n")
  set(CUDA_result 0 PARENT_SCOPE)
endfunction()
include({script})
"""


def has_build_files(folder: Path) -> bool:
    """CMake writes them even if a target is missing, so that more can be learnt than that one fault."""
    return (folder / "build.ninja").is_file() or (folder / "CMakeFiles" / "Makefile2").is_file()


def read_build_folder(folder: Path, tools: BuildTools) -> None:
    """Note its steps. One that is damaged raises UsageError."""
    if not has_build_files(folder):
        raise UsageError(f"{folder} has no build files: configuring it did not finish; name the project's folder")
    has_ninja = (folder / "build.ninja").is_file()
    program = cmake_cache(folder).get("CMAKE_MAKE_PROGRAM", "")
    if not (tool := program if os.path.isfile(program) else tools.find("ninja" if has_ninja else "make")):
        return
    shell = Shell(tools)
    for line, directory in (_ninja_lines if has_ninja else _cmake_makefile_lines)(tool, folder, tools):
        for command in shell.commands(line, directory):
            words = command.words
            if "-P" in words[:-1] and "_generated_" in words[-1] and os.path.isfile(words[-1]):
                _read_find_cuda_script(words, command.directory, tools)
            elif words[0] in MAKES:
                tools.steps.hidden[command.directory] = f"make is to run in {command.directory}, and was not followed"
                tools.steps.may_make_more = True
            else:
                tools.steps.add(command)


def _ninja_lines(ninja: str, folder: Path, tools: BuildTools) -> list[tuple[str, str]]:
    result, commands = tools.listing([ninja, "-t", "commands"], folder)
    if not result.ok:
        if tools.steps.failures:
            return []
        raise UsageError(f"{folder / 'build.ninja'} is damaged: {' '.join(first_errors(result.output, 1))}")
    targets = (line.rpartition(": ") for line in tools.listing([ninja, "-t", "targets", "all"], folder)[1].splitlines())
    tools.steps.note_made(name for name, _, rule in targets if rule != "phony" or "." in name)
    return [(line, str(folder)) for line in commands.splitlines()]


def _cmake_makefile_lines(make: str, folder: Path, tools: BuildTools) -> list[tuple[str, str]]:
    """A dry run of the whole would stop at the first library that it has only pretended to make."""
    lines: list[tuple[str, str]] = []
    for target in _default_targets(folder):
        rules = f"{target}/build.make"
        if not (folder / target / "flags.make").is_file():
            tools.steps.note_made(re.findall(r"(?m)^([^\s#:]+):", read_if_present(folder / rules)))
            tools.steps.may_make_more = True
            if "$(MAKE)" in read_if_present(folder / rules):
                tools.steps.hidden[target] = f"{Path(target).stem} is a project of its own"
                continue
        # Even a dry run would run a line that has $(MAKE) in it.
        inert = tools.workspace.new_folder() / "build.make"
        inert.write_text(read_if_present(folder / rules).replace("$(MAKE)", "make"), encoding="utf-8")
        command = [make, "-n", "-k", "-B", "--trace", "-f", str(inert), f"{target}/depend", f"{target}/build"]
        lines += [line[:2] for line in recipe_lines(tools.listing(command, folder)[1], str(folder), tools)]
        for name in ("dlink.txt", "link.txt"):
            own_folder = str((folder / target).parent.parent)
            lines += [(line, own_folder) for line in read_if_present(folder / target / name).splitlines()]
    return lines


def _default_targets(folder: Path) -> list[str]:
    needs: dict[str, list[str]] = {}
    for target, needed in re.findall(
        r"(?m)^(all|\S+/all): (\S+/all)$", read_if_present(folder / "CMakeFiles/Makefile2")
    ):
        needs.setdefault(target, []).append(needed)
    reached = ["all"]
    for target in reached:
        reached += [needed for needed in needs.get(target, ()) if needed not in reached]
    return [target.removesuffix("/all") for target in reached if target.endswith(".dir/all")]


def _read_find_cuda_script(words: Sequence[str], directory: str, tools: BuildTools) -> None:
    place = tools.workspace.new_folder()
    log, wrapper = place / "commands", place / "wrapper.cmake"
    wrapper.write_text(_SHOWING_COMMANDS.format(log=cmake_quote(str(log)), script=cmake_quote(words[-1])))
    tools.run([*words[:-1], str(wrapper)], place)
    for line in read_if_present(log).splitlines():
        # Between COMMAND and RESULT_VARIABLE CUDA_result.
        command = [word for word in line.split(";")[1:-2] if word]
        if command and is_compiler(command[0]):
            tools.steps.add(Command(command, directory))
