"""The flow behind `bisect`: reproduce, narrow down, gather evidence, and give a verdict."""

import re
import shlex
import signal
from collections.abc import Sequence
from dataclasses import replace

from gpudoctor.model.errors import UsageError
from gpudoctor.model.options import Options
from gpudoctor.model.results import Diagnosis, Verdict
from gpudoctor.model.rule import RuleBook
from gpudoctor.model.text import first_errors
from gpudoctor.rules.project_rule import project_rule
from gpudoctor.system.workspace import Workspace
from gpudoctor.toolchain.arguments import words_of
from gpudoctor.workflows.bisect.candidates import LANGUAGE_RULES, accepted
from gpudoctor.workflows.bisect.evidence import Evidence, compare_compilers, examine_program
from gpudoctor.workflows.bisect.runner import Trace, VariantRunner
from gpudoctor.workflows.bisect.search import FlagChange, find_cure, find_side, guilty_flags, lowest_failing_level
from gpudoctor.workflows.bisect.subjects import Command, Files, Subject
from gpudoctor.workflows.bisect.variant import Variant, device_options, host_options, sort_flags
from gpudoctor.workflows.check import probe

_NO_TRAPS = "-fno-unreachable-traps"
_CANARY = "gpudoctor-canary.h"
# A run counts as hung after this many times Debug's duration, and no sooner than the floor.
_HANG_FACTOR, _HANG_FLOOR = 10, 2.0


def diagnose(words: Sequence[str], options: Options, book: RuleBook, workspace: Workspace) -> Diagnosis:
    """`words` are source files, or `--` and a command."""
    if "--" in words and (words[0] != "--" or len(words) == 1):
        raise UsageError("give either source files, or -- and a command")
    subject: Subject = Command(words[1:], workspace) if words[0] == "--" else Files(words, workspace)
    facts = probe(replace(options, cpu_only=not subject.has_device_code, require_gpu=False), book, workspace)
    for tool in (facts.host, facts.toolkit) if subject.has_device_code else (facts.host,):
        if tool.state != "ok":
            raise UsageError(f"cannot bisect without a working compiler: {tool.detail}")
    runner = VariantRunner(subject, sort_flags(facts.request), facts, workspace)
    debug, in_debug = _baseline(runner)
    if subject.builds_when_run and _ignores_flags(runner, debug, in_debug):
        advice = "have it pass $CXXFLAGS to $CXX and $CUDAFLAGS to nvcc, and not reuse a build outside this folder"
        return Diagnosis(
            "flags-ignored",
            "The command ignores the flags in its environment",
            runner.builds,
            evidence=(*(() if in_debug.passed else _symptom(in_debug)), advice),
        )
    if not in_debug.build.ok:
        raise UsageError("the program does not build in Debug:\n" + "\n".join(_symptom(in_debug)))
    slowest = max(run.seconds for run in in_debug.runs)
    runner.run_limit = min(workspace.timeout, _HANG_FLOOR + _HANG_FACTOR * slowest)
    release = Variant("-O3", True, runner.user.suspect_host, runner.user.suspect_device)
    in_release = runner.trace(release, repeat=True)
    for name, trace in (("Debug", in_debug), ("Release", in_release)):
        if trace.flaky:
            passes = sum(run.ok for run in trace.runs)
            summary = f"The program is flaky: in {name} it passed {passes} of {len(trace.runs)} runs"
            return Diagnosis("flaky", summary, runner.builds, evidence=_symptom(trace))
    if not in_debug.passed:
        hint = ("if the command sets its own -O level or build type, take that out",) if subject.builds_when_run else ()
        return Diagnosis(
            "debug-fails", "The program fails in Debug too", runner.builds, evidence=_symptom(in_debug) + hint
        )
    if in_release.passed:
        return Diagnosis("release-passes", "The program passes in Release: there is nothing to bisect", runner.builds)
    return _explain(runner, debug, release, in_release)


