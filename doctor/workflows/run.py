"""The flow behind `run`: start the build, answer each of its compilers and build tools, and judge what was seen."""

import contextlib
import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from gpudoctor.model.facts import Facts, FailedCall, WatchedBuild
from gpudoctor.model.options import Options
from gpudoctor.model.results.check import Finding, Plan, Report
from gpudoctor.model.results.run import BuildReport
from gpudoctor.model.rule import RuleBook, RuleMatch
from gpudoctor.model.text import printable
from gpudoctor.plan.edits import edit_call
from gpudoctor.rules.evaluate import merge_matches
from gpudoctor.rules.findings import make_finding
from gpudoctor.rules.output import faults_in
from gpudoctor.rules.values import fact_values
from gpudoctor.system.foreground import holding_signals, run_in_foreground
from gpudoctor.system.workspace import Workspace
from gpudoctor.toolchain.call import LAUNCHERS
from gpudoctor.watch import keeping
from gpudoctor.watch.calls import SeenCall, recognise
from gpudoctor.watch.folders import BuildFolders, asks_for_release, build_folder_of, cmake_cache
from gpudoctor.watch.interposer import CannotWatchError, build_interposer, loading_variables, unloading_variables
from gpudoctor.watch.record import Record
from gpudoctor.watch.server import Answer, Process, serving
from gpudoctor.watch.tally import Tally, changes
from gpudoctor.watch.variables import plan_variables, run_variables
from gpudoctor.workflows.compilers import Compilers, ReleaseRefusedError
from gpudoctor.workflows.judge import judge
from gpudoctor.workflows.libraries import reach_libraries
from gpudoctor.workflows.packages import with_package_index

_BUILD_TOOLS = ("cmake", "meson", "make", "gmake", "ninja", "ninja-build")
# As CMake, Meson and scikit-build-core take it, wherever in the command it stands.
_RELEASE_REQUEST = (
    r"(?i)(CMAKE_BUILD_TYPE(:\w+)?=|cmake\.build-type=|(--|-D)buildtype[= ])[\"']?"
    r"(release|relwithdebinfo|minsizerel|debugoptimized|minsize)\b"
)


class _Watcher:
    """Answers the processes of one build."""

    def __init__(
        self,
        command: Sequence[str],
        report: Report,
        compilers: Compilers,
        library: Path,
        record: Record | None,
        workspace: Workspace,
        warn: Callable[[str], None],
    ) -> None:
        self._command, self._report, self._compilers, self._library = command, report, compilers, library
        self._record, self._users_environ = record, workspace.environ
        self._for_cmake = keeping.write_cmake_scripts(
            compilers.planned, report.facts.host.family, workspace.new_folder()
        )
        self.folders = BuildFolders(compilers.edits_for_folder)
        self.tally = Tally(report.facts, warn)
        self.refusals: list[str] = []
        self.debug_folder = ""
        self.cxx: str | None = None

    def answer(self, process: Process) -> Answer:
        """Never raises: a fault of ours must not stop the build, nor pass unnoticed."""
        try:
            if os.path.basename(process.path) in _BUILD_TOOLS:
                return self._answer_tool(process)
            seen = recognise(process)
            if seen:
                return self._answer_call(seen)
            # As in `sccache --start-server`: a daemon would outlive the library.
            is_launcher = os.path.basename(process.path) in LAUNCHERS and "--start-server" in process.arguments
            return Answer("pass", unloading_variables(self._library, process.environ) if is_launcher else {})
        except ReleaseRefusedError as error:
            return self._refuse(f"{error}; use --build-type auto, or --fix")
        except Exception as error:
            self.tally.escaped(f"{process.path} ran unedited, after a fault in gpudoctor: {error!r}")
            return Answer()

    def _refuse(self, reason: str) -> Answer:
        if reason not in self.refusals:
            self.refusals.append(reason)
        return Answer("refuse")

    def _answer_tool(self, process: Process) -> Answer:
        tool, planned = os.path.basename(process.path), self._compilers.planned
        if folder := build_folder_of(process):
            if objection := self.folders.objection(folder, process):
                return self._refuse(f"{objection}. Delete {folder}, or clean it, and build it under `gpudoctor run`")
            # A script or pip that passes --config does so out of habit, and its calls are edited like any other.
            if planned.debug and asks_for_release(process, folder) and "--config" in " ".join(self._command):
                return self._refuse(_release_refusal("an optimised --config", self._report))
            if "--build" in process.arguments and cmake_cache(folder).get("CMAKE_BUILD_TYPE") == "Debug":
                self.debug_folder = str(folder)
        if tool == "cmake":
            keeping.forget_kept_flags()
            # A folder that keeps an earlier plan gets this one, even if it is empty.
            keeps_another = folder is not None and keeping.kept_by_cmake(folder) is not None
            if keeps_another or keeping.has_anything_to_keep(planned):
                return keeping.answer_cmake(process, self._for_cmake)
        return keeping.answer_meson(process, planned, self.cxx, self._users_environ) if tool == "meson" else Answer()

    def _answer_call(self, seen: SeenCall) -> Answer:
        edits = self._compilers.planned if seen.call.stage == "query" else self._compilers.edits_for(seen)
        own = keeping.without_kept_flags(seen.call, seen.process.directory, self._compilers.planned)
        edited = edit_call(own, edits)
        self.tally.count(seen, own, edited, edits)

        def on_end(code: int | None, errors: str) -> None:
            if code == 0:
                self.tally.succeeded(seen)
            if not (code or self._record):
                return
            added, removed = changes(own, edited)
            file = next(iter(seen.sources), None)
            if code:
                name = file or edited.last("-o") or edited.program
                self.tally.failed(seen, FailedCall(name, printable(errors), tuple(added), tuple(removed)))
            if self._record:
                call = {"directory": seen.process.directory, "arguments": edited.command, "file": file}
                details = {"stage": edited.stage, "probe": seen.is_probe, "exit": code}
                self._record.add({**call, "added": added, "removed": removed, **details})

        return seen.answer(edited, self._library, on_end)


