"""Remedies that were tried: which attempts count as verified, and what applying one does."""

import shlex
from collections.abc import Mapping
from dataclasses import replace

from gpudoctor.model.facts import AppliedRemedy, Attempt, Facts
from gpudoctor.model.options import Options
from gpudoctor.model.rule import RuleBook, RuleMatch
from gpudoctor.rules.evaluate import evaluate_rules
from gpudoctor.rules.failed_trials import UNEXPLAINED


def with_attempt(facts: Facts, attempt: Attempt, problem: str = "") -> Facts:
    """The facts as they are once the remedy is part of the configuration."""
    rerun = {outcome.trial for outcome in attempt.outcomes}
    kept = () if attempt.host else tuple(outcome for outcome in facts.trials if outcome.trial not in rerun)
    return replace(
        facts,
        host=attempt.host or facts.host,
        trials=kept + attempt.outcomes,
        attempts=() if attempt.host else tuple(other for other in facts.attempts if other.rule != attempt.rule),
        fixes=(*facts.fixes, AppliedRemedy(problem, attempt)),
    )


def is_verified(
    attempt: Attempt, facts: Facts, before: Mapping[str, RuleMatch], options: Options, book: RuleBook
) -> bool:
    """The fault is gone, and no other has taken its place."""
    if attempt.rule not in before or not attempt.outcomes:
        return False
    cured = with_attempt(facts, attempt)
    if cured.project:
        # These were tried without the remedy. --fix tries them again with it.
        cured = replace(cured, project=replace(cured.project, configurations=()))
    after = evaluate_rules(cured, options, book)
    failing = {outcome.trial for outcome in attempt.outcomes if outcome.failed}
    # A cure can uncover a lesser fault that the first one hid, but the trial that raised the rule must pass.
    if attempt.rule in after or failing.intersection(before[attempt.rule].trials[:1]):
        return False
    return all(name in before for name, match in after.items() if match.severity == "error" or name == UNEXPLAINED)


def describe_attempt(attempt: Attempt) -> str:
    """What a user would do to apply it."""
    if attempt.host:
        return f"use {attempt.host.name}: --host-compiler {shlex.quote(attempt.host.path)}"
    return f"add {shlex.join(attempt.host_flags + attempt.nvcc_flags)}"
