"""`test --sanitize`: running the cases again under each sanitizer."""

from collections.abc import Sequence
from dataclasses import replace

from gpudoctor.harness.cases import Place
from gpudoctor.harness.runner import Runner, chosen_gpus
from gpudoctor.harness.sanitizers import Sanitizer, SanitizerMissingError, cpu_sanitizer, gpu_sanitizers
from gpudoctor.harness.selection import Selection
from gpudoctor.model.facts import Facts
from gpudoctor.model.report import CaseResult, Plan
from gpudoctor.model.rule import Fault, RuleMatch
from gpudoctor.system.workspace import Workspace


def find_sanitizers(
    selection: Selection, plan: Plan, facts: Facts, workspace: Workspace
) -> tuple[list[Sanitizer], list[Fault]]:
    """Those for the places where cases will run, and a fault for each that is missing."""
    places = {place for places in selection.cases.values() for place in places}
    finders = {
        "cpu": lambda: [cpu_sanitizer(plan, facts, workspace)],
        "gpu": lambda: gpu_sanitizers(facts, workspace) if plan.nvcc and chosen_gpus(selection, facts) else [],
    }
    found, missing = [], []
    for place in sorted(places):
        try:
            found += finders[place]()
        except SanitizerMissingError as error:
            missing.append(("sanitizer-missing", RuleMatch((str(error),), remedies=(error.remedy,))))
    return found, missing


def sanitized(
    results: Sequence[CaseResult],
    sanitizers: Sequence[Sanitizer],
    selection: Selection,
    plan: Plan,
    facts: Facts,
    runner: Runner,
) -> list[CaseResult]:
    """The results with each report added. A case that has failed already is run too, since a report has its line."""
    by_id = {result.id: result for result in results}
    reported: set[str] = set()
    for sanitizer in sanitizers:
        open_to_it = (r for r in results if r.place == sanitizer.place and _has_run(r) and r.id not in reported)
        names = {result.case for result in open_to_it}
        places: tuple[Place, ...] = (sanitizer.place,)
        cases = {case: places for case in selection.cases if case.id in names}
        for again in runner.run_under(sanitizer, replace(selection, cases=cases, trials=()), plan, facts):
            result = by_id[again.id]
            result = replace(result, sanitizers=(*result.sanitizers, sanitizer.name))
            if again.bad:
                reported.add(again.id)
            if again.bad and again.detail not in result.detail:
                detail = again.detail
                if not detail.startswith(sanitizer.name):
                    detail = f"under {sanitizer.name}, {detail}"
                if result.bad:
                    result = replace(result, detail=f"{result.detail}\n{detail}")
                else:
                    result = replace(result, status=again.status, detail=detail)
            by_id[again.id] = result
    return list(by_id.values())


def _has_run(result: CaseResult) -> bool:
    return result.status != "skipped" and not result.out_of_memory and not result.unfinished
