"""What a call of a build tool stands for, up to date or not. No recipe is run to learn it."""

import glob
import os
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from gpudoctor.intercept.calls import with_nvcc_variables
from gpudoctor.intercept.folders import cmake_cache, option_values
from gpudoctor.intercept.server import Process
from gpudoctor.model.errors import UsageError
from gpudoctor.project.make import recipe_commands
from gpudoctor.project.shell import MAKES, Shell
from gpudoctor.project.steps import Command, Steps, parse_call
from gpudoctor.project.tools import BuildTools
from gpudoctor.system.confinement import DISCARDING_WRITES
from gpudoctor.system.workspace import Workspace
from gpudoctor.toolchain.call import SOURCE_SUFFIXES, CompilerCall

NINJAS = ("ninja", "ninja-build")
_SETUPTOOLS, _SCONS = ("setup.py", "_in_process.py"), ("scons", "scons.py", "SCons")
_BUILDS_EXTENSIONS = frozenset(("build", "build_ext", "build_wheel", "bdist_wheel", "install", "develop"))
_MAKE_ONLY_ASKS = r"-[BdeikLprRsSw]*[nqtv][a-zA-Z]*|--(just-print|dry-run|recon|question|touch|version|help)"
# make runs some lines even in a dry run, and remakes its Makefiles. Only $(shell), which has a pipe, may run.
_RUNNING_NOTHING = """--eval=%: override .SHELLFLAGS = -c '[ -p /dev/stdout ] || exit 0; eval "$$0"'"""
_MOVERS = ("mv", "cp", "install", "strip", "objcopy")
_MOST_MAKES = 5000


class Target(NamedTuple):
    """A file that holds code which the build compiles from source."""

    path: str
    # The folder in which it is made, and the call that makes it, if the tool tells.
    directory: str
    recipe: CompilerCall | None = None


def tool_of(process: Process) -> str | None:
    """make, ninja, scons or setuptools, if the process is one of them, and builds."""
    name, arguments = os.path.basename(process.executable), process.arguments[1:]
    scripts = {os.path.basename(word) for word in arguments[:3]} if name.startswith("python") else set()
    if name in MAKES:
        return None if any(re.fullmatch(_MAKE_ONLY_ASKS, word) for word in arguments) else "make"
    if name in NINJAS:
        return None if option_values(arguments, ["-t"]) or {"-n", "--version"} & set(arguments) else "ninja"
    if not scripts.isdisjoint(_SCONS):
        return None if {"-c", "--clean", "-n", "-h", "--version"} & set(arguments) else "scons"
    return "setuptools" if scripts.intersection(_SETUPTOOLS) and _BUILDS_EXTENSIONS.intersection(arguments) else None


