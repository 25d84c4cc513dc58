"""`gpudoctor run`."""

import os
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import click

from gpudoctor.cli.checking import check_toolchain, refuse_assumed_tools, tell_on_stderr
from gpudoctor.cli.declare import PATH, Command, examples, format_option, option
from gpudoctor.cli.shared import Project, assume_option, with_shared_options
from gpudoctor.cli.terminal import emit, notify
from gpudoctor.model.results.run import BuildReport
from gpudoctor.report import registry
from gpudoctor.system.foreground import die_of
from gpudoctor.watch.record import Record
from gpudoctor.workflows.run import run_build


@click.command(
    "run",
    cls=Command,
    context_settings={"allow_interspersed_args": False},
    epilog=examples("gpudoctor run --fix -- make -j8", "gpudoctor run --arch 86 --record calls.json -- pip install ."),
)
@click.argument("build", metavar="-- CMD...", nargs=-1, required=True)
@option("--record record_file", "FILE", "Save every compiler call as JSON.", type=PATH)
@assume_option("The gpu or driver to build for.")
@option("--watch/--no-watch", "", "Edit each call (default), or only set variables.", default=True)
@format_option()
@with_shared_options()
def command(
    project: Project, build: Sequence[str], record_file: Path | None, assume: Sequence[str], watch: bool, output: str
) -> None:
    """Run a build, and make each of its compiler calls obey the plan.

    It checks first, and exits as CMD does.
    """
    reporter = registry.load("formats", output)
    options = project.assuming(assume).options
    refuse_assumed_tools(options, "`run` builds")
    options = replace(options, applies_plan=True)
    report = check_toolchain(replace(project, options=options))
    record = Record(record_file) if record_file else None
    if output.lower() == "text":
        tell_on_stderr(report, project.verbose)
    result = BuildReport(None, findings=report.findings)
    if report.ok:
        # The terminal is the build's from here on.
        with project.workspace(spinner=False) as workspace:
            result = run_build(
                list(build),
                report,
                options,
                project.book,
                workspace,
                environ=os.environ,
                watch=watch,
                record=record,
                warn=notify,
            )
    if report.ok or output.lower() != "text":
        emit(reporter.render(result, project.verbose, sys.stderr), sys.stderr)
    if record:
        record.close(replace(result, findings=tuple(dict.fromkeys((*result.findings, *report.findings)))))
    if result.exit_code < 0:
        die_of(-result.exit_code)
    raise click.exceptions.Exit(result.exit_code)
