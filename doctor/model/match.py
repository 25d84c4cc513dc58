"""A reason for a rule to fire."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from gpudoctor.model.results import Severity


@dataclass(frozen=True, slots=True)
class RuleMatch:
    evidence: tuple[str, ...]
    # These replace the rule's own, or add to the facts that its text is filled from.
    severity: Severity | None = None
    title: str = ""
    values: Mapping[str, str] = field(default_factory=dict)
    forbids_release: bool = False
    trials: tuple[str, ...] = ()


def hit(*evidence: str, severity: Severity | None = None, title: str = "", **values: str) -> RuleMatch:
    return RuleMatch(tuple(line for text in evidence for line in text.splitlines() if line), severity, title, values)
