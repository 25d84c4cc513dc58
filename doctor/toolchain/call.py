"""A call to nvcc, gcc or clang: the one place where flags are read, edited and printed."""

import os
import re
import shlex
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from gpudoctor.toolchain import option_tables as tables
from gpudoctor.toolchain.arguments import (
    END_OF_OPTIONS,
    INPUT,
    RESPONSE_FILE,
    Flags,
    Option,
    ReadFile,
    behind_xcompiler,
    no_files,
    parse_host,
    parse_nvcc,
    split_list,
    words_of,
)

Family = Literal["nvcc", "gcc", "clang"]
# "query" asks the compiler something, and "link" may compile first.
Stage = Literal["query", "preprocess", "compile", "link"]

LAUNCHERS = ("ccache", "sccache", "distcc", "icecc", "buildcache")
HOST_FAST_MATH = ("-ffast-math", "-ffinite-math-only", "-funsafe-math-optimizations", "-fassociative-math")
SOURCE_SUFFIXES = (".cu", ".c", ".cc", ".cpp", ".cxx", ".c++", ".cp", ".C", ".CPP", ".i", ".ii", ".cppm", ".ixx")
# A precompiled header is valid only under the flags of the sources that use it.
_HEADER_SUFFIXES = (".h", ".hh", ".hpp", ".hxx", ".H")
_COMPILER_NAME = r"(?:[\w.]+-)*(nvcc|gcc|g\+\+|cc|c\+\+|clang|clang\+\+)(?:-?[0-9][0-9.]*)?"
_QUERIES = ("-dryrun", "-###", "-V", "--version", "-h", "--help", "-clean")
_PREPROCESSES = ("-E", "-M", "-MM")
_COMPILES = ("-c", "-S", "-fsyntax-only", "-dc", "-dw", "-cuda", "-cubin", "-fatbin", "-ptx", "-optix-ir", "-ltoir")
_FORWARDS_UNKNOWN = ("-forward-unknown-to-host-compiler", "-forward-unknown-opts")


def family_of(program: str) -> Family | None:
    """What a program's name says it is. `cc` and `c++` count as gcc, whose options clang shares."""
    match = re.fullmatch(_COMPILER_NAME, os.path.basename(program))
    if not match:
        return None
    if match[1] == "nvcc":
        return "nvcc"
    return "clang" if match[1].startswith("clang") else "gcc"


