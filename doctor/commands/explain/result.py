"""What `explain` concludes."""

from dataclasses import dataclass

from gpudoctor.model.report import Finding


@dataclass(frozen=True, slots=True)
class LogError:
    """An error whose cause is not known, with the command that could tell, and what it tells."""

    line: int
    lines: tuple[str, ...]
    command: str
    tells: str
    is_about_binaries: bool = False


@dataclass(frozen=True, slots=True)
class PossibleCause:
    """One of the faults that print a log's message. It is the one if the command shows what is said here."""

    rule: str
    summary: str
    command: str
    shows: str


@dataclass(frozen=True, slots=True)
class Explanation:
    """The faults in a log, the root cause first."""

    findings: tuple[Finding, ...]
    # Only if no finding is an error.
    first_error: LogError | None = None
    is_empty: bool = False
    is_from_windows: bool = False
    notes: tuple[str, ...] = ()
    # If there are any, the log does not show which of them is behind the first finding, or else the first error.
    causes: tuple[PossibleCause, ...] = ()
