"""Running a set of trials in the order that their results need."""

from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from gpudoctor.checks.values import fact_values
from gpudoctor.compile.library_links import search_variables
from gpudoctor.engine.judge import judge
from gpudoctor.model.facts import Facts, Outcome
from gpudoctor.model.options import Options
from gpudoctor.model.report import Plan
from gpudoctor.model.rule import RuleBook, Trial
from gpudoctor.plan.configure import configure
from gpudoctor.rules.conditions import applies
from gpudoctor.system.process import cores
from gpudoctor.system.workspace import Workspace
from gpudoctor.trials.run import run_trial
from gpudoctor.trials.torch import run_torch_trial


def applicable(trials: Iterable[Trial], facts: Facts) -> list[Trial]:
    """Those that can be tried with this toolchain, and whose conditions hold."""
    values = fact_values(facts)
    return [trial for trial in trials if facts.can_try(uses_nvcc=trial.uses_nvcc) and applies(trial, values)]


def run_trials(
    trials: Sequence[Trial], facts: Facts, options: Options, book: RuleBook, workspace: Workspace
) -> tuple[Outcome, ...]:
    """Run those that apply. Optimiser trials decide the build type, so a kernel's launch waits for them."""
    workspace = replace(
        workspace, environ={**workspace.environ, **search_variables(facts.linked_libraries, workspace.environ)}
    )
    trials = applicable(trials, facts)
    deciding = [trial for trial in trials if trial in book.optimiser_trials()]
    launching = [trial for trial in trials if trial.action == "launch" and trial not in deciding]
    others = [trial for trial in trials if trial not in deciding and trial not in launching]
    asked_for = configure(facts, options.preferred_build_type)

    def once(trial: Trial, plan: Plan) -> list[Outcome]:
        workspace.progress(f"Trying {trial.id}")
        if trial.built_as_by_torch:
            return [run_torch_trial(trial, plan, facts, options, workspace)]
        return run_trial(trial, plan, facts, workspace)

    def both_ways(trial: Trial) -> list[Outcome]:
        outcomes = once(trial, configure(facts, "Release"))
        if any(outcome.failed for outcome in outcomes):
            on_device = any(rule.trial == trial.id and rule.side == "device" for rule in book.rules.values())
            outcomes += once(trial, configure(facts, "Debug", device_debug=on_device))
        return outcomes

    with ThreadPoolExecutor(max(3, min(8, cores()))) as pool:
        running = {trial.id: pool.submit(both_ways, trial) for trial in deciding}
        running |= {trial.id: pool.submit(once, trial, asked_for) for trial in others}
        if launching:
            decided = [outcome for trial in deciding for outcome in running[trial.id].result()]
            # The build's own trial counts as passed for now, so that no rule predicts its result from versions.
            pending = [Outcome(trial.id, "Release", "built") for trial in launching]
            plan = judge(replace(facts, trials=(*decided, *pending)), options, book).plan or asked_for
            running |= {trial.id: pool.submit(once, trial, plan) for trial in launching}
        return tuple(outcome for trial in trials for outcome in running[trial.id].result())
