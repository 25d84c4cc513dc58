"""What `verify` concludes. Its record holds this, so a new field needs a default."""

from dataclasses import dataclass
from typing import Literal

Verdict = Literal["same", "differs", "not judged"]


class NotJudgedError(Exception):
    """The text says why a launch cannot be judged, and what would help."""


@dataclass(frozen=True, slots=True)
class KernelResult:
    """One kernel, and a verdict on its launches."""

    name: str
    verdict: Verdict
    why: str = ""
    # A known bug that its code and its compiler fit.
    rule: str | None = None
    symbol: str = ""
    source: str = ""
    compiler: str = ""
    # The first values that differ, in words.
    values: tuple[str, ...] = ()
    # What a newer ptxas makes of it.
    newer: str = ""
    saved: str = ""
    has_ptx: bool = True
    # What judging it took, less assembling.
    seconds: float = 0.0


@dataclass(frozen=True, slots=True)
class Verification:
    """The result of the command."""

    ok: bool
    kernels: tuple[KernelResult, ...]
    command_exit: int = 0
    # What kept processes from being judged, or ended them.
    troubles: tuple[str, ...] = ()
