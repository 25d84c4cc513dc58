"""One source under one set of flags, and the host compiler's commands behind a call."""

import os
import re
import shlex
import shutil
import threading
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from gpudoctor.project.steps import Call
from gpudoctor.system.process import Result
from gpudoctor.system.workspace import Workspace
from gpudoctor.toolchain.arguments import INPUT, Flags, Option
from gpudoctor.toolchain.call import CompilerCall
from gpudoctor.toolchain.gencode import ONE_TARGET, TARGET_OPTIONS

# Each of these writes a file, perhaps in the user's folder, or runs what was built.
_WRITING = (
    *("-o", "-odir", "-M", "-MM", "-MD", "-MMD", "-MP", "-MF", "-MT", "-MQ", "-MJ", "-keep", "-keep-dir", "-objtemp"),
    *("-save-temps", "-time", "-ftime-trace", "-fdevice-time-trace", "--serialize-diagnostics", "-aux-info", "-run"),
    *("-dumpdir", "-dumpbase", "-fmodules-ts", "-fmodule-mapper", "-fdeps-file", "-fdeps-format", "-fdeps-target"),
    *("-fopt-info", "-fopt-info-all", "-fopt-info-vec", "-fstack-usage", "-ftest-coverage", "--coverage"),
)
_STAGES = ("-c", "-S", "-E", "-cuda", "-cubin", "-fatbin", "-ptx", "-lib", "-link", "-dlink", "-shared")
_PLACEHOLDER = "gpudoctor_source"


class Unit(NamedTuple):
    """A source, and its call less all inputs and outputs."""

    source: str
    directory: str
    call: CompilerCall
    # Whether only PTX or a cubin is made of it, for the program to load.
    is_module: bool = False

    @property
    def is_cuda(self) -> bool:
        """Whether nvcc makes device code of it."""
        return self.call.makes_device_code([self.source])


class Expansion(NamedTuple):
    """What a call comes to. If nvcc refused it, `call` is the nearest that it takes, so that more can be learnt."""

    call: CompilerCall
    commands: list[CompilerCall]
    refusal: str = ""


def units_of(calls: Sequence[Call]) -> list[Unit]:
    """Each source that is compiled, once for each set of flags."""
    units = (
        Unit(known.absolute(source), known.directory, bare(known.call), known.call.has(*ONE_TARGET))
        for known in calls
        if known.call.stage in ("compile", "link")
        for source in known.call.sources
        if source != "-"
    )
    return list(dict.fromkeys(units))


def bare(call: CompilerCall) -> CompilerCall:
    """The call less its inputs, its stage, and all that writes a file."""
    # clang reads a precompiled header, which is not built yet, in place of the header that is named beside it.
    flags = re.sub(r"(-Xclang\0)?-include-pch\0(-Xclang\0)?[^\0]*\0", "", "".join(f"{word}\0" for word in call.flags))
    call = CompilerCall.of_command([call.program, *flags.split("\0")[:-1]], call.family).without(INPUT, *_STAGES)
    return without_outputs(call).rewriting(lambda option: () if (option.name, option.value) == ("-x", "none") else None)


def without_outputs(call: CompilerCall) -> CompilerCall:
    """The call less all that names a file to write."""

    def edit(option: Option) -> Flags | None:
        writes = option.name in _WRITING or option.name.startswith("-fdump-")
        lists_headers = option.name == "-Wp" and (option.value or "").startswith("-M")
        writes_a_map = option.name in ("-Wl", "-Xlinker") and re.search("-Map|--dependency-file", option.value or "")
        return () if writes or lists_headers or writes_a_map else None

    return call.rewriting(edit, host_too=True)


class Compilers:
    """Runs the project's compilers in its environment. Safe to use from several threads."""

    def __init__(self, environ: Mapping[str, str], workspace: Workspace) -> None:
        self._environ = {**environ, "LC_ALL": "C", "TMPDIR": str(workspace.scratch)}
        self._workspace = workspace
        self._known: dict[tuple[str, Flags, str], Expansion] = {}
        self._lock = threading.Lock()

    def within(self, seconds: float) -> "Compilers":
        """The same compilers, with less time for a call."""
        return Compilers(self._environ, replace(self._workspace, timeout=min(seconds, self._workspace.timeout)))

    def run(self, command: Sequence[str], directory: str) -> Result:
        """A folder that the build has yet to make is made if it is ours, since relative paths start there."""
        if Path(directory).resolve().is_relative_to(self._workspace.scratch.resolve()):
            os.makedirs(directory, exist_ok=True)
        result = self._workspace.processes.run(command, self._workspace.timeout, self._environ, directory)
        result.raise_if_refused(command[0])
        return result

    def find(self, program: str, directory: str) -> str | None:
        """The absolute path of a program that a call names."""
        found = shutil.which(
            os.path.join(directory, program) if "/" in program else program, path=self._environ["PATH"]
        )
        return os.path.abspath(found) if found else None

    def expand(self, call: CompilerCall, directory: str, suffix: str) -> Expansion:
        """For a bare call and an input with this suffix: the host compiler's commands, less their input."""
        if call.family != "nvcc":
            return Expansion(call, [call])
        key = (directory, call.command, suffix)
        with self._lock:
            if key not in self._known:
                self._known[key] = self._ask_nvcc(call, directory, suffix)
            return self._known[key]

    def _ask_nvcc(self, call: CompilerCall, directory: str, suffix: str) -> Expansion:
        refusal = ""
        stage = [] if suffix == ".o" else ["-c"]
        without_targets = call.without(*TARGET_OPTIONS, "-dlto")
        for attempt in dict.fromkeys([call, without_targets, without_targets.without("-std")]):
            # In CUDA 12, a dry run with threads fails on the outputs that it has only pretended to write.
            result = self.run([*attempt.without("-t").command, "--dryrun", *stage, _PLACEHOLDER + suffix], directory)
            if result.ok:
                return Expansion(attempt, list(_host_commands(result.output, _PLACEHOLDER + suffix)), refusal)
            said = "\n".join(line for line in result.output.splitlines() if not line.startswith("#$ "))
            refusal += f"{said or f'nvcc {result.ending}'}\n"
        return Expansion(call, [], refusal)


def _host_commands(dry_run: str, name: str) -> Iterator[CompilerCall]:
    path = "".join(re.findall(r"(?m)^#\$ PATH=(.*)$", dry_run)[-1:])
    for line in re.findall(r"(?m)^#\$ (.*)$", dry_run):
        if f'"{name}"' in line:
            try:
                program, *flags = shlex.split(line)
            except ValueError:
                continue
            if os.path.basename(program) not in ("cudafe++", "cicc", "nvlink", "fatbinary", "ptxas"):
                yield CompilerCall.of_command([shutil.which(program, path=path or None) or program, *flags], "gcc")
