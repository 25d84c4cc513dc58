"""What `test --list` gives."""

from dataclasses import dataclass

from gpudoctor.model.results import Result
from gpudoctor.model.results.check import CaseResult


@dataclass(frozen=True, slots=True)
class Listing(Result):
    """The cases that `test` would run; each is reported as skipped."""

    cases: tuple[CaseResult, ...]
