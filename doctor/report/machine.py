"""What `check` and `test` say to people: what is wrong, what that means, and the one thing to do next."""

import shlex
from collections.abc import Iterator, Sequence

from gpudoctor.model.report import Plan, Report
from gpudoctor.model.secrets import masked_data
from gpudoctor.report.blocks import Block, Gap, Line, Table
from gpudoctor.report.cases import case_details, case_verdict
from gpudoctor.report.entries import finding_entry, naming_repair
from gpudoctor.report.machine_rows import machine_table

_LINES_FOR_ONE_FAULT = 10
_LEAST_DETAILS = 3


def outline(report: Report, verbose: bool, given: Sequence[str] = (), project: Sequence[str] = ()) -> Iterator[Block]:
    """The next step repeats the options that were `given`, and the words that name the `project`."""
    table, notes = machine_table(report, verbose), list(_notes(report, verbose))
    ending = [*_verdict(report, verbose), *_next_step(report, masked_data(given), masked_data(project))]
    shown = [finding for finding in report.findings if verbose or finding.severity != "info"]
    yield table
    if len(shown) == 1:
        # Its headline takes a line too.
        room = _LINES_FOR_ONE_FAULT - len(table.rows) - len(notes) - len(ending) - 1
        yield (entry := finding_entry(shown[0], verbose, max(room, _LEAST_DETAILS)))
        yield from [Gap()] * (verbose or len(entry.details) < room)
    else:
        yield from (block for finding in shown for block in (Gap(), finding_entry(finding, verbose)))
        yield Gap()
    yield from notes
    yield from case_details(report.cases or (), verbose)
    yield from ending
    if report.cases:
        yield from case_verdict(report.cases)


def _notes(report: Report, verbose: bool) -> Iterator[Line]:
    quiet = [finding for finding in report.findings if finding.severity == "info" and not verbose]
    fixed = report.plan.fixed if report.plan else ()
    for finding in quiet:
        if not (finding.exposure or finding.shown_in_rows or finding.id in fixed):
            yield Line(f"info[{finding.id}]: {finding.title}", "quiet")
    if report.facts.project and any(finding.subject == "project" for finding in quiet):
        yield from (Line(f"Not examined: {gap}", "quiet") for gap in report.facts.project.gaps.lines)
    # The other notes are about rules that do not apply.
    yield from (Line(note, "quiet") for note in (report.notes if verbose else report.facts.request.overridden))
    yield from (Line(f"{rule} fired, and is waived: {reason}", "quiet") for rule, reason in report.waived.items())


def _verdict(report: Report, verbose: bool) -> Iterator[Block]:
    plan = report.plan
    errors = [finding for finding in report.findings if finding.severity == "error"]
    # What will not build has no build type to choose.
    if plan and (not errors or (verbose and not report.facts.project)):
        yield from _plan(report, plan, verbose)
    if refusals := [finding.id for finding in errors if finding.forbids_release]:
        yield Line(f"Release is refused, by {', '.join(refusals)}", "error")
    elif errors:
        yield Line(f"Not usable: {', '.join(finding.id for finding in errors)}", "error")
    elif not plan:
        yield Line("Not usable: there is no plan without nvcc and a host compiler", "error")
    elif not report.ok and not any(case.bad for case in report.cases or ()):
        yield Line("Failed on a warning, as --fail-on asks", "error")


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
    if archs and (verbose or all(finding.severity == "info" for finding in report.findings)):
        line = f"Architectures: {' '.join(archs)} ({source})"
        if cures := shlex.join(plan.host_cures + plan.nvcc_cures):
            line += f"; added flags: {cures}"
        yield Line(line)
    why = f", forced by {', '.join(plan.forced_by)}" if plan.forced_by else ""
    why += f", with a fix for {', '.join(plan.fixed)}" if plan.fixed else ""
    device = " (device code too: -G)" if plan.device_debug else ""
    yield Line(f"Build type: {plan.build_type}{device}{why}", "warning" if plan.forced_by else "good")


def _next_step(report: Report, given: Sequence[str], project: Sequence[str]) -> Iterator[Line]:
    facts, plan = report.facts, report.plan
    if not set(facts.assumed) <= {"gpu", "driver"}:
        return
    assumed = (word for key, value in facts.assumed.items() for word in ("--assume", f"{key}={value}"))
    # A repair is for Release, whatever was asked for.
    kept = (word for word in given if not word.startswith("--build-type="))
    if repair := list(naming_repair(report.findings, [*kept, *assumed, *project])):
        yield from repair
    elif not (report.ok and plan):
        return
    elif any(side.side == "device" and _has_own_compilers(side.compilers) for side in report.miscompiles):
        yield Line("Next: `gpudoctor verify -- PROGRAM` tells if ptxas's bugs hit you; `gpudoctor repair` replaces it.")
    elif (plan.forced_by or plan.fixed) and report.cases is None:
        yield Line(f"Next: `{shlex.join(['gpudoctor', 'run', *given, '--', 'BUILD'])}` builds that way.")


def _has_own_compilers(compilers: tuple[str, ...]) -> bool:
    """The driver's compiler cannot be replaced without root."""
    return any(not name.startswith("driver") for name in compilers)
