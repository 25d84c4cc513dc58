"""Putting a rule's match into words."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from gpudoctor.checks.catalogue import LIBRARIES
from gpudoctor.checks.repairs import can_repair
from gpudoctor.model.facts import AppliedRemedy, Attempt, Library
from gpudoctor.model.options import Options
from gpudoctor.model.report import Finding, Remedy
from gpudoctor.model.rule import FactValues, Fault, Rule, RuleBook, RuleMatch
from gpudoctor.rules.advice import library_remedies, remedies_from
from gpudoctor.rules.conditions import fill, first_holding, generic
from gpudoctor.rules.evaluate import severity_under_policy
from gpudoctor.rules.remedies import describe_attempt


class Findings(NamedTuple):
    """What a command reports, and the reasons for what it leaves out."""

    findings: tuple[Finding, ...]
    waived: dict[str, str]


def make_findings(
    faults: Iterable[Fault],
    values: FactValues,
    options: Options,
    book: RuleBook,
    verified: Sequence[Attempt] = (),
    libraries: Mapping[str, Library] | None = None,
) -> Findings:
    """Each fault becomes a finding here, or is waived. `verified` are the attempts that cured one, the best first."""
    findings, waived = [], {}
    for name, match in faults:
        if name in options.waivers:
            waived[name] = options.waivers[name]
        else:
            cures = [attempt for attempt in verified if attempt.rule == name]
            findings.append(_in_words(book.rules[name], match, values, options, cures, libraries or {}))
    return Findings(tuple(findings), waived)


def _in_words(
    rule: Rule,
    match: RuleMatch,
    facts: FactValues,
    options: Options,
    verified: Sequence[Attempt],
    libraries: Mapping[str, Library],
) -> Finding:
    values: dict[str, tuple[str, ...]] = {key: (value,) for key, value in match.values.items() if value}
    values |= {key: value for key, value in facts.items() if value}
    values["libraries"] = tuple(LIBRARIES[name].title for name in match.libraries)
    tried = [describe_attempt(attempt) for attempt in verified]
    if tried:
        tried[0] += " (--fix applies it and keeps Release)" if match.forbids_release else " (--fix applies it)"
    advice = (*library_remedies(match.libraries, values, libraries), *(match.remedies or rule.remedy))
    if match.forbids_release and options.build_type == "release":
        advice += (Remedy(f"use --build-type auto for a Debug build, or take the risk with --ignore {rule.id}"),)
    return Finding(
        id=rule.id,
        severity=severity_under_policy(replace(match, severity=match.severity or rule.severity), options),
        title=match.title or fill(rule.title, values) or generic(rule.title),
        evidence=match.evidence,
        remedies=(*(Remedy(text, verified=True) for text in tried), *remedies_from(advice, values)),
        sources=rule.sources,
        cause=rule.cause_as_shown,
        subject=rule.subject,
        forbids_release=match.forbids_release,
        exposure=rule.exposure and not match.forbids_release,
        trials=match.trials,
        shown_in_rows=rule.shown_in_rows,
        libraries=match.libraries,
        proved=bool(match.trials),
        unconfirmed=rule.is_unconfirmed,
        repairable=can_repair(rule, match, facts),
        package=match.values.get("package", ""),
        location=match.location,
    )


def fixed_finding(applied: AppliedRemedy) -> Finding:
    """What is left of a finding once --fix has applied its remedy."""
    remedy = Remedy(describe_attempt(applied.attempt), verified=True)
    title, is_minor = f"Fixed in the plan: {applied.problem}", applied.attempt.is_precaution
    return Finding(applied.attempt.rule, "info", title, remedies=(remedy,), shown_in_rows=is_minor)


def linked_findings(libraries: Mapping[str, Library]) -> Iterator[Finding]:
    """The same for the libraries that --fix has made reachable."""
    if linked := {name: library.links for name, library in libraries.items() if library.links}:
        title = f"Fixed in the plan, and under `run --fix --requires {','.join(linked)}`: the build finds "
        title += ", ".join(LIBRARIES[name].title for name in linked)
        remedies = tuple(Remedy(f"search the links in {folder}", verified=True) for folder in linked.values())
        yield Finding("cuda-library-missing", "info", title, remedies=remedies, libraries=tuple(linked))


def rules_not_applied(fired: Mapping[str, RuleMatch], book: RuleBook, values: FactValues) -> Iterator[str]:
    """A sentence for each rule that would fire under the conservative policy, and says why it does not here."""
    for rule in book.rules.values():
        if rule.not_applied and rule.id not in fired and first_holding(rule.conservative, values) is not None:
            yield f"{rule.id} does not apply: {fill(rule.not_applied, values) or generic(rule.not_applied)}"