class Targets:
    """Asks the tools of one build. A folder's make is not asked again for the make above it."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._asked: set[tuple[str, ...]] = set()
        # The base names of all that the tools make.
        self.made: set[str] = set()

    def of(self, tool: str, process: Process, environ: Mapping[str, str]) -> list[Target]:
        """The targets of a tool that has ended, and of those that it starts when they are out of date."""
        # A script may write a file as it is read, such as a header with the version. The build has just done so.
        reading = {**environ, **DISCARDING_WRITES, "LC_ALL": "C.UTF-8", "LANGUAGE": "C"}
        tools = BuildTools(reading, self._workspace, Steps(environ, made=self.made))
        if tool == "setuptools":
            return list(_of_setuptools(process.directory, process.executable))
        if tool == "scons":
            return list(_of_scons(process, tools))
        start = Command([process.executable, *process.arguments[1:]], process.directory)
        self._asked.discard(_key(start))
        return list(_holders(list(self._commands(start, tools))))

    def _commands(self, start: Command, tools: BuildTools) -> Iterator[Command]:
        name, arguments, key = os.path.basename(start.words[0]), start.words[1:], _key(start)
        # CMake's makes of `depend` compile nothing.
        if key in self._asked or not os.path.isdir(key[0]) or key[-1].endswith(".dir/depend"):
            return
        self._asked.add(key)
        if name in NINJAS:
            found = _of_ninja(start, key[0], tools)
        else:
            dry_run = [start.words[0], "-n", "-B", "-k", "-w", "--trace", _RUNNING_NOTHING, *arguments, "-j1"]
            result, listing = tools.listing(dry_run, Path(start.directory))
            found = list(recipe_commands(listing, start.directory, tools))
            if result.refused and not (result.ok or found):
                raise UsageError("its Makefiles could not be read again")
        # Variables that were given to a make reach those beneath it.
        given = [word for word in arguments if name in MAKES and re.match(r"\w+=", word)]
        for command in found:
            if not (inner := _inner_tool(command, given, tools.environ["PATH"])):
                yield command
            elif len(self._asked) < _MOST_MAKES:
                yield from self._commands(inner, tools)


def _key(tool: Command) -> tuple[str, ...]:
    """Its folder, and what chooses its targets there."""
    folders = option_values(tool.words[1:], ("-C", "--directory"))
    chosen = (word for word in tool.words[1:] if not word.startswith("-") and word not in folders and "=" not in word)
    return os.path.realpath(os.path.join(tool.directory, *folders)), *chosen


def _inner_tool(command: Command, given: Sequence[str], search_path: str) -> Command | None:
    program, *arguments = command.words
    name = os.path.basename(program)
    if name == "cmake" and (folder := option_values(arguments, ["--build"])):
        directory = os.path.join(command.directory, folder[0])
        program = cmake_cache(Path(directory)).get("CMAKE_MAKE_PROGRAM", "")
        return Command([program, *option_values(arguments, ("--target", "-t"))], directory) if program else None
    if name in MAKES or (name in NINJAS and "-t" not in arguments):
        found = shutil.which(program, path=search_path)
        return Command([found, *(given if name in MAKES else ()), *arguments], command.directory) if found else None
    return None


def _of_ninja(ninja: Command, folder: str, tools: BuildTools) -> list[Command]:
    arguments = ninja.words[1:]
    values = option_values(arguments, ("-C", "-f", "-j", "-k", "-l", "-d", "-w"))
    goals = [word for word in arguments if not word.startswith("-") and word not in values]
    file = [f"-f{name}" for name in option_values(arguments, ["-f"])]
    shell, listing = Shell(tools), tools.listing([ninja.words[0], *file, "-t", "commands", *goals], Path(folder))[1]
    return [command for line in listing.splitlines() for command in shell.commands(line, folder)]


def _holders(commands: Sequence[Command]) -> Iterator[Target]:
    """Each object; or where the build has deleted or moved it, what it went into."""
    gone: dict[str, Target] = {}
    for command in commands:
        call = parse_call(command.words, command.directory)
        for target in _outputs(call, command) if call else ():
            if os.path.isfile(target.path):
                yield target
            else:
                gone[target.path] = target
        files = [os.path.normpath(os.path.join(command.directory, word)) for word in command.words[1:]] if gone else []
        for target in filter(None, map(gone.get, files)):
            product = os.path.normpath(os.path.join(command.directory, _product(command.words, call)))
            product = os.path.join(product, os.path.basename(target.path)) if os.path.isdir(product) else product
            if os.path.isfile(product):
                yield target._replace(path=product)


def _product(words: Sequence[str], call: CompilerCall | None) -> str:
    """The file or folder into which a command puts its inputs."""
    if call and call.stage == "link":
        return call.last("-o") or "a.out"
    if os.path.basename(words[0]) in _MOVERS:
        return [*option_values(words[1:], ("-t",) if words[0] == "install" else ("-o", "-t")), words[-1]][0]
    return next((word for word in words if word.endswith(".a")), "")


def _outputs(call: CompilerCall, command: Command) -> Iterator[Target]:
    if not call.sources or not (call.stage == "link" or call.has("-c", "-dc", "-dw")):
        return
    call = with_nvcc_variables(call, command.environ or {})
    unnamed = ["a.out"] if call.stage == "link" else [f"{Path(source).stem}.o" for source in call.sources]
    names = call.values("-o")[-1:] or unnamed
    if names[0].endswith(".lo"):
        # libtool makes one object for a shared library, and one for an archive.
        names = [str(Path(names[0]).parent / folder / f"{Path(names[0]).stem}.o") for folder in (".libs", "")]
    for name in names:
        yield Target(os.path.normpath(os.path.join(command.directory, name)), command.directory, call)


def _of_scons(process: Process, tools: BuildTools) -> Iterator[Target]:
    """It cannot be made to show a recipe that is up to date, but it tells what it would clean."""
    folder = os.path.join(process.directory, *option_values(process.arguments[1:], ("-C", "--directory")))
    result, listing = tools.listing([*process.arguments, "-n", "-c"], Path(process.directory))
    if not result.ok:
        raise UsageError("its scripts could not be read again")
    for name in re.findall(r"(?m)^Removed (.*\.os?)$", listing):
        yield Target(os.path.join(folder, name), folder)


def _of_setuptools(folder: str, python: str) -> Iterator[Target]:
    """It builds an extension again only if that is older than its sources. Each Python has a folder of its own."""
    version = "*".join(re.findall("[0-9]+", os.path.basename(python)))
    for temporary in glob.glob(f"{glob.escape(folder)}/build/temp.*-{version}"):
        for name in glob.glob("**/*.o", root_dir=temporary, recursive=True):
            stems = (os.path.join(root, name[:-2]) for root in (folder, "/"))
            if any(os.path.isfile(stem + suffix) for stem in stems for suffix in SOURCE_SUFFIXES):
                yield Target(os.path.join(temporary, name), folder)
