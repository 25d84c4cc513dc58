"""`gpudoctor fuzz`."""

from pathlib import Path

import click

from gpudoctor.cli.declare import PATH, Command, examples, finish, format_option, option
from gpudoctor.cli.shared import Project, with_shared_options
from gpudoctor.report import registry
from gpudoctor.system.limits import prepare_for_numpy


@click.command(
    "fuzz",
    cls=Command,
    epilog=examples("gpudoctor fuzz --seconds 30", "gpudoctor fuzz --host-compiler g++-13 --seed 7"),
)
@option("--seconds", "N", "How long to search (30). Shrinking comes after.", type=float, default=30)
@option("--seed", "N", "Which programs to try (0).", type=int, default=0)
@option("--out folder", "DIR", "Where stand-alone programs go (gpudoctor-fuzz).", type=PATH, default="gpudoctor-fuzz")
@format_option()
@with_shared_options(policy=False, also=("require_gpu",))
def command(project: Project, seconds: float, seed: int, folder: Path, output: str) -> None:
    """Search the compilers for wrong-code bugs, with random programs."""
    prepare_for_numpy()
    from gpudoctor.workflows.fuzz.session import fuzz as run_fuzzer

    reporter = registry.load("formats", output)
    with project.workspace() as workspace:
        fuzzing = run_fuzzer(seconds, seed, folder, project.options, project.book, workspace)
    finish(reporter.render(fuzzing, project.verbose), fuzzing.ok)
