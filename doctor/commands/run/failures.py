"""Why a watched build's calls failed, and the cures that were seen to work on them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from gpudoctor.checks.values import fact_values
from gpudoctor.engine.libraries import reach_libraries
from gpudoctor.engine.packages import with_package_index
from gpudoctor.engine.traces import run_options_of
from gpudoctor.intercept.server import Process
from gpudoctor.model.errors import UsageError
from gpudoctor.model.facts import Facts, FailedCall
from gpudoctor.model.options import Options
from gpudoctor.model.project import Suggestion
from gpudoctor.model.report import Finding
from gpudoctor.model.rule import Fault, RuleBook, RuleMatch
from gpudoctor.model.text import first_errors
from gpudoctor.project.confine import confined
from gpudoctor.project.cures import joined, try_cures
from gpudoctor.project.units import Compilers, without_outputs
from gpudoctor.rules.evaluate import by_rule
from gpudoctor.rules.findings import make_findings
from gpudoctor.rules.output import faults_in
from gpudoctor.rules.projects import NEEDS_OTHER_FLAGS, remedy_of
from gpudoctor.system.workspace import NVCC_FLAG_VARIABLES, Workspace, with_path
from gpudoctor.toolchain.call import CompilerCall


class Failure(NamedTuple):
    """A call that failed, with what it takes to make it again."""

    record: FailedCall
    call: CompilerCall
    process: Process


def with_cure(failure: Failure, facts: Facts, workspace: Workspace) -> FailedCall:
    """The call is made again with each likely cure. What it writes is thrown away."""
    ours = ("LD_PRELOAD", "GPUDOCTOR_WATCH", "GPUDOCTOR_FOLLOW", *NVCC_FLAG_VARIABLES)
    environ = with_path({name: value for name, value in failure.process.environ.items() if name not in ours})
    directory, output = failure.process.directory, workspace.new_folder() / "output"
    compilers: list[Compilers] = []

    def errors_of(call: CompilerCall) -> str | None:
        compilers[:] = compilers or [Compilers(environ, confined(workspace, Path(directory), facts))]
        # Several sources cannot share one output.
        stage = ["-fsyntax-only"] if call.family != "nvcc" else ["-odir", str(output.parent)]
        where = stage if call.stage == "compile" and call.sources[1:] else ["-o", str(output)]
        result = compilers[0].run([*without_outputs(call).command, *where], directory)
        return None if result.ok else result.output

    try:
        cured = try_cures(failure.call, failure.record.errors, facts, errors_of)
        # A call that fails only now and then, as for want of memory, would prove any cure.
        is_proved = cured and cured.remaining is None and errors_of(failure.call) is not None
    except (UsageError, OSError):
        return failure.record
    return replace(failure.record, cure=cured.cure) if cured and is_proved else failure.record


def causes_of(
    failures: Sequence[FailedCall],
    command: Sequence[str],
    facts: Facts,
    options: Options,
    book: RuleBook,
    workspace: Workspace,
) -> tuple[Finding, ...]:
    """The findings that their errors show."""
    under = joined([run_options_of(options), *(each.cure.run_options for each in failures if each.cure)])
    again = ("gpudoctor", "run", *under, "--", *command)
    matches = by_rule((fault for each in failures for fault in _faults(each, again, facts, book)), options, book)
    # nvcc does not always say that it had no room.
    if matches.keys() == {"host-compiler-broken"} and (full := facts.system.full_temporary_folder):
        matches = {"disk-full": RuleMatch((f"{full} has next to no room",))}
    named = [name for match in matches.values() for name in match.libraries]
    facts = reach_libraries(named, facts, replace(options, fix=False), workspace)
    facts = with_package_index([(rule, match.libraries) for rule, match in matches.items()], facts, book, workspace)
    return make_findings(matches.items(), fact_values(facts), options, book, (), facts.libraries).findings


def _faults(failure: FailedCall, again: tuple[str, ...], facts: Facts, book: RuleBook) -> Iterator[Fault]:
    faults = faults_in(failure.errors, facts, book)
    if not failure.cure:
        yield from faults
        return
    remedy = remedy_of(Suggestion(failure.cure.words, (again,) if failure.cure.run_options else (), verified=True))
    # The cure has refuted the causes that the message only hints at.
    proved = [(rule, match) for rule, match in faults if match.severity == "error"]
    for rule, match in proved or [(NEEDS_OTHER_FLAGS, RuleMatch(first_errors(failure.errors, 1), "error"))]:
        yield rule, replace(match, remedies=(remedy,))
