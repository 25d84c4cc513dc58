"""The steps of a build, as far as they are known without running them."""

import glob
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from gpudoctor.model.project import FailedStep, Need
from gpudoctor.model.text import shorten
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
# These may make any file, but call no compiler.
_GENERATORS = frozenset((
    "protoc", "flatc", "bison", "yacc", "flex", "lex", "m4", "moc", "uic", "rcc", "swig", "cython", "glslc", "doxygen",
    "glslangValidator", "msgfmt", "git", "tar", "unzip", "gzip", "zip", "patch", "curl", "wget", "date", "sleep", "tr",
    "sort", "cut", "pwd", "size", "objdump", "cuobjdump", "nvdisasm", "ld", "as", "nasm", "yasm", "gfortran",
    "basename", "dirname", "uname", "tput", "clear", "ldconfig", "break", "continue", "shift", "trap", "unset", "read",
    "patchelf",
))  # fmt: skip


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

    @property
    def files(self) -> tuple[str, ...]:
        """Its output and its sources, which tell it from the build's other calls."""
        return tuple(map(self.absolute, [self.call.last("-o") or "", *self.call.sources]))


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
    # Whether a step that was not run, such as a patch, may change them before they are compiled.
    may_change_sources: bool = False
    failures: list[FailedStep] = field(default_factory=list)
    needs: list[Need] = field(default_factory=list)
    # Parts of the build whose calls could not be learnt.
    gaps: list[str] = field(default_factory=list)
    refused: list[str] = field(default_factory=list)
    # By its program's name, a sentence for each step that may call a compiler where no reader of recipes sees it.
    hidden: dict[str, str] = field(default_factory=dict)
    # The files of the calls that the build can do without.
    optional: set[tuple[str, ...]] = field(default_factory=set)

    @property
    def unseen(self) -> list[str]:
        """The hidden steps, less the programs that the build itself links: those are generators and tests."""
        linked = {os.path.basename(known.call.last("-o") or "a.out") for known in self.calls}
        return [sentence for name, sentence in self.hidden.items() if name not in linked]

    def add(self, command: Command) -> None:
        """Note one command of the build."""
        words, directory = command.words, command.directory
        program = os.path.basename(words[0])
        self.note_made(command.written)
        self.may_change_sources |= program in ("patch", "git") or (program == "sed" and "-i" in " ".join(words))
        if call := parse_call(words, directory):
            if command.is_required:
                self.add_call(Call(directory, call), command.environ or self.environ)
                return
            self.note_made([call.last("-o") or ""])
            self.optional.add(Call(directory, call).files)
            if call.sources:
                self.gaps.append(f"the build may skip its call for {call.sources[0]}, or go on if that fails")
        elif program in _COPIERS:
            self._note_copied([word for word in words[1:] if not word.startswith("-")], directory)
        elif program not in _READERS:
            self.note_made(words[1:])
            self.may_make_more |= program not in _CHORES or "-P" in words or "--internal" in words
            if _may_compile(words):
                shown = shorten(" ".join([program if os.path.isabs(words[0]) else words[0], *words[1:]]), 100)
                self.hidden.setdefault(program, f"`{shown}` may call a compiler, and was not followed")

    def add_call(self, known: Call, environ: Mapping[str, str]) -> None:
        """Note a call that the build makes in this environment."""
        self.note_made([known.call.last("-o") or ""])
        self.calls.append(known._replace(call=with_own_variables(known.call, known.directory, environ, self.environ)))

    def _note_copied(self, names: Sequence[str], directory: str) -> None:
        found = [path for name in names[:-1] or names for path in glob.glob(name, root_dir=directory)]
        self.may_make_more |= any(os.path.isdir(os.path.join(directory, path)) for path in found)
        if found or self.may_make_more or not self.made.isdisjoint(map(os.path.basename, names[:-1])):
            self.note_made([*found, *names[-1:]])

    def note_refused(self, paths: Sequence[str]) -> None:
        """Note writes that the real build would make, so that what they leave missing is no fault."""
        # CMake's registry of packages is for other projects.
        paths = [path for path in paths if "/.cmake/" not in path]
        self.note_made(paths)
        self.refused += paths
        self.gaps += [f"a script was not allowed to write to {path}" for path in paths]

    def note_made(self, paths: Iterable[str]) -> None:
        """Note files that will be there by the time that they are needed."""
        self.made.update(os.path.basename(path.rpartition("=")[2]) for path in paths)


def _may_compile(words: Sequence[str]) -> bool:
    program = os.path.basename(words[0])
    if program == "cmake":
        is_chore = "-E" in words[:2] and {"chdir", "time"}.isdisjoint(words[2:3])
        return not (is_chore or "cmake_clean" in words[-1] or "--regenerate-during-build" in words)
    if program == "meson":
        return "--internal" not in words or "exe" in words
    return program not in _CHORES | _GENERATORS and not re.search(r"-(ar|ranlib|strip|ld|objcopy)(-[0-9]+)?$", program)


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
