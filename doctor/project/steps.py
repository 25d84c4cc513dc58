"""The steps of a build, as far as they are known without running them."""

import glob
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from gpudoctor.model.project import FailedStep, Need
from gpudoctor.project.search_variables import with_own_variables
from gpudoctor.system.files import read_response_file
from gpudoctor.toolchain.arguments import RESPONSE_FILE
from gpudoctor.toolchain.call import CompilerCall, family_of

_MPI_WRAPPER = r"mpi(cc|cxx|c\+\+|CC)(\.\w+)?"
# These write only where their output is sent.
_READERS = frozenset((
    ":", "true", "false", "echo", "printf", "test", "[", "mkdir", "rm", "rmdir", "chmod", "cat", "sed", "awk", "grep",
    "ranlib", "strip", "exit", "set", "which", "command", "ls", "cmp", "diff", "head", "tail", "wc", "stat", "file",
    "ldd", "nm", "readelf", "pkg-config",
))  # fmt: skip
_COPIERS = frozenset(("cp", "mv", "ln", "install"))
# These make no header that is not named on their command line.
_CHORES = frozenset(("touch", "tee", "ar", "objcopy", "make", "gmake", "cmake", "meson", "bin2c", "xxd", "fatbinary"))


class Command(NamedTuple):
    """One command of a build."""

    words: Sequence[str]
    directory: str
    # The files that its output is sent to.
    written: Sequence[str] = ()
    # Whether it is sure to run, and its failure would stop the build.
    is_required: bool = True
    # None for the environment in which the build was started.
    environ: Mapping[str, str] | None = None


class Call(NamedTuple):
    """A compiler call, and the folder in which it is made."""

    directory: str
    call: CompilerCall

    def absolute(self, name: str) -> str:
        """A file that the call names."""
        return os.path.normpath(os.path.join(self.directory, name))


@dataclass(slots=True)
class Steps:
    """Filled in by the reader of each build system."""

    # That in which the build is started.
    environ: Mapping[str, str]
    calls: list[Call] = field(default_factory=list)
    # The base name of each file that the build makes, or that a script is given.
    made: set[str] = field(default_factory=set)
    # Whether some step, such as a script, may make files that nothing names.
    may_make_more: bool = False
    failures: list[FailedStep] = field(default_factory=list)
    needs: list[Need] = field(default_factory=list)
    # Parts of the build whose calls could not be learnt.
    gaps: list[str] = field(default_factory=list)

    def add(self, command: Command) -> None:
        """Note one command of the build."""
        words, directory = command.words, command.directory
        program = os.path.basename(words[0])
        self.note_made(command.written)
        if call := parse_call(words, directory):
            self.note_made([call.last("-o") or ""])
            if command.is_required:
                call = with_own_variables(call, directory, command.environ or self.environ, self.environ)
                self.calls.append(Call(directory, call))
            elif call.sources:
                self.gaps.append(f"the build may skip its call for {call.sources[0]}, or go on if that fails")
        elif program in _COPIERS:
            self._note_copied([word for word in words[1:] if not word.startswith("-")], directory)
        elif program not in _READERS:
            self.note_made(words[1:])
            self.may_make_more |= program not in _CHORES or "-P" in words or "--internal" in words

    def _note_copied(self, names: Sequence[str], directory: str) -> None:
        found = [path for name in names[:-1] or names for path in glob.glob(name, root_dir=directory)]
        self.may_make_more |= any(os.path.isdir(os.path.join(directory, path)) for path in found)
        if found or self.may_make_more or not self.made.isdisjoint(map(os.path.basename, names[:-1])):
            self.note_made([*found, *names[-1:]])

    def note_made(self, paths: Iterable[str]) -> None:
        """Note files that will be there by the time that they are needed."""
        self.made.update(os.path.basename(path.rpartition("=")[2]) for path in paths)


def is_compiler(program: str) -> bool:
    """By its name. MPI's wrappers take gcc's options."""
    return family_of(program) is not None or re.fullmatch(_MPI_WRAPPER, os.path.basename(program)) is not None


def parse_call(words: Sequence[str], directory: str) -> CompilerCall | None:
    """The compiler call in a command, without its launcher, and with its response files opened."""

    def read(name: str) -> str | None:
        return read_response_file(os.path.join(directory, name))

    if not is_compiler(CompilerCall.of_command(words[:8]).program):
        return None
    call = CompilerCall.of_command(words, read=read)
    # Ninja writes a map of C++ modules only as it builds.
    opened = (o for o in call.own_options() if not (o.name == RESPONSE_FILE and (o.value or "").endswith(".modmap")))
    return replace(call, launcher=(), options=tuple(opened))
