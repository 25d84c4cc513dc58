"""What `test --list` says to people."""

from collections.abc import Iterator

from gpudoctor.model.results.listing import Listing
from gpudoctor.report.blocks import Block, Line


def outline(listing: Listing, verbose: bool) -> Iterator[Block]:
    """One id on each line."""
    return (Line(case.id) for case in listing.cases)
