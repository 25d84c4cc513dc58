"""The parts of a report for people, before a format gives them a look."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal, NamedTuple

from gpudoctor.model.report import Location

Tone = Literal["good", "warning", "error", "info", "plain", "quiet"]


class Line(NamedTuple):
    """A sentence on its own."""

    text: str
    tone: Tone = "plain"


class Table(NamedTuple):
    """Rows of cells, each row with a tone."""

    header: tuple[str, ...]
    rows: Sequence[tuple[Tone, tuple[str, ...]]]
    # Each row starts with a sign for its tone.
    marked: bool = False


class Entry(NamedTuple):
    """A headline with labelled details, such as a finding."""

    label: str
    headline: str
    tone: Tone
    details: list[tuple[str, str]]
    code: str = ""
    location: Location | None = None


class Gap(NamedTuple):
    """An empty line."""


Block = Line | Table | Entry | Gap
# From a command's result, and whether it is wanted in full, to what is said. The verdict is last, where the eye lands.
Outline = Callable[[Any, bool], Iterable[Block]]
