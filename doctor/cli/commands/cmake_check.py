"""The command behind gpudoctor_check(). Only gpudoctor-config.cmake calls it, so it is not in the help."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import click

from gpudoctor.cli.checking import refuse_assumed_tools
from gpudoctor.cli.declare import PATH, Command, option
from gpudoctor.cli.shared import Project, assume_option, with_shared_options
from gpudoctor.cmake import EXAMINING, WOULD_STOP
from gpudoctor.cmake.answer import saying, setting_build_type
from gpudoctor.cmake.choices import Choices
from gpudoctor.report.formats import text
from gpudoctor.report.outlines.cmake import status, verdict
from gpudoctor.watch.variables import UNDER_RUN
from gpudoctor.workflows.cmake import check_choices


@click.command("cmake_check", cls=Command)
@click.argument("named_project", nargs=-1)
@option("--folder", "DIR", "It holds CMake's variables, and gets answer.cmake.", type=PATH, required=True)
@assume_option("The gpu or driver to build for.")
@with_shared_options()
def command(project: Project, named_project: Sequence[str], folder: Path, assume: Sequence[str]) -> None:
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
    with project.workspace(spinner=False) as workspace:
        check, commands = check_choices(choices, project.options, project.book, workspace)
    yield from (saying("STATUS", f"gpudoctor: {note}") for note in check.notes)
    if not check.ok and EXAMINING in os.environ:
        yield saying("STATUS", WOULD_STOP + verdict(check))
        return
    if words := text.render(check, project.verbose):
        yield saying("WARNING" if check.ok else "FATAL_ERROR", f"gpudoctor:\n{words}")
    yield from commands
    yield saying("STATUS", f"gpudoctor: {status(check)}")
