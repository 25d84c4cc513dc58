"""Building and running one trial under a plan."""

import re
from dataclasses import replace
from pathlib import Path

from gpudoctor.compile.build import Built, Product, build_with_host, build_with_nvcc
from gpudoctor.model.facts import Facts, Outcome
from gpudoctor.model.report import Plan
from gpudoctor.model.rule import Trial
from gpudoctor.plan.configure import archs_in, building_only, host_side_of_nvcc, nvcc_call
from gpudoctor.system.process import Result
from gpudoctor.system.workspace import Workspace
from gpudoctor.toolchain.archs import covers
from gpudoctor.toolchain.gencode import TARGET_OPTIONS, spelling_out_lto
from gpudoctor.trials import ONE_QUEUE

# A program for another processor or a newer sysroot is not wrong just because it cannot run here.
_FOR_ANOTHER_MACHINE = r"Exec format error|version `GLIBC_[0-9.]+' not found"


def run_trial(
    trial: Trial, plan: Plan, facts: Facts, workspace: Workspace, *, build_only: bool = False
) -> list[Outcome]:
    """One outcome for each GPU that it ran on, or else one."""

    def finish(built: Built) -> list[Outcome]:
        outcome = Outcome(trial.id, plan.build_type, "built", built.result.output)
        if not built.result.ok:
            return [_build_failure(outcome, built.result)]
        if build_only:
            return [outcome]
        if trial.action == "compile":
            return [replace(outcome, status="passed")]
        devices = _devices(plan, facts) if trial.action in ("launch", "run-on-gpu") else []
        if devices:
            return [_run(outcome, built.path, device, workspace) for device in devices]
        return [outcome if trial.action == "run-on-gpu" else _run(outcome, built.path, None, workspace)]

    if trial.uses_one_stream:
        workspace = replace(workspace, environ={**workspace.environ, **ONE_QUEUE})
    product: Product = "syntax" if trial.action == "compile" else "program"
    source = Path(trial.source)
    if trial.uses_nvcc:
        # A check ends when these do: the one has the heaviest headers, and the other must still make a context.
        ends_last = trial.action in ("compile", "launch")
        adapted = _adapted(plan, trial, facts)
        return finish(build_with_nvcc(source, product, adapted, facts, workspace, at_once=ends_last))
    # Host code is compiled under two sets of flags: a .cpp file's, and those that nvcc passes on.
    for host_flags in dict.fromkeys([plan.cxx_flags, host_side_of_nvcc(plan, facts)]):
        outcomes = finish(build_with_host(source, product, host_flags, plan, facts, workspace))
        if any(outcome.failed for outcome in outcomes):
            break
    return outcomes


def _adapted(plan: Plan, trial: Trial, facts: Facts) -> Plan:
    nvcc, first = nvcc_call(plan, facts), archs_in(plan)[:1]
    if trial.links_with_lto and first:
        # One call can compile and link with LTO only for one architecture, named by -arch.
        nvcc = nvcc.without(*TARGET_OPTIONS).ending_with([f"-arch=sm_{first[0].name}", "-dlto"])
        return replace(plan, archs=plan.archs[:1], cuda_flags=nvcc.flags)
    if trial.action == "compile":
        # Parsing goes the same for every architecture, so one is enough.
        return replace(plan, archs=plan.archs[:1], cuda_flags=building_only(nvcc, first).flags)
    return replace(plan, cuda_flags=spelling_out_lto(nvcc).flags) if trial.links_with_lto is False else plan


def _build_failure(outcome: Outcome, result: Result) -> Outcome:
    output = outcome.output
    if result.code not in (1, 2) or not output:
        output += f"\nerror: the compiler {result.ending}"
    timed_out = result.ended == "timeout"
    return replace(outcome, status="timeout" if timed_out else "build-failed", output=output, crashed=result.code < 0)


def _run(built: Outcome, program: Path, device: int | None, workspace: Workspace) -> Outcome:
    result = workspace.run([str(program)] if device is None else [str(program), str(device)], cwd=str(program.parent))
    ran = replace(built, on_gpu=device is not None, device=device)
    if result.ok:
        return replace(ran, status="passed")
    if re.search(_FOR_ANOTHER_MACHINE, result.output):
        return built
    said = result.output.strip()[-2000:].replace(str(program), built.trial)
    if result.code != 1 or not said:
        said += f"\nthe program {result.ending}"
    return replace(ran, status="run-failed", output=said.strip(), crashed=result.code < 0)


def _devices(plan: Plan, facts: Facts) -> list[int]:
    """One GPU of each kind that the plan has code for; a rule reports the others."""
    if not facts.can_launch:
        return []
    emptiest = {gpu.capability: gpu.index for gpu in sorted(facts.gpus, key=lambda gpu: gpu.free_mib or 0)}
    return [
        index for capability, index in emptiest.items() if covers(archs_in(plan), capability, facts.toolkit.version)
    ]
