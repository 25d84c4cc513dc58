"""The variables as each shell or tool reads them. On an error there are none, and None unsets one."""

import hashlib
import json
import shlex
from collections.abc import Callable, Mapping

from gpudoctor.commands.env import cmake
from gpudoctor.model.report import Report
from gpudoctor.report.formats.json import document

Variables = Mapping[str, str | None] | None
# eval does not see our exit code, so the text itself has to fail.
_FAILING = "echo 'gpudoctor: no usable plan; run gpudoctor check' >&2; false"


def _shell(setting: str, unsetting: str) -> Callable[[Report, Variables], str]:
    def line(name: str, value: str | None) -> str:
        # fish reads a backslash as an escape even inside single quotes.
        word = shlex.quote(value or "").replace("\\", "'\\\\'")
        return (unsetting if value is None else setting).format(name, word)

    return lambda _, variables: _FAILING if variables is None else "\n".join(map(line, variables, variables.values()))


def _github(report: Report, variables: Variables) -> str:
    def assignment(name: str, value: str) -> str:
        # No value can hold its own hash, so none can end the block early.
        end = hashlib.sha256(value.encode(errors="replace")).hexdigest()
        return f"{name}<<{end}\n{value}\n{end}" if "\n" in value or "\r" in value else f"{name}={value}"

    return "\n".join(assignment(name, value or "") for name, value in (variables or {}).items())


def _json(report: Report, variables: Variables) -> str:
    """Nothing is masked, since the report feeds builds too."""
    listed = variables and {name: value or "" for name, value in variables.items()}
    return json.dumps({**document(report), "env": listed}, indent=2)


EXPORTS: dict[str, Callable[[Report, Variables], str]] = {
    "sh": _shell("export {}={};", "unset {};"),
    "fish": _shell("set -gx {} {};", "set -e {};"),
    "cmake": cmake.render,
    "github": _github,
    "json": _json,
}
