"""What each command says to people, and in which order. The verdict is last, where the eye lands."""

import shlex
from collections import Counter
from collections.abc import Iterator, Sequence

from gpudoctor.model.results import (
    BuildReport,
    CaseResult,
    Diagnosis,
    Difference,
    Explanation,
    Fleet,
    Fuzzing,
    Inspection,
    Listing,
    Plan,
    Reference,
    Report,
    Result,
    Status,
)
from gpudoctor.report import build_outline
from gpudoctor.report.blocks import Block, Entry, Gap, Line, Table, Tone
from gpudoctor.report.entries import failure_entry, finding_entry
from gpudoctor.report.machine_rows import machine_table

_MOST_FAILURES = 20
_MOST_ARTIFACTS = 8
_GLOSSES = {"compiler-bug": " (likely, not proven)", "flag-semantics": " (a flag changes what the program means)"}


def outline(result: Result, verbose: bool) -> list[Block]:
    """The blocks that show a result."""
    if isinstance(result, Report):
        return list(_report(result, verbose))
    if isinstance(result, BuildReport):
        return list(_build(result, verbose))
    if isinstance(result, Listing):
        return [Line(case.id) for case in result.cases]
    if isinstance(result, Explanation):
        return list(_explanation(result))
    if isinstance(result, Inspection):
        return list(_inspection(result, verbose))
    if isinstance(result, Difference):
        return list(_difference(result))
    if isinstance(result, Fleet):
        from gpudoctor.report import fleet_outline

        return list(fleet_outline.outline(result, verbose))
    if isinstance(result, Diagnosis):
        return list(_diagnosis(result))
    if isinstance(result, Fuzzing):
        return list(_fuzzing(result))
    return list(_reference(result))


def _report(report: Report, verbose: bool) -> Iterator[Block]:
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
    yield from (Line(note, "quiet") for note in report.notes)
    yield from (Line(f"{rule} fired, and is waived: {reason}", "quiet") for rule, reason in report.waived.items())
    if report.cases:
        yield from _cases(report.cases, verbose)
    yield from _verdict(report, verbose)


def _build(report: BuildReport, verbose: bool) -> Iterator[Block]:
    yield from build_outline.opening(report)
    for finding in report.findings:
        if finding.severity == "info" and not verbose:
            yield Line(f"info[{finding.id}]: {finding.title}", "quiet")
        else:
            yield finding_entry(finding, verbose)
    yield from build_outline.closing(report)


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


def _explanation(explanation: Explanation) -> Iterator[Block]:
    for finding in explanation.findings:
        yield from (finding_entry(finding, verbose=True), Gap())
    error, cause = explanation.first_error, next(iter(explanation.findings), None)
    if error and not (cause and cause.evidence[0].startswith(f"line {error.line}:")):
        details = [*(("seen", line) for line in error.lines), ("next", f"`{error.command}` {error.tells}")]
        yield from (Entry("first error", f"line {error.line}", "warning", details), Gap())
    yield from (Line(note, "quiet") for note in explanation.notes)
    if cause:
        yield Line(f"{'Root' if cause.severity == 'error' else 'Possible'} cause: {cause.id}", cause.severity)
    elif error:
        yield Line("The cause is not known: no rule explains this error.", "warning")
    elif explanation.is_empty:
        yield Line("The log is empty. Errors go to standard error, so save it with `2>&1`.", "warning")
    else:
        yield Line("No error, and no known fault, is in this log.", "good")


def _inspection(inspection: Inspection, verbose: bool) -> Iterator[Block]:
    head = [*(("Read", place) for place in inspection.examined), ("For", inspection.machine)]
    yield Table((), [("plain", row) for row in head])
    shown = inspection.artifacts
    if not verbose and len(shown) > _MOST_ARTIFACTS:
        shown = tuple(sorted(shown, key=lambda artifact: -sum(artifact.images.values()))[:_MOST_ARTIFACTS])
    rows: list[tuple[Tone, tuple[str, ...]]] = [
        (
            "plain",
            (each.path.rpartition("-packages/")[2], " ".join(each.machine_code) or "-", " ".join(each.ptx) or "-"),
        )
        for each in shown
    ]
    if rows:
        yield from (Gap(), Table(("File", "Machine code", "PTX"), rows))
    if more := len(inspection.artifacts) - len(shown):
        yield Line(f"{more} more with GPU code: -v shows them all", "quiet")
    quiet = [finding for finding in inspection.findings if finding.severity == "info" and not verbose]
    for finding in inspection.findings:
        if finding not in quiet:
            yield from (Gap(), finding_entry(finding, verbose))
    yield Gap()
    yield from (Line(f"info[{each.id}]: {each.title}", "quiet") for each in quiet if not each.shown_in_rows)
    yield from (Line(note, "quiet") for note in inspection.notes)
    yield from (Line(f"{rule} fired, and is waived: {why}", "quiet") for rule, why in inspection.waived.items())
    if errors := dict.fromkeys(finding.id for finding in inspection.findings if finding.severity == "error"):
        yield Line(f"Will not run: {', '.join(errors)}", "error")
    elif not inspection.ok:
        yield Line("Failed on a warning, as --fail-on asks", "error")
    elif any(each.severity == "warning" for each in inspection.findings):
        yield Line("No error was found, but see the warnings.", "warning")
    else:
        yield Line("No fault was found.", "good")


