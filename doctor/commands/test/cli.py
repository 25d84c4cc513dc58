"""`gpudoctor test`."""

import functools
import itertools
import re
import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from gpudoctor.cli.deadline import enforcing, parse_deadline
from gpudoctor.cli.declare import Command, Format, choice, examples
from gpudoctor.cli.shared import ExpectedGpus, Project, Seconds, with_shared_options
from gpudoctor.cli.terminal import emit
from gpudoctor.commands.test import junit as junit_xml
from gpudoctor.commands.test.outline import Listing, outline
from gpudoctor.commands.test.supervisor import ReferenceGuard, supervised, take_standard_output
from gpudoctor.engine.check import cut_short
from gpudoctor.model.errors import UsageError
from gpudoctor.model.report import Report
from gpudoctor.report.formats import Reporter
from gpudoctor.system.files import is_stream, read_if_present, require_writable, write_whole
from gpudoctor.system.limits import prepare_for_numpy


class _RetiringJunit(Command):
    """Replaces an earlier run's JUnit file before anything can fail, even the parsing of the options."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        # Without a parent, `fleet` is only checking options that are meant for other machines.
        if ctx.parent and not ctx.resilient_parsing and {"--list", *ctx.help_option_names}.isdisjoint(args):
            words = [part for word in args for part in (word.split("=", 1) if word.startswith("--junit=") else [word])]
            if named := [Path(value) for flag, value in itertools.pairwise(words) if flag == "--junit"]:
                _retire(named[-1])
        return super().parse_args(ctx, args)


def _retire(path: Path) -> None:
    # Any other file may be named by mistake, as in `--junit my_test.py`.
    if is_stream(path) or not re.match(r"\W*(\?xml[^>]*>\W*)?testsuite", read_if_present(path)):
        return
    try:
        write_whole(path, junit_xml.unfinished())
    except UsageError:
        path.resolve().unlink()  # which a full disk still allows


app = typer.Typer(add_completion=False)


@app.command(
    cls=_RetiringJunit,
    epilog=examples(
        "gpudoctor test --build-type auto",
        "gpudoctor test --suite full --device all --junit results.xml",
        "gpudoctor test my_operators/ --sanitize",
    ),
)
@with_shared_options()
def test(
    project: Project,
    paths: Annotated[
        list[Path] | None, typer.Argument(metavar="[PATH...]", help="Your own tests, in place of the bundled ones.")
    ] = None,
    keyword: Annotated[str, typer.Option("-k", metavar="TEXT", help="Only the cases whose id holds TEXT.")] = "",
    suite: Annotated[str, choice(among=("quick", "full"), help="How many cases to run")] = "quick",
    list_only: Annotated[bool, typer.Option("--list", help="List the cases, and run nothing.")] = False,
    seed: Annotated[int, typer.Option(metavar="N", help="The seed of the inputs.")] = 0,
    device: Annotated[str | None, typer.Option(metavar="N", help="The index of the GPU to use (0), or all.")] = None,
    cpu_only: Annotated[bool, typer.Option("--cpu-only", help="Use the host compiler alone.")] = False,
    build_only: Annotated[bool, typer.Option("--build-only", help="Compile, and run nothing.")] = False,
    sanitize: Annotated[
        bool, typer.Option("--sanitize", help="Also run under compute-sanitizer, ASan and UBSan.")
    ] = False,
    junit: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write JUnit XML.")] = None,
    seconds: Seconds = None,
    expect_gpus: ExpectedGpus = 0,
    output: Format = "text",
) -> None:
    """Check, then build and run operator tests under the plan."""
    reporter = Reporter(output, functools.partial(outline, given=project.flags))
    if cpu_only and device is not None:
        raise UsageError("--cpu-only builds no GPU code, so it cannot be combined with --device")
    if sanitize and build_only:
        raise UsageError("--build-only runs nothing, so it cannot be combined with --sanitize")
    if junit:
        require_writable(junit, "the JUnit file")
    junit_file = junit and junit.absolute()
    # --cpu-only beats a config that asks for a GPU, and contradicts a flag that does.
    project = project.locked()
    require_gpu = project.options.require_gpu and (not cpu_only or "require_gpu" in project.given)
    options = replace(project.options, cpu_only=cpu_only, require_gpu=require_gpu, runs_operators=not build_only)
    options = replace(options, expect_gpus=expect_gpus)
    project = replace(project, deadline=parse_deadline(seconds))

    def select_and_run(guard: ReferenceGuard) -> Report | Listing:
        prepare_for_numpy()
        from gpudoctor.commands.test.flow import run_suite
        from gpudoctor.harness.selection import select

        selection = select(paths or [], keyword, suite, seed, device, project.book)
        if list_only:
            return Listing(selection.listing())
        cases = {case: number for number, case in enumerate(selection.cases)}
        operators = {case.operator: number for case, number in cases.items()}
        selection = replace(
            selection, around_reference=lambda case: guard.running(operators[case.operator], cases[case])
        )
        with project.workspace() as workspace:
            return run_suite(
                selection, options, project.book, workspace, project.flags, build_only=build_only, sanitize=sanitize
            )

    def run_tests(guard: ReferenceGuard) -> int:
        stream = take_standard_output() if paths else sys.stdout

        def show(result: Report | Listing) -> None:
            emit(reporter.render(result, project.verbose, stream), stream)
            if junit_file and isinstance(result, Report):
                write_whole(junit_file, junit_xml.render(result, options.fail_on))

        def give_up() -> None:
            guard.verdict.value = 1
            show(replace(cut_short(project.deadline, options, project.book), cases=()))

        with enforcing(project.deadline, give_up):
            result = select_and_run(guard)
        show(result)
        return 0 if isinstance(result, Listing) or result.ok else 1

    raise typer.Exit(supervised(run_tests, options.timeout) if paths else run_tests(ReferenceGuard()))
