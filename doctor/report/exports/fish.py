"""For `gpudoctor env --format fish | source`."""

from collections.abc import Mapping

from gpudoctor.model.results.check import Report
from gpudoctor.report.exports import sh


def render(report: Report, variables: Mapping[str, str] | None) -> str:
    """One `set` for each variable, or a command that fails."""
    if variables is None:
        return sh.render(report, None)
    return "\n".join(f"set -gx {name} {sh.quote(value)};" for name, value in variables.items())
