"""The steps of a build, as far as they are known without running them."""

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from gpudoctor.model.project import FailedStep, Need
from gpudoctor.system.files import read_response_file
from gpudoctor.toolchain.arguments import RESPONSE_FILE
from gpudoctor.toolchain.call import CompilerCall, family_of

_MPI_WRAPPER = r"mpi(cc|cxx|c\+\+|CC)(\.\w+)?"
# These make no header that is not named on their command line.
_CHORES = frozenset((
    ":", "true", "false", "echo", "printf", "test", "[", "mkdir", "rm", "rmdir", "mv", "cp", "ln", "touch", "chmod",
    "cat", "sed", "awk", "grep", "ar", "ranlib", "strip", "objcopy", "exit", "set", "export", "make", "gmake", "cmake",
    "meson", "which", "command", "install", "bin2c", "xxd", "fatbinary",
))  # fmt: skip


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

    calls: list[Call] = field(default_factory=list)
    # The base name of each file that the build makes, or that a step other than a compiler names.
    made: set[str] = field(default_factory=set)
    # Whether some step, such as a script, may make files that nothing names.
    may_make_more: bool = False
    failures: list[FailedStep] = field(default_factory=list)
    needs: list[Need] = field(default_factory=list)
    # Parts of the build whose calls could not be learnt.
    gaps: list[str] = field(default_factory=list)

    def add(self, words: Sequence[str], directory: str) -> None:
        """Note one command of the build."""
        if call := parse_call(words, directory):
            self.calls.append(Call(directory, call))
            self.note_made([call.last("-o") or ""])
            return
        program = os.path.basename(words[0])
        if program not in _CHORES or "-P" in words or "--internal" in words:
            self.may_make_more = True
        if program not in ("echo", "printf", "rm") or ">" in words:
            self.note_made(words[1:])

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
