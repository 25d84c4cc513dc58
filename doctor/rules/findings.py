"""Putting a rule's match into words."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from gpudoctor.checks.catalogue import LIBRARIES
from gpudoctor.model.facts import AppliedRemedy, Attempt, Library
from gpudoctor.model.options import Options
from gpudoctor.model.results.check import Finding, Remedy
from gpudoctor.model.rule import Rule, RuleBook, RuleMatch
from gpudoctor.rules.conditions import FactValues, fill, first_holding, generic
from gpudoctor.rules.evaluate import severity_under_policy
from gpudoctor.rules.remedies import describe_attempt, library_remedies, remedies_for


def make_finding(
    rule: Rule,
    match: RuleMatch,
    facts: FactValues,
    verified: Sequence[Attempt] = (),
    libraries: Mapping[str, Library] | None = None,
) -> Finding:
    """The finding for a match. `verified` are the attempts that removed its fault, the best first."""
    values: dict[str, tuple[str, ...]] = {key: (value,) for key, value in match.values.items() if value}
    values |= {key: value for key, value in facts.items() if value}
    values["libraries"] = tuple(LIBRARIES[name].title for name in match.libraries)
    tried = [describe_attempt(attempt) for attempt in verified]
    if tried:
        tried[0] += " (--fix applies it and keeps Release)" if match.forbids_release else " (--fix applies it)"
    return Finding(
        id=rule.id,
        severity=match.severity or rule.severity,
        title=match.title or fill(rule.title, values) or generic(rule.title),
        evidence=match.evidence,
        remedies=(
            *(Remedy(text, verified=True) for text in tried),
            *library_remedies(match.libraries, values, libraries or {}),
            *(map(Remedy, match.remedies) if match.remedies else remedies_for(rule, values)),
        ),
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
    )


def under_policy(finding: Finding, match: RuleMatch, options: Options) -> Finding:
    """The finding as the asked-for build type grades it."""
    remedies = finding.remedies
    if finding.forbids_release and options.build_type == "release":
        remedies += (Remedy(f"use --build-type auto for a Debug build, or take the risk with --ignore {finding.id}"),)
    return replace(finding, severity=severity_under_policy(match, options), remedies=remedies)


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
