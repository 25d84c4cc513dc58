"""What `diff` says to people."""

from collections.abc import Iterator

from gpudoctor.commands.diff.result import Difference
from gpudoctor.report.blocks import Block, Gap, Line, Table, Tone


def outline(difference: Difference, verbose: bool) -> Iterator[Block]:
    """The blocks that show it."""
    titles = {"cause": "Possible causes", "finding": "Findings", "plan": "Plan", "case": "Cases", "other": "Locations"}
    for kind, title in titles.items():
        changes = [change for change in difference.differences if change.kind == kind]
        rows: list[tuple[Tone, tuple[str, ...]]] = [
            ("plain", (change.key, *("-" if side is None else side or "''" for side in (change.a, change.b))))
            for change in changes
        ]
        if rows:
            yield from (Table((title, difference.a, difference.b), rows), Gap())
    if difference.not_compared:
        yield Line(f"Not compared, since only one report examined it: {', '.join(difference.not_compared)}", "quiet")
    count = len(difference.differences)
    yield Line(f"Differences: {count}", "warning") if count else Line("The reports agree.", "good")
