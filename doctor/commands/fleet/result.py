"""What `fleet` concludes."""

from dataclasses import dataclass
from typing import Literal

from gpudoctor.model.report import CaseResult, Change, Finding


@dataclass(frozen=True, slots=True)
class NodeGroup:
    """Nodes whose reports agree."""

    nodes: tuple[str, ...]
    ok: bool
    # Causes first. `a` is the majority's or the baseline's, or None if there is neither; `b` is these nodes'.
    differences: tuple[Change, ...]
    # Errors and warnings.
    findings: tuple[Finding, ...]
    # The first few on the first of its nodes.
    failed_cases: tuple[CaseResult, ...] = ()


@dataclass(frozen=True, slots=True)
class Fleet:
    """The result of `fleet`. The nodes that set the standard are the first group."""

    ok: bool
    groups: tuple[NodeGroup, ...]
    odd: tuple[str, ...]
    # For each node, a reason, a colon and the details.
    unanswered: dict[str, str]
    failed: tuple[str, ...]
    # Those that need an administrator.
    bad: tuple[str, ...]
    standard: Literal["majority", "baseline", "none"]
    # What the standard has; with none, what all nodes share.
    expected: dict[str, str]
    notes: tuple[str, ...] = ()
    # On some node the tests ran, but on no GPU, or not on every one.
    has_untested_gpus: bool = False
