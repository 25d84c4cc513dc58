"""One run of `fuzz`: probe, search, and report what stands up."""

import contextlib
import functools
import math
import os
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from gpudoctor.checks.values import fact_values
from gpudoctor.commands.fuzz.breakdowns import breakdown_fault
from gpudoctor.commands.fuzz.generator import Target
from gpudoctor.commands.fuzz.reproducers import Shrunk, reproduce
from gpudoctor.commands.fuzz.result import FuzzedSide, Fuzzing, Mismatch
from gpudoctor.commands.fuzz.search import Tally, search
from gpudoctor.commands.fuzz.shrinking import size
from gpudoctor.commands.fuzz.subject import Subject
from gpudoctor.commands.fuzz.triage import MOST_SHRUNK_PER_CORE, confirmed, cured_by_ptxas, grouped, shrunk, wrong_ones
from gpudoctor.engine.check import probe
from gpudoctor.engine.judge import judge
from gpudoctor.engine.patterns import beside_patterns
from gpudoctor.engine.trials import run_trials
from gpudoctor.model.errors import UsageError
from gpudoctor.model.facts import Facts
from gpudoctor.model.options import Options
from gpudoctor.model.report import Side
from gpudoctor.model.rule import Rule, RuleBook
from gpudoctor.rules.findings import make_findings
from gpudoctor.system.process import cores
from gpudoctor.system.workspace import Workspace
from gpudoctor.toolchain.versions import release
from gpudoctor.trials.launcher import Launcher, takes_one_context


def fuzz(seconds: float, seed: int, folder: Path, options: Options, book: RuleBook, workspace: Workspace) -> Fuzzing:
    """Search and shrink, in about that time. Stand-alone programs go into `folder`, which is made if there are any."""
    _check_arguments(seconds, seed, folder)
    deadline = time.monotonic() + seconds
    facts = probe(options, book, workspace)
    obstacle = _why_not_on_gpu(facts)
    if facts.host.state != "ok" or (obstacle and options.require_gpu):
        errors = tuple(finding for finding in judge(facts, options, book).findings if finding.severity == "error")
        why = obstacle if facts.host.state == "ok" else "there is no working host compiler"
        return Fuzzing(ok=False, seed=seed, findings=errors, notes=(f"Nothing was fuzzed: {why}.",))
    proved = _proved_rules(facts, options, book, workspace)
    notes = [f"Only the host side was fuzzed: {obstacle}."] if obstacle else []
    with contextlib.ExitStack() as on_gpu, ThreadPoolExecutor() as pool:
        subjects = [Subject(Target("host", seed), facts, workspace)]
        if not obstacle:
            launcher = on_gpu.enter_context(contextlib.closing(Launcher(facts.gpus[0].index, workspace)))
            target = Target("device", seed, release(facts.toolkit.version), facts.gpus[0].capability)
            subjects.insert(0, Subject(target, facts, workspace, launcher))
        started = time.monotonic()
        # On a slow machine the probes must not take all the time.
        deadline = max(deadline, started + seconds / 2)
        for subject in subjects:
            subject.deadline = deadline
        tallies = search(subjects, deadline - started, workspace.progress)
        took = time.monotonic() - started
        workspace.progress("Shrinking what came out wrong")
        narrowing = [pool.submit(breakdown_fault, t, _compiler(t.subject.side, facts), folder) for t in tallies]
        triaged = list(pool.map(lambda tally: _triage(tally, proved, facts, folder), tallies))
        breakdowns = filter(None, [each.result() for each in narrowing])
    findings = make_findings(breakdowns, fact_values(facts), options, book).findings
    workspace.progress("Trying the stand-alone programs")
    with ThreadPoolExecutor(1 if takes_one_context(facts, workspace) else cores()) as pool:
        reproduced = [pool.submit(job) for jobs, _ in triaged for job in jobs]
    mismatches = tuple(filter(None, (each.result() for each in reproduced)))
    notes += (note for _, own in triaged for note in own)
    if lost := len(reproduced) - len(mismatches):
        notes.append(f"Left out: {lost} kinds of wrong result that a stand-alone program does not repeat.")
    return Fuzzing(
        ok=not (mismatches or findings) and all(tally.programs for tally in tallies),
        programs=sum(tally.programs for tally in tallies),
        mismatches=mismatches,
        seed=seed,
        seconds=round(took, 1),
        sides=tuple(
            FuzzedSide(t.subject.side, _compiler(t.subject.side, facts), t.programs, len(t.wrong)) for t in tallies
        ),
        findings=findings,
        notes=tuple(notes),
    )


