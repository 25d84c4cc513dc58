"""Wording for a tool that did not give the expected answer."""

from gpudoctor.facts import State
from gpudoctor.process import Result
from gpudoctor.text import first_errors


def failure(tool: str, result: Result) -> tuple[State, str]:
    summary = f"{tool} {'gave an answer that was not understood' if result.ok else result.ending}"
    return "timeout" if result.ended == "timeout" else "failed", "\n".join([summary, *first_errors(result.output)])
