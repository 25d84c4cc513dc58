"""The command behind gpudoctor_check(). Only gpudoctor-config.cmake calls it, so it is not in the help."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from gpudoctor.cli.checking import refuse_assumed_tools
from gpudoctor.cli.declare import Command
from gpudoctor.cli.shared import AssumedTarget, Project, with_shared_options
from gpudoctor.commands.cmake.answer import saying, setting_build_type
from gpudoctor.commands.cmake.choices import Choices
from gpudoctor.commands.cmake.flow import check_choices
from gpudoctor.commands.cmake.outline import outline, status, verdict
from gpudoctor.intercept.variables import UNDER_RUN
from gpudoctor.model.project import EXAMINING, WOULD_STOP
from gpudoctor.report.formats import Reporter

app = typer.Typer(add_completion=False)


@app.command(cls=Command)
@with_shared_options()
def cmake_check(
    project: Project,
    named_project: list[str],
    folder: Annotated[Path, typer.Option(help="It holds CMake's variables, and gets answer.cmake.")],
    assume: AssumedTarget = None,
) -> None:
    """Check what CMake chose, and write the script that applies the plan or stops CMake."""
    project = project.assuming(assume)
    refuse_assumed_tools(project.options, "CMake builds")
    commands = ["cmake_policy(VERSION 3.18)", *_answer(project, Choices(folder / "variables")), ""]
    (folder / "answer.cmake").write_bytes(os.fsencode("\n".join(commands)))


def _answer(project: Project, choices: Choices) -> Iterator[str]:
    if UNDER_RUN in os.environ:
        yield saying("STATUS", "gpudoctor: this build is under `gpudoctor run`, whose plan applies")
        yield from setting_build_type(os.environ.get("CMAKE_BUILD_TYPE", ""), choices) if choices.has_our_type else ()
        return
    project = project.locked()
    with project.workspace(spinner=False) as workspace:
        check, commands = check_choices(choices, project.options, project.book, workspace)
    yield from (saying("STATUS", f"gpudoctor: {note}") for note in check.notes)
    if not check.ok and EXAMINING in os.environ:
        yield saying("STATUS", WOULD_STOP + verdict(check))
        return
    if words := Reporter("text", outline).render(check, project.verbose):
        yield saying("WARNING" if check.ok else "FATAL_ERROR", f"gpudoctor:\n{words}")
    yield from commands
    yield saying("STATUS", f"gpudoctor: {status(check)}")