def run_build(
    command: Sequence[str],
    report: Report,
    options: Options,
    book: RuleBook,
    workspace: Workspace,
    *,
    environ: Mapping[str, str],
    watch: bool,
    record: Record | None,
    warn: Callable[[str], None],
) -> BuildReport:
    """Run the command under the plan of a report that is ok."""
    plan, facts = report.plan, report.facts
    assert plan is not None
    if plan.build_type == "Debug" and (request := re.search(_RELEASE_REQUEST, " ".join(command))):
        return BuildReport(None, refusals=(_release_refusal(request[0], report),))
    try:
        if not watch:
            raise CannotWatchError("--no-watch was given")
        library = build_interposer(facts, workspace)
    except CannotWatchError as error:
        build = WatchedBuild(unwatched=str(error))
        with holding_signals() as blocked:
            code = run_in_foreground(command, {**environ, **plan_variables(plan, facts, environ)}, blocked, warn)
        return BuildReport(code, build, _new_findings(build, report, options, book))

    compilers, folder = Compilers(report, options, book, workspace), workspace.new_folder()
    watcher = _Watcher(command, report, compilers, library, record, workspace, warn)
    build_environ = run_variables(plan, facts, environ, loading_variables(library, folder, workspace.environ))
    watcher.cxx = build_environ.get("CXX")
    with holding_signals() as blocked, contextlib.closing(watcher.folders), serving(folder, watcher.answer):
        code = run_in_foreground(command, build_environ, blocked, warn)
    build = replace(
        watcher.tally.summary(build_failed=code > 0 and not watcher.refusals),
        checked=tuple(compilers.checked),
        unchecked=tuple(compilers.unchecked),
        debug_folder=watcher.debug_folder if plan.build_type == "Release" else "",
        blind_torch_archs=_blind_torch_archs(plan, facts, build_environ),
        must_hold=compilers.planned.must_hold,
    )
    # A build that failed before any compiler ran was not up to date either.
    if code != 0 and not (build.compiles or build.links or build.probes):
        return BuildReport(code, build, refusals=tuple(watcher.refusals))
    findings = (
        *_causes_of_failure(build, facts, options, book, workspace),
        *compilers.findings,
        *_new_findings(build, report, options, book),
    )
    return BuildReport(code, build, findings, tuple(watcher.refusals))


def _release_refusal(request: str, report: Report) -> str:
    can_keep_release = report.plan and report.plan.forced_by and report.plan.host_cures
    remedy = "take that off the command line" + (", or keep Release with --fix" if can_keep_release else "")
    return f"the command asks for {request}, but the plan is Debug; {remedy}"


def _blind_torch_archs(plan: Plan, facts: Facts, environ: Mapping[str, str]) -> str:
    return "" if facts.request.archs or facts.gpus or not plan.archs else environ.get("TORCH_CUDA_ARCH_LIST", "")


def _new_findings(build: WatchedBuild, before: Report, options: Options, book: RuleBook) -> tuple[Finding, ...]:
    after = judge(replace(before.facts, build=build), options, book)
    return tuple(finding for finding in after.findings if finding not in before.findings)


def _causes_of_failure(
    build: WatchedBuild, facts: Facts, options: Options, book: RuleBook, workspace: Workspace
) -> list[Finding]:
    reasons: dict[str, list[RuleMatch]] = {}
    for failure in build.failures:
        for rule, match in faults_in(failure.errors, facts, book):
            reasons.setdefault(rule, []).append(match)
    matches = {rule: merge_matches(book.rules[rule], own, options) for rule, own in reasons.items()}
    named = [name for match in matches.values() for name in match.libraries]
    facts = reach_libraries(named, facts, replace(options, fix=False), workspace)
    facts = with_package_index([(rule, match.libraries) for rule, match in matches.items()], facts, book, workspace)
    return [
        make_finding(book.rules[rule], match, fact_values(facts), (), facts.libraries)
        for rule, match in matches.items()
    ]
