"""`gpudoctor diff`."""

from pathlib import Path

import click

from gpudoctor.cli.declare import PATH, Command, examples, finish, format_option
from gpudoctor.report import registry
from gpudoctor.workflows.diff import compare


@click.command(
    "diff",
    cls=Command,
    epilog=examples("gpudoctor check --format json > mine.json", "gpudoctor diff mine.json theirs.json"),
)
@click.argument("a", type=PATH)
@click.argument("b", type=PATH)
@format_option()
def command(a: Path, b: Path, output: str) -> None:
    """Compare two saved reports, causes first."""
    difference = compare(a, b)
    finish(registry.load("formats", output).render(difference, False), ok=not difference.differences)
