"""The flow behind `explain --here`: a log's faults, set against what `check` and `inspect` find on this machine."""

import shlex
from collections.abc import Iterable, Sequence
from dataclasses import replace

from gpudoctor.checks.catalogue import LIBRARIES
from gpudoctor.checks.values import fact_values
from gpudoctor.commands.explain.flow import conclude, log_values, logged_lines, scan_log, symptom_of, with_causes
from gpudoctor.commands.explain.result import Explanation, LogError
from gpudoctor.engine.binaries import judge_binaries
from gpudoctor.engine.check import examine, probe
from gpudoctor.engine.libraries import reach_libraries
from gpudoctor.engine.packages import with_package_index
from gpudoctor.model.facts import USABLE, Facts
from gpudoctor.model.log import Cause, Symptom
from gpudoctor.model.options import Options
from gpudoctor.model.report import Finding, Remedy
from gpudoctor.model.rule import RuleBook
from gpudoctor.rules.conditions import holds
from gpudoctor.system.workspace import Workspace


def explain_here(name: str, options: Options, book: RuleBook, workspace: Workspace) -> Explanation:
    """For a log that this machine wrote."""
    facts = probe(options, book, workspace)
    scan = scan_log(name, book, facts)
    explanation = conclude(name, scan, book, facts)
    symptom = symptom_of(explanation, log_values(scan, facts))
    if explanation.is_from_windows or not (explanation.findings or explanation.first_error):
        return with_causes(explanation, symptom, symptom.causes) if symptom else explanation
    report = examine(facts, options, book, workspace)
    here = [finding for finding in report.findings if _may_be_a_cause(finding)]
    causes = symptom.causes if symptom else ()
    if _is_about_binaries(explanation, book) or any(cause.settled_by == "inspect" for cause in causes):
        here = [*judge_binaries((), options, book, workspace).findings, *here]
    faults = [(finding.id, finding.libraries) for finding in explanation.findings]
    informed = reach_libraries([each for _, libraries in faults for each in libraries], facts, options, workspace)
    explanation = conclude(name, scan, book, with_package_index(faults, informed, book, workspace))
    return set_against(explanation, symptom, here, facts, book)


def set_against(
    explanation: Explanation, symptom: Symptom | None, here: Sequence[Finding], facts: Facts, book: RuleBook
) -> Explanation:
    """The explanation once the machine's own findings have confirmed or refuted what they can. It runs nothing."""
    if symptom and not (explanation.findings and _own_finding(explanation.findings[0], here, book)):
        explanation = _with_causes_tested(explanation, symptom, here, facts)
    findings = {each.id: each for each in (_as_seen_here(one, here, facts, book) for one in explanation.findings)}
    notes = explanation.notes
    if others := dict.fromkeys(each.id for each in here if each.severity == "error" and each.id not in findings):
        notes += (f"This machine also has {', '.join(others)}; `check` or `inspect` says more.",)
    return replace(explanation, findings=tuple(findings.values()), notes=notes)


def _with_causes_tested(
    explanation: Explanation, symptom: Symptom, here: Sequence[Finding], facts: Facts
) -> Explanation:
    logged, rest, error = next(iter(explanation.findings), None), explanation.findings[1:], explanation.first_error
    if logged and logged.location:
        lines = logged_lines(logged)
        error = LogError(logged.location.line, lines, "gpudoctor check", "tells whether the fault is still there")
    found = {finding.id: finding for finding in reversed(here) if _may_be_a_cause(finding)}
    if error and (own := next((found[cause.rule] for cause in symptom.causes if cause.rule in found), None)):
        evidence = (f"line {error.line}: {error.lines[0]}", *(f"here: {line}" for line in own.evidence))
        confirmed = replace(own, severity="error", evidence=evidence, forbids_release=False)
        return replace(explanation, findings=(confirmed, *rest), first_error=None)
    left = [cause for cause in symptom.causes if not _is_refuted(cause, facts)]
    if withdrawn := [cause.rule for cause in symptom.causes if cause not in left]:
        note = f"This machine does not have {', '.join(withdrawn)}, which can print the same."
        explanation = replace(explanation, notes=(*explanation.notes, note))
    if symptom.rule in withdrawn:
        return replace(with_causes(replace(explanation, findings=(), first_error=error), symptom, left), findings=rest)
    is_alone = [cause.rule for cause in left] == [symptom.rule] and logged
    return explanation if is_alone else with_causes(explanation, symptom, left)


def _may_be_a_cause(finding: Finding) -> bool:
    """To have no GPU is only `info` on a machine that builds, and stops a program that needs one."""
    return finding.severity != "info" or finding.subject == "gpu"


def _is_refuted(cause: Cause, facts: Facts) -> bool:
    """Of a cause that the machine's findings do not hold."""
    # `inspect` has looked in vain only if it was told which Python failed.
    was_sought = cause.settled_by == "check" or (cause.settled_by == "inspect" and facts.python.named)
    return was_sought or bool(cause.unless and holds(cause.unless, fact_values(facts)))


def _is_about_binaries(explanation: Explanation, book: RuleBook) -> bool:
    error = explanation.first_error
    return bool(error and error.is_about_binaries) or any(
        finding.subject == "binaries" or (book.rules[finding.id].is_found_by_inspect and not finding.libraries)
        for finding in explanation.findings
    )


def _own_finding(logged: Finding, here: Sequence[Finding], book: RuleBook) -> Finding | None:
    """The machine's finding for that fault, or for the fault behind it."""
    # Another package's trouble with another library is not this log's.
    named = _libraries_in(logged)
    here = [each for each in here if not (each.package and named) or named & _libraries_in(each)]
    same = [each for each in here if each.id == logged.id and not logged.libraries]
    causes = (e for e in here if logged.id in book.rules[e.id].supersedes or e.id in book.rules[logged.id].look_alikes)
    return _most_alike(same or causes, logged)


def _libraries_in(finding: Finding) -> set[str]:
    text = " ".join((finding.title, *finding.evidence)).lower()
    return {name for name in LIBRARIES if name in text}


def _as_seen_here(logged: Finding, here: Sequence[Finding], facts: Facts, book: RuleBook) -> Finding:
    """The machine's own finding has the exact remedy."""
    if own := _own_finding(logged, here, book):
        evidence = dict.fromkeys((*logged.evidence, *(f"here: {line}" for line in own.evidence)))
        return replace(own, severity="error", evidence=tuple(evidence), forbids_release=False)
    if logged.id == "nvcc-missing" and facts.toolkit.state in USABLE:
        root = shlex.quote(facts.toolkit.root)
        remedy = Remedy(f"tell the build where it is: `export CUDA_HOME={root} PATH={root}/bin:$PATH`")
        seen = f"here: nvcc {facts.toolkit.version} is {facts.toolkit.path}"
        return replace(logged, evidence=(*logged.evidence, seen), remedies=(remedy,))
    return logged


def _most_alike(findings: Iterable[Finding], logged: Finding) -> Finding | None:
    """Several packages can have one fault; the log's paths and names tell which is meant."""

    def words(finding: Finding) -> set[str]:
        return set(" ".join(finding.evidence).replace("/", " ").replace(":", " ").split())

    return max(findings, key=lambda finding: len(words(finding) & words(logged)), default=None)
