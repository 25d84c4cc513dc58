"""`gpudoctor diff`."""

from pathlib import Path

import typer

from gpudoctor.cli.declare import Command, Format, examples, finish
from gpudoctor.commands.diff.flow import compare
from gpudoctor.commands.diff.outline import outline
from gpudoctor.report.formats import Reporter

app = typer.Typer(add_completion=False)


@app.command(
    cls=Command, epilog=examples("gpudoctor check --format json > mine.json", "gpudoctor diff mine.json theirs.json")
)
def diff(a: Path, b: Path, output: Format = "text") -> None:
    """Compare two saved reports, causes first."""
    difference = compare(a, b)
    finish(Reporter(output, outline).render(difference, False), ok=not difference.differences)
