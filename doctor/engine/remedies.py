"""Trying remedies: a rule's cure flags, and the other installed compilers."""

import functools
from collections.abc import Iterator
from dataclasses import replace

from gpudoctor.checks.values import fact_values
from gpudoctor.engine.trials import run_trials
from gpudoctor.model.facts import Attempt, Facts, Host
from gpudoctor.model.options import Options
from gpudoctor.model.rule import Rule, RuleBook
from gpudoctor.probe.host import other_compilers
from gpudoctor.rules.conditions import fill
from gpudoctor.rules.evaluate import evaluate_rules
from gpudoctor.rules.remedies import describe_attempt, is_verified, with_attempt
from gpudoctor.system.workspace import Workspace

_MOST_COMPILERS = 4


def try_remedies(facts: Facts, options: Options, book: RuleBook, workspace: Workspace) -> tuple[Attempt, ...]:
    """For each fault, the attempts up to the first cure that works, and up to the first compiler that does."""
    if facts.host.state in ("assumed", "timeout"):
        return ()
    fired = evaluate_rules(facts, options, book)

    @functools.cache
    def compilers() -> list[Host]:
        return other_compilers(facts.host, facts.toolkit, facts.request, workspace)

    def tried(candidates: list[Attempt], *, every_trial: bool = False) -> Iterator[Attempt]:
        for candidate in candidates:
            workspace.progress(f"Trying a fix: {describe_attempt(candidate)}")
            failed = fired[candidate.rule].trials
            # A cure for one header can break another, so all nvcc trials are rerun if one failed.
            through_nvcc = any(trial.uses_nvcc for trial in book.trials.values() if trial.id in failed)
            trials = [
                trial
                for trial in book.trials.values()
                # torch's is slow, and takes no remedy of another trial's.
                if trial.id in failed
                or (not trial.built_as_by_torch and (every_trial or (through_nvcc and trial.uses_nvcc)))
            ]
            outcomes = run_trials(trials, with_attempt(facts, candidate), options, book, workspace)
            yield (attempt := replace(candidate, outcomes=outcomes))
            if is_verified(attempt, facts, fired, options, book):
                return

    attempts: list[Attempt] = []
    for name, match in fired.items():
        rule = book.rules[name]
        if name in options.waivers or match.severity == "info":
            continue
        cures = list(tried(list(_cures(rule, facts)))) if match.trials else []
        attempts += cures
        # Another compiler is proven only if it meets the real nvcc.
        if rule.other_compiler and (facts.toolkit.state == "ok" or options.cpu_only) and "glibc" not in facts.assumed:
            swaps = [Attempt(name, host=host) for host in compilers()]
            hopeful = [swap for swap in swaps if name not in evaluate_rules(with_attempt(facts, swap), options, book)]
            # Behind a flag that works, another compiler is only an alternative, and not worth a second whole check.
            cured = any(is_verified(cure, facts, fired, options, book) for cure in cures)
            attempts += tried(hopeful[:_MOST_COMPILERS], every_trial=not cured)
    return tuple(attempts)


def _cures(rule: Rule, facts: Facts) -> Iterator[Attempt]:
    values = fact_values(facts)
    for cure in rule.cure:
        nvcc_flags = [fill(flag, values) for flag in cure.nvcc_flags]
        if None not in nvcc_flags:
            yield Attempt(rule.id, cure.host_flags, tuple(filter(None, nvcc_flags)))
