"""`gpudoctor inspect`."""

from collections.abc import Sequence

import click

from gpudoctor.cli.declare import Command, examples, finish, format_option
from gpudoctor.cli.shared import Project, assume_option, with_shared_options
from gpudoctor.report import registry
from gpudoctor.workflows.inspect import inspect


@click.command(
    "inspect",
    cls=Command,
    epilog=examples("gpudoctor inspect", "gpudoctor inspect build/app --assume gpu=8.6 --assume driver=535"),
)
@click.argument("paths", metavar="[PATH...]", nargs=-1, type=click.Path(readable=False))
@assume_option("The gpu, driver, glibc or gcc of another machine.")
@format_option()
@with_shared_options(only=("python", "fail_on", "require_gpu", "timeout"))
def command(project: Project, paths: Sequence[str], assume: Sequence[str], output: str) -> None:
    """Tell whether binaries or Python packages will load and run.

    PATH is a program, a library, an object, a wheel or a folder. With none, the Python environment is read. Nothing is
    loaded or imported.
    """
    reporter = registry.load("formats", output)
    options = project.assuming(assume).options
    with project.workspace() as workspace:
        inspection = inspect(paths, options, project.book, workspace)
    finish(reporter.render(inspection, project.verbose), inspection.ok)
