"""What `rules` shows."""

from dataclasses import dataclass

from gpudoctor.model.report import Severity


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
class Reference:
    """The result of `rules`."""

    # It says nothing of this machine, so there is nothing to hide.
    IS_PUBLIC = True

    rules: tuple[RulePage, ...]
    detailed: bool
