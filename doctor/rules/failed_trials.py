"""Finding the rule that accounts for each failed trial."""

from collections.abc import Container, Iterator, Sequence
from dataclasses import replace

from gpudoctor.logs.recognise import find_in_output
from gpudoctor.model.facts import Facts, Outcome
from gpudoctor.model.report import Severity
from gpudoctor.model.rule import FactValues, Rule, RuleBook, RuleMatch, Trial
from gpudoctor.model.text import first_errors
from gpudoctor.rules.causes import root_cause_first
from gpudoctor.rules.conditions import first_holding
from gpudoctor.rules.output import named_faults

UNEXPLAINED = "trial-failed"
_LIBRARY_MISSING = "cuda-library-missing"
_WHAT_HAPPENED = {"build-failed": "does not build", "run-failed": "builds, but fails when run", "timeout": "timed out"}


def failures(outcomes: Sequence[Outcome]) -> Iterator[tuple[Outcome, bool]]:
    """The first failure of each trial on each device, and whether Debug cured it."""
    first: dict[tuple[str, int | None], Outcome] = {}
    for outcome in outcomes:
        if outcome.failed:
            first.setdefault((outcome.trial, outcome.device), outcome)
    for failure in first.values():
        in_debug = [
            outcome
            for outcome in outcomes
            if (outcome.trial, outcome.build_type) == (failure.trial, "Debug")
            # A build that fails has no device.
            and (outcome.device == failure.device or None in (outcome.device, failure.device))
        ]
        yield failure, bool(in_debug) and not any(outcome.failed for outcome in in_debug)


def account_for(
    failure: Outcome, cured_by_debug: bool, facts: Facts, book: RuleBook, values: FactValues, waived: Container[str]
) -> list[tuple[str, RuleMatch]]:
    """The rules that a failure fires. There is always one: `trial-failed` takes what no other claims."""
    trial = trial_of(failure, book)
    # A program that was meant to run and does not even build has proved nothing.
    has_proved = cured_by_debug or failure.status == "run-failed" or trial.action == "compile"
    owners = [
        rule
        for rule in book.rules.values()
        if has_proved and rule.trial == trial.id and (not rule.when or first_holding(rule.when, values) is not None)
    ]
    in_output = [] if cured_by_debug else find_in_output(failure.output, book.rules.values(), in_trial=True)
    # A phrase of a waived rule takes the failure only if nothing else would.
    in_output = [match for match in in_output if match.rule not in waived] or ([] if owners else in_output)
    named = [] if in_output or failure.status != "build-failed" else named_faults(failure.output, facts)
    if missing := [match for _, rule, match in named if rule == _LIBRARY_MISSING and rule not in waived]:
        evidence = (_headline(failure), *missing[0].evidence)
        return [(_LIBRARY_MISSING, replace(missing[0], evidence=evidence, severity=trial.severity, trials=(trial.id,)))]
    if not in_output:
        return [_proved(rule, trial, failure, cured_by_debug) for rule in owners] or [_unexplained(trial, failure)]
    cause = root_cause_first(in_output, book)[0]
    severity: Severity | None = "error" if any(rule.severity == "error" for rule in owners) else trial.severity
    # A CUDA program that finds no usable GPU says nothing against the toolchain.
    if trial.uses_nvcc and book.rules[cause.rule].blocks_gpu:
        severity = None
    return [
        (cause.rule, RuleMatch((_headline(failure), *cause.lines), severity, values=cause.values, trials=(trial.id,)))
    ]


def trial_of(outcome: Outcome, book: RuleBook) -> Trial:
    """The trial behind an outcome. A saved report may hold another project's."""
    return book.trials.get(outcome.trial) or Trial(outcome.trial, "")


def _proved(rule: Rule, trial: Trial, outcome: Outcome, cured_by_debug: bool) -> tuple[str, RuleMatch]:
    if rule.forbids_release and not cured_by_debug:
        return _unexplained(trial, outcome)
    evidence = f"trial {trial.id} in {outcome.build_type}: {'; '.join(first_errors(outcome.output))}"
    if cured_by_debug:
        evidence += "; it is right in Debug"
    forbids_release = cured_by_debug and rule.compares_build_types
    return rule.id, RuleMatch((evidence,), forbids_release=forbids_release, trials=(trial.id,))


def _unexplained(trial: Trial, outcome: Outcome) -> tuple[str, RuleMatch]:
    evidence = (_headline(outcome), *first_errors(outcome.output))
    rule_id = "tool-timeout" if outcome.status == "timeout" else UNEXPLAINED
    return rule_id, RuleMatch(evidence, trial.severity, trials=(trial.id,))


def _headline(outcome: Outcome) -> str:
    return f"trial {outcome.trial} {_WHAT_HAPPENED[outcome.status]}:"
