"""`gpudoctor bisect`."""

from dataclasses import replace
from typing import Annotated

import typer

from gpudoctor.cli.declare import Format, KeepingSeparator, examples, finish
from gpudoctor.cli.shared import Project, Unconfined, with_shared_options
from gpudoctor.commands.bisect.flow import diagnose
from gpudoctor.commands.bisect.outline import outline
from gpudoctor.report.formats import Reporter

app = typer.Typer(add_completion=False)


@app.command(
    cls=KeepingSeparator,
    epilog=examples("gpudoctor bisect failing.cu", "gpudoctor bisect -- sh -c 'make && ./run_tests'"),
)
@with_shared_options(policy=False)
def bisect(
    project: Project,
    subject: Annotated[
        list[str],
        typer.Argument(
            metavar="FILE... | -- CMD...",
            help="The sources of a program that exits 0 when it is right, or a command that builds and tests.",
        ),
    ],
    unconfined: Unconfined = False,
    output: Format = "text",
) -> None:
    """Find why a program works in Debug and fails in Release."""
    reporter = Reporter(output, outline)
    project = project.locked()
    with project.workspace() as workspace:
        diagnosis = diagnose(subject, replace(project.options, unconfined=unconfined), project.book, workspace)
    finish(reporter.render(diagnosis, False), ok=diagnosis.outcome == "reproduced")
