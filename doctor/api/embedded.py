"""Running cases from a user's own test suite, under the plan that `gpudoctor test` would choose."""

import os
import warnings
from collections.abc import Sequence
from dataclasses import replace

from gpudoctor.commands.test.flow import run_suite
from gpudoctor.engine.config import load_project
from gpudoctor.harness.cases import PLACES, DeclaredCase, Place
from gpudoctor.harness.selection import Selection
from gpudoctor.intercept.variables import original_environment
from gpudoctor.model.errors import UsageError
from gpudoctor.model.report import failing
from gpudoctor.system.workspace import open_workspace


def run_or_raise(cases: Sequence[DeclaredCase], seed: int, places: Sequence[Place] | None) -> dict[str, str]:
    """Each result's status by id. A failed case, or a toolchain that is not usable, raises AssertionError."""
    __tracebackhide__ = True
    wanted = places or PLACES
    chosen = {case: own for case in cases if (own := tuple(place for place in case.places if place in wanted))}
    if not chosen:
        raise UsageError(f"there is no case to run on {' or '.join(wanted)}")
    options, book = load_project(None, warnings.warn)
    cpu_only = "gpu" not in wanted
    require_gpu = not cpu_only and (places is not None or options.require_gpu)
    options = replace(options, cpu_only=cpu_only, require_gpu=require_gpu, runs_operators=True)
    selection = Selection(chosen, seed=seed, paths=tuple(dict.fromkeys(case.operator.declared_in for case in cases)))
    with open_workspace(original_environment(os.environ), options.timeout, not options.no_cache) as workspace:
        report = run_suite(selection, options, book, workspace)
    if not report.ok:
        reasons = [f"{f.id}: {f.title}\n" + "\n".join(f.evidence) for f in failing(report.findings, options.fail_on)]
        reasons += [f"{case.id} {case.status} (seed {seed}): {case.detail}" for case in report.cases or () if case.bad]
        raise AssertionError("\n".join(reasons))
    return {case.id: case.status for case in report.cases or ()}
