"""The flow behind `test`: check, run under the plan, and diagnose what fails only in Release."""

import contextlib
import shlex
from collections.abc import Sequence
from dataclasses import replace

from gpudoctor.checks.values import fact_values
from gpudoctor.commands.test.sanitize import find_sanitizers, sanitized
from gpudoctor.engine.check import examine, probe
from gpudoctor.engine.judge import judge
from gpudoctor.harness.runner import Runner, chosen_gpus
from gpudoctor.harness.selection import Selection, trial_id
from gpudoctor.model.facts import Facts
from gpudoctor.model.options import Options
from gpudoctor.model.report import CaseResult, Remedy, Report, Side
from gpudoctor.model.rule import RuleBook
from gpudoctor.plan.configure import configure
from gpudoctor.rules.conditions import applies
from gpudoctor.rules.findings import make_findings
from gpudoctor.rules.snippet import project_rule
from gpudoctor.system.process import cores
from gpudoctor.system.workspace import Workspace

RELEASE_ONLY = "release-test-failed"
# With this many cores, operators are built under the likeliest plan while the trials still run.
_CORES_TO_SPARE = 8
_DEBUG_BUILDS: dict[Side, str] = {"host": "in Debug", "device": "in Debug with -G"}


def run_suite(
    selection: Selection,
    options: Options,
    book: RuleBook,
    workspace: Workspace,
    flags: Sequence[str] = (),
    *,
    build_only: bool = False,
    sanitize: bool = False,
) -> Report:
    """`flags` are the command's own, for the lines that replay a failure."""
    facts = probe(options, book, workspace)
    chosen_gpus(selection, facts)
    with contextlib.closing(Runner(workspace, build_only=build_only)) as runner:
        runner.warm_up(selection, facts)
        if cores() >= _CORES_TO_SPARE and (likely := judge(facts, options, book).plan):
            runner.libraries.start((case.operator.source for case in selection.cases), likely, facts)
            runner.start_cpu_workers()
        report = examine(facts, options, book, workspace)
        if not (report.ok and report.plan):
            return replace(report, cases=())
        facts = report.facts
        sanitizers, missing = find_sanitizers(selection, report.plan, facts, workspace) if sanitize else ([], [])
        if findings := make_findings(missing, {}, options, book).findings:
            return replace(report, ok=False, findings=(*findings, *report.findings), cases=())
        values = fact_values(facts)
        selection = replace(selection, idle_trials=tuple(t.id for t in selection.trials if not applies(t, values)))
        cases = runner.run(selection, report.plan, facts)
        if report.plan.build_type == "Release" and not build_only:
            cases = _diagnose(cases, selection, facts, runner)
            # A user's own operator may be at fault itself, so only the bundled ones condemn the toolchain.
            may_fall_back = not selection.paths and options.build_type == "auto" and RELEASE_ONLY not in options.waivers
            if may_fall_back and any(case.release_only for case in cases):
                report = _fall_back(cases, facts, options, book)
                assert report.plan is not None
                runner.stop_workers()
                cases = runner.run(selection, report.plan, facts)
        assert report.plan is not None
        cases = sanitized(cases, sanitizers, selection, report.plan, facts, runner)
    if not build_only and all(case.status == "skipped" for case in cases):
        report = judge(facts, options, book, cases)
    in_full_suite = {case.id for case in selection.cases if case.suite == "full"}
    cases = [
        replace(case, replay=_replay(case, case.case in in_full_suite, selection, options, flags)) if case.bad else case
        for case in cases
    ]
    return replace(report, ok=report.ok and not any(case.bad for case in cases), cases=tuple(cases))


def _diagnose(cases: list[CaseResult], selection: Selection, facts: Facts, runner: Runner) -> list[CaseResult]:
    """Run the failures again in Debug, then with -G as well, and mark those that pass."""
    for side, where in _DEBUG_BUILDS.items():
        suspects = [case for case in cases if case.bad and not case.release_only and not case.out_of_memory]
        names = {case.case for case in suspects if side == "host" or (case.place == "gpu" and facts.gpus)}
        if not names:
            continue
        again = replace(
            selection,
            cases={case: places for case, places in selection.cases.items() if case.id in names},
            trials=tuple(trial for trial in selection.trials if trial_id(trial) in names),
        )
        runner.stop_workers()
        rerun = runner.run(again, configure(facts, "Debug", device_debug=side == "device"), facts)
        cured = {case.id for case in rerun if case.status == "passed"} & {case.id for case in suspects}
        note = f"\nRelease-only: it passes {where}. `gpudoctor bisect` can find the flag, and whose bug it is."
        cases = [
            replace(case, detail=case.detail + note, release_only=True, side=side) if case.id in cured else case
            for case in cases
        ]
    return cases


def _fall_back(cases: list[CaseResult], facts: Facts, options: Options, book: RuleBook) -> Report:
    failures = [case for case in cases if case.release_only]
    side: Side = "device" if any(case.side == "device" for case in failures) else "host"
    title = f"The {failures[0].operator} test fails in Release with this toolchain"
    lasting = Remedy(
        "to make the fallback last, put this rule in gpudoctor.toml:",
        snippet=project_rule("project-release-only-failure", title, side, facts),
    )
    report = judge(facts, options, book, cases)
    findings = (replace(f, remedies=(*f.remedies, lasting)) if f.id == RELEASE_ONLY else f for f in report.findings)
    return replace(report, findings=tuple(findings))


def _replay(case: CaseResult, in_full_suite: bool, selection: Selection, options: Options, flags: Sequence[str]) -> str:
    words = ["gpudoctor", "test", *map(str, selection.paths), "-k", case.case, f"--seed={selection.seed}"]
    if in_full_suite:
        words.append("--suite=full")
    if case.sanitizers:
        words.append("--sanitize")
    if options.cpu_only:
        words.append("--cpu-only")
    if selection.device != 0:
        words.append(f"--device={'all' if selection.device is None else selection.device}")
    return shlex.join([*words, *flags])
