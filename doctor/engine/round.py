"""One round of trying a toolchain: its trials, the patterns, and the remedies for what fails."""

import functools
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from gpudoctor.engine.patterns import beside_patterns
from gpudoctor.engine.remedies import try_remedies
from gpudoctor.engine.trials import applicable, run_trials
from gpudoctor.model.facts import Facts, Outcome
from gpudoctor.model.options import Options
from gpudoctor.model.rule import RuleBook
from gpudoctor.system.workspace import Workspace


def run_round(facts: Facts, options: Options, book: RuleBook, workspace: Workspace) -> Facts:
    """The facts with their outcomes and attempts.

    The trials that only parse end last, and nearly always pass. So remedies are tried meanwhile as if they had passed,
    and are tried again if they have not.
    """
    trials = applicable(book.trials.values(), facts)
    parsing = [trial for trial in trials if trial.action == "compile" and trial not in book.optimiser_trials()]
    others = [trial for trial in trials if trial not in parsing]
    places = {trial.id: place for place, trial in enumerate(trials)}

    def with_remedies(outcomes: Sequence[Outcome]) -> Facts:
        in_order = sorted(outcomes, key=lambda outcome: places.get(outcome.trial, len(places)))
        tried = replace(facts, trials=tuple(in_order))
        return replace(tried, attempts=try_remedies(tried, options, book, workspace))

    with ThreadPoolExecutor(1) as pool:
        parsed = pool.submit(run_trials, parsing, facts, options, book, workspace)
        run_others = functools.partial(run_trials, others, facts, options, book, workspace)
        early = beside_patterns(run_others, facts, book, workspace)
        through_nvcc = {trial.id for trial in others if trial.uses_nvcc}
        nvcc_works = not any(outcome.failed and outcome.trial in through_nvcc for outcome in early)
        if parsing and nvcc_works and not parsed.done():
            hoped = tuple(Outcome(trial.id, options.preferred_build_type, "passed") for trial in parsing)
            if_all_pass = with_remedies((*early, *hoped))
            workspace.progress(f"Trying {', '.join(trial.id for trial in parsing)}")
            if parsed.result() == hoped:
                return if_all_pass
        return with_remedies((*early, *parsed.result()))
