"""Which rules fire on a set of facts, and why."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from gpudoctor.logs.recognise import recognise_trial
from gpudoctor.model.facts import Facts, Outcome
from gpudoctor.model.match import RuleMatch
from gpudoctor.model.options import Options
from gpudoctor.model.results import SEVERITIES, Severity
from gpudoctor.model.text import first_errors
from gpudoctor.rules.book import Rule, RuleBook, Trial
from gpudoctor.rules.conditions import Condition, FactValues, first_holding
from gpudoctor.rules.logic import CHECKS
from gpudoctor.rules.values import fact_values

# The trial whose absence lets a rule's `untried` versions speak, unless the rule has its own.
BUILD_TRIAL = "stdlib"


def evaluate_rules(facts: Facts, options: Options, book: RuleBook) -> dict[str, RuleMatch]:
    """One hit per rule, with its severity settled, and one rule per cause."""
    view = fact_values(facts)
    hits: dict[str, list[RuleMatch]] = defaultdict(list)
    for rule in book.rules.values():
        hits[rule.id] += _from_facts(rule, facts, options, view)
    for rule_id, hit in _from_trials(facts, book, view):
        hits[rule_id].append(hit)
    fired = {name: _merge(book.rules[name], found, options) for name, found in hits.items() if found}
    # A consequence goes, unless it is graver than its cause.
    accounted_for = {
        other
        for name, hit in fired.items()
        for other in book.rules[name].supersedes
        if other in fired and (_rank(hit.severity) <= _rank(fired[other].severity) or book.rules[other].blocks_gpu)
    }
    return {name: hit for name, hit in fired.items() if name not in accounted_for}


def _rank(severity: Severity | None) -> int:
    return SEVERITIES.index(severity or "info")


def _merge(rule: Rule, hits: list[RuleMatch], options: Options) -> RuleMatch:
    enforced = rule.id in options.enforce
    ranked = sorted(
        (replace(hit, severity=hit.severity or rule.severity) for hit in hits), key=lambda h: _rank(h.severity)
    )
    severity = ranked[0].severity
    if rule.blocks_gpu and options.require_gpu:
        severity = "error"
    elif enforced and severity == "info":
        severity = "warning"
    return RuleMatch(
        evidence=tuple(dict.fromkeys(line for hit in hits for line in hit.evidence)),
        severity=severity,
        title=ranked[0].title,
        values={key: value for hit in reversed(ranked) for key, value in hit.values.items()},
        forbids_release=enforced or any(hit.forbids_release for hit in hits),
        trials=tuple(trial for hit in hits for trial in hit.trials),
    )


def _from_facts(rule: Rule, facts: Facts, options: Options, view: FactValues) -> Iterator[RuleMatch]:
    def because(condition: Condition, suffix: str = "") -> RuleMatch:
        seen = "; ".join(f"{key} {', '.join(view[key])} matches {wanted}" for key, wanted in condition.items())
        return RuleMatch(((seen or "the rule always applies") + suffix,), forbids_release=bool(rule.forbids_release))

    if rule.check:
        yield from CHECKS[rule.check](facts, options)
    enforced = options.policy == "conservative" or rule.id in options.enforce
    # A trial that was built but not run proves nothing about what it computes.
    unproven = ("built",) if rule.trial else ()
    tried = any(o.trial == (rule.trial or BUILD_TRIAL) and o.status not in unproven for o in facts.trials)
    if not rule.trial and (condition := first_holding(rule.when, view)) is not None:
        yield because(condition)
    elif enforced and (condition := first_holding(rule.conservative, view)) is not None:
        yield because(condition, ", and the policy is conservative")
    elif not tried and (condition := first_holding(rule.untried, view)) is not None:
        yield because(condition, " (going by versions: nothing was tried)")


def _from_trials(facts: Facts, book: RuleBook, view: FactValues) -> Iterator[tuple[str, RuleMatch]]:
    by_trial: dict[str, list[Outcome]] = defaultdict(list)
    for outcome in facts.trials:
        by_trial[outcome.trial].append(outcome)
    nothing_builds = any(o.trial == BUILD_TRIAL and o.status in ("build-failed", "timeout") for o in facts.trials)
    for name, (first, *retries) in by_trial.items():
        # A saved report may hold another project's trial.
        trial = book.trials.get(name) or Trial(name, "")
        if not first.failed or (nothing_builds and trial.severity == "warning"):
            continue
        cured_by_debug = bool(retries) and not retries[0].failed
        owners = [rule for rule in book.rules.values() if rule.trial == name]
        sightings = [] if cured_by_debug else recognise_trial(first.output, book)
        if owners and not sightings and (cured_by_debug or first.status == "run-failed" or trial.action == "compile"):
            for rule in owners:
                if not rule.when or first_holding(rule.when, view) is not None:
                    yield _proved(rule, trial, first, cured_by_debug)
        elif sightings:
            rule = book.rules[sightings[0].rule]
            evidence = (_headline(first), *sightings[0].lines)
            severity = None if rule.blocks_gpu else trial.severity
            yield rule.id, RuleMatch(evidence, severity, values=sightings[0].values, trials=(name,))
        else:
            yield _unexplained(trial, first)


def _proved(rule: Rule, trial: Trial, outcome: Outcome, cured_by_debug: bool) -> tuple[str, RuleMatch]:
    if rule.forbids_release and not cured_by_debug:
        return _unexplained(trial, outcome)
    said = "; ".join(first_errors(outcome.output))
    evidence = (f"trial {trial.id} in {outcome.build_type}: {said}" + "; it is right in Debug" * cured_by_debug,)
    return rule.id, RuleMatch(
        evidence, forbids_release=cured_by_debug and rule.compares_build_types, trials=(trial.id,)
    )


def _unexplained(trial: Trial, outcome: Outcome) -> tuple[str, RuleMatch]:
    evidence = (_headline(outcome), *first_errors(outcome.output))
    if outcome.status == "timeout":
        return "tool-timeout", RuleMatch(evidence, trial.severity)
    return "trial-failed", RuleMatch(evidence, trial.severity, trials=(trial.id,))


def _headline(outcome: Outcome) -> str:
    what = {"build-failed": "does not build", "run-failed": "builds, but fails when run", "timeout": "timed out"}
    return f"trial {outcome.trial} {what[outcome.status]}:"
