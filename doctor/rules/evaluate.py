"""Which rules fire on a set of facts, and why.

The invariant: every failed trial is among the `trials` of some match that is returned, and leaving a consequence out
never makes the verdict milder.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from gpudoctor.checks.values import fact_values
from gpudoctor.model.facts import Configuration, Driver, Facts, Outcome
from gpudoctor.model.options import Options
from gpudoctor.model.report import SEVERITIES, CaseResult, Severity
from gpudoctor.model.rule import Condition, FactValues, Fault, Rule, RuleBook, RuleMatch
from gpudoctor.rules.causes import causes_of
from gpudoctor.rules.conditions import describe, first_holding
from gpudoctor.rules.failed_trials import account_for, failures, trial_of
from gpudoctor.rules.miscompiles import left_to_versions, proof
from gpudoctor.rules.projects import project_faults
from gpudoctor.toolchain.versions import release

# The trial whose absence lets a rule's `untried` versions speak, unless the rule has its own.
BUILD_TRIAL = "stdlib"
_MOST_EVIDENCE = 30


def evaluate_rules(
    facts: Facts, options: Options, book: RuleBook, cases: Sequence[CaseResult] = ()
) -> dict[str, RuleMatch]:
    """One match for each rule that fires, waived or not, and one rule for each cause."""
    values = fact_values(facts)
    faults: list[Fault] = []
    for rule in book.rules.values():
        of_cases = rule.cases_function(cases) if rule.cases_function else ()
        faults += [(rule.id, match) for match in (*_from_facts(rule, facts, options, values), *of_cases)]
    faults += [
        (name, _unless_the_project_cures(match, facts)) for name, match in _from_trials(facts, options, book, values)
    ]
    fired = by_rule([*faults, *_from_project(facts, options, book)], options, book)
    return _without_consequences({name: fired[name] for name in book.rules if name in fired}, options, book)


def configuration_faults(tried: Configuration, facts: Facts, options: Options, book: RuleBook) -> dict[str, RuleMatch]:
    """What goes wrong under one of a project's sets of flags. The GPUs are judged against the whole project."""
    alone = replace(tried.in_place_of(facts), gpus=(), driver=Driver())
    fired = evaluate_rules(alone, replace(options, requires=None, require_gpu=False), book)
    return {name: match for name, match in fired.items() if match.trials or match.severity == "error"}


def severity_under_policy(match: RuleMatch, options: Options) -> Severity:
    """A ban on Release is as grave as the asked-for build type makes it: under `auto`, Debug is the answer to it."""
    if not match.forbids_release:
        return match.severity or "info"
    severities: dict[str, Severity] = {"release": "error", "auto": "warning", "debug": "info"}
    return severities[options.build_type]


def _rank(severity: Severity | None) -> int:
    return SEVERITIES.index(severity or "info")


def _without_consequences(fired: dict[str, RuleMatch], options: Options, book: RuleBook) -> dict[str, RuleMatch]:
    def accounts_for(cause: str, consequence: str) -> bool:
        if consequence not in book.rules[cause].supersedes or not options.waivers.keys().isdisjoint(
            [cause, consequence]
        ):
            return False
        cause_rank, consequence_rank = (_rank(severity_under_policy(fired[n], options)) for n in (cause, consequence))
        # The plan follows from each ban on Release, so none may be left out.
        return cause_rank <= consequence_rank and not fired[consequence].forbids_release

    cause = causes_of(fired, accounts_for)
    reported = {name: match for name, match in fired.items() if cause[name] == name}
    for name, match in fired.items():
        trials = dict.fromkeys(reported[cause[name]].trials + match.trials)
        reported[cause[name]] = replace(reported[cause[name]], trials=tuple(trials))
    return reported


def by_rule(
    faults: Iterable[Fault], options: Options, book: RuleBook, most: int = _MOST_EVIDENCE
) -> dict[str, RuleMatch]:
    """One match for all the reasons that each rule has to fire, with about `most` lines of evidence at most."""
    reasons: dict[str, list[RuleMatch]] = defaultdict(list)
    for name, match in faults:
        reasons[name].append(match)
    return {name: _merged(book.rules[name], matches, options, most) for name, matches in reasons.items()}


def _merged(rule: Rule, matches: Sequence[RuleMatch], options: Options, most: int) -> RuleMatch:
    enforced = rule.id in options.enforce
    gravest_first = sorted(matches, key=lambda match: _rank(match.severity or rule.severity))
    severity = gravest_first[0].severity or rule.severity
    if rule.blocks_gpu and options.require_gpu:
        severity = "error"
    elif enforced and severity == "info":
        severity = "warning"
    # Debug answers a ban on Release, but not a trial that fails there too.
    beyond_debug = any(m.trials and m.severity == "error" and not m.forbids_release for m in matches)
    gravest = [
        match for match in matches if (match.severity or rule.severity) == (gravest_first[0].severity or rule.severity)
    ]
    # Where it is set comes early, so that a short report keeps that.
    first, *others = matches
    lines = [*first.evidence[:1], *(line for match in others if match.location for line in match.evidence[:1])]
    evidence = tuple(dict.fromkeys([*lines, *(line for match in matches for line in match.evidence)]))
    more = len(evidence) - most
    # A release has to be from before the earliest of the changes.
    deciding = sorted(gravest_first, key=lambda match: release(match.values.get("changed_in") or "999"))
    return RuleMatch(
        evidence=(*evidence[:most], f"and {more} more") if more > 1 else evidence,
        libraries=tuple(dict.fromkeys(name for match in gravest for name in match.libraries)),
        severity=severity,
        title=gravest_first[0].title,
        remedies=tuple(dict.fromkeys(text for match in gravest for text in match.remedies)),
        values={key: value for match in reversed(deciding) for key, value in match.values.items()},
        forbids_release=not beyond_debug and (enforced or any(match.forbids_release for match in matches)),
        side=gravest_first[0].side or rule.side,
        trials=tuple(trial for match in matches for trial in match.trials),
        location=next((match.location for match in gravest_first if match.location), None),
    )


