"""The flow behind `bisect`: reproduce, narrow down, gather evidence, and give a verdict."""

import shlex
import signal
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from gpudoctor.commands.bisect.candidates import LANGUAGE_RULES, accepted
from gpudoctor.commands.bisect.command import Command
from gpudoctor.commands.bisect.evidence import Evidence, compare_compilers, examine_program
from gpudoctor.commands.bisect.files import Files
from gpudoctor.commands.bisect.result import Diagnosis, Verdict
from gpudoctor.commands.bisect.runner import VariantRunner
from gpudoctor.commands.bisect.search import (
    FlagChange,
    find_cure,
    find_side,
    guilty_files,
    guilty_flags,
    lowest_failing_level,
)
from gpudoctor.commands.bisect.subject import Subject, Trace
from gpudoctor.commands.bisect.variant import OptionList, Variant, device_options, host_options, sort_flags
from gpudoctor.engine.check import probe
from gpudoctor.engine.trials import run_trials
from gpudoctor.model.errors import UsageError
from gpudoctor.model.facts import Facts
from gpudoctor.model.options import Options
from gpudoctor.model.project import spoken_of
from gpudoctor.model.rule import RuleBook
from gpudoctor.model.text import first_errors
from gpudoctor.project.confine import confined, require_confinement
from gpudoctor.rules.evaluate import evaluate_rules
from gpudoctor.rules.snippet import project_rule
from gpudoctor.system.workspace import Workspace
from gpudoctor.toolchain.arguments import words_of
from gpudoctor.trials.patterns import try_host_patterns

_NO_TRAPS = "-fno-unreachable-traps"
# A run counts as hung after this many times Debug's duration, and no sooner than the floor.
_HANG_FACTOR, _HANG_FLOOR = 10, 2.0


def diagnose(words: Sequence[str], options: Options, book: RuleBook, workspace: Workspace) -> Diagnosis:
    """`words` are source files, or `--` and a command."""
    if "--" in words and (words[0] != "--" or len(words) == 1):
        raise UsageError("give either source files, or -- and a command")
    is_command = words[0] == "--"
    if is_command and not options.unconfined:
        require_confinement()
    subject: Subject = Command(words[1:], workspace) if is_command else Files(words, workspace)
    options = replace(options, cpu_only=not subject.has_device_code, require_gpu=False)
    facts = probe(options, book, workspace)
    for tool in (facts.host, facts.toolkit) if subject.has_device_code else (facts.host,):
        if tool.state != "ok":
            raise UsageError(f"cannot bisect without a working compiler: {tool.detail}")
    if not options.unconfined:
        subject.for_user = confined(workspace, Path.cwd(), facts)
    runner = VariantRunner(subject, sort_flags(facts.request), facts, workspace)
    debug, in_debug = _baseline(runner)
    if not in_debug.passed and (refused := in_debug.failure.refused):
        paths = spoken_of(refused, in_debug.output) or refused
        evidence = (*(f"it tried to write to {path}" for path in paths[-3:]), *_symptom(in_debug))
        summary = "It fails where it cannot write outside the scratch folder; --unconfined allows that"
        return Diagnosis("write-refused", summary, runner.builds, evidence=evidence)
    if in_debug.passed and not subject.sources:
        remedy = "have it compile something here, and not reuse a build outside this folder"
        return Diagnosis("flags-ignored", "The command makes no compiler call that can be seen", 1, evidence=(remedy,))
    if not in_debug.build.ok:
        raise UsageError("the program does not build in Debug:\n" + "\n".join(_symptom(in_debug)))
    slowest = max(run.seconds for run in in_debug.runs)
    runner.run_limit = min(workspace.timeout, _HANG_FLOOR + _HANG_FACTOR * slowest)
    release, in_release = _release(runner, in_debug)
    for name, trace in (("Debug", in_debug), ("Release", in_release)):
        if trace.flaky:
            passes = sum(run.ok for run in trace.runs)
            summary = f"The program is flaky: in {name} it passed {passes} of {len(trace.runs)} runs"
            return Diagnosis("flaky", summary, runner.builds, evidence=_symptom(trace))
    if not in_debug.passed:
        return Diagnosis("debug-fails", "The program fails in Debug too", runner.builds, evidence=_symptom(in_debug))
    if in_release.passed:
        return Diagnosis("release-passes", "The program passes in Release: there is nothing to bisect", runner.builds)
    return _explain(runner, debug, release, in_release, _known_cures(facts, options, book, workspace))


