"""What the commands that start with a check have in common."""

import sys
from dataclasses import replace

from gpudoctor.cli.shared import Project
from gpudoctor.cli.terminal import emit, notify
from gpudoctor.model.errors import UsageError
from gpudoctor.model.options import Options
from gpudoctor.model.results.check import Report
from gpudoctor.report import registry
from gpudoctor.workflows.check import examine, probe


def check_toolchain(project: Project) -> Report:
    """Probe, try and judge."""
    with project.workspace() as workspace:
        return examine(probe(project.options, project.book, workspace), project.options, project.book, workspace)


def refuse_assumed_tools(options: Options, what: str) -> None:
    """`what` starts the sentence of the UsageError."""
    if others := sorted(set(options.assume) - {"gpu", "driver"}):
        raise UsageError(f"{what} with the real tools, so it can assume only gpu and driver, not {others[0]}")


def tell_on_stderr(report: Report, verbose: bool) -> None:
    """`env` and `run` leave stdout to others. Only trouble gets the whole report."""
    if verbose or not report.ok or any(finding.severity != "info" for finding in report.findings):
        emit(registry.load("formats", "text").render(replace(report, cases=()), verbose, sys.stderr), sys.stderr)
    else:
        for sentence in report.facts.request.overridden:
            notify(sentence)
