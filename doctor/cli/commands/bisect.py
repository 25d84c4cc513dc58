"""`gpudoctor bisect`."""

from collections.abc import Sequence

import click

from gpudoctor.cli.declare import KeepingSeparator, examples, finish, format_option
from gpudoctor.cli.shared import Project, with_shared_options
from gpudoctor.report import registry
from gpudoctor.workflows.bisect.diagnose import diagnose


@click.command(
    "bisect",
    cls=KeepingSeparator,
    epilog=examples("gpudoctor bisect failing.cu", "gpudoctor bisect -- sh -c 'make && ./run_tests'"),
)
@click.argument("subject", metavar="FILE... | -- CMD...", nargs=-1, required=True, type=click.Path(readable=False))
@format_option()
@with_shared_options(policy=False)
def command(project: Project, subject: Sequence[str], output: str) -> None:
    """Find why a program works in Debug and fails in Release.

    Give the sources of a program that exits 0 when it is right, or a command that builds and tests.
    """
    reporter = registry.load("formats", output)
    with project.workspace() as workspace:
        diagnosis = diagnose(list(subject), project.options, project.book, workspace)
    finish(reporter.render(diagnosis, False), ok=diagnosis.outcome == "reproduced")
