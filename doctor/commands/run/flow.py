"""The flow behind `run`: start the build, answer each of its compilers and build tools, and judge what was seen."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from gpudoctor.commands.run.failures import Failure, causes_of, with_cure
from gpudoctor.commands.run.marks import with_mark
from gpudoctor.commands.run.record import Record
from gpudoctor.commands.run.result import BuildReport
from gpudoctor.commands.run.stale import StaleCode
from gpudoctor.commands.run.tally import Tally
from gpudoctor.commands.run.targets import tool_of
from gpudoctor.compile.preloads import CannotPreloadError
from gpudoctor.engine.compilers import Compilers, ReleaseRefusedError
from gpudoctor.engine.judge import judge
from gpudoctor.engine.variables import unwatched_variables
from gpudoctor.intercept import keeping
from gpudoctor.intercept.calls import SeenCall, recognise
from gpudoctor.intercept.folders import asks_for_release, build_folder_of, cmake_cache
from gpudoctor.intercept.interposer import build_interposer, loading_variables, unloading_variables
from gpudoctor.intercept.server import Answer, Process, serving
from gpudoctor.intercept.variables import run_variables
from gpudoctor.model.facts import Facts, FailedCall, WatchedBuild
from gpudoctor.model.options import Options
from gpudoctor.model.report import Finding, Plan, Report, failing
from gpudoctor.model.rule import RuleBook
from gpudoctor.model.secrets import masked_data
from gpudoctor.model.text import printable
from gpudoctor.plan.edits import differences, edit_call
from gpudoctor.system.foreground import holding_signals, run_in_foreground
from gpudoctor.system.workspace import Workspace, with_path
from gpudoctor.toolchain.call import LAUNCHERS

_ESCAPED = "plan-escaped"
# What these find up to date cannot be learnt.
_OPAQUE_TOOLS = ("cargo", "bazel", "bazelisk", "docker", "podman")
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
        options: Options,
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
        self.stale = StaleCode(compilers, report.facts, workspace)
        self._stops_at_stale_code = _ESCAPED not in options.waivers
        self.tally = Tally(report.facts, warn)
        self.refusals: list[str] = []
        self.debug_folder = ""
        self.cxx: str | None = None

    def answer(self, process: Process) -> Answer:
        """Never raises: a fault of ours must not stop the build, nor pass unnoticed."""
        try:
            name = os.path.basename(process.path)
            if name in ("cmake", "meson"):
                return self._answer_generator(process)
            if tool := tool_of(process):
                return self._answer_builder(tool, process)
            if name in _OPAQUE_TOOLS:
                self.stale.unexamined[name] = None
            seen = recognise(process)
            if seen:
                return self._answer_call(seen)
            # As in `sccache --start-server`: a daemon would outlive the library.
            is_launcher = name in LAUNCHERS and "--start-server" in process.arguments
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

    def _answer_builder(self, tool: str, process: Process) -> Answer:
        def on_end(code: int | None, errors: str) -> bool:
            try:
                if code != 0 or not self.stale.is_possible(process):
                    return False
                environ = with_path(process.environ) | unloading_variables(self._library, process.environ)
                is_stale = self.stale.examine(tool, process, {k: v for k, v in environ.items() if v is not None})
            except Exception as error:
                self.tally.escaped(f"the targets of {tool} were not examined, after a fault in gpudoctor: {error!r}")
                return False
            if is_stale and self._stops_at_stale_code:
                self._refuse(f"{tool} ended with code that was not compiled as the plan needs, so it was made to fail")
            return is_stale and self._stops_at_stale_code

        return Answer("hold", on_end=on_end)

    def _answer_generator(self, process: Process) -> Answer:
        tool, planned = os.path.basename(process.path), self._compilers.planned
        if folder := build_folder_of(process):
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
        edited = edited if seen.is_probe else with_mark(edited, edits)
        self.tally.count(seen, own, edited, edits)

        def on_end(code: int | None, errors: str) -> None:
            if code == 0:
                self.tally.succeeded(seen)
                self.stale.note(seen, edits)
            if not (code or self._record):
                return
            added, removed = differences(own, edited)
            file = next(iter(seen.sources), None)
            if code:
                name = file or edited.last("-o") or edited.program
                # Beside the arguments, so that an error which quotes a secret macro's value is masked too.
                said = printable(masked_data([edited.command, [errors]])[1][0])
                record = FailedCall(name, said, tuple(added), tuple(removed))
                self.tally.failed(
                    seen, Failure(record, replace(edited, program=seen.compiler, launcher=()), seen.process)
                )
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
            raise CannotPreloadError("--no-watch was given")
        library = build_interposer(facts, workspace)
    except CannotPreloadError as error:
        build = WatchedBuild(unwatched=str(error))
        changed = {**environ, **unwatched_variables(report, environ, workspace)}
        build_environ = {name: value for name, value in changed.items() if value is not None}
        with holding_signals() as blocked:
            code = run_in_foreground(command, build_environ, blocked, warn)
        return _with_verdict(BuildReport(code, build, _new_findings(build, report, options, book)), options)

    compilers, folder = Compilers(report, options, book, workspace), workspace.new_folder()
    watcher = _Watcher(command, report, options, compilers, library, record, workspace, warn)
    build_environ = run_variables(plan, facts, environ, loading_variables(library, folder, workspace.environ))
    if facts.host.is_chosen_by("CXX") or build_environ.get("CXX") != workspace.environ.get("CXX"):
        watcher.cxx = build_environ.get("CXX")
    with holding_signals() as blocked, serving(folder, watcher.answer):
        code = run_in_foreground(command, build_environ, blocked, warn)
    old_objects = watcher.stale.finish()
    for why in watcher.stale.escaped.values():
        watcher.tally.escaped(why)
    # Calls that failed in a build that succeeded were meant to.
    failures = watcher.tally.failures if code > 0 and not watcher.refusals else []
    build = replace(
        watcher.tally.summary(),
        failures=tuple(with_cure(failure, facts, workspace) for failure in failures),
        old_objects=old_objects,
        unexamined=tuple(watcher.stale.unexamined),
        checked=tuple(compilers.checked),
        unchecked=tuple(compilers.unchecked),
        debug_folder=watcher.debug_folder if plan.build_type == "Release" else "",
        blind_torch_archs=_blind_torch_archs(plan, facts, build_environ),
        must_hold=compilers.must_hold,
    )
    findings = (
        *causes_of(build.failures, command, facts, options, book, workspace),
        *compilers.findings,
        *_new_findings(build, report, options, book),
    )
    return _with_verdict(BuildReport(code, build, findings, tuple(watcher.refusals)), options)


def _with_verdict(report: BuildReport, options: Options) -> BuildReport:
    """A build for another machine's GPU works, so unless --fail-on is given, only code that escaped fails it."""
    grave = {finding.id for finding in failing(report.findings, options.fail_on)}
    is_strict = options.fail_on_chosen or options.fail_on == "warning"
    return replace(report, fails_on_finding=bool(grave) if is_strict else _ESCAPED in grave)


def _release_refusal(request: str, report: Report) -> str:
    can_keep_release = report.plan and report.plan.forced_by and report.plan.host_cures
    remedy = "take that off the command line" + (", or keep Release with --fix" if can_keep_release else "")
    return f"the command asks for {request}, but the plan is Debug; {remedy}"


def _blind_torch_archs(plan: Plan, facts: Facts, environ: Mapping[str, str]) -> str:
    return "" if facts.request.archs or facts.gpus or not plan.archs else environ.get("TORCH_CUDA_ARCH_LIST", "")


def _new_findings(build: WatchedBuild, before: Report, options: Options, book: RuleBook) -> tuple[Finding, ...]:
    after = judge(replace(before.facts, build=build), options, book)
    return tuple(finding for finding in after.findings if finding not in before.findings)