def _check_arguments(seconds: float, seed: int, folder: Path) -> None:
    if not (math.isfinite(seconds) and seconds > 0):
        raise UsageError(f"--seconds must be a positive number, not {seconds}")
    if seed < 0:
        raise UsageError("--seed must not be negative")
    nearest = next(path for path in (folder.absolute(), *folder.absolute().parents) if os.path.exists(path))
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise UsageError(f"cannot write into {folder}; name another folder with --out")


def _why_not_on_gpu(facts: Facts) -> str:
    if not facts.can_launch:
        return "there is no usable GPU"
    if facts.toolkit.state != "ok":
        return "there is no working nvcc"
    if facts.toolkit.archs and str(facts.gpus[0].capability) not in facts.toolkit.archs:
        return f"nvcc {facts.toolkit.version} cannot build for sm_{facts.gpus[0].capability}"
    return ""


def _proved_rules(facts: Facts, options: Options, book: RuleBook, workspace: Workspace) -> list[Rule]:
    """The known bugs that the compilers under test have. The rare ones come first, since their cures are narrower."""
    trials = functools.partial(run_trials, book.optimiser_trials(), facts, options, book, workspace)
    failed = {
        o.trial for o in beside_patterns(trials, facts, book, workspace) if o.failed and o.through in ("", "nvcc")
    }
    proved = (rule for rule in book.rules.values() if failed & {rule.id, rule.trial})
    return sorted(proved, key=lambda rule: rule.pattern is None)


def _compiler(side: Side, facts: Facts) -> str:
    if side == "host":
        return f"{facts.host.name} on {facts.system.machine}"
    toolkit, gpu = facts.toolkit, facts.gpus[0]
    ptxas = toolkit.parts.get("ptxas", toolkit.version)
    return f"nvcc {toolkit.version} with ptxas {ptxas}, on {gpu.name} with driver {facts.driver.version}"


def _triage(
    tally: Tally, proved: Sequence[Rule], facts: Facts, folder: Path
) -> tuple[list[Callable[[], Mismatch | None]], list[str]]:
    """A job that writes each group's stand-alone program, and what has to be said of the rest."""
    subject, suspects = tally.subject, sorted(tally.wrong, key=size)[: MOST_SHRUNK_PER_CORE * cores()]
    real = confirmed(subject, suspects)
    small = shrunk(subject, real)
    shrinking = Shrunk(wrong_ones(subject, small), cured_by_ptxas(subject, small))
    who = _compiler(subject.side, facts)
    jobs: list[Callable[[], Mismatch | None]] = [
        functools.partial(reproduce, subject, group, shrinking, who, folder)
        for group in grouped(subject, small, proved)
    ]
    return jobs, list(_notes(tally, len(suspects), len(suspects) - len(real)))


def _notes(tally: Tally, examined: int, unconfirmed: int) -> Iterator[str]:
    side = tally.subject.side
    for trouble, count in tally.troubles.most_common(3):
        yield f"Batches for the {side} that gave no result, and are not counted: {count}; {trouble}"
    if len(tally.wrong) > examined:
        yield f"Of the {len(tally.wrong)} wrong programs for the {side}, the {examined} smallest were shrunk."
    if unconfirmed:
        yield f"Left out: {unconfirmed} programs for the {side} that are not right with optimisation off either."
