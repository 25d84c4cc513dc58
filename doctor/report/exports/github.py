"""For `gpudoctor env --format github >> "$GITHUB_ENV"`."""

import hashlib
from collections.abc import Mapping

from gpudoctor.model.results.check import Report


def render(report: Report, variables: Mapping[str, str] | None) -> str:
    """One assignment for each variable."""
    return "\n".join(_assignment(name, value) for name, value in (variables or {}).items())


def _assignment(name: str, value: str) -> str:
    if "\n" not in value and "\r" not in value:
        return f"{name}={value}"
    # No value can hold its own hash, so none can end the block early.
    delimiter = hashlib.sha256(value.encode(errors="replace")).hexdigest()
    return f"{name}<<{delimiter}\n{value}\n{delimiter}"
