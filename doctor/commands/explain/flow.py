"""The flow behind `explain`: scanning a log for the faults that the rules know, and the versions that it states."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from gpudoctor.checks import logs, tables
from gpudoctor.checks.faults.names import DEPENDENCY_MISSING
from gpudoctor.checks.symptoms import symptom_in
from gpudoctor.checks.values import fact_values, one
from gpudoctor.commands.explain.first_error import FirstError, is_beside_the_point
from gpudoctor.commands.explain.log_files import pieces
from gpudoctor.commands.explain.result import Explanation, LogError, PossibleCause
from gpudoctor.commands.explain.scan import LogScan
from gpudoctor.logs.phrases import parse_phrase
from gpudoctor.logs.recognise import LogSignature, signatures
from gpudoctor.model.facts import Facts
from gpudoctor.model.log import Cause, NamedFault, Symptom
from gpudoctor.model.options import Options
from gpudoctor.model.report import Finding, Location
from gpudoctor.model.rule import FactValues, RuleBook
from gpudoctor.rules.conditions import holds
from gpudoctor.rules.evaluate import by_rule
from gpudoctor.rules.findings import make_findings
from gpudoctor.rules.output import choose
from gpudoctor.toolchain.versions import release


def explain_log(name: str, book: RuleBook) -> Explanation:
    """The faults in a file, or on standard input for `-`, from a machine of which nothing else is known."""
    scan = scan_log(name, book, None)
    explanation = conclude(name, scan, book, None)
    symptom = symptom_of(explanation, log_values(scan, None))
    return with_causes(explanation, symptom, symptom.causes) if symptom else explanation


def scan_log(name: str, book: RuleBook, facts: Facts | None) -> LogScan:
    """Read it, once. `facts` are those of the machine that it is from."""
    versions = [LogSignature("", False, parse_phrase(text)) for text in logs.STATED_VERSIONS]
    return LogScan(pieces(name), [*signatures(book.rules.values()), *versions], facts)


def conclude(name: str, scan: LogScan, book: RuleBook, facts: Facts | None) -> Explanation:
    """The findings, each as if its message had one cause."""
    findings: list[Finding] = []
    for line, rule, reason in _faults(scan, book):
        first, *rest = reason.evidence
        reason = replace(reason, evidence=(f"line {line}: {first}", *rest), location=Location(name, line))
        values, libraries = log_values(scan, facts, reason.values), facts.libraries if facts else None
        findings += make_findings([(rule, reason)], values, Options(), book, libraries=libraries).findings
    error = scan.first_error
    is_explained = any(finding.severity == "error" for finding in findings)
    return Explanation(
        findings=tuple(findings),
        first_error=None if error is None or is_explained else _with_next_step(error),
        is_empty=scan.is_empty,
        is_from_windows=scan.is_from_windows,
        notes=tuple(_signs_of_another_machine(scan, facts)) if facts else (),
    )


def log_values(scan: LogScan, facts: Facts | None, of_message: Mapping[str, str] | None = None) -> FactValues:
    """What a log's tools printed outweighs the machine's facts, and those outweigh what its paths suggest."""
    facts = None if scan.is_from_windows else facts
    versions = {key: value for key, value in (_stated_versions(scan) | dict(of_message or {})).items() if value}
    here, hinted = fact_values(facts), scan.signs.values(versions)
    stated = {} if facts else dict(hinted)
    # Unless --python names it, the environment that was examined need not be the one that failed.
    if facts and not facts.python.named and "python" in hinted:
        stated["python"] = hinted["python"]
    stated |= {key: (value,) for key, value in versions.items()}
    if scan.is_from_windows:
        stated["os"] = ("windows",)
    if (nvcc := one(stated, "nvcc")) and "clang_limit" not in stated and nvcc != one(here, "nvcc"):
        stated.setdefault("max_gcc", (str(tables.host_ceiling(nvcc, "gcc") or ""),))
    return fact_values(facts, stated)


def symptom_of(explanation: Explanation, values: FactValues) -> Symptom | None:
    """The message that the explanation rests on, if other faults print it too."""
    if explanation.findings:
        first = explanation.findings[0]
        symptom = symptom_in(first.id, logged_lines(first))
    else:
        symptom = symptom_in("", explanation.first_error.lines) if explanation.first_error else None
    return None if symptom and symptom.unless and holds(symptom.unless, values) else symptom


def logged_lines(finding: Finding) -> tuple[str, ...]:
    """Its evidence without the line's number, which could be taken for an error's."""
    first, *rest = finding.evidence
    return (first.partition(": ")[2], *rest)


def with_causes(explanation: Explanation, symptom: Symptom, causes: Sequence[Cause]) -> Explanation:
    """The explanation that lists these, and whose first finding claims no more than its message shows."""
    listed = tuple(PossibleCause(each.rule, each.summary, each.command, each.shows) for each in causes)
    findings, error = explanation.findings, explanation.first_error
    if findings:
        findings = (replace(findings[0], title=symptom.title), *findings[1:])
    elif error and causes:
        error = replace(error, command=causes[0].command, tells=f"{causes[0].shows}, if the first cause is the one")
    return replace(explanation, findings=findings, first_error=error, causes=listed)


def _stated_versions(scan: LogScan) -> dict[str, str]:
    found = reversed(scan.by_phrase.values())
    return {key: value for match in found if not match.rule for key, value in match.values.items()}


def _faults(scan: LogScan, book: RuleBook) -> Iterator[NamedFault]:
    """One for each rule, the root cause first."""
    error = scan.first_error
    is_cut_short = error is None or error.is_weak
    by_phrase = [match for each, match in scan.by_phrase.items() if each.rule and each.if_cut_short <= is_cut_short]
    # That something other than CUDA is missing is no fault of the toolchain's, and is said only for want of one.
    named = [fault for fault in scan.named if fault.rule != DEPENDENCY_MISSING] or ([] if by_phrase else scan.named)

    def matters(fault: NamedFault) -> bool:
        return not is_beside_the_point(fault.line, fault.match.evidence[0], fault.match.severity != "error", error)

    chosen = choose(by_phrase, named, book, matters)
    for rule, merged in by_rule((fault[1:] for fault in chosen), Options(), book).items():
        first = next(fault for fault in chosen if fault.rule == rule)
        yield first._replace(match=merged if first.match.remedies else replace(merged, remedies=()))


def _with_next_step(error: FirstError) -> LogError:
    command, tells = next(step for pattern, *step in logs.NEXT_STEPS if re.search(pattern, " ".join(error.lines)))
    return LogError(error.line, error.lines, command, tells, command == logs.INSPECT_PYTHON)


def _signs_of_another_machine(scan: LogScan, facts: Facts) -> Iterator[str]:
    if scan.is_from_windows:
        yield "The log is from Windows, so this machine's facts are left out."
    here = fact_values(facts)
    for tool, version in _stated_versions(scan).items():
        if (own := one(here, tool)) and release(own) != release(version):
            yield f"The log has {tool} {version}, and this machine {own}: it may be from another one."
