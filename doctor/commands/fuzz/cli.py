"""`gpudoctor fuzz`."""

from pathlib import Path
from typing import Annotated

import typer

from gpudoctor.cli.declare import Command, Format, examples, finish
from gpudoctor.cli.shared import Project, with_shared_options
from gpudoctor.commands.fuzz.outline import outline
from gpudoctor.report.formats import Reporter
from gpudoctor.system.limits import prepare_for_numpy

app = typer.Typer(add_completion=False)


@app.command(
    cls=Command, epilog=examples("gpudoctor fuzz --seconds 30", "gpudoctor fuzz --host-compiler g++-13 --seed 7")
)
@with_shared_options(policy=False, also=("require_gpu",))
def fuzz(
    project: Project,
    seconds: Annotated[float, typer.Option(metavar="N", help="How long to search and shrink.")] = 30,
    seed: Annotated[int, typer.Option(metavar="N", help="Which programs to try.")] = 0,
    folder: Annotated[Path, typer.Option("--out", metavar="DIR", help="Where stand-alone programs go.")] = Path(
        "gpudoctor-fuzz"
    ),
    output: Format = "text",
) -> None:
    """Search the compilers for wrong-code bugs, with random programs."""
    prepare_for_numpy()
    from gpudoctor.commands.fuzz.flow import fuzz as run_fuzzer

    reporter = Reporter(output, outline)
    project = project.locked()
    with project.workspace() as workspace:
        fuzzing = run_fuzzer(seconds, seed, folder, project.options, project.book, workspace)
    finish(reporter.render(fuzzing, project.verbose), fuzzing.ok)
