"""What `diff` concludes."""

from dataclasses import dataclass
from typing import Literal

from gpudoctor.model.results import Result

ChangeKind = Literal["cause", "finding", "plan", "case", "other"]


@dataclass(frozen=True, slots=True)
class Change:
    """One key on which two reports differ. None means that the report lacks it."""

    kind: ChangeKind
    key: str
    a: str | None
    b: str | None


@dataclass(frozen=True, slots=True)
class Difference(Result):
    """The result of `diff`."""

    a: str
    b: str
    differences: tuple[Change, ...]
