"""What the commands that start with a check have in common."""

import functools
import sys
from dataclasses import replace

from gpudoctor.cli.shared import Project
from gpudoctor.cli.terminal import emit, notify
from gpudoctor.engine.check import examine, probe
from gpudoctor.model.errors import UsageError
from gpudoctor.model.options import Options
from gpudoctor.model.report import Report
from gpudoctor.report.formats import Reporter
from gpudoctor.report.machine import outline


def check_toolchain(project: Project) -> Report:
    """Probe, try and judge."""
    with project.workspace() as workspace:
        return examine(probe(project.options, project.book, workspace), project.options, project.book, workspace)


def needs_no_toolchain(report: Report) -> bool:
    """Whether a lock cures Python's compilers on a machine that has no others, and so builds nothing."""
    errors = {finding.id for finding in report.findings if finding.severity == "error"}
    lock = report.facts.lock
    return bool(lock and lock.python_cure and errors) and errors <= {"nvcc-missing", "host-compiler-missing"}


def refuse_assumed_tools(options: Options, what: str) -> None:
    """`what` starts the sentence of the UsageError."""
    if others := sorted(set(options.assume) - {"gpu", "driver"}):
        raise UsageError(f"{what} with the real tools, so it can assume only gpu and driver, not {others[0]}")


def tell_on_stderr(report: Report, project: Project) -> None:
    """`env` and `run` leave stdout to others. Only trouble gets the whole report."""
    verbose, laying_out = project.verbose, functools.partial(outline, given=project.flags)
    if verbose or not report.ok or any(finding.severity != "info" for finding in report.findings):
        emit(Reporter("text", laying_out).render(replace(report, cases=()), verbose, sys.stderr), sys.stderr)
    else:
        for sentence in report.facts.request.overridden:
            notify(sentence)
