"""The words in which a rule states its examples. Each is a healthy machine with a difference, or a log."""

from dataclasses import replace
from typing import Any

from gpudoctor.model.facts import Outcome, OutcomeStatus, ProjectBuild, Selector, WatchedBuild
from gpudoctor.model.project import CallCure, FailedStep, Need, NeedKind, Step
from gpudoctor.model.report import CaseResult, Status
from gpudoctor.model.rule import Advice, Example, Message

_PROJECT = ProjectBuild("/project", "make", sources=2, cuda_sources=1)


def machine(assumed: str = "", **changes: Any) -> Example:
    """`assumed` is like "gcc=5.4 nvcc=8.0". A dict changes those fields of a fact; anything else replaces the fact."""
    return Example(changes, assumed)


def no_gpu(init_error: int = 100, **changes: Any) -> Example:
    """A machine whose driver gives this error, and sees no GPU."""
    return machine(gpus=(), driver={"init_error": init_error, **changes.pop("driver", {})}, **changes)


def asking(*archs: str, **changes: Any) -> Example:
    """A machine on which --arch names these."""
    return machine(request={"archs": archs, "archs_from": "--arch", "archs_chosen": True}, **changes)


def selecting(variable: str, version: str) -> dict[str, Any]:
    """A change to the toolkit or the host compiler: this variable leads to that version."""
    return {"selectors": (Selector(variable, "/elsewhere", version),)}


def failed_trial(trial: str, output: str, status: OutcomeStatus = "build-failed") -> Example:
    """A machine on which a trial ends like this in Release."""
    return Example(outcomes=(Outcome(trial, "Release", status, output),))


def wrong_in_release(trial: str, output: str) -> Example:
    """A machine on which a trial gives a wrong answer in Release, and the right one in Debug."""
    return Example(outcomes=(Outcome(trial, "Release", "run-failed", output), Outcome(trial, "Debug", "passed")))


def operator_results(*statuses: Status, **fields: Any) -> Example:
    """A run of the operator tests with these results."""
    return Example(cases=tuple(CaseResult("add[1]/cpu", "add", "cpu", status, "why", **fields) for status in statuses))


def watched(**seen: Any) -> Example:
    """A healthy machine on which `run` saw this of a build."""
    return machine(build=WatchedBuild(**seen))


def log(text: str) -> Example:
    """A log that holds this text."""
    return Example(log=text)


def message(
    *phrases: str,
    on: str | tuple[str, ...],
    not_on: str | tuple[str, ...],
    hint: bool = False,
    if_cut_short: bool = False,
    remedy: Advice | tuple[Advice, ...] = (),
) -> Message:
    """A message, with the logs that it must be found in, and near misses that it must not."""
    examples, counter_examples = ((logs,) if isinstance(logs, str) else logs for logs in (on, not_on))
    remedies = remedy if isinstance(remedy, tuple) else (remedy,)
    return Message(phrases, examples, counter_examples, hint, if_cut_short, remedies)


def requiring(wanted: str, **changes: Any) -> Example:
    """A machine whose config requires these."""
    return Example(changes, requires=wanted)


def project(**seen: Any) -> Example:
    """A healthy machine on which `check PATH` saw this of a project."""
    return machine(project=replace(_PROJECT, **seen))


def needing(kind: NeedKind, name: str, **changes: Any) -> Example:
    """A machine on which a project will not find this."""
    return machine(project=replace(_PROJECT, needs=(Need(kind, name, "k.cu:1"),)), **changes)


def failing_step(
    step: Step, output: str, *, with_stand_ins: bool = False, cure: CallCure | None = None, **changes: Any
) -> Example:
    """A machine on which a tool says this of a project."""
    failure = FailedStep(step, "k.cu", output, with_stand_ins, cure=cure)
    return machine(project=replace(_PROJECT, failures=(failure,)), **changes)