def _baseline(runner: VariantRunner) -> tuple[Variant, Trace]:
    """Debug with none of the user's flags; failing that, with their macros; failing that, with -G."""
    debug = Variant("-O0")
    trace = runner.trace(debug, repeat=True)
    if not (trace.passed or trace.flaky) and runner.user != (trusting := runner.user.trusting_macros()):
        runner.user = trusting
        trace = runner.trace(debug, repeat=True)
    # From gcc 13 on, -O0 traps on a missing return, which would pass off a Release-only fault as a plain one.
    if trace.failure.code == -signal.SIGILL and (lenient := accepted([_NO_TRAPS], runner.facts.host, runner.workspace)):
        debug = debug.plus("host", lenient)
        trace = runner.trace(debug, repeat=True)
    if not (trace.passed or trace.flaky) and trace.build.ok and runner.subject.has_device_code:
        debug = debug.plus("device", device_options("-G"))
        trace = runner.trace(debug, repeat=True)
    return debug, trace


def _ignores_flags(runner: VariantRunner, debug: Variant, in_debug: Trace) -> bool:
    """A command that takes our flags cannot build with a header that does not exist."""
    canary = runner.trace(debug.plus("host", host_options("-include", str(runner.workspace.scratch / _CANARY))))
    # One that fails either way, and never meets the header, may also have stopped before any compiler ran.
    started = in_debug.failure.code not in (126, 127) and not re.search(r"No such file|can't cd", in_debug.output)
    return canary.passed or (started and not (in_debug.passed or in_debug.flaky or _CANARY in canary.output))


def _symptom(trace: Trace) -> tuple[str, ...]:
    failure = trace.failure
    return (f"the {'program' if trace.build.ok else 'compiler'} {failure.ending}", *first_errors(failure.output, 2))


def _explain(runner: VariantRunner, debug: Variant, release: Variant, in_release: Trace) -> Diagnosis:
    side = find_side(runner, debug, release)
    level = lowest_failing_level(runner, release, side)
    guilty = guilty_flags(runner, release, side)
    evidence = examine_program(runner, debug, release, side)
    cure = find_cure(runner, release, side, level, guilty)
    if evidence.missing_return and not cure.implies:
        cure = FlagChange()
    if not (cure.implies or evidence.undefined):
        compare_compilers(runner, release, side, evidence)
    kept = tuple(option for option in release.on(side) if option not in cure.remove)
    if (cure.add or cure.remove) and not runner.trace(release.having(side, kept + cure.add), repeat=True).passed:
        evidence.lines.append(f"{shlex.join(words_of(cure.add + cure.remove))} seemed to matter, but not on every run")
        cure, evidence.clean = FlagChange(), False
    added = words_of(cure.add)
    lines = list(_symptom(in_release))
    if guilty:
        lines.append(f"Release passes without {shlex.join(words_of(guilty))}")
    lines += [f"{flag} cures it, which points to {LANGUAGE_RULES[flag]}" for flag in added if flag in LANGUAGE_RULES]
    if "-UNDEBUG" in added:
        lines.append("it passes with assertions on: one of them may have a side effect")
    diagnosis = Diagnosis(
        "reproduced",
        "The program passes in Debug and fails in Release",
        runner.builds,
        side=side,
        level=level,
        cure=added,
        remove=words_of(cure.remove),
        verdict=_verdict(cure, evidence),
        evidence=(*lines, *evidence.lines),
    )
    title = f"This project fails in Release ({diagnosis.verdict})"
    remedy = f"{diagnosis.cure_in_words or 'correct the program'}, then delete this rule"
    return replace(diagnosis, rule=project_rule("project-release-failure", title, side, runner.facts, remedy))


def _verdict(cure: FlagChange, evidence: Evidence) -> Verdict:
    if cure.implies:
        return cure.implies
    if evidence.undefined:
        return "undefined-behaviour"
    return "compiler-bug" if evidence.clean and evidence.other_version_passes else "unknown"
