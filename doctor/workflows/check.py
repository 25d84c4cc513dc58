"""The flow behind `check`, which every other command starts from: probe, try, judge."""

from collections.abc import Callable
from dataclasses import replace

from gpudoctor.model.facts import Facts
from gpudoctor.model.options import Options, make_request
from gpudoctor.model.results import Report
from gpudoctor.probe.machine import probe_machine
from gpudoctor.rules import assume
from gpudoctor.rules.book import RuleBook
from gpudoctor.rules.evaluate import evaluate_rules
from gpudoctor.rules.remedies import is_verified, with_attempt
from gpudoctor.system.workspace import Workspace
from gpudoctor.toolchain import flags
from gpudoctor.workflows.judge import judge
from gpudoctor.workflows.remedies import try_remedies
from gpudoctor.workflows.trials import run_trials


def probe(options: Options, book: RuleBook, workspace: Workspace) -> Facts:
    workspace.progress("Probing the toolchain")
    facts = assume.apply(probe_machine(options, workspace), options.assume, book)
    given = (*facts.request.cxxflags, *flags.host_part(facts.request.nvcc_flags))
    known = {flag for rule in book.rules.values() for cure in rule.cure for flag in cure.host_flags}
    return replace(facts, request=replace(facts.request, cures=tuple(dict.fromkeys(f for f in given if f in known))))


def examine(facts: Facts, options: Options, book: RuleBook, workspace: Workspace) -> Report:
    def try_everything(facts: Facts) -> Facts:
        facts = replace(facts, trials=run_trials(list(book.trials.values()), facts, options, book, workspace))
        return replace(facts, attempts=try_remedies(facts, options, book, workspace))

    return _judge_and_fix(try_everything(facts), options, book, try_everything)


def rejudge(saved: Facts, options: Options, book: RuleBook) -> Report:
    """Judge saved facts, running nothing. What was tried under other settings no longer counts."""
    asked, request = make_request(options, {}), saved.request
    if options.arch:
        request = replace(request, archs=asked.archs, archs_from=asked.archs_from)
    if options.std:
        request = replace(request, std=asked.std)
    if options.flags:
        request = replace(request, flags=asked.flags)
    if replace(request, archs_from="") != replace(saved.request, archs_from=""):
        same_on_host = (request.std, request.flags) == (saved.request.std, saved.request.flags)
        on_host = {name for name, trial in book.trials.items() if same_on_host and not trial.uses_nvcc}
        saved = replace(saved, request=request, trials=tuple(o for o in saved.trials if o.trial in on_host))
        saved = replace(saved, attempts=tuple(a for a in saved.attempts if {o.trial for o in a.outcomes} <= on_host))
    return _judge_and_fix(assume.apply(saved, options.assume, book), options, book, lambda facts: facts)


def _judge_and_fix(facts: Facts, options: Options, book: RuleBook, retry: Callable[[Facts], Facts]) -> Report:
    """Apply verified remedies one at a time: curing one fault can uncover the next."""
    while True:
        report = judge(facts, options, book)
        if not options.fix:
            return report
        fired, done = evaluate_rules(facts, options, book), {fix.attempt.rule for fix in facts.fixes}
        remedies = (
            (attempt, finding.title)
            for finding in report.findings
            for attempt in facts.attempts
            if attempt.rule == finding.id
            and finding.id not in done
            and is_verified(attempt, facts, fired, options, book)
        )
        if (remedy := next(remedies, None)) is None:
            return report
        facts = retry(with_attempt(facts, *remedy))
