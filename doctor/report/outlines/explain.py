"""What `explain` says to people."""

from collections.abc import Iterator

from gpudoctor.model.results.explain import Explanation
from gpudoctor.report.blocks import Block, Entry, Gap, Line
from gpudoctor.report.entries import finding_entry


def outline(explanation: Explanation, verbose: bool) -> Iterator[Block]:
    """The blocks that show it."""
    for finding in explanation.findings:
        yield from (finding_entry(finding, verbose=True), Gap())
    error, cause = explanation.first_error, next(iter(explanation.findings), None)
    if error and not (cause and cause.evidence[0].startswith(f"line {error.line}:")):
        details = [*(("seen", line) for line in error.lines), ("next", f"`{error.command}` {error.tells}")]
        yield from (Entry("first error", f"line {error.line}", "warning", details), Gap())
    yield from (Line(note, "quiet") for note in explanation.notes)
    if cause:
        yield Line(f"{'Root' if cause.severity == 'error' else 'Possible'} cause: {cause.id}", cause.severity)
    elif error:
        yield Line("The cause is not known: no rule explains this error.", "warning")
    elif explanation.is_empty:
        yield Line("The log is empty. Errors go to standard error, so save it with `2>&1`.", "warning")
    else:
        yield Line("No error, and no known fault, is in this log.", "good")
