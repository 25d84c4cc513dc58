"""`gpudoctor env`."""

import os
from dataclasses import replace
from typing import Annotated

import typer

from gpudoctor.cli.checking import check_toolchain, needs_no_toolchain, tell_on_stderr
from gpudoctor.cli.declare import Command, examples, finish, format_option
from gpudoctor.cli.shared import (
    Project,
    with_shared_options,
)
from gpudoctor.cli.terminal import emit
from gpudoctor.commands.env.formats import EXPORTS
from gpudoctor.engine.variables import unwatched_variables
from gpudoctor.intercept.variables import lock_variables
from gpudoctor.model.errors import UsageError, unknown
from gpudoctor.model.facts import Facts, Host, System, Toolkit
from gpudoctor.model.report import Report

app = typer.Typer(add_completion=False)


@app.command(
    cls=Command,
    epilog=examples(
        'eval "$(gpudoctor env --fix)"', "gpudoctor env --format cmake > plan.cmake && cmake -C plan.cmake -B build"
    ),
)
@with_shared_options()
def env(project: Project, output: Annotated[str, format_option(list(EXPORTS))] = "sh") -> None:
    """Print the plan as variables, for a shell, CMake or GitHub."""
    if output.lower() not in EXPORTS:
        raise unknown("format", output, EXPORTS)
    export = EXPORTS[output.lower()]
    try:
        project = project.locked()
    except UsageError:
        # With no output, `eval` would succeed, and the build would go on with other tools.
        emit(export(Report(False, Facts(System(), Toolkit(), Host()), None, ()), None))
        raise
    report = check_toolchain(replace(project, options=replace(project.options, applies_plan=True)))
    if needs_no_toolchain(report) and output.lower() != "cmake":
        finish(export(report, lock_variables(project.options.lock, os.environ)), ok=True)
    tell_on_stderr(report, project)
    variables = None
    if report.ok and report.plan:
        with project.workspace(spinner=False) as workspace:
            variables = unwatched_variables(report, os.environ, workspace)
    finish(export(report, variables), report.ok)
