"""What `repair` did, or would do."""

from dataclasses import dataclass

from gpudoctor.model.report import Finding


class DeadEndError(Exception):
    """Nothing that `repair` can do would help. The text says why."""


@dataclass(frozen=True, slots=True)
class Step:
    """One change."""

    summary: str
    download_bytes: int = 0
    applied: bool = False


@dataclass(frozen=True, slots=True)
class Repair:
    """The result of the command."""

    ok: bool
    steps: tuple[Step, ...] = ()
    cured: tuple[str, ...] = ()
    # Those that are left.
    findings: tuple[Finding, ...] = ()
    # How it ended, and what to do next.
    verdict: str = ""
    lock: str | None = None