def _from_facts(rule: Rule, facts: Facts, options: Options, values: FactValues) -> Iterator[RuleMatch]:
    def because(condition: Condition, suffix: str = "") -> RuleMatch:
        seen = "; ".join(f"{key} {', '.join(values[key])} matches {wanted}" for key, wanted in condition.items())
        return RuleMatch(((seen or "the rule always applies") + suffix,), forbids_release=bool(rule.forbids_release))

    if rule.function:
        yield from rule.function(facts, options)
    if rule.pattern:
        yield from proof(rule, facts, values)
        values = left_to_versions(rule, facts, values)
    enforced = options.policy == "conservative" or rule.id in options.enforce
    if not rule.trial and (condition := first_holding(rule.when, values)) is not None:
        yield because(condition)
    elif enforced and (condition := first_holding(rule.conservative, values)) is not None:
        yield because(condition, ", and the policy is conservative")
    elif not _was_tried(rule, facts.trials) and (condition := first_holding(rule.untried, values)) is not None:
        yield because(condition, " (going by versions: nothing was tried)")
    elif not _was_tried(rule, facts.trials) and (condition := _may_hold(rule.untried, facts, values)):
        doubt = (
            f"{facts.host.name} may be a version that matches {describe(condition)}; give --assume its minor version"
        )
        yield RuleMatch((doubt,), "info" if rule.severity == "info" else "warning")


def _may_hold(conditions: Sequence[Condition], facts: Facts, values: FactValues) -> Condition | None:
    """An assumed "gcc 11" is any gcc 11."""
    host = facts.host
    if host.state != "assumed" or "." in host.version:
        return None
    return first_holding(conditions, {**values, host.family: tuple(f"{host.version}.{minor}" for minor in range(1, 6))})


def _was_tried(rule: Rule, outcomes: Sequence[Outcome]) -> bool:
    if rule.pattern:
        return False
    if rule.trial:
        # A trial that was built but not run proves nothing about what it computes.
        return any(outcome.trial == rule.trial and outcome.status != "built" for outcome in outcomes)
    return any(outcome.trial == BUILD_TRIAL for outcome in outcomes)


def _from_trials(facts: Facts, options: Options, book: RuleBook, values: FactValues) -> Iterator[tuple[str, RuleMatch]]:
    # Once common headers are an error, a lesser trial that does not build is the same fault again.
    nothing_builds: str | None = None
    patterns = {name for name, rule in book.rules.items() if rule.pattern}
    outcomes = [outcome for outcome in facts.trials if outcome.trial not in patterns]
    for failure, cured_by_debug in sorted(failures(outcomes), key=lambda pair: pair[0].trial != BUILD_TRIAL):
        did_not_build = failure.status != "run-failed" and not cured_by_debug
        if nothing_builds and did_not_build and trial_of(failure, book).severity == "warning":
            yield nothing_builds, RuleMatch((), "info", trials=(failure.trial,))
            continue
        for rule_id, match in account_for(failure, cured_by_debug, facts, book, values, options.waivers):
            yield rule_id, match
            is_error = match.severity == "error" and rule_id not in options.waivers
            if failure.trial == BUILD_TRIAL and did_not_build and is_error:
                nothing_builds = rule_id


def _unless_the_project_cures(match: RuleMatch, facts: Facts) -> RuleMatch:
    """Release is not forbidden by a trial that passes under each set of compilers and flags that the project uses."""
    if not (match.forbids_release and match.trials and facts.project and facts.project.is_wholly_tried):
        return match
    for tried, trial in itertools.product(facts.project.configurations, match.trials):
        if {outcome.status for outcome in tried.trials if outcome.trial == trial} != {"passed"}:
            return match
    evidence = (*match.evidence, "it is right with the project's own compilers and flags")
    return replace(match, evidence=evidence, severity="info", forbids_release=False)


def _from_project(facts: Facts, options: Options, book: RuleBook) -> Iterator[tuple[str, RuleMatch]]:
    if not facts.project:
        return
    for tried in facts.project.configurations:
        for name, match in configuration_faults(tried, facts, options, book).items():
            # The trials are stand-ins, and the project chose its flags: only what stops or miscompiles it counts.
            stops_it = match.severity == "error" and not tried.own_source_compiles
            if not (stops_it or match.forbids_release):
                match = replace(match, severity="info")
            if tried.host.name != facts.host.name:
                match = replace(match, evidence=(f"{tried.example} is built with {tried.host.name}:", *match.evidence))
            yield name, match
    # After those, since nvcc names only the first architecture that it lacks, and the rules name them all.
    yield from project_faults(facts.project, facts, book)