def _baseline(runner: VariantRunner) -> tuple[Variant, Trace]:
    """Debug with none of the user's flags; failing that, with their macros; failing that, with -G."""
    debug = Variant("-O0")
    trace = runner.trace(debug, repeat=True)
    trusting = runner.user.trusting_macros()
    has_macros = trusting.needed_host != runner.user.needed_host or runner.subject.builds_when_run
    if not (trace.passed or trace.flaky) and has_macros:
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


def _release(runner: VariantRunner, in_debug: Trace) -> tuple[Variant, Trace]:
    """A command at its own level; if that passes, or for files, -O3."""
    level = "" if runner.subject.builds_when_run else "-O3"
    release = Variant(level, True, runner.user.suspect_host, runner.user.suspect_device, own_device_flags=True)
    trace = runner.trace(release, repeat=True)
    if trace.passed and in_debug.passed and not level and runner.subject.own_level != "-O3":
        release = replace(release, level="-O3")
        trace = runner.trace(release, repeat=True)
    return release, trace


def _known_cures(facts: Facts, options: Options, book: RuleBook, workspace: Workspace) -> dict[OptionList, str]:
    """The cures of the rules whose trials fail with this toolchain, with each rule's id."""
    outcomes = run_trials(book.optimiser_trials(), facts, options, book, workspace)
    tried = replace(facts, trials=(*outcomes, *try_host_patterns(book.with_patterns("host"), facts, workspace)))
    proved = [name for name, match in evaluate_rules(tried, options, book).items() if match.trials]
    return {
        host_options(*cure.host_flags) + device_options(*cure.nvcc_flags): name
        for name in proved
        for cure in book.rules[name].cure
    }


def _symptom(trace: Trace) -> tuple[str, ...]:
    failure = trace.failure
    return (f"the {'program' if trace.build.ok else 'compiler'} {failure.ending}", *first_errors(failure.output, 2))


def _explain(
    runner: VariantRunner, debug: Variant, release: Variant, in_release: Trace, known: dict[OptionList, str]
) -> Diagnosis:
    side = find_side(runner, debug, release)
    whole, files = release, guilty_files(runner, debug, release)
    # From here on only those files change, so the cure is one for them alone.
    if 0 < len(files) < len(runner.subject.sources):
        release = replace(release, files=files, rest=whole)
    level = lowest_failing_level(runner, release, side)
    guilty = guilty_flags(runner, release, side)
    cure = find_cure(runner, release, side, level, guilty, list(known))
    evidence = examine_program(runner, debug, whole, side)
    if evidence.missing_return and not cure.implies:
        cure = FlagChange()
    if not (cure.implies or evidence.undefined):
        compare_compilers(runner, whole, side, evidence)
    kept = tuple(option for option in release.on(side) if option not in cure.remove)
    if (cure.add or cure.remove) and not runner.trace(release.having(side, kept + cure.add), repeat=True).passed:
        evidence.lines.append(f"{shlex.join(words_of(cure.add + cure.remove))} seemed to matter, but not on every run")
        cure, evidence.clean = FlagChange(), False
    added = words_of(cure.add)
    lines = list(_symptom(in_release))
    if guilty:
        lines.append(f"Release passes without {shlex.join(words_of(guilty))}")
    lines += [f"{flag} fixes it, which points to {LANGUAGE_RULES[flag]}" for flag in added if flag in LANGUAGE_RULES]
    if "-UNDEBUG" in added:
        lines.append("it passes with assertions on: one of them may have a side effect")
    known_rule = None if cure.implies or evidence.undefined else known.get(cure.add)
    if known_rule:
        lines.append(f"this is the fix for {known_rule}, whose own trial fails with this compiler too")
    elif cure.add in known and not evidence.undefined:
        lines.append(f"but it also fixes {known[cure.add]}, which this compiler has")
    diagnosis = Diagnosis(
        "reproduced",
        f"The program passes in Debug and {'fails' if in_release.build.ok else 'does not build'} in Release",
        runner.builds,
        side=side,
        level=level,
        cure=added,
        remove=words_of(cure.remove),
        verdict=_verdict(cure, evidence, known_rule),
        files=tuple(map(runner.subject.shown_as, files)),
        known_rule=known_rule,
        evidence=(*lines, *evidence.lines),
    )
    title = f"This project fails in Release ({diagnosis.verdict})"
    remedy = f"{diagnosis.cure_in_words or 'correct the program'}, then delete this rule"
    return replace(diagnosis, rule=project_rule("project-release-failure", title, side, runner.facts, remedy))


def _verdict(cure: FlagChange, evidence: Evidence, known_rule: str | None) -> Verdict:
    if cure.implies:
        return cure.implies
    if evidence.undefined:
        return "undefined-behaviour"
    return "compiler-bug" if evidence.clean and (known_rule or evidence.other_version_passes) else "unknown"
