"""Compiling one of the project's own sources, to settle a suspicion."""

import contextlib
import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from gpudoctor.model.errors import UsageError
from gpudoctor.model.facts import Facts
from gpudoctor.model.project import FailedStep
from gpudoctor.project.cures import try_cures
from gpudoctor.project.headers import Scan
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
    scan: Scan, compilers: Compilers, facts: Facts, workspace: Workspace, *, on_oldest_arch: bool
) -> list[FailedStep]:
    """How it failed, if it did; and what is left once that is cured. Missing headers are replaced by empty ones."""
    unit, folder = scan.unit, workspace.new_folder()
    for name in scan.missing:
        stand_in = Path(os.path.normpath(folder / name))
        if stand_in.is_relative_to(folder):
            stand_in.parent.mkdir(parents=True, exist_ok=True)
            stand_in.touch()

    def errors_of(call: CompilerCall) -> str | None:
        call = call.without("-Wfatal-errors").adding([f"-I{folder}", "-o", str(folder / "object")])
        if call.family == "nvcc":
            call = _for_one_arch(call, on_oldest_arch).adding(behind_xcompiler(["-fsyntax-only"]))
            call = call if call.has("-dc", "-dw", "-optix-ir") else call.adding(["-c"])
        else:
            call = call.adding(["-fsyntax-only"])
        result = compilers.run(call.command, unit.directory)
        if result.ok:
            return None
        if result.ended != "exited":
            raise TooSlowError(f"{unit.source} was not compiled: the compiler {result.ending}")
        raise_if_tool_exhausted(os.path.basename(call.program), result.output, crashed=not 0 < result.code < 127)
        return with_statements(result.output[:_OUTPUT_KEPT], unit.directory) or f"the compiler {result.ending}"

    call = scan.expansion.call.adding(["-w", unit.source])
    is_partial, output = bool(scan.missing or scan.expansion.refusal), errors_of(call)
    if output is None and call.family != "nvcc" and unit.source.endswith(".c"):
        # Old C compiles a call of a function that is gone, and only the link fails. Other such calls may be fine.
        output, is_partial = errors_of(call.without("-w").adding(["-Werror=implicit-function-declaration"])), True
    if output is None:
        return []
    failure = FailedStep("compile", unit.source, output, is_partial)
    return [failure] if is_partial else _with_cure(failure, call, facts, errors_of)


def cure_refusal(failure: FailedStep, scan: Scan, compilers: Compilers, facts: Facts) -> FailedStep:
    """With its cure, a failure that comes before the source is parsed. Architectures are judged by other means."""

    def errors_of(call: CompilerCall) -> str | None:
        words = [*call.without(*gencode.TARGET_OPTIONS).command, "-w", "-E", "-o", os.devnull]
        result = compilers.run(words, scan.unit.directory)
        return None if result.ok else result.output

    call = scan.unit.call.adding([scan.unit.source])
    output = errors_of(call.without(*gencode.TARGET_OPTIONS))
    cured = try_cures(call, output, facts, errors_of) if output else None
    return replace(failure, cure=cured.cure) if cured else failure


def _with_cure(
    failure: FailedStep, call: CompilerCall, facts: Facts, attempt: Callable[[CompilerCall], str | None]
) -> list[FailedStep]:
    """The errors that a cure removes, and those that remain."""
    with contextlib.suppress(TooSlowError):
        if cured := try_cures(call, failure.output, facts, attempt):
            remaining = set((cured.remaining or "").splitlines())
            gone = "\n".join(line for line in failure.output.splitlines() if line not in remaining)
            left = [replace(failure, output=cured.remaining)] if cured.remaining else []
            return [replace(failure, output=gone, cure=cured.cure), *left]
    return [failure]


def _for_one_arch(call: CompilerCall, oldest: bool) -> CompilerCall:
    with contextlib.suppress(UsageError):
        if targets := sorted(gencode.targets_of(call), key=lambda target: (target.arch.number, target.arch.ptx)):
            virtual = targets[0 if oldest else -1].virtual
            return gencode.keeping_targets(call, lambda target: target.virtual == virtual)
    return call
