"""What `check` and `test` say to people."""

import shlex
from collections import Counter
from collections.abc import Iterator, Sequence

from gpudoctor.model.results.check import (
    CaseResult,
    Plan,
    Report,
    Status,
)
from gpudoctor.report.blocks import Block, Gap, Line, Table, Tone
from gpudoctor.report.entries import cost_of_debug, failure_entry, finding_entry
from gpudoctor.report.machine_rows import machine_table

_MOST_FAILURES = 20


def outline(report: Report, verbose: bool) -> Iterator[Block]:
    """The blocks that show it."""
    yield machine_table(report, verbose)
    quiet = [finding for finding in report.findings if finding.severity == "info" and not verbose]
    for finding in report.findings:
        if finding not in quiet:
            yield from (Gap(), finding_entry(finding, verbose))
    yield Gap()
    for finding in quiet:
        if not finding.exposure and not finding.shown_in_rows:
            yield Line(f"info[{finding.id}]: {finding.title}", "quiet")
    if report.miscompiles:
        shown = "" if verbose else "-v shows the miscompiles; "
        yield Line(f"{shown}`gpudoctor bisect -- BUILD_AND_TEST` tells whether your own code meets one", "quiet")
    unproved = [finding for finding in quiet if finding.exposure and not finding.proved]
    if exposures := [f"{each.id} (unconfirmed)" if each.unconfirmed else each.id for each in unproved]:
        yield Line(f"Exposed to rare optimiser bugs (-v explains): {', '.join(exposures)}", "quiet")
    # The other notes are about rules that do not apply.
    yield from (Line(note, "quiet") for note in (report.notes if verbose else report.facts.request.overridden))
    yield from (Line(f"{rule} fired, and is waived: {reason}", "quiet") for rule, reason in report.waived.items())
    if report.cases:
        yield from _cases(report.cases, verbose)
    yield from _verdict(report, verbose)


def _verdict(report: Report, verbose: bool) -> Iterator[Block]:
    plan = report.plan
    if plan:
        yield from _plan(report, plan, verbose)
    errors = [finding for finding in report.findings if finding.severity == "error"]
    if refusals := [finding.id for finding in errors if finding.forbids_release]:
        yield Line(f"Release is refused, by {', '.join(refusals)}", "error")
    elif errors:
        yield Line(f"Not usable: {', '.join(finding.id for finding in errors)}", "error")
    elif not plan:
        yield Line("Not usable: there is no plan without nvcc and a host compiler", "error")
    elif not report.ok and not any(case.bad for case in report.cases or ()):
        yield Line("Failed on a warning, as --fail-on asks", "error")
    if report.cases:
        yield Line(f"Tests: {_tally(report.cases)}", _tone(report.cases))


def _plan(report: Report, plan: Plan, verbose: bool) -> Iterator[Block]:
    request = report.facts.request
    if verbose:
        rows = {"nvcc": plan.nvcc, "host compiler": plan.host_compiler}
        rows |= {"CUDA flags": plan.nvcc and shlex.join(plan.cuda_flags), "C++ flags": shlex.join(plan.cxx_flags)}
        yield Table((), [("plain", (name, value)) for name, value in rows.items() if value])
    archs, source = plan.archs, "for the GPU" if report.facts.gpus else "the default"
    if report.facts.project:
        archs, source = report.facts.project.archs, "the project's"
    elif request.archs:
        source = f"from {request.archs_from}"
    if archs:
        line = f"Architectures: {' '.join(archs)} ({source})"
        if cures := shlex.join(plan.host_cures + plan.nvcc_cures):
            line += f"; added flags: {cures}"
        yield Line(line)
    if plan.forced_by:
        yield cost_of_debug(report.findings, "--fix")
    if (plan.forced_by or plan.fixed) and report.cases is None:
        yield Line("`check` only reports: `gpudoctor run -- BUILD` or `gpudoctor env` applies the plan.", "quiet")
    why = f", forced by {', '.join(plan.forced_by)}" if plan.forced_by else ""
    why += f", with a fix for {', '.join(plan.fixed)}" if plan.fixed else ""
    device = " (device code too: -G)" if plan.device_debug else ""
    yield Line(f"Build type: {plan.build_type}{device}{why}", "warning" if plan.forced_by else "good")


def _tally(cases: Sequence[CaseResult]) -> str:
    counts = Counter(case.status for case in cases)
    statuses: tuple[Status, ...] = ("passed", "failed", "crashed", "skipped")
    return ", ".join(f"{counts[status]} {status}" for status in statuses if counts[status]) or "-"


def _tone(cases: Sequence[CaseResult]) -> Tone:
    if any(case.bad for case in cases):
        return "error"
    return "good" if any(case.status == "passed" for case in cases) else "info"


def _cases(cases: Sequence[CaseResult], verbose: bool) -> Iterator[Block]:
    rows = []
    for operator in dict.fromkeys(case.operator for case in cases):
        own = [case for case in cases if case.operator == operator]
        columns = (_tally([case for case in own if case.place == place]) for place in ("cpu", "gpu"))
        rows.append((_tone(own), (operator, *columns)))
    yield from (Gap(), Table(("Operator", "CPU", "GPU"), rows, marked=True), Gap())
    reasons = Counter(case.detail for case in cases if case.status == "skipped")
    yield from (Line(f"{count} skipped: {reason}", "quiet") for reason, count in reasons.items())
    yield from (Line(f"{case.id}: {case.remark}", "warning") for case in cases if case.remark)
    if sanitizers := dict.fromkeys(name for case in cases for name in case.sanitizers):
        yield Line(f"Also run under {', '.join(sanitizers)}", "quiet")
    # One fault, such as a compile error, is shown once however many cases it takes with it.
    failures: dict[tuple[str, str], list[CaseResult]] = {}
    for case in cases:
        if case.bad:
            failures.setdefault((case.operator, case.detail), []).append(case)
    for first, *others in list(failures.values())[: None if verbose else _MOST_FAILURES]:
        headline = f"{first.id}, and {len(others)} more" if others else first.id
        yield from (failure_entry(first, headline), Gap())
    if not verbose and len(failures) > _MOST_FAILURES:
        yield Line(f"{len(failures) - _MOST_FAILURES} more failures: -v shows them all", "quiet")
