"""`gpudoctor check`."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import click

from gpudoctor.cli.checking import check_toolchain, refuse_assumed_tools
from gpudoctor.cli.deadline import enforcing, parse_deadline
from gpudoctor.cli.declare import PATH, KeepingSeparator, examples, finish, format_option, option
from gpudoctor.cli.shared import Project, assume_option, node_options, path_and_arguments, with_shared_options
from gpudoctor.cli.terminal import emit
from gpudoctor.model.errors import UsageError
from gpudoctor.model.results.check import Report
from gpudoctor.report import registry
from gpudoctor.workflows.check import cut_short, rejudge


@click.command(
    "check",
    cls=KeepingSeparator,
    epilog=examples(
        "gpudoctor check",
        "gpudoctor check . -- -DGGML_CUDA=ON",
        "gpudoctor check --assume driver=580 --assume gpu=8.6",
        "gpudoctor check --deadline 50 --expect-gpus 8 --format line",
    ),
)
@click.argument("named_project", metavar="[PATH [-- ARGS]]", nargs=-1, type=click.Path(readable=False))
@assume_option("Judge another gcc, clang, nvcc, glibc, cmake, torch, driver or gpu.")
@option("--from saved", "REPORT.json", "Judge saved facts, and run nothing.", type=PATH)
@node_options()
@format_option()
@with_shared_options()
def command(
    project: Project,
    named_project: Sequence[str],
    assume: Sequence[str],
    saved: Path | None,
    seconds: float | None,
    expect_gpus: int,
    output: str,
) -> None:
    """Probe, try and judge the toolchain, or a project's build.

    PATH is a project, a build folder or a compile_commands.json. Its build scripts are run on a copy. ARGS go to cmake,
    meson setup, make or setup.py.
    """
    reporter = registry.load("formats", output)
    options = replace(project.assuming(assume).options, expect_gpus=expect_gpus)
    project = replace(project, options=options, deadline=parse_deadline(seconds))
    if saved and project.given & {"nvcc", "host_compiler", "python"}:
        raise UsageError("--from runs nothing, so it cannot examine a named tool; use --assume")
    path, arguments = path_and_arguments(named_project)
    if path and saved:
        raise UsageError("--from runs nothing, so it cannot examine a project")
    # The spinner puts another object in its place for a while.
    stream = sys.stdout

    def give_up() -> None:
        emit(reporter.render(cut_short(project.deadline, options, project.book), project.verbose, stream), stream)

    with enforcing(project.deadline, give_up):
        if path:
            report = _check_project(project, path, arguments)
        elif saved:
            from gpudoctor.workflows.saved import load_report

            report = rejudge(load_report(saved).facts, options, project.book)
        else:
            report = check_toolchain(project)
    finish(reporter.render(report, project.verbose), report.ok)


def _check_project(project: Project, path: Path, arguments: list[str]) -> Report:
    from gpudoctor.workflows.project import check_project

    refuse_assumed_tools(project.options, "a project is configured")
    with project.workspace() as workspace:
        return check_project(path, arguments, project.options, project.book, workspace)
