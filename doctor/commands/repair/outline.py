"""What `repair` says to people."""

from collections.abc import Iterator

from gpudoctor.commands.repair.result import Repair, Step
from gpudoctor.report.blocks import Block, Gap, Line, Table
from gpudoctor.report.entries import finding_entry


def outline(repair: Repair, verbose: bool) -> Iterator[Block]:
    """The blocks that show it."""
    for finding in repair.findings:
        if verbose or finding.severity != "info":
            yield from (finding_entry(finding, verbose), Gap())
    rows = [("good" if step.applied else "info", (with_size(step),)) for step in repair.steps]
    yield Table((), rows, marked=True)  # type: ignore[arg-type]
    yield Line(repair.verdict, "good" if repair.ok else "error")


def with_size(step: Step) -> str:
    """The step in one line."""
    size = f" ({max(1, round(step.download_bytes / 10**6))} MB to download)" if step.download_bytes else ""
    return step.summary + size
