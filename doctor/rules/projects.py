"""The faults in what `check PATH` saw of a project.

The invariant: each need and each failed step gives a match, unless the step ran with stand-ins for what is reported.
"""

from collections.abc import Iterator

from gpudoctor.model.facts import Facts, ProjectBuild
from gpudoctor.model.project import OWN_CHECK, FailedStep, Need
from gpudoctor.model.rule import RuleBook, RuleMatch
from gpudoctor.model.text import first_errors, shorten
from gpudoctor.rules.names import NOT_CUDAS, Fault, fault_of_name
from gpudoctor.rules.output import faults_in, named_faults

_ASKS_FOR = {
    "header": "includes <{}>",
    "library": "needs -l{}",
    "program": "needs the program {}",
    "cmake-target": "needs the target {}",
}
_MOST_LINES = 6


def project_faults(project: ProjectBuild, facts: Facts, book: RuleBook) -> Iterator[Fault]:
    """One for each place."""
    yield from filter(None, (_of_need(need, facts) for need in project.needs))
    for failure in project.failures:
        if failure.file == OWN_CHECK:
            title = f"The project's own {OWN_CHECK} stops CMake"
            remedy = "remove that fault, or give the call an option: -- -DGPUDOCTOR_OPTIONS='--fix'"
            yield "project-not-configured", RuleMatch((failure.output,), "error", title, remedies=(remedy,))
            continue
        if failure.with_stand_ins:
            yield from (fault for fault in named_faults(failure.output, facts) if _needs_no_header(fault))
            continue
        faults = faults_in(failure.output, facts, book)
        yield from faults
        if not any(match.severity == "error" for _, match in faults):
            yield _unexplained(failure)


def _of_need(need: Need, facts: Facts) -> Fault | None:
    """None for a target of a library that is there, about which CMake's own output says more."""
    evidence = f"{need.place} {_ASKS_FOR[need.kind].format(need.name)}"
    fault = fault_of_name(need.kind, need.name, evidence, facts)
    if not fault or need.certain or fault[0] != NOT_CUDAS:
        return fault
    title = "A header was not found; unless the build makes it, a dependency is missing"
    return NOT_CUDAS, RuleMatch((evidence,), "warning", title)


def _needs_no_header(fault: Fault) -> bool:
    """A name may be undeclared only because an empty header stood in for the one that brings it."""
    rule, match = fault
    return rule == "source-predates-toolkit" and "#include <" not in match.evidence[0]


def _unexplained(failure: FailedStep) -> Fault:
    if failure.step != "configure":
        return "source-does-not-compile", RuleMatch((f"{failure.file}:", *first_errors(failure.output)), "error")
    # CMake puts the reason in the lines after its headline; other tools end with it.
    _, headline, rest = failure.output.partition("-- Configuring incomplete")[0].partition("CMake Error")
    lines = [shorten(line.strip()) for line in (headline + rest or failure.output).splitlines() if line.strip()]
    shown = lines[:_MOST_LINES] if headline else lines[-_MOST_LINES:]
    return "project-not-configured", RuleMatch((f"{failure.file} says:", *shown), "error")
