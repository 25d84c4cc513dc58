"""Remedies: which attempts count as verified, what applying one does, and how they are worded."""

import os
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from gpudoctor.checks import packages
from gpudoctor.checks.catalogue import LIBRARIES
from gpudoctor.model.facts import AppliedRemedy, Attempt, Facts, Library
from gpudoctor.model.options import Options
from gpudoctor.model.results.check import Remedy
from gpudoctor.model.rule import RemedyTemplate, Rule, RuleBook, RuleMatch
from gpudoctor.rules.conditions import FactValues, fill, holds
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


def remedies_for(rule: Rule, values: FactValues) -> Iterator[Remedy]:
    """The rule's own remedies, less those that are known not to fit, with commands for this distribution."""
    for template in rule.remedy:
        known = {key: wanted for key, wanted in template.when.items() if values.get(key)}
        text = fill(template.text, values)
        if text and holds(known, values):
            commands = ", or ".join(_commands(template, values))
            yield Remedy(f"{text}: {commands}" if commands else text)


def library_remedies(ids: Sequence[str], values: FactValues, found: Mapping[str, Library]) -> Iterator[Remedy]:
    """For a copy that is here, the way to reach it; and for the others, how to install them."""
    reachable = [name for name in ids if name in found and found[name].verified]
    if reachable:
        places = (f"{LIBRARIES[n].title} from {os.path.dirname(found[n].file) or found[n].include}" for n in reachable)
        how = f"--fix --requires {','.join(reachable)} applies it, to `run` and `env` too"
        yield Remedy(f"use {', '.join(places)}: {how}", verified=True)
    yield from map(Remedy, packages.library_remedies([name for name in ids if name not in reachable], values))


def _commands(template: RemedyTemplate, values: FactValues) -> list[str]:
    ids = values.get("os", ())
    managers = ["conda"] if "conda" in ids else []
    managers += filter(None, [packages.manager_of(ids)])
    commands = [getattr(template, manager) for manager in (*managers, "pip")]
    if wanted := fill(template.installs, values):
        return packages.commands(wanted, values)
    if not any(commands):
        commands = [template.conda]
    return [f"`{filled}`" for command in commands if (filled := fill(command, values))]
