"""`gpudoctor test`."""

import os
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import click

from gpudoctor.cli.deadline import enforcing, parse_deadline
from gpudoctor.cli.declare import PATH, Command, examples, format_option, option, switch
from gpudoctor.cli.shared import Project, node_options, with_shared_options
from gpudoctor.cli.supervisor import ReferenceGuard, supervised, take_standard_output
from gpudoctor.cli.terminal import emit
from gpudoctor.model.errors import UsageError
from gpudoctor.model.results.check import Report
from gpudoctor.model.results.listing import Listing
from gpudoctor.report import junit as junit_xml
from gpudoctor.report import registry
from gpudoctor.system.limits import prepare_for_numpy
from gpudoctor.workflows.check import cut_short


@click.command(
    "test",
    cls=Command,
    epilog=examples(
        "gpudoctor test --build-type auto",
        "gpudoctor test --suite full --device all --junit results.xml",
        "gpudoctor test my_operators/ --sanitize",
    ),
)
@click.argument("paths", metavar="[PATH...]", nargs=-1, type=PATH)
@option("-k keyword", "TEXT", "Only the cases whose id holds TEXT.", default="")
@option("--suite", "quick|full", "How many cases to run (quick).", default="quick")
@switch("--list list_only", "List the cases, and run nothing.")
@option("--seed", "N", "The seed of the inputs (0).", type=int, default=0)
@option("--device", "N", "The index of the GPU to use (0), or all.")
@switch("--cpu-only", "Use the host compiler alone.")
@switch("--build-only", "Compile, and run nothing.")
@switch("--sanitize", "Also run under compute-sanitizer, ASan and UBSan.")
@option("--junit", "FILE", "Also write JUnit XML.", type=PATH)
@node_options()
@format_option()
@with_shared_options()
def command(
    project: Project,
    paths: Sequence[Path],
    keyword: str,
    suite: str,
    list_only: bool,
    seed: int,
    device: str | None,
    cpu_only: bool,
    build_only: bool,
    sanitize: bool,
    junit: Path | None,
    seconds: float | None,
    expect_gpus: int,
    output: str,
) -> None:
    """Check, then build and run operator tests under the plan.

    PATH is a file or a folder with your own tests. With none, the bundled ones run.
    """
    reporter = registry.load("formats", output)
    if cpu_only and device is not None:
        raise UsageError("--cpu-only builds no GPU code, so it cannot be combined with --device")
    if sanitize and build_only:
        raise UsageError("--build-only runs nothing, so it cannot be combined with --sanitize")
    if junit and (junit.is_dir() or not os.access(junit if junit.exists() else junit.parent, os.W_OK)):
        raise UsageError(f"cannot write the JUnit file {junit}")
    junit_file = junit and junit.absolute()
    # --cpu-only beats a config that asks for a GPU, and contradicts a flag that does.
    require_gpu = project.options.require_gpu and (not cpu_only or "require_gpu" in project.given)
    options = replace(project.options, cpu_only=cpu_only, require_gpu=require_gpu, runs_operators=not build_only)
    options = replace(options, expect_gpus=expect_gpus)
    project = replace(project, deadline=parse_deadline(seconds))

    def select_and_run(guard: ReferenceGuard) -> Report | Listing:
        prepare_for_numpy()
        from gpudoctor.harness.selection import select
        from gpudoctor.workflows.suite import run_suite

        selection = select(paths, keyword, suite, seed, device, project.book)
        if list_only:
            return selection.listing()
        numbers = {case.operator: number for number, case in enumerate(selection.cases)}
        selection = replace(selection, around_reference=lambda operator: guard.running(numbers[operator]))
        with project.workspace() as workspace:
            return run_suite(
                selection, options, project.book, workspace, project.flags, build_only=build_only, sanitize=sanitize
            )

    def run_tests(guard: ReferenceGuard) -> int:
        stream = take_standard_output() if paths else sys.stdout

        def show(result: Report | Listing) -> None:
            emit(reporter.render(result, project.verbose, stream), stream)
            if junit_file and isinstance(result, Report):
                junit_file.write_bytes(junit_xml.render(result, options.fail_on))

        def give_up() -> None:
            guard.verdict.value = 1
            show(replace(cut_short(project.deadline, options, project.book), cases=()))

        with enforcing(project.deadline, give_up):
            result = select_and_run(guard)
        show(result)
        return 0 if isinstance(result, Listing) or result.ok else 1

    raise click.exceptions.Exit(supervised(run_tests) if paths else run_tests(ReferenceGuard()))
