"""`gpudoctor check`."""

import functools
import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from gpudoctor.cli.checking import check_toolchain, refuse_assumed_tools
from gpudoctor.cli.deadline import enforcing, parse_deadline
from gpudoctor.cli.declare import Format, KeepingSeparator, examples, finish
from gpudoctor.cli.shared import (
    BuildCommand,
    ExpectedGpus,
    Project,
    Seconds,
    Unconfined,
    path_and_arguments,
    with_shared_options,
)
from gpudoctor.cli.terminal import emit
from gpudoctor.engine.check import cut_short, rejudge
from gpudoctor.model.errors import UsageError
from gpudoctor.model.report import Report
from gpudoctor.report.formats import Reporter
from gpudoctor.report.machine import outline

app = typer.Typer(add_completion=False)


@app.command(
    cls=KeepingSeparator,
    epilog=examples(
        "gpudoctor check",
        "gpudoctor check . -- -DGGML_CUDA=ON",
        "gpudoctor check . --command './build.sh --cuda'",
        "gpudoctor check --assume driver=580 --assume gpu=8.6",
        "gpudoctor check --deadline 50 --expect-gpus 8 --format line",
    ),
)
@with_shared_options()
def check(
    project: Project,
    named_project: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[PATH [-- ARGS]]", help="A project, a build folder, a compile_commands.json or a source."
        ),
    ] = None,
    assume: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=VALUE", help="Judge another gcc, clang, nvcc, glibc, cmake, torch, driver or gpu."),
    ] = None,
    saved: Annotated[
        Path | None, typer.Option("--from", metavar="REPORT", help="Judge saved facts, and run nothing.")
    ] = None,
    command: BuildCommand = None,
    unconfined: Unconfined = False,
    seconds: Seconds = None,
    expect_gpus: ExpectedGpus = 0,
    output: Format = "text",
) -> None:
    """Probe, try and judge the toolchain, or a project's build.

    A project's build scripts run on a copy, and can write nowhere else. ARGS go to its build tool.
    """
    path, arguments = path_and_arguments(named_project or [])
    build = ["--command", command] if command else ["--", *arguments] if arguments else []
    named = [str(path or "."), *build] if build or path not in (None, Path()) else []
    reporter = Reporter(output, functools.partial(outline, given=project.flags, project=named))
    project = project.assuming(assume)
    # Another machine's tools are not this lock's.
    if not saved and set(project.options.assume) <= {"gpu", "driver"}:
        project = project.locked()
    options = replace(project.options, expect_gpus=expect_gpus, unconfined=unconfined)
    project = replace(project, options=options, deadline=parse_deadline(seconds))
    if saved and project.given & {"nvcc", "host_compiler", "python"}:
        raise UsageError("--from runs nothing, so it cannot examine a named tool; use --assume")
    path = path or (Path() if command else None)
    if path and saved:
        raise UsageError("--from runs nothing, so it cannot examine a project")
    # The spinner puts another object in its place for a while.
    stream = sys.stdout

    def give_up() -> None:
        emit(reporter.render(cut_short(project.deadline, options, project.book), project.verbose, stream), stream)

    with enforcing(project.deadline, give_up):
        if path:
            report = _check_project(project, path, arguments, command)
        elif saved:
            from gpudoctor.engine.saved import load_report

            report = rejudge(load_report(saved).facts, options, project.book)
        else:
            report = check_toolchain(project)
    finish(reporter.render(report, project.verbose), report.ok)


def _check_project(project: Project, path: Path, arguments: list[str], command: str | None) -> Report:
    from gpudoctor.engine.project import check_project
    from gpudoctor.project.build import Build
    from gpudoctor.project.locate import locate

    refuse_assumed_tools(project.options, "a project is configured")
    build = Build(locate(path, arguments, has_command=bool(command)), (command,) if command else tuple(arguments))
    with project.workspace() as workspace:
        return check_project(build, project.options, project.book, workspace)
