"""`gpudoctor explain`."""

import sys
from typing import Annotated

import typer

from gpudoctor.cli.declare import Command, Format, examples, finish
from gpudoctor.cli.shared import Project, with_shared_options
from gpudoctor.commands.explain.outline import outline
from gpudoctor.model.errors import UsageError
from gpudoctor.report.formats import Reporter
from gpudoctor.system.limits import prepare_for_numpy

app = typer.Typer(add_completion=False)


@app.command(cls=Command, epilog=examples("gpudoctor explain build.log", "make 2>&1 | gpudoctor explain --here"))
@with_shared_options(policy=False, only=("nvcc", "host_compiler", "python", "timeout"))
def explain(
    project: Project,
    log: Annotated[str, typer.Argument(metavar="LOG", help="A file; by default, standard input.")] = "",
    here: Annotated[
        bool,
        typer.Option("--here", help="The log is from this machine: examine it, to find the cause and the exact fix."),
    ] = False,
    output: Format = "text",
) -> None:
    """Name the root cause in the log of a failed build or run."""
    if not log and (sys.stdin is None or sys.stdin.isatty()):
        raise UsageError("name a log, or pipe one in: `make 2>&1 | gpudoctor explain`")
    log = log or "-"
    prepare_for_numpy()
    reporter = Reporter(output, outline)
    if here:
        from gpudoctor.commands.explain.here import explain_here

        project = project.locked()
        with project.workspace() as workspace:
            explanation = explain_here(log, project.options, project.book, workspace)
    elif unused := sorted(project.given - {"config"}):
        raise UsageError(f"--{unused[0].replace('_', '-')} describes this machine, so it needs --here")
    else:
        from gpudoctor.commands.explain.flow import explain_log

        explanation = explain_log(log, project.book)
    finish(reporter.render(explanation, project.verbose), ok=not explanation.findings)
