"""`gpudoctor env`."""

import os
from dataclasses import replace

import click

from gpudoctor.cli.checking import check_toolchain, tell_on_stderr
from gpudoctor.cli.declare import Command, examples, finish, format_option
from gpudoctor.cli.shared import Project, with_shared_options
from gpudoctor.report import registry
from gpudoctor.watch.variables import plan_variables


@click.command(
    "env",
    cls=Command,
    epilog=examples(
        'eval "$(gpudoctor env --fix)"', "gpudoctor env --format cmake > plan.cmake && cmake -C plan.cmake -B build"
    ),
)
@format_option("sh|fish|cmake|github|json")
@with_shared_options()
def command(project: Project, output: str) -> None:
    """Print the plan as variables, for a shell, CMake or GitHub."""
    exporter = registry.load("exports", output)
    report = check_toolchain(replace(project, options=replace(project.options, applies_plan=True)))
    tell_on_stderr(report, project.verbose)
    variables = plan_variables(report.plan, report.facts, os.environ) if report.ok and report.plan else None
    finish(exporter.render(report, variables), report.ok)
