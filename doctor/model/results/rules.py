"""What `rules` shows."""

from dataclasses import dataclass

from gpudoctor.model.results import Result
from gpudoctor.model.results.check import Severity


@dataclass(frozen=True, slots=True)
class RulePage:
    """One rule, as the manual shows it."""

    id: str
    severity: Severity
    subject: str
    title: str
    cause: str
    fires: tuple[str, ...]
    remedies: tuple[str, ...]
    sources: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Reference(Result):
    """The result of `rules`."""

    rules: tuple[RulePage, ...]
    detailed: bool
