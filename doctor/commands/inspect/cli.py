"""`gpudoctor inspect`."""

from typing import Annotated

import typer

from gpudoctor.cli.declare import Command, Format, examples, finish
from gpudoctor.cli.shared import Project, with_shared_options
from gpudoctor.commands.inspect.flow import inspect
from gpudoctor.commands.inspect.outline import outline
from gpudoctor.report.formats import Reporter

app = typer.Typer(add_completion=False)


@app.command(
    "inspect",
    cls=Command,
    epilog=examples(
        "gpudoctor inspect --run",
        "gpudoctor inspect requirements.txt --assume gpu=H100 --assume driver=535",
        "gpudoctor inspect build/app --assume gpu=8.6 --assume driver=535",
    ),
)
@with_shared_options(only=("python", "fail_on", "require_gpu", "timeout"))
def inspect_binaries(
    project: Project,
    paths: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[PATH...]",
            help="A program, a library, an object, a wheel, a folder, a package or a requirements.txt.",
        ),
    ] = None,
    assume: Annotated[
        list[str] | None, typer.Option(metavar="KEY=VALUE", help="The gpu, driver, glibc or gcc of another machine.")
    ] = None,
    runs: Annotated[bool, typer.Option("--run", help="Have each framework do a small job on the GPU.")] = False,
    output: Format = "text",
) -> None:
    """Tell whether binaries or Python packages will load and run.

    With no PATH, the active Python environment is read. Nothing is loaded or imported without --run.
    """
    reporter = Reporter(output, outline)
    project = project.assuming(assume).locked(of_project=False)
    options = project.options
    with project.workspace() as workspace:
        inspection = inspect(paths or [], options, project.book, workspace, runs=runs)
    finish(reporter.render(inspection, project.verbose), inspection.ok)
