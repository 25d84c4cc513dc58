"""The commands. Each reads its options, calls one stage, prints, and exits; heavy imports wait until needed."""

import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, NoReturn

import typer

from gpudoctor.cli.deadline import enforcing, parse_deadline
from gpudoctor.cli.shared import (
    Command,
    ConfigFile,
    DeadlineSeconds,
    ExpectedGpus,
    Format,
    Project,
    option,
    path_and_arguments,
    with_shared_options,
)
from gpudoctor.cli.terminal import emit, notify
from gpudoctor.model.errors import UsageError
from gpudoctor.model.options import Options
from gpudoctor.model.release import VERSION
from gpudoctor.model.results import BuildReport, Listing, Report
from gpudoctor.probe.components import component_names
from gpudoctor.report import registry
from gpudoctor.rules.assume import parse_assumptions
from gpudoctor.system.limits import prepare_for_numpy
from gpudoctor.watch.variables import plan_variables
from gpudoctor.workflows.check import cut_short, examine, probe, rejudge
from gpudoctor.workflows.config import load_project

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)


def build_command(arguments: Sequence[str]) -> Callable[..., Any]:
    """Typer prepares every option of every command, which costs more than the probes; so only the named one stays."""
    named = [info for info in app.registered_commands if info.callback and [info.callback.__name__] == arguments[:1]]
    if named:
        app.registered_commands = named
    else:
        from gpudoctor.cli import fleet

        app.add_typer(fleet.app, name="fleet")
    return typer.main.get_command(app)


def _finish(text: str, ok: bool) -> NoReturn:
    emit(text)
    raise typer.Exit(0 if ok else 1)


def _check(project: Project) -> Report:
    with project.workspace() as workspace:
        return examine(probe(project.options, project.book, workspace), project.options, project.book, workspace)


def _refuse_assumed_tools(options: Options, what: str) -> None:
    if others := sorted(set(options.assume) - {"gpu", "driver"}):
        raise UsageError(f"{what} with the real tools, so it can assume only gpu and driver, not {others[0]}")


def _tell_on_stderr(report: Report, verbose: bool) -> None:
    """`env` and `run` leave stdout to others. Only trouble gets the whole report."""
    from gpudoctor.report.formats import text

    if verbose or not report.ok or any(finding.severity != "info" for finding in report.findings):
        emit(text.render(replace(report, cases=()), verbose, sys.stderr), sys.stderr)
    else:
        for sentence in report.facts.request.overridden:
            notify(sentence)


@app.callback(invoke_without_command=True)
def root(version: Annotated[bool, option("--version", None, "Print the version.")] = False) -> None:
    """Find out whether a CUDA toolchain builds code that runs right, and under which configuration."""
    if version:
        _finish(f"gpudoctor {VERSION}", ok=True)


