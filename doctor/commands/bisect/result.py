"""What `bisect` concludes."""

import shlex
from dataclasses import dataclass
from typing import Literal

from gpudoctor.model.report import (
    Side,
)

Verdict = Literal["compiler-bug", "undefined-behaviour", "flag-semantics", "unknown"]


@dataclass(frozen=True, slots=True)
class Diagnosis:
    """The result of `bisect`."""

    outcome: Literal["reproduced", "flaky", "debug-fails", "release-passes", "flags-ignored", "write-refused"]
    summary: str
    builds: int
    side: Side | None = None
    level: str | None = None
    cure: tuple[str, ...] = ()
    # Flags of the user's that must go, where no added flag undoes them.
    remove: tuple[str, ...] = ()
    verdict: Verdict = "unknown"
    evidence: tuple[str, ...] = ()
    rule: str = ""
    # The fewest sources that need the cure; none if the failure follows no source's flags alone.
    files: tuple[str, ...] = ()
    known_rule: str | None = None

    @property
    def cure_in_words(self) -> str:
        """Such as "add -fwrapv", or nothing if no flag helps."""
        steps = {"add": self.cure, "remove": self.remove}
        return " and ".join(f"{verb} {shlex.join(flags)}" for verb, flags in steps.items() if flags)
