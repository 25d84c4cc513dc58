"""`gpudoctor repair`."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from gpudoctor.cli.checking import refuse_assumed_tools
from gpudoctor.cli.declare import Format, KeepingSeparator, examples, finish
from gpudoctor.cli.shared import (
    AssumedTarget,
    BuildCommand,
    Project,
    Unconfined,
    path_and_arguments,
    with_shared_options,
)
from gpudoctor.cli.terminal import confirm
from gpudoctor.commands.repair.flow import Check, Repairer, undo
from gpudoctor.commands.repair.outline import outline, with_size
from gpudoctor.commands.repair.result import Step
from gpudoctor.engine.check import examine, probe
from gpudoctor.engine.lock import find_lock
from gpudoctor.model.errors import NoProjectError, UsageError
from gpudoctor.model.lock import LOCK_NAME
from gpudoctor.model.options import Options
from gpudoctor.model.report import Report
from gpudoctor.project.locate import locate
from gpudoctor.report.formats import Reporter
from gpudoctor.system.workspace import Workspace

app = typer.Typer(add_completion=False)


@app.command(
    cls=KeepingSeparator,
    epilog=examples(
        "gpudoctor repair",
        "gpudoctor repair --yes --assume gpu=6.1 --assume driver=580 . -- -DUSE_CUDA=ON",
        "gpudoctor repair --python .venv",
        "gpudoctor repair --undo",
    ),
)
@with_shared_options()
def repair(
    project: Project,
    named_project: Annotated[
        list[str] | None, typer.Argument(metavar="[PATH [-- ARGS]]", help="The project; by default, this folder.")
    ] = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")] = False,
    undoes: Annotated[bool, typer.Option("--undo", help="Take the repair back.")] = False,
    assume: AssumedTarget = None,
    command: BuildCommand = None,
    unconfined: Unconfined = False,
    output: Format = "text",
) -> None:
    """Make the smallest change after which the check passes, without root.

    It shows its plan and asks. What it proves goes into gpudoctor.lock, which the other commands then use.
    With --python and no PATH, that environment's packages are repaired.
    """
    reporter = Reporter(output, outline)
    options = replace(project.assuming(assume).options, unconfined=unconfined, build_type="auto")
    refuse_assumed_tools(options, "a repair is proved")
    path, arguments = path_and_arguments(named_project or [])
    path = path or Path()
    if not path.exists():
        raise UsageError(f"{path} does not exist")
    file = (path if path.is_dir() else path.parent).resolve() / LOCK_NAME

    def ask(steps: Sequence[Step]) -> bool:
        return yes or (sys.stdin.isatty() and confirm([f"- {with_size(step)}" for step in steps]))

    with project.workspace(in_logs=True) as workspace:
        if "python" in project.given and not (named_project or command):
            from gpudoctor.commands.repair.python_flow import PythonRepairer

            repairer = PythonRepairer(ask, options, project.book, workspace)
            result = repairer.undo() if undoes else repairer.repair()
        elif undoes:
            result = undo(file, workspace)
        else:
            check = _check_of(path, arguments, command, project)
            result = Repairer(file, find_lock([file.parent]), check, ask, options, project.book, workspace).repair()
    finish(reporter.render(result, project.verbose), result.ok)


def _check_of(path: Path, arguments: list[str], command: str | None, project: Project) -> Check:
    """In a folder that is no project, the machine's toolchain is repaired."""

    def check_machine(options: Options, workspace: Workspace) -> Report:
        options = replace(options, applies_plan=True)
        return examine(probe(options, project.book, workspace), options, project.book, workspace)

    try:
        located = locate(path, arguments, has_command=command is not None)
    except NoProjectError:
        if arguments or not path.is_dir():
            raise
        return check_machine
    from gpudoctor.engine.project import check_project
    from gpudoctor.project.build import Build

    if located.configured and located.system != "source":
        if not (located.folder / "CMakeLists.txt").is_file():
            raise UsageError(f"{path} has chosen its compilers already; name the project's own folder")
        located = locate(located.folder / "CMakeLists.txt", arguments)
    build = Build(located, (command,) if command else tuple(arguments))
    return lambda options, workspace: check_project(build, options, project.book, workspace)
