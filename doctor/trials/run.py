"""Building and running one trial under a plan."""

import re
from dataclasses import replace
from pathlib import Path

from gpudoctor.compile.build import Built, Product, build_with_host, build_with_nvcc
from gpudoctor.model.facts import Facts, Outcome
from gpudoctor.model.results import Plan
from gpudoctor.plan.configure import host_side_of_nvcc
from gpudoctor.rules.assume import can_launch
from gpudoctor.rules.book import Trial
from gpudoctor.system.workspace import Workspace
from gpudoctor.toolchain import flags
from gpudoctor.toolchain.archs import parse_arch

# A program for another processor or a newer sysroot is not wrong just because it cannot run here.
_FOR_ANOTHER_MACHINE = re.compile(r"Exec format error|version `GLIBC_[0-9.]+' not found")


def run_trial(trial: Trial, plan: Plan, facts: Facts, workspace: Workspace, *, build_only: bool = False) -> Outcome:
    def finish(built: Built) -> Outcome:
        if build_only and built.result.ok:
            return Outcome(trial.id, plan.build_type, "built")
        return _finish(trial, built, plan, facts, workspace)

    product: Product = "syntax" if trial.action == "compile" else "program"
    source = Path(trial.source)
    if trial.uses_nvcc:
        if trial.action == "compile" and plan.archs:
            one = parse_arch(plan.archs[0])
            plan = replace(
                plan, archs=(one.cmake,), cuda_flags=(*one.gencode, *flags.without(plan.cuda_flags, flags.GENCODE))
            )
        return finish(build_with_nvcc(source, product, plan, facts, workspace))
    # Host code is compiled under two sets of flags: a .cpp file's, and those that nvcc passes on.
    for host_flags in dict.fromkeys([plan.cxx_flags, host_side_of_nvcc(plan)]):
        outcome = finish(build_with_host(source, product, host_flags, plan, facts, workspace))
        if outcome.failed:
            break
    return outcome


def _finish(trial: Trial, built: Built, plan: Plan, facts: Facts, workspace: Workspace) -> Outcome:
    outcome = Outcome(trial.id, plan.build_type, "built", built.result.output)
    if not built.result.ok:
        timed_out = built.result.ended == "timeout"
        ending = f"\nerror: the compiler {built.result.ending}" * (
            built.result.code not in (1, 2) or not outcome.output
        )
        return replace(outcome, status="timeout" if timed_out else "build-failed", output=outcome.output + ending)
    devices = _devices(plan, facts) if trial.action in ("launch", "run-on-gpu") else []
    if trial.action == "compile":
        return replace(outcome, status="passed")
    if trial.action == "run-on-gpu" and not devices:
        return outcome
    result = workspace.run([str(built.path), *devices], cwd=str(built.path.parent))
    if result.ok:
        return replace(outcome, status="passed", on_gpu=bool(devices))
    if _FOR_ANOTHER_MACHINE.search(result.output):
        return outcome
    said = result.output.strip()[-2000:].replace(str(built.path), trial.id)
    ending = f"the program {result.ending}" if result.code != 1 or not said else ""
    return replace(outcome, status="run-failed", output=f"{said}\n{ending}".strip(), on_gpu=bool(devices))


def _devices(plan: Plan, facts: Facts) -> list[str]:
    """One GPU of each kind that the plan has code for; a rule reports the others."""
    archs = [parse_arch(name) for name in plan.archs]
    emptiest = {gpu.capability: gpu.index for gpu in sorted(facts.gpus, key=lambda gpu: gpu.free_mib or 0)}
    return [
        str(index)
        for capability, index in emptiest.items()
        if can_launch(facts) and any(a.runs_natively_on(capability) or a.compiles_for(capability) for a in archs)
    ]