class _KeepingSeparator(Command):
    """Keeps the `--` that tells a command or its arguments from a path, which the parser would drop."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        at = args.index("--") if "--" in args else None
        return super().parse_args(ctx, args if at is None else [*args[:at], "--", *args[at:]])


@app.command(cls=_KeepingSeparator)
@with_shared_options()
def check(
    project: Project,
    named_project: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[PATH [-- ARGS]]",
            help="A project, a build folder or a compile_commands.json, whose build scripts are then run on a copy; "
            "and arguments for cmake, meson setup, make or setup.py.",
        ),
    ] = None,
    assume: Annotated[
        list[str] | None,
        option("--assume", "KEY=VALUE", "Judge another gcc, clang, nvcc, glibc, cmake, torch, driver or gpu."),
    ] = None,
    saved: Annotated[Path | None, option("--from", "REPORT.json", "Judge saved facts, and run nothing.")] = None,
    seconds: DeadlineSeconds = None,
    expect_gpus: ExpectedGpus = 0,
    output: Format = "text",
) -> None:
    """Probe, try and judge the toolchain, and with PATH the project; print the findings and the plan."""
    reporter = registry.load("formats", output)
    options = replace(project.options, assume=parse_assumptions(assume or (), component_names()))
    options = replace(options, expect_gpus=expect_gpus)
    project = replace(project, options=options, deadline=parse_deadline(seconds))
    if saved and project.given & {"nvcc", "host_compiler", "python"}:
        raise UsageError("--from runs nothing, so it cannot examine a named tool; use --assume")
    path, arguments = path_and_arguments(named_project or [])
    if path and saved:
        raise UsageError("--from runs nothing, so it cannot examine a project")
    stream = sys.stdout

    def show(report: Report) -> None:
        emit(reporter.render(report, project.verbose, stream), stream)

    with enforcing(project.deadline, lambda: show(cut_short(project.deadline, options, project.book))):
        if path:
            from gpudoctor.workflows.project import check_project

            _refuse_assumed_tools(options, "a project is configured")
            with project.workspace() as workspace:
                report = check_project(path, arguments, options, project.book, workspace)
        elif saved:
            from gpudoctor.workflows.saved import load_report

            report = rejudge(load_report(saved).facts, options, project.book)
        else:
            report = _check(project)
    show(report)
    raise typer.Exit(0 if report.ok else 1)


@app.command(cls=Command)
@with_shared_options()
def test(
    project: Project,
    paths: Annotated[list[Path] | None, typer.Argument(metavar="PATH", help="Your own operator tests.")] = None,
    keyword: Annotated[str, option("-k", "TEXT", "Only the cases whose id holds TEXT.")] = "",
    suite: Annotated[str, option("--suite", "quick|full", "How many cases to run.")] = "quick",
    list_only: Annotated[bool, option("--list", None, "List the cases, and run nothing.")] = False,
    seed: Annotated[int, option("--seed", "N", "The seed of the inputs (0).")] = 0,
    device: Annotated[str | None, option("--device", "N|all", "The GPU to use (0).")] = None,
    cpu_only: Annotated[bool, option("--cpu-only", None, "Use the host compiler alone.")] = False,
    build_only: Annotated[bool, option("--build-only", None, "Compile, and run nothing.")] = False,
    sanitize: Annotated[bool, option("--sanitize", None, "Also run under compute-sanitizer, ASan and UBSan.")] = False,
    junit: Annotated[Path | None, option("--junit", "FILE", "Also write JUnit XML.")] = None,
    seconds: DeadlineSeconds = None,
    expect_gpus: ExpectedGpus = 0,
    output: Format = "text",
) -> None:
    """Check, then build and run the operator tests under the plan."""
    from gpudoctor.cli.supervisor import ReferenceGuard, supervised, take_standard_output
    from gpudoctor.report import junit as junit_xml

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

        selection = select(paths or (), keyword, suite, seed, device, project.book)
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

    raise typer.Exit(supervised(run_tests) if paths else run_tests(ReferenceGuard()))


@app.command(cls=Command)
@with_shared_options()
def env(
    project: Project,
    output: Annotated[str, option("--format", "sh|fish|cmake|github|json", "Who will read it.")] = "sh",
) -> None:
    """Print the plan for eval, cmake -C or $GITHUB_ENV, or as JSON."""
    exporter = registry.load("exports", output)
    report = _check(replace(project, options=replace(project.options, applies_plan=True)))
    _tell_on_stderr(report, project.verbose)
    variables = plan_variables(report.plan, report.facts, os.environ) if report.ok and report.plan else None
    _finish(exporter.render(report, variables), report.ok)


@app.command(cls=Command, context_settings={"allow_interspersed_args": False})
@with_shared_options()
def run(
    project: Project,
    command: Annotated[list[str], typer.Argument(metavar="CMD", help="The build command, after --.")],
    record_file: Annotated[Path | None, option("--record", "FILE", "Save every compiler call as JSON.")] = None,
    assume: Annotated[list[str] | None, option("--assume", "KEY=VALUE", "The gpu or driver to build for.")] = None,
    watch: Annotated[
        bool, option("--watch/--no-watch", None, "Edit each call (default), or only set variables.")
    ] = True,
    output: Format = "text",
) -> None:
    """Check, then run CMD, and make each of its compiler calls obey the plan; exits as CMD does."""
    from gpudoctor.system.foreground import die_of
    from gpudoctor.watch.record import Record
    from gpudoctor.workflows.run import run_build

    reporter = registry.load("formats", output)
    options = replace(project.options, assume=parse_assumptions(assume or (), component_names()))
    _refuse_assumed_tools(options, "`run` builds")
    options = replace(options, applies_plan=True)
    report = _check(replace(project, options=options))
    record = Record(record_file) if record_file else None
    if output.lower() == "text":
        _tell_on_stderr(report, project.verbose)
    result = BuildReport(None, findings=report.findings)
    if report.ok:
        # The terminal is the build's from here on.
        with project.workspace(spinner=False) as workspace:
            result = run_build(
                command,
                report,
                options,
                project.book,
                workspace,
                environ=os.environ,
                watch=watch,
                record=record,
                warn=notify,
            )
    if report.ok or output.lower() != "text":
        emit(reporter.render(result, project.verbose, sys.stderr), sys.stderr)
    if record:
        record.close(replace(result, findings=tuple(dict.fromkeys((*result.findings, *report.findings)))))
    if result.exit_code < 0:
        die_of(-result.exit_code)
    raise typer.Exit(result.exit_code)


@app.command(cls=Command)
@with_shared_options(only=("python", "fail_on", "require_gpu", "timeout"))
def inspect(
    project: Project,
    paths: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="PATH", help="Programs, libraries, objects, wheels or folders. With none, the Python environment."
        ),
    ] = None,
    assume: Annotated[
        list[str] | None, option("--assume", "KEY=VALUE", "The gpu, driver, glibc or gcc of another machine.")
    ] = None,
    output: Format = "text",
) -> None:
    """Tell whether binaries will load and run here, by reading them; nothing is loaded or imported."""
    from gpudoctor.workflows.inspect import inspect as inspect_paths

    reporter = registry.load("formats", output)
    options = replace(project.options, assume=parse_assumptions(assume or (), component_names()))
    with project.workspace() as workspace:
        inspection = inspect_paths(paths or (), options, project.book, workspace)
    _finish(reporter.render(inspection, project.verbose), inspection.ok)


@app.command(cls=Command)
@with_shared_options(policy=False, only=("nvcc", "host_compiler", "python", "timeout"))
def explain(
    project: Project,
    log: Annotated[str, typer.Argument(metavar="LOG|-")],
    here: Annotated[
        bool,
        option("--here", None, "The log is from this machine: examine it, to find the cause and the exact remedy."),
    ] = False,
    output: Format = "text",
) -> None:
    """Name the root cause in a build or run log."""
    prepare_for_numpy()
    reporter = registry.load("formats", output)
    if here:
        from gpudoctor.workflows.explain_here import explain_here

        with project.workspace() as workspace:
            explanation = explain_here(log, project.options, project.book, workspace)
    elif unused := sorted(project.given - {"config"}):
        raise UsageError(f"--{unused[0].replace('_', '-')} describes this machine, so it needs --here")
    else:
        from gpudoctor.workflows.explain import explain_log

        explanation = explain_log(log, project.book)
    _finish(reporter.render(explanation, True), ok=not explanation.findings)


@app.command(cls=Command)
def rules(
    rule_id: Annotated[str | None, typer.Argument(metavar="ID")] = None,
    output: Format = "text",
    verbose: Annotated[bool, option("--verbose -v", None, "Explain every rule.")] = False,
    config: ConfigFile = None,
) -> None:
    """List the rules, or explain one."""
    from gpudoctor.rules.pages import reference

    pages = reference(load_project(config, notify)[1], rule_id, verbose)
    _finish(registry.load("formats", output).render(pages, verbose), ok=True)


@app.command(cls=Command)
def diff(a: Path, b: Path, output: Format = "text") -> None:
    """Compare two reports saved with `--format json`, causes first."""
    from gpudoctor.workflows.diff import compare

    difference = compare(a, b)
    _finish(registry.load("formats", output).render(difference, False), ok=not difference.differences)


@app.command(cls=_KeepingSeparator)
@with_shared_options(policy=False)
def bisect(
    project: Project,
    subject: Annotated[
        list[str], typer.Argument(metavar="FILE", help="Source files, or -- and a build-and-test command.")
    ],
    output: Format = "text",
) -> None:
    """Find why a program works in Debug and fails in Release, and the flag that cures it."""
    from gpudoctor.workflows.bisect.diagnose import diagnose

    reporter = registry.load("formats", output)
    with project.workspace() as workspace:
        diagnosis = diagnose(subject, project.options, project.book, workspace)
    _finish(reporter.render(diagnosis, False), ok=diagnosis.outcome == "reproduced")


@app.command(cls=Command)
@with_shared_options(policy=False, also=("require_gpu",))
def fuzz(
    project: Project,
    seconds: Annotated[float, option("--seconds", "N", "How long to search (30). Shrinking comes after.")] = 30,
    seed: Annotated[int, option("--seed", "N", "Which programs to try (0).")] = 0,
    folder: Annotated[Path, option("--out", "DIR", "Where stand-alone programs go (gpudoctor-fuzz).")] = Path(
        "gpudoctor-fuzz"
    ),
    output: Format = "text",
) -> None:
    """Search the compilers for wrong-code bugs, with random programs that have no undefined behaviour."""
    prepare_for_numpy()
    from gpudoctor.workflows.fuzz.session import fuzz as run_fuzzer

    reporter = registry.load("formats", output)
    with project.workspace() as workspace:
        fuzzing = run_fuzzer(seconds, seed, folder, project.options, project.book, workspace)
    _finish(reporter.render(fuzzing, project.verbose), fuzzing.ok)
