"""What `rules` says to people."""

from collections.abc import Iterator

from gpudoctor.commands.rules.result import Reference
from gpudoctor.report.blocks import Block, Entry, Gap, Table


def outline(reference: Reference, verbose: bool) -> Iterator[Block]:
    """The blocks that show it."""
    if not reference.detailed:
        yield Table(("Rule", "Severity", "Problem"), [("plain", (p.id, p.severity, p.title)) for p in reference.rules])
        return
    for page in reference.rules:
        details = [("why", page.cause)] if page.cause else []
        details += [("when", line) for line in page.fires]
        details += [("fix", line) for line in page.remedies] + [("source", source) for source in page.sources]
        yield from (Entry(f"{page.severity}[{page.id}]", page.title, page.severity, details), Gap())
