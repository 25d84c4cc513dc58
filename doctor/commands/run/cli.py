"""`gpudoctor run`."""

import os
import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from gpudoctor.cli.checking import check_toolchain, needs_no_toolchain, refuse_assumed_tools, tell_on_stderr
from gpudoctor.cli.declare import Command, Format, examples
from gpudoctor.cli.shared import AssumedTarget, Project, with_shared_options
from gpudoctor.cli.terminal import emit, notify
from gpudoctor.commands.run.flow import run_build
from gpudoctor.commands.run.outline import outline
from gpudoctor.commands.run.record import Record
from gpudoctor.commands.run.result import BuildReport
from gpudoctor.intercept.variables import lock_variables
from gpudoctor.report.formats import Reporter
from gpudoctor.system.foreground import die_of

app = typer.Typer(add_completion=False)


@app.command(
    cls=Command,
    context_settings={"allow_interspersed_args": False},
    epilog=examples("gpudoctor run --fix -- make -j8", "gpudoctor run --arch 86 --record calls.json -- pip install ."),
)
@with_shared_options()
def run(
    project: Project,
    build: Annotated[list[str], typer.Argument(metavar="-- CMD...", help="The build.")],
    record_file: Annotated[
        Path | None, typer.Option("--record", metavar="FILE", help="Save every compiler call as JSON.")
    ] = None,
    assume: AssumedTarget = None,
    watch: Annotated[bool, typer.Option(help="Edit each call, or only set variables.")] = True,
    output: Format = "text",
) -> None:
    """Run a build, and make each of its compiler calls obey the plan.

    It checks first, and exits as CMD does.
    """
    reporter = Reporter(output, outline)
    project = project.assuming(assume).locked(program=build[0])
    options = project.options
    refuse_assumed_tools(options, "`run` builds")
    options = replace(options, applies_plan=True, fail_on_chosen="fail_on" in project.given)
    report = check_toolchain(replace(project, options=options))
    if needs_no_toolchain(report):
        os.execvpe(build[0], build, {**os.environ, **lock_variables(options.lock, os.environ)})
    if output.lower() == "text":
        tell_on_stderr(report, project)
    result = BuildReport(None, findings=report.findings)
    # The terminal is the build's from here on.
    with project.workspace(spinner=False) as workspace:
        record = Record(record_file, workspace.new_folder()) if record_file else None
        if report.ok:
            result = run_build(
                build,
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
    raise typer.Exit(result.exit_code)
