"""`gpudoctor explain`."""

import click

from gpudoctor.cli.declare import Command, examples, finish, format_option, switch
from gpudoctor.cli.shared import Project, with_shared_options
from gpudoctor.model.errors import UsageError
from gpudoctor.report import registry
from gpudoctor.system.limits import prepare_for_numpy


@click.command(
    "explain", cls=Command, epilog=examples("gpudoctor explain build.log", "make 2>&1 | gpudoctor explain --here -")
)
@click.argument("log", type=click.Path(readable=False, allow_dash=True))
@switch("--here", "The log is from this machine: examine it, to find the cause and the exact remedy.")
@format_option()
@with_shared_options(policy=False, only=("nvcc", "host_compiler", "python", "timeout"))
def command(project: Project, log: str, here: bool, output: str) -> None:
    """Name the root cause in the log of a failed build or run.

    LOG is a file, or - for standard input.
    """
    prepare_for_numpy()
    reporter = registry.load("formats", output)
    if here:
        from gpudoctor.workflows.explain_here import explain_here

        with project.workspace() as workspace:
            explanation = explain_here(log, project.options, project.book, workspace)
    elif unused := sorted(project.given - {"config"}):
        raise UsageError(f"--{unused[0].replace('_', '-')} describes this machine, so it needs --here")
    else:
        from gpudoctor.workflows.explain import explain_log

        explanation = explain_log(log, project.book)
    finish(reporter.render(explanation, True), ok=not explanation.findings)
