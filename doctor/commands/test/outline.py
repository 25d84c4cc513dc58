"""What `test` says to people."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from gpudoctor.model.report import CaseResult, Report
from gpudoctor.report import machine
from gpudoctor.report.blocks import Block, Line


@dataclass(frozen=True, slots=True)
class Listing:
    """The cases that `test` would run; each is reported as skipped."""

    cases: tuple[CaseResult, ...]


def outline(result: Report | Listing, verbose: bool, given: Sequence[str] = ()) -> Iterable[Block]:
    """For --list, one id on each line."""
    return (
        machine.outline(result, verbose, given)
        if isinstance(result, Report)
        else (Line(case.id) for case in result.cases)
    )