@dataclass(frozen=True, slots=True)
class CompilerCall:
    """A command line, or only its flags. What is not understood, or not edited, is printed as it was written."""

    family: Family
    options: tuple[Option, ...] = ()
    program: str = ""
    launcher: Flags = ()

    @classmethod
    def of_flags(cls, family: Family, flags: Sequence[str], read: ReadFile = no_files) -> "CompilerCall":
        """Parse flags that are meant for a compiler of this family."""
        return cls(family, parse_nvcc(flags, read) if family == "nvcc" else parse_host(flags, read))

    @classmethod
    def of_command(
        cls, command: Sequence[str], family: Family | None = None, read: ReadFile = no_files
    ) -> "CompilerCall":
        """Parse a whole command, which must not be empty. Without `family`, the program's name decides."""
        at = 0
        if os.path.basename(command[0]) == "env":
            at = next((index for index, word in enumerate(command) if index and "=" not in word), 0)
        while os.path.basename(command[at]) in LAUNCHERS and at + 1 < len(command) and command[at + 1][:1] != "-":
            at += 1
        call = cls.of_flags(family or family_of(command[at]) or "gcc", command[at + 1 :], read)
        return replace(call, program=command[at], launcher=tuple(command[:at]))

    # Printing

    @property
    def flags(self) -> Flags:
        """The words after the program."""
        return words_of(self.options)

    @property
    def command(self) -> Flags:
        """All the words."""
        return (*self.launcher, self.program, *self.flags) if self.program else self.flags

    def __str__(self) -> str:
        return shlex.join(self.command)

    # Questions

    def own_options(self) -> Iterator[Option]:
        """The options that this compiler reads itself, with response files opened."""
        return _opened(self.options)

    def all_options(self) -> Iterator[Option]:
        """Those, with each -Xcompiler replaced by what it holds."""
        for option in self.options:
            yield from option.leaves()

    def has(self, *names: str) -> bool:
        """Whether any of these options is given."""
        return any(option.name in names for option in self.own_options())

    def values(self, *names: str) -> list[str]:
        """The values of these options in order, with nvcc's lists taken apart."""
        found = []
        for option in self.own_options():
            if option.name in names and option.value is not None:
                is_list = self.family == "nvcc" and option.name in tables.NVCC_LISTS
                found += split_list(option.value) if is_list else [option.value]
        return found

    def last(self, name: str) -> str | None:
        """The value that counts, of an option that has one value."""
        values = self.values(name)
        return values[-1] if values else None

    @property
    def inputs(self) -> list[str]:
        """The sources, objects and libraries that are named as files."""
        return self.values(INPUT)

    @property
    def sources(self) -> list[str]:
        """The inputs that are compiled as C, C++ or CUDA."""
        # nvcc's -x holds for the whole call, and gcc's for the files after it.
        language = self.last("-x") if self.family == "nvcc" else None
        found = []
        for option in self.own_options():
            if option.name == "-x":
                language = None if option.value == "none" else option.value
            elif option.name == INPUT and option.value and _is_source(option.value, language):
                found.append(option.value)
        return found

    def makes_device_code(self, sources: Sequence[str]) -> bool:
        """Whether it is nvcc, and takes any of these for CUDA."""
        return self.family == "nvcc" and (self.last("-x") == "cu" or any(name.endswith(".cu") for name in sources))

    @property
    def compiles_cxx(self) -> bool:
        """Whether its sources are C++ or CUDA, and not C."""
        if languages := [language for language in self.values("-x") if language != "none"]:
            return languages[-1] not in ("c", "c-header")
        return "++" in os.path.basename(self.program) or not all(name.endswith((".c", ".h")) for name in self.sources)

    @property
    def libraries(self) -> list[str]:
        """The names after -l."""
        return self.values("-l")

    @property
    def response_files(self) -> list[str]:
        """The files that options are read from, at any depth."""
        return list(_files_in(self.options))

    @property
    def stage(self) -> Stage:
        """How far the call takes its inputs."""
        if self.has(*_QUERIES) or not self.has(INPUT, RESPONSE_FILE, "-optf"):
            return "query"
        if self.has(*_PREPROCESSES):
            return "preprocess"
        return "compile" if self.has(*_COMPILES) else "link"

    @property
    def standard(self) -> str | None:
        """The value of -std, such as "gnu++17"."""
        return self.last("-std")

    @property
    def level(self) -> str | None:
        """The option that decides how host code is optimised, such as "-O2"."""
        own = self.last("-O")
        # nvcc puts its own level after those of -Xcompiler, but for -O0 it passes nothing.
        if self.family == "nvcc" and own in (None, "0") and (passed := self.passed_to_host.level):
            return passed
        return None if own is None else f"-O{own}"

    @property
    def optimises(self) -> bool:
        """Whether host code is optimised at all."""
        return self.level not in (None, "-O0")

    @property
    def passed_to_host(self) -> "CompilerCall":
        """What nvcc hands to the host compiler without reading it. For gcc and clang, the call itself."""
        if self.family != "nvcc":
            return self
        forwards = self.has(*_FORWARDS_UNKNOWN)
        passed: list[Option] = []
        for option in self.own_options():
            if option.name == "-Xcompiler" and option.inner is not None:
                passed += option.leaves()
            elif option.for_host and forwards:
                passed.append(option)
        # Parsed again, since an option and its value may each have an -Xcompiler of their own.
        return CompilerCall.of_flags("gcc", words_of(passed))

    @property
    def host_side(self) -> "CompilerCall":
        """The flags under which nvcc has the host half of a .cu file compiled, less its own level and standard."""
        shared = []
        for option in self.own_options():
            if option.name in tables.PREPROCESSOR and option.value and not option.for_host:
                for item in split_list(option.value):
                    shared += [option.name + item] if option.name in tables.NVCC_JOINED else [option.name, item]
        return CompilerCall.of_flags("gcc", [*shared, *self.passed_to_host.flags])

    # Edits

    def adding(self, flags: Sequence[str]) -> "CompilerCall":
        """This call with more flags at its end, where they win."""
        stops = (at for at, option in enumerate(self.options) if option.name == END_OF_OPTIONS or option.incomplete)
        end = next(stops, len(self.options))
        added = CompilerCall.of_flags(self.family, flags).options
        return replace(self, options=(*self.options[:end], *added, *self.options[end:]))

    def ending_with(self, flags: Sequence[str]) -> "CompilerCall":
        """Like `adding`, but an earlier copy of an added option goes, where one copy is as good as two."""
        added = {option.words for option in CompilerCall.of_flags(self.family, flags).options if _stands_alone(option)}
        return replace(self, options=tuple(o for o in self.options if o.words not in added)).adding(flags)

    def without(self, *names: str) -> "CompilerCall":
        """This call less these options of the compiler's own."""
        return self.rewriting(lambda option: () if option.name in names else None)

    def rewriting(self, edit: Callable[[Option], Flags | None], *, host_too: bool = False) -> "CompilerCall":
        """Replace each option by the words that `edit` gives for it; None keeps it.

        With `host_too`, that goes for the options behind -Xcompiler as well. A response file whose options change is
        replaced by them; the file itself is never written.
        """
        return replace(self, options=_rewritten(self.options, self.family == "nvcc", edit, host_too))


def _is_source(file: str, language: str | None) -> bool:
    if language is None:
        return file.endswith(SOURCE_SUFFIXES + _HEADER_SUFFIXES)
    return not language.startswith(("assembler", "f77", "f95"))


def _opened(options: Iterable[Option]) -> Iterator[Option]:
    for option in options:
        if option.inner is not None and option.name != "-Xcompiler":
            yield from _opened(option.inner)
        else:
            yield option


def _files_in(options: Iterable[Option]) -> Iterator[str]:
    for option in options:
        if option.name == RESPONSE_FILE and option.value:
            yield option.value
        elif option.name == "-optf" and option.value:
            yield from split_list(option.value)
        yield from _files_in(option.inner or ())


def _stands_alone(option: Option) -> bool:
    return all(leaf.name and leaf.name not in tables.POSITIONAL and not leaf.incomplete for leaf in option.leaves())


def _rewritten(
    options: Iterable[Option], of_nvcc: bool, edit: Callable[[Option], Flags | None], host_too: bool
) -> tuple[Option, ...]:
    parse = parse_nvcc if of_nvcc else parse_host
    result: list[Option] = []
    for option in options:
        holds_host_flags = of_nvcc and option.name == "-Xcompiler"
        if option.inner is None or (holds_host_flags and not host_too):
            words = edit(option)
            result += [option] if words is None else parse(words, no_files)
        elif (inner := _rewritten(option.inner, of_nvcc and not holds_host_flags, edit, host_too)) == option.inner:
            result.append(option)
        elif holds_host_flags:
            result += parse_nvcc(behind_xcompiler(words_of(_opened(inner))), no_files)
        else:
            result += inner
    return tuple(result)
