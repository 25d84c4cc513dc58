"""The flow behind `test`: check, run under the plan, and diagnose what fails only in Release."""

import contextlib
import shlex
from collections.abc import Sequence
from dataclasses import replace

from gpudoctor.harness.runner import OUT_OF_MEMORY, Runner, chosen_gpus
from gpudoctor.harness.selection import Selection, trial_id
from gpudoctor.model.facts import Facts
from gpudoctor.model.match import RuleMatch
from gpudoctor.model.options import Options
from gpudoctor.model.results import CaseResult, Remedy, Report, Side
from gpudoctor.plan.configure import configure
from gpudoctor.rules.book import RuleBook
from gpudoctor.rules.project_rule import project_rule
from gpudoctor.system.process import cores
from gpudoctor.system.workspace import Workspace
from gpudoctor.workflows.check import examine, probe
from gpudoctor.workflows.judge import judge

RELEASE_ONLY = "release-test-failed"
# With this many cores, operators are built under the likeliest plan while the trials still run.
_CORES_TO_SPARE = 8


def run_suite(
    selection: Selection,
    options: Options,
    book: RuleBook,
    workspace: Workspace,
    flags: Sequence[str] = (),
    *,
    build_only: bool = False,
) -> Report:
    """`flags` are the command's own, for the lines that replay a failure."""
    facts = probe(options, book, workspace)
    chosen_gpus(selection, facts)
    with contextlib.closing(Runner(workspace, build_only=build_only)) as runner:
        runner.warm_up(selection, facts)
        if cores() >= _CORES_TO_SPARE and (likely := judge(facts, options, book).plan):
            runner.libraries.start((case.operator.source for case in selection.cases), likely, facts)
        report = examine(facts, options, book, workspace)
        if not (report.ok and report.plan):
            return replace(report, cases=())
        facts = report.facts
        cases = runner.run(selection, report.plan, facts)
        if report.plan.build_type == "Release" and not build_only:
            cases, side = _diagnose(cases, selection, facts, runner)
            # A user's own operator may be at fault itself, so only the bundled ones condemn the toolchain.
            if side and not selection.paths and options.build_type == "auto" and RELEASE_ONLY not in options.waivers:
                report = _fall_back(cases, side, facts, options, book)
                assert report.plan is not None
                runner.stop_workers()
                cases = runner.run(selection, report.plan, facts)
    if not build_only and all(case.status == "skipped" for case in cases):
        report = judge(
            facts, options, book, {"no-test-ran": RuleMatch(tuple(dict.fromkeys(c.detail for c in cases)), "error")}
        )
    cases = [replace(case, replay=_replay(case, selection, options, flags)) if case.bad else case for case in cases]
    return replace(report, ok=report.ok and not any(case.bad for case in cases), cases=tuple(cases))


def _name(result: CaseResult) -> str:
    return result.id.rpartition("/")[0]


def _diagnose(
    cases: list[CaseResult], selection: Selection, facts: Facts, runner: Runner
) -> tuple[list[CaseResult], Side | None]:
    """Rerun failures in Debug, then with -G as well. Returns the side whose optimiser has to go, if that helps."""
    side: Side | None = None
    for candidate, cure in (("host", "in Debug"), ("device", "in Debug with -G")):
        suspects = [c for c in cases if c.bad and not c.release_only and not c.detail.startswith(OUT_OF_MEMORY)]
        names = {_name(case) for case in suspects if candidate == "host" or (case.place == "gpu" and facts.gpus)}
        if not names:
            continue
        again = replace(
            selection,
            cases={case: places for case, places in selection.cases.items() if case.id in names},
            trials=tuple(trial for trial in selection.trials if trial_id(trial) in names),
        )
        runner.stop_workers()
        rerun = runner.run(again, configure(facts, "Debug", device_debug=candidate == "device"), facts)
        cured = {case.id for case in rerun if case.status == "passed"} & {case.id for case in suspects}
        note = f"\nRelease-only: it passes {cure}. `gpudoctor bisect` can find the flag, and whose bug it is."
        cases = [replace(c, detail=c.detail + note, release_only=True) if c.id in cured else c for c in cases]
        if cured:
            side = "device" if candidate == "device" else "host"
    return cases, side


def _fall_back(cases: list[CaseResult], side: Side, facts: Facts, options: Options, book: RuleBook) -> Report:
    failures = [case for case in cases if case.release_only]
    evidence = [f"{case.id} in Release: {case.detail.splitlines()[0]}" for case in failures[:3]]
    evidence += [f"and {len(failures) - 3} more"] * (len(failures) > 3)
    hit = RuleMatch(tuple(evidence), "warning", values={"side": side}, forbids_release=True)
    report = judge(facts, options, book, {RELEASE_ONLY: hit})
    title = f"The {failures[0].operator} test fails in Release with this toolchain"
    lasting = Remedy(
        "to make the fallback last, put this rule in gpudoctor.toml:",
        snippet=project_rule("project-release-only-failure", title, side, facts),
    )
    findings = (replace(f, remedies=(*f.remedies, lasting)) if f.id == RELEASE_ONLY else f for f in report.findings)
    return replace(report, findings=tuple(findings))


def _replay(case: CaseResult, selection: Selection, options: Options, flags: Sequence[str]) -> str:
    full = any(declared.id == _name(case) and declared.suite == "full" for declared in selection.cases)
    words = ["gpudoctor", "test", *map(str, selection.paths), "-k", _name(case), f"--seed={selection.seed}"]
    words += ["--suite=full"] * full + ["--cpu-only"] * options.cpu_only
    words += [f"--device={'all' if selection.device is None else selection.device}"] * (selection.device != 0)
    return shlex.join([*words, *flags])
