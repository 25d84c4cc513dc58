"""Proving rare miscompiles beside the other trials, and curing those of the host."""

import functools
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from gpudoctor.checks.values import fact_values
from gpudoctor.engine.trials import run_trials
from gpudoctor.model.facts import Attempt, Facts, Outcome
from gpudoctor.model.options import Options
from gpudoctor.model.rule import RuleBook
from gpudoctor.rules.conditions import fill
from gpudoctor.rules.remedies import with_attempt
from gpudoctor.system.workspace import Workspace
from gpudoctor.trials.patterns import try_host_patterns


def beside_patterns(
    run_others: Callable[[], tuple[Outcome, ...]], facts: Facts, book: RuleBook, workspace: Workspace
) -> tuple[Outcome, ...]:
    """The outcomes of the other trials, and then those of the patterns."""

    def without_the_launcher() -> tuple[Outcome, ...]:
        with ThreadPoolExecutor(1) as pool:
            others = pool.submit(run_others)
            on_host = try_host_patterns(book.with_patterns("host"), facts, workspace)
            return (*others.result(), *on_host)

    if not (facts.can_launch and (facts.can_try(uses_nvcc=True) or facts.jit_compilers)):
        return without_the_launcher()
    # A machine with no GPU does not pay for these at start-up.
    from gpudoctor.trials.device_patterns import try_device_patterns
    from gpudoctor.trials.launcher import takes_one_context

    on_device = functools.partial(try_device_patterns, book.with_patterns("device"), facts, workspace)
    if takes_one_context(facts, workspace):
        return (*without_the_launcher(), *on_device())
    with ThreadPoolExecutor(1) as pool:
        # It goes first, since making and ending its context is the longest part of a warm check.
        launched = pool.submit(on_device)
        return (*without_the_launcher(), *launched.result())


def with_precautions(facts: Facts, options: Options, book: RuleBook, workspace: Workspace) -> Facts:
    """The facts with the cures of the proved host patterns applied, as far as they work and break no other trial.

    They are tried together, and without nvcc: one whole check for each would take longer than the rest of the run.
    """
    rules, failing = book.with_patterns("host"), {outcome.trial for outcome in facts.trials if outcome.failed}
    cheap = [rule for rule in rules if rule.cure and not rule.cure[0].is_costly]
    curable = [rule for rule in cheap if rule.id in failing and rule.id not in options.waivers]
    guards = [trial for trial in book.optimiser_trials() if not trial.uses_nvcc]
    while curable:
        cured = facts
        for rule in curable:
            attempt = Attempt(rule.id, rule.cure[0].host_flags, is_precaution=True)
            cured = with_attempt(cured, attempt, fill(rule.title, fact_values(facts)) or "")
        outcomes = (*run_trials(guards, cured, options, book, workspace), *try_host_patterns(rules, cured, workspace))
        if any(outcome.failed and outcome.trial not in failing for outcome in outcomes):
            break
        passing = {outcome.trial for outcome in outcomes if outcome.status == "passed"}
        if all(rule.id in passing for rule in curable):
            rerun = {outcome.trial for outcome in outcomes}
            return replace(cured, trials=(*(o for o in facts.trials if o.trial not in rerun), *outcomes))
        curable = [rule for rule in curable if rule.id in passing]
    return facts
