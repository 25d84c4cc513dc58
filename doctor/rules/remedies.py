"""Remedies: which attempts count as verified, what applying one does, and how they are worded."""

import shlex
from collections.abc import Mapping
from dataclasses import replace

from gpudoctor.model.facts import AppliedRemedy, Attempt, Facts
from gpudoctor.model.match import RuleMatch
from gpudoctor.model.options import Options
from gpudoctor.model.results import Remedy
from gpudoctor.rules.book import RemedyTemplate, Rule, RuleBook
from gpudoctor.rules.conditions import FactValues, fill, holds
from gpudoctor.rules.evaluate import evaluate_rules

_PACKAGE_MANAGERS = {"debian": "apt", "ubuntu": "apt", "fedora": "dnf", "rhel": "dnf", "arch": "pacman"}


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
    after = evaluate_rules(with_attempt(facts, attempt), options, book)
    failing = {outcome.trial for outcome in attempt.outcomes if outcome.failed}
    # A cure can uncover a lesser fault that the first one hid, but the trial that raised the rule must pass.
    return (
        attempt.rule not in after
        and not failing.intersection(before[attempt.rule].trials[:1])
        and all(name in before for name, hit in after.items() if hit.severity == "error" or name == "trial-failed")
    )


def describe_attempt(attempt: Attempt) -> str:
    if attempt.host:
        return f"use {attempt.host.name}: --host-compiler {shlex.quote(attempt.host.path)}"
    return f"add {shlex.join(attempt.host_flags + attempt.nvcc_flags)}"


def remedies_for(rule: Rule, view: FactValues) -> list[Remedy]:
    """The rule's own remedies, less those that are known not to fit, with commands for this distribution."""
    fitting = (a for a in rule.remedy if holds({key: value for key, value in a.when.items() if view.get(key)}, view))
    texts = ((fill(advice.text, view), _commands(advice, view)) for advice in fitting)
    return [Remedy(text + (f": {', or '.join(commands)}" if commands else "")) for text, commands in texts if text]


def _commands(advice: RemedyTemplate, view: FactValues) -> list[str]:
    ids = view.get("os", ())
    native = [_PACKAGE_MANAGERS[name] for name in ids if name in _PACKAGE_MANAGERS][:1]
    commands = [getattr(advice, manager) for manager in (*["conda"] * ("conda" in ids), *native, "pip")]
    if not any(commands):
        commands = [advice.conda]
    return [f"`{filled}`" for command in commands if (filled := fill(command, view))]
