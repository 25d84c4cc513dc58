"""`gpudoctor verify`."""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from gpudoctor.cli.declare import Command, Format, examples
from gpudoctor.cli.shared import Project, with_shared_options
from gpudoctor.cli.terminal import emit, notify
from gpudoctor.commands.verify.flow import Choice, verify
from gpudoctor.commands.verify.outline import outline
from gpudoctor.intercept.variables import lock_variables
from gpudoctor.report.formats import Reporter
from gpudoctor.system.files import require_writable, write_whole
from gpudoctor.system.foreground import die_of

app = typer.Typer(add_completion=False)
_Patterns = list[str] | None


@app.command(
    "verify",
    cls=Command,
    context_settings={"allow_interspersed_args": False},
    epilog=examples("gpudoctor verify -- ./app", "gpudoctor verify --launches 3 -- python train.py --steps 2"),
)
@with_shared_options(policy=False, only=("timeout", "python"))
def verify_kernels(
    project: Project,
    command: Annotated[list[str], typer.Argument(metavar="-- CMD...", help="Your program, as you would run it.")],
    kernel: Annotated[
        _Patterns, typer.Option(metavar="PATTERN", help="Judge only kernels with this in their name.")
    ] = None,
    skip: Annotated[_Patterns, typer.Option(metavar="PATTERN", help="Leave such kernels alone.")] = None,
    launches: Annotated[int, typer.Option(metavar="N", min=1, help="Judge the first N launches of each kernel.")] = 1,
    save: Annotated[
        Path | None,
        typer.Option(metavar="DIR", file_okay=False, help="Write a reproducer, with your data, for each that differs."),
    ] = None,
    record: Annotated[Path | None, typer.Option(metavar="FILE", help="Save the verdicts as JSON.")] = None,
    output: Format = "text",
) -> None:
    """Tell whether a miscompile hits the kernels of your own program.

    Launches are replayed against their PTX assembled without optimisation.
    It exits 1 if a kernel differs or none could be judged, and otherwise as CMD does.
    """
    reporter, project = Reporter(output, outline), project.locked(program=command[0])
    if record:
        require_writable(record, "the record")
    environ = {**os.environ, **lock_variables(project.options.lock, os.environ)}
    choice = Choice(kernel or (), skip or (), launches, save and save.absolute())
    with project.workspace(spinner=False) as workspace:
        result = verify(command, choice, environ, project.options, project.book, workspace, notify)
    emit(reporter.render(result, project.verbose, sys.stderr), sys.stderr)
    if record:
        write_whole(record, f"{Reporter('json', outline).render(result)}\n".encode())
    if result.ok and result.command_exit < 0:
        die_of(-result.command_exit)
    raise typer.Exit(result.command_exit if result.ok else 1)
