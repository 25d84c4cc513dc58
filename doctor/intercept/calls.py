"""Recognising a compiler call in a process, and answering it with an edited one."""

import functools
import os
import re
import shutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from gpudoctor.intercept.interposer import unloading_variables
from gpudoctor.intercept.server import Answer, Process
from gpudoctor.system.files import read_response_file
from gpudoctor.system.workspace import NVCC_FLAG_VARIABLES, with_path
from gpudoctor.toolchain.arguments import ReadFile, no_files
from gpudoctor.toolchain.call import LAUNCHERS, CompilerCall, family_of

# Where CMake, Meson and autoconf try things out. Such calls fail on purpose.
_PROBE_PLACE = re.compile(
    r"/CMakeFiles/(CMakeScratch|CMakeTmp|[0-9][^/]*/CompilerId\w+|Check\w+|Find\w+)(/|$)|/meson-private(/|$)|/conftest\."
)
_GCC_BACK_ENDS = ("cc1", "cc1plus")


@dataclass(frozen=True, slots=True)
class SeenCall:
    """A compiler call of the build. For nvcc it includes the flags that come through the environment."""

    call: CompilerCall
    process: Process
    # The absolute path of the compiler, behind any launcher.
    compiler: str

    def absolute(self, name: str) -> str:
        """A file that the call names."""
        return os.path.normpath(os.path.join(self.process.directory, name))

    @property
    def sources(self) -> list[str]:
        """Its sources, as absolute paths."""
        return [self.absolute(source) for source in self.call.sources]

    @property
    def is_probe(self) -> bool:
        """Whether the build is only finding out what the compiler can do."""
        files = [*self.call.sources, self.call.last("-o")]
        if "-" in files or os.devnull in files:
            return True
        return any(map(_PROBE_PLACE.search, (self.process.directory, *self.sources)))

    def find_host_compiler(self, *, reads_ccbin_variable: bool) -> str | None:
        """The gcc or clang that does the work: the compiler itself, or the one that nvcc will run."""
        if self.call.family != "nvcc":
            return self.compiler
        variable = self.process.environ.get("NVCC_CCBIN") if reads_ccbin_variable else None
        name = self.call.last("-ccbin") or variable or "gcc"
        if os.path.isdir(self.absolute(name)):
            name = os.path.join(name, "gcc")
        return _find(name, self.process)

    def answer(self, edited: CompilerCall, library: Path, on_end: Callable[[int | None, str], None]) -> Answer:
        """Have the process run `edited` in its place, unwatched from there on."""
        environ = unloading_variables(library, self.process.environ)
        path, arguments = self.process.path, self.process.arguments
        if edited.command != self.call.command:
            arguments = edited.command
            if edited.family == "nvcc":
                environ |= dict.fromkeys(NVCC_FLAG_VARIABLES)
            if not edited.launcher and (self.call.launcher or edited.program != self.call.program):
                path = edited.program
        # A question's two outputs must keep their order, and there is nothing in them to explain.
        return Answer("exec" if edited.stage == "query" else "supervise", environ, path, arguments, on_end)


def recognise(process: Process) -> SeenCall | None:
    """The compiler call that a process makes, if it is one. A bare wrapper script is not: what it runs is seen next."""
    started_as = os.path.basename(process.path)
    path = os.path.normpath(os.path.join(process.directory, process.path))
    if started_as in _GCC_BACK_ENDS:
        # Only a gcc whose name gave nothing away gets this far.
        family, compiler = family_of("gcc"), _find(process.environ.get("COLLECT_GCC", "gcc"), process)
    elif started_as in LAUNCHERS:
        program = CompilerCall.of_command([started_as, *process.arguments[1:]]).program
        compiler = None if program == started_as else _find(program, process)
        # Edited here, above the launcher's cache, which would otherwise give back the old object.
        family = family_of(program) or family_of(os.path.realpath(compiler or program))
        if compiler and not family and _is_script(compiler):
            family = "nvcc" if "nvcc" in os.path.basename(compiler) else "gcc"  # a wrapper, such as mpicxx
    elif _is_script(path):
        return None
    else:
        family, compiler = family_of(path) or family_of(process.executable), path
    if not (family and compiler):
        return None

    def read(name: str) -> str | None:
        return read_response_file(os.path.join(process.directory, name))

    call = CompilerCall.of_command(process.arguments, family, read)
    return SeenCall(with_nvcc_variables(call, process.environ, read), process, compiler)


def with_nvcc_variables(call: CompilerCall, environ: Mapping[str, str], read: ReadFile = no_files) -> CompilerCall:
    """The call between the flags that nvcc takes from the environment."""
    before, after = (environ.get(name, "").split() for name in NVCC_FLAG_VARIABLES)
    if call.family != "nvcc" or not (before or after):
        return call
    return replace(call, options=CompilerCall.of_flags("nvcc", [*before, *call.flags, *after], read).options)


def _find(name: str, process: Process) -> str | None:
    if "/" in name:
        path = os.path.normpath(os.path.join(process.directory, name))
        return path if os.path.isfile(path) else None
    return _which(name, with_path(process.environ)["PATH"])


@functools.lru_cache(256)
def _which(name: str, search_path: str) -> str | None:
    return shutil.which(name, path=search_path)


@functools.lru_cache(256)
def _is_script(path: str) -> bool:
    try:
        with open(path, "rb") as file:
            return file.read(4) != b"\x7fELF"
    except OSError:
        return False
