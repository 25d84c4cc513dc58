"""The flow behind `check`, which every other command starts from: probe, try, judge."""

import functools
import os
from collections.abc import Callable
from dataclasses import replace

from gpudoctor.checks.catalogue import required
from gpudoctor.engine.judge import judge
from gpudoctor.engine.libraries import reach_libraries
from gpudoctor.engine.packages import with_package_index
from gpudoctor.engine.patterns import with_precautions
from gpudoctor.engine.round import run_round
from gpudoctor.model.facts import Facts, Host, Request, Toolkit
from gpudoctor.model.options import Options
from gpudoctor.model.report import Report
from gpudoctor.model.rule import RuleBook
from gpudoctor.model.secrets import masked_data
from gpudoctor.probe.machine import probe_machine
from gpudoctor.probe.request import with_options
from gpudoctor.probe.system import probe_system
from gpudoctor.rules import assume
from gpudoctor.rules.evaluate import evaluate_rules
from gpudoctor.rules.remedies import is_verified, with_attempt
from gpudoctor.system.deadline import Deadline
from gpudoctor.system.workspace import Workspace
from gpudoctor.toolchain.requested import host_flags


def probe(options: Options, book: RuleBook, workspace: Workspace) -> Facts:
    """The facts that need no trial, with the assumptions in place."""
    workspace.progress("Probing the toolchain")
    facts = assume.apply(probe_machine(options, workspace), options.assume, book)
    facts = replace(facts, request=with_own_cures(facts.request, book))
    workspace.deadline.facts = facts
    return reach_libraries(required(options), facts, options, workspace)


def with_own_cures(request: Request, book: RuleBook) -> Request:
    """A cure among the user's flags for C++ or for nvcc counts for both."""
    binding = (cure for rule in book.rules.values() if not rule.pattern for cure in rule.cure)
    known = {flag for cure in binding for flag in cure.host_flags}
    return replace(request, cures=tuple(dict.fromkeys(flag for flag in host_flags(request).flags if flag in known)))


def examine(facts: Facts, options: Options, book: RuleBook, workspace: Workspace) -> Report:
    """Run the trials, try remedies for what fails, and judge."""
    while True:
        report = conclude(try_and_fix(facts, options, book, workspace).facts, options, book, workspace)
        # A trial may have lacked a library that --fix has now made reachable.
        if report.facts.linked_libraries == facts.linked_libraries:
            return report
        facts = replace(facts, libraries=report.facts.libraries)


def try_and_fix(facts: Facts, options: Options, book: RuleBook, workspace: Workspace) -> Report:
    """The trials, and the remedies that are flags or compilers."""
    tried = functools.partial(run_round, options=options, book=book, workspace=workspace)
    report = _judge_and_fix(tried(facts), options, book, tried)
    workspace.deadline.facts = report.facts
    # Last, since a remedy may have changed the compiler.
    if options.fix and report.plan and report.plan.build_type == "Release":
        return judge(with_precautions(report.facts, options, book, workspace), options, book)
    return report


def conclude(facts: Facts, options: Options, book: RuleBook, workspace: Workspace) -> Report:
    """The verdict, once the remedies that are libraries or packages have been looked into."""
    report = judge(facts, options, book)
    faults = [(finding.id, finding.libraries) for finding in report.findings if finding.severity != "info"]
    informed = reach_libraries([name for _, names in faults for name in names], facts, options, workspace)
    informed = with_package_index(faults, informed, book, workspace)
    return report if informed == facts else judge(informed, options, book)


def cut_short(deadline: Deadline, options: Options, book: RuleBook) -> Report:
    """The verdict on a run that the deadline ends. No tool is blamed for what it had no time to do."""
    facts = deadline.facts or Facts(probe_system(os.environ), Toolkit(), Host())
    stage = f"after {deadline.seconds:g} s, it had come to this: {deadline.stage}"
    return judge(replace(facts, cut_short=stage), options, book)


def rejudge(saved: Facts, options: Options, book: RuleBook) -> Report:
    """Judge saved facts, running nothing. What was tried under other settings no longer counts."""
    asked, request = masked_data(with_options(Request(), options, {})), masked_data(saved.request)
    if asked.archs:
        request = replace(request, archs=asked.archs, archs_from=asked.archs_from, archs_chosen=True)
    if asked.std is not None:
        request = replace(request, std=asked.std, gnu_dialect=asked.gnu_dialect)
    if options.flags:
        request = replace(request, flags=asked.flags, response_files=request.response_files | asked.response_files)
    if (request.archs, request.std, request.flags) != (saved.request.archs, saved.request.std, saved.request.flags):
        same_on_host = (request.std, request.flags) == (saved.request.std, saved.request.flags)
        on_host = {name for name, trial in book.trials.items() if same_on_host and not trial.uses_nvcc}
        on_host |= {rule.id for rule in book.with_patterns("host") if same_on_host}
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
