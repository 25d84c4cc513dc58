"""Text for a terminal or a log."""

import os
import sys
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TextIO

from gpudoctor.model.text import printable
from gpudoctor.report.blocks import Block, Entry, Line, Outline, Table, Tone

_COLOURS = {"good": "32", "warning": "1;33", "error": "1;31", "info": "36", "quiet": "2"}
_MARKS = {"good": "✓", "warning": "!", "error": "✗", "quiet": " "}
_ASCII_MARKS = _MARKS | {"good": "+", "error": "x"}


@dataclass(frozen=True, slots=True)
class Style:
    """What a stream can show."""

    colour: bool = False
    unicode: bool = True
    # None leaves lines whole, so that logs can be searched.
    width: int | None = None

    @classmethod
    def of(cls, stream: TextIO) -> "Style":
        """The style that suits a terminal, or a log."""
        terminal = stream.isatty()
        return cls(
            colour=terminal and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb",
            unicode="utf" in stream.encoding.lower() and os.environ.get("LC_ALL") not in ("C", "POSIX"),
            width=max(20, os.get_terminal_size(stream.fileno()).columns or 80) if terminal else None,
        )

    def paint(self, text: str, tone: Tone) -> str:
        """The text in its tone's colour."""
        return f"\x1b[{_COLOURS[tone]}m{text}\x1b[0m" if self.colour and tone in _COLOURS else text

    def wrap(self, first: str, text: str, indent: int) -> list[str]:
        """`text` after `first`, with a hanging indent. Words stay whole, since they may be paths or flags."""
        text = printable(text).replace("\n", " ")
        if not self.unicode:
            text = text.translate({0x2018: "'", 0x2019: "'", 0xD7: "x"}).encode("ascii", "replace").decode()
        if self.width is None:
            return [first + text]
        hanging = " " * (indent if indent < self.width // 2 else 4)
        wrapper = textwrap.TextWrapper(self.width, first, hanging, break_long_words=False, break_on_hyphens=False)
        return wrapper.wrap(text) or [first]


def render(result: object, outline: Outline, verbose: bool, stream: TextIO | None = None) -> str:
    """The result, styled for the stream that it will be written to."""
    style = Style.of(stream or sys.stdout)
    lines = [line.rstrip() for block in outline(result, verbose) for line in _lines(block, style)]
    return "\n".join(line for line, before in zip(lines, ["", *lines], strict=False) if line or before).rstrip()


def _lines(block: Block, style: Style) -> Iterator[str]:
    if isinstance(block, Line):
        yield from (style.paint(line, block.tone) for line in style.wrap("", block.text, 2))
    elif isinstance(block, Table):
        yield from _table(block, style)
    elif isinstance(block, Entry):
        # A label can hold the names of nodes, which come from file names.
        name = printable(block.label).replace("\n", " ")
        head, *rest = style.wrap(f"{name}: ", block.headline, 2)
        yield from (style.paint(name, block.tone) + head[len(name) :], *rest)
        for (label, text), (before, _) in zip(block.details, [("", ""), *block.details], strict=False):
            is_continued = label == before and label in ("seen", "also")
            yield from style.wrap(f"  {'' if is_continued else label:<7}", text, 9)
        yield from (f"    {line}" for line in printable(block.code).splitlines())
    else:
        yield ""


def _table(table: Table, style: Style) -> Iterator[str]:
    rows = list(table.rows)
    if table.header:
        rows.insert(0, ("quiet", table.header))
    cells = [[printable(cell).replace("\n", " ") for cell in row] for _, row in rows]
    widths = [min(40 if style.width else 60, max(map(len, column))) + 2 for column in zip(*cells, strict=True)]
    for (tone, _), row in zip(rows, cells, strict=True):
        lead = "".join(f"{cell}  ".ljust(width) for cell, width in zip(row[:-1], widths, strict=False))
        if table.marked:
            marks = _MARKS if style.unicode else _ASCII_MARKS
            lead = f"{marks.get(tone, '-')} {lead}"
        head, *rest = style.wrap(lead, row[-1], len(lead))
        painted = len(head) if tone == "quiet" else int(table.marked)
        yield from (style.paint(head[:painted], tone) + head[painted:] if painted else head, *rest)
