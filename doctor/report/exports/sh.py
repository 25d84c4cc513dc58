"""For `eval "$(gpudoctor env)"`."""

import shlex
from collections.abc import Mapping

from gpudoctor.model.results.check import Report


def quote(value: str) -> str:
    """One word for sh and for fish, which reads a backslash as an escape even inside single quotes."""
    return shlex.quote(value).replace("\\", "'\\\\'")


def render(report: Report, variables: Mapping[str, str] | None) -> str:
    """One `export` for each variable, or a command that fails."""
    if variables is None:
        # eval does not see our exit code, so the text itself has to fail.
        return "echo 'gpudoctor: no usable plan; run gpudoctor check' >&2; false"
    return "\n".join(f"export {name}={quote(value)};" for name, value in variables.items())
