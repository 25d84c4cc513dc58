"""Wording for a tool that did not give the expected answer."""

from gpudoctor.model.facts import State
from gpudoctor.model.text import first_errors
from gpudoctor.system.process import Result


def failure(tool: str, result: Result) -> tuple[State, str]:
    """The tool's state, and the detail for a report."""
    summary = f"{tool} {'gave an answer that was not understood' if result.ok else result.ending}"
    return "timeout" if result.ended == "timeout" else "failed", "\n".join([summary, *first_errors(result.output)])
