"""The faults in what `check PATH` saw of a project.

The invariant: each need and each failed step gives a match, unless the step ran with stand-ins for what is reported.
"""

from collections.abc import Iterator
from dataclasses import replace

from gpudoctor.checks.faults.names import DEPENDENCY_MISSING, fault_of_name
from gpudoctor.logs.shapes import diagnostics
from gpudoctor.model.facts import Facts, ProjectBuild
from gpudoctor.model.project import OTHER_RUNTIME, OWN_CHECK, FailedStep, Need, Suggestion, Trace, spoken_of
from gpudoctor.model.report import Location, Remedy, Severity
from gpudoctor.model.rule import Fault, RuleBook, RuleMatch
from gpudoctor.model.text import first_errors, shorten
from gpudoctor.rules.output import faults_in, named_faults

_ASKS_FOR = {
    "header": "includes <{}>",
    "library": "needs -l{}",
    "program": "needs the program {}",
    "cmake-target": "needs the target {}",
    "package": "needs the package {}",
}
_MOST_LINES = 6
NEEDS_OTHER_FLAGS = "call-needs-other-flags"


def project_faults(project: ProjectBuild, facts: Facts, book: RuleBook) -> Iterator[Fault]:
    """One for each place."""
    # First, since they know best where a fault lies.
    yield from map(_of_trace, project.traces)
    for need in project.needs:
        file, _, line = need.place.rpartition(":")
        if fault := _of_need(need, facts):
            yield fault[0], replace(fault[1], location=Location(file, int(line)) if line.isdecimal() else None)
    for failure in project.failures:
        location = next((Location(error.file, error.line) for error in diagnostics(failure.output)), None)
        yield from (
            (rule, replace(match, location=location)) for rule, match in faults_of_failure(failure, facts, book)
        )


def _of_trace(trace: Trace) -> Fault:
    remedies = tuple(map(remedy_of, trace.suggestions))
    location = Location(trace.file, trace.line, trace.variable or None) if trace.file else None
    severity: Severity = "error" if trace.is_error else "warning"
    return trace.rule, RuleMatch(trace.evidence, severity, remedies=remedies, location=location)


def remedy_of(suggestion: Suggestion) -> Remedy:
    """In the form that findings have."""
    remedy = Remedy.running(suggestion.words, *suggestion.commands) if suggestion.commands else Remedy(suggestion.words)
    return replace(remedy, verified=suggestion.verified)


def faults_of_failure(failure: FailedStep, facts: Facts, book: RuleBook) -> Iterator[Fault]:
    """What one step's output shows."""
    if failure.file == OWN_CHECK:
        title = f"The project's own {OWN_CHECK} stops CMake"
        remedy = "remove that fault, or give the call an option: -- -DGPUDOCTOR_OPTIONS='--fix'"
        yield "project-not-configured", RuleMatch((failure.output,), "error", title, remedies=(remedy,))
        return
    if failure.output.startswith(OTHER_RUNTIME):
        remedy = f"let the link's -L name the lib folder of {facts.toolkit.root}, or compile with that other toolkit"
        title = "The project compiles with one toolkit, and links with another"
        yield "toolkit-mixed", RuleMatch((f"{failure.file}: {failure.output}",), "error", title, remedies=(remedy,))
        return
    if failure.with_stand_ins:
        # A name may be undeclared only because an empty header stood in for the one that brings it.
        yield from (fault[1:] for fault in named_faults(failure.output, facts) if fault.match.values.get("gone"))
        return
    faults = faults_in(failure.output, facts, book)
    if complained_of := spoken_of(failure.refused, failure.output):
        # A missing file or a broken compiler may only follow from the refusal. An architecture cannot.
        faults = [(rule, match) for rule, match in faults if book.rules[rule].subject == "arch"]
    yield from faults
    is_explained = any(match.severity == "error" for _, match in faults)
    lines = [f"a script tried to write to {path}" for path in (complained_of or failure.refused)[-3:]]
    if not (is_explained or complained_of):
        rule, match = _unexplained(failure)
        if lines and failure.step != "configure":
            lines += match.evidence
        else:
            yield rule, match
    if lines:
        yield "write-refused", RuleMatch(tuple(lines), "warning" if is_explained else "error")


def _of_need(need: Need, facts: Facts) -> Fault | None:
    """None for a target of a library that is there, about which CMake's own output says more."""
    evidence = f"{need.place} {_ASKS_FOR[need.kind].format(need.name)}"
    fault = fault_of_name(need.kind, need.name, evidence, facts)
    if fault and not need.is_reached:
        return fault[0], replace(fault[1], evidence=(f"{evidence}, if the build compiles it",), severity="warning")
    if not fault or need.certain or fault[0] != DEPENDENCY_MISSING:
        return fault
    unless = "can do without it" if need.kind == "program" else "makes it"
    title = f"A {need.kind} was not found; unless the build {unless}, a dependency is missing"
    return DEPENDENCY_MISSING, replace(fault[1], severity="warning", title=title)


def _unexplained(failure: FailedStep) -> Fault:
    if failure.step != "configure":
        rule = NEEDS_OTHER_FLAGS if failure.cure else "source-does-not-compile"
        return rule, RuleMatch((f"{failure.file}:", *first_errors(failure.output)), "error")
    # CMake puts the reason in the lines after its headline; other tools end with it.
    _, headline, rest = failure.output.partition("-- Configuring incomplete")[0].partition("CMake Error")
    lines = [shorten(line.strip()) for line in (headline + rest or failure.output).splitlines() if line.strip()]
    shown = lines[:_MOST_LINES] if headline else lines[-_MOST_LINES:]
    return "project-not-configured", RuleMatch((f"{failure.file} says:", *shown), "error")