def _difference(difference: Difference) -> Iterator[Block]:
    titles = {"cause": "Possible causes", "finding": "Findings", "plan": "Plan", "case": "Cases", "other": "Locations"}
    for kind, title in titles.items():
        changes = [change for change in difference.differences if change.kind == kind]
        rows: list[tuple[Tone, tuple[str, ...]]] = [
            ("plain", (change.key, *("-" if side is None else side or "''" for side in (change.a, change.b))))
            for change in changes
        ]
        if rows:
            yield from (Table((title, difference.a, difference.b), rows), Gap())
    count = len(difference.differences)
    yield Line(f"Differences: {count}", "warning") if count else Line("The reports agree.", "good")


def _diagnosis(diagnosis: Diagnosis) -> Iterator[Block]:
    details = [("seen", line) for line in diagnosis.evidence]
    if diagnosis.outcome != "reproduced":
        yield Entry(diagnosis.outcome, diagnosis.summary, "error", details)
        return
    where = [("side", f"{diagnosis.side}, from {diagnosis.level} up"), *(("file", file) for file in diagnosis.files)]
    details = [*where, *details, ("builds", str(diagnosis.builds))]
    yield from (Entry("reproduced", diagnosis.summary, "info", details), Gap())
    if diagnosis.rule:
        yield from (Entry("rule", "for gpudoctor.toml", "info", [], diagnosis.rule), Gap())
    if diagnosis.cure_in_words:
        scope = f", for {', '.join(diagnosis.files)}" if diagnosis.files else ""
        yield Line(f"Cure: {diagnosis.cure_in_words}{scope} (verified)", "good")
    else:
        yield Line("Cure: no flag cures it", "warning")
    gloss = f" (known as {diagnosis.known_rule})" if diagnosis.known_rule else _GLOSSES.get(diagnosis.verdict, "")
    yield Line(f"Verdict: {diagnosis.verdict}{gloss}", "warning")


def _fuzzing(fuzzing: Fuzzing) -> Iterator[Block]:
    rows: list[tuple[Tone, tuple[str, ...]]] = [
        ("plain", (each.side, f"{each.programs:,}", str(each.wrong), each.compiler)) for each in fuzzing.sides
    ]
    if rows:
        yield from (Table(("Side", "Programs", "Wrong", "Compiler"), rows), Gap())
    for finding in fuzzing.findings:
        yield from (finding_entry(finding, verbose=False), Gap())
    for each in fuzzing.mismatches:
        seen = f"{each.seen}; -Xptxas -O0 cures it" if each.in_ptxas else each.seen
        kin = f"{each.programs} of the wrong programs; " + (f"known as {each.rule}" if each.rule else "no rule fits")
        details = [("seen", seen), ("alike", kin), ("file", each.reproducer)]
        yield from (Entry(f"{each.side} mismatch", each.expression, "error", details), Gap())
    yield from (Line(note, "quiet") for note in fuzzing.notes)
    tried = f"{fuzzing.programs:,} programs in {fuzzing.seconds:g} s, seed {fuzzing.seed}"
    if fuzzing.mismatches:
        yield Line(f"Mismatches: {len(fuzzing.mismatches)} ({tried})", "error")
    elif fuzzing.ok:
        yield Line(f"No mismatch ({tried})", "good")
    else:
        yield Line("Not qualified: a compiler could not be fuzzed", "error")


def _reference(reference: Reference) -> Iterator[Block]:
    if not reference.detailed:
        yield Table(("Rule", "Severity", "Problem"), [("plain", (p.id, p.severity, p.title)) for p in reference.rules])
        return
    for page in reference.rules:
        details = [("why", page.cause)] if page.cause else []
        details += [("when", line) for line in page.fires]
        details += [("fix", line) for line in page.remedies] + [("source", source) for source in page.sources]
        yield from (Entry(f"{page.severity}[{page.id}]", page.title, page.severity, details), Gap())
