"""What `explain` concludes."""

from dataclasses import dataclass

from gpudoctor.model.results import Result
from gpudoctor.model.results.check import Finding


@dataclass(frozen=True, slots=True)
class LogError:
    """An error whose cause is not known, with the command that could tell, and what it tells."""

    line: int
    lines: tuple[str, ...]
    command: str
    tells: str


@dataclass(frozen=True, slots=True)
class Explanation(Result):
    """The faults in a log, the root cause first."""

    findings: tuple[Finding, ...]
    # Only if no finding is an error.
    first_error: LogError | None = None
    is_empty: bool = False
    is_from_windows: bool = False
    notes: tuple[str, ...] = ()
