"""What `explain` says to people."""

from collections.abc import Iterator
from dataclasses import replace

from gpudoctor.commands.explain.result import Explanation
from gpudoctor.report.blocks import Block, Entry, Gap, Line
from gpudoctor.report.entries import finding_entry


def outline(explanation: Explanation, verbose: bool) -> Iterator[Block]:
    """The blocks that show it."""
    for finding in explanation.findings:
        # The list of causes follows at once, and says why.
        is_open = bool(explanation.causes) and finding is explanation.findings[0] and not verbose
        shown = replace(finding, sources=finding.sources if verbose else (), cause="" if is_open else finding.cause)
        yield finding_entry(shown, verbose=True)
        yield from [Gap()] * (not is_open)
    error, cause = explanation.first_error, next(iter(explanation.findings), None)
    if error and not (cause and cause.location and cause.location.line == error.line):
        details = [("seen", line) for line in error.lines]
        details += [] if explanation.causes and not cause else [("next", f"`{error.command}` {error.tells}")]
        yield from (Entry("first error", f"line {error.line}", "warning", details), Gap())
    for each in explanation.causes:
        label = f"cause[{each.rule}]" if each.rule else "cause"
        yield Entry(label, f"{each.summary.rstrip('.')}. Test: `{each.command}` {each.shows}", "warning", [])
    yield from (Line(note, "quiet") for note in explanation.notes)
    if explanation.causes:
        yield Line("The log does not show its cause: run the tests above, in their order.", "warning")
    elif cause:
        yield Line(f"{'Root' if cause.severity == 'error' else 'Possible'} cause: {cause.id}", cause.severity)
    elif error:
        yield Line("The cause is not known: no rule explains this error.", "warning")
    elif explanation.is_empty:
        yield Line("The log is empty. Errors go to standard error, so save it with `2>&1`.", "warning")
    else:
        yield Line("No error, and no known fault, is in this log.", "good")
