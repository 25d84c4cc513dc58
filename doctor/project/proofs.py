"""Compiling one of the project's own sources, to settle a suspicion."""

import contextlib
import os
from pathlib import Path

from gpudoctor.model.errors import UsageError
from gpudoctor.model.project import FailedStep
from gpudoctor.project.headers import Reach
from gpudoctor.project.sources import with_statements
from gpudoctor.project.units import Compilers
from gpudoctor.system.limits import raise_if_tool_exhausted
from gpudoctor.system.workspace import Workspace
from gpudoctor.toolchain import gencode
from gpudoctor.toolchain.arguments import behind_xcompiler
from gpudoctor.toolchain.call import CompilerCall

_OUTPUT_KEPT = 60_000


class TooSlowError(Exception):
    """The compiler did not finish within the time limit, so nothing is settled."""


def compile_unit(
    reach: Reach, compilers: Compilers, workspace: Workspace, *, on_oldest_arch: bool
) -> FailedStep | None:
    """How it failed, if it did. Headers that are missing are replaced by empty ones."""
    unit, folder = reach.unit, workspace.new_folder()
    call = reach.plumbing.call.without("-Wfatal-errors").adding([f"-I{folder}"])
    for name in reach.missing:
        stand_in = Path(os.path.normpath(folder / name))
        if stand_in.is_relative_to(folder):
            stand_in.parent.mkdir(parents=True, exist_ok=True)
            stand_in.touch()
    if call.family == "nvcc":
        call = _for_one_arch(call, on_oldest_arch).adding(behind_xcompiler(["-fsyntax-only"]))
        call = call if call.has("-dc", "-dw", "-optix-ir") else call.adding(["-c"])
    else:
        call = call.adding(["-fsyntax-only"])
    files = [unit.source, "-o", str(folder / "object")]
    is_partial = bool(reach.missing or reach.plumbing.refusal)
    result = compilers.run([*call.command, "-w", *files], unit.directory)
    if result.ok and call.family != "nvcc" and unit.source.endswith(".c"):
        # Old C compiles a call of a function that is gone, and only the link fails. Other such calls may be fine.
        strict = call.without("-w").adding(["-Werror=implicit-function-declaration"])
        result, is_partial = compilers.run([*strict.command, *files], unit.directory), True
    if result.ok:
        return None
    if result.ended != "exited":
        raise TooSlowError(f"{unit.source} was not compiled: the compiler {result.ending}")
    raise_if_tool_exhausted(os.path.basename(call.program), result.output, crashed=not 0 < result.code < 127)
    output = with_statements(result.output[:_OUTPUT_KEPT], unit.directory) or f"the compiler {result.ending}"
    return FailedStep("compile", unit.source, output, is_partial)


def _for_one_arch(call: CompilerCall, oldest: bool) -> CompilerCall:
    with contextlib.suppress(UsageError):
        if targets := sorted(gencode.targets_of(call), key=lambda target: (target.arch.number, target.arch.ptx)):
            virtual = targets[0 if oldest else -1].virtual
            return gencode.keeping_targets(call, lambda target: target.virtual == virtual)
    return call
