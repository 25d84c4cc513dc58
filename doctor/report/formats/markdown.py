"""Markdown for a bug report, with home folders, host names and GPUs' UUIDs hidden."""

import functools
import os
import re
import socket
from collections.abc import Callable, Iterator, Sequence
from typing import TextIO

from gpudoctor.model.release import VERSION
from gpudoctor.model.report import Report
from gpudoctor.model.text import printable
from gpudoctor.report.blocks import Block, Entry, Line, Outline, Table

_STATUS = {"good": "ok", "warning": "warning", "error": "error"}


def render(result: object, outline: Outline, verbose: bool, stream: TextIO | None = None) -> str:
    """The result, always in full."""
    blocks = list(outline(result, True))
    hosts = [socket.gethostname()]
    if isinstance(result, Report):
        hosts.append(result.facts.system.hostname)
        blocks.insert(0, Line(f"gpudoctor {VERSION}"))
        if variables := result.facts.environment:
            blocks.insert(2, Table(("Variable", "Value"), [("plain", pair) for pair in variables.items()]))
    is_public = getattr(result, "IS_PUBLIC", False)
    hide = (lambda text: text) if is_public else functools.partial(_hide_private, hosts=hosts)
    return "\n\n".join(filter(None, ("\n".join(_lines(block, hide)) for block in blocks)))


def _hide_private(text: str, hosts: Sequence[str]) -> str:
    home = os.path.expanduser("~").rstrip("/")
    homes = [r"(?:/var)?/home/[^/\s:;'\"]+", r"/(?:mnt/\w/)?Users/[^/\s:;'\"]+", "/root"]
    if len(home) > 1:
        homes.insert(0, re.escape(home))
    text = re.sub(rf"(?:(?<![\w.])|(?<=-[IL]))(?:{'|'.join(homes)})(?![\w.-])", "~", text)
    # CUDA_VISIBLE_DEVICES takes the start of one, too.
    text = re.sub(r"\b(GPU|MIG)-[0-9a-fA-F]{4}[0-9a-fA-F-]*", r"\1-UUID", text)
    # A host called `cuda` or `gpu` must not take the word with it.
    spellings = [*hosts, *(host.partition(".")[0] for host in hosts)]
    names = [name for name in spellings if name.lower() not in ("", "cuda", "gpu", "host", "linux")]
    return re.sub(rf"(?<![\w-])(?:{'|'.join(map(re.escape, names))})(?![\w-])", "HOST", text) if names else text


def _escape(text: str) -> str:
    """Keep `code` as code, and everything else as plain text."""
    parts = re.split(r"(`[^`|]+`)", printable(text).replace("\n", " "))
    special = r"[\\`*<\[\]|&~$@]|(?<![A-Za-z0-9])_|_(?![A-Za-z0-9])|^[#>+]"
    return "".join(part if index % 2 else re.sub(special, r"\\\g<0>", part) for index, part in enumerate(parts))


def _lines(block: Block, hide: Callable[[str], str]) -> Iterator[str]:
    def show(text: str) -> str:
        return _escape(hide(text))

    if isinstance(block, Line):
        yield show(block.text) if block.tone in ("plain", "quiet") else f"**{show(block.text)}**"
    elif isinstance(block, Table):
        header = block.header or ("",) * len(block.rows[0][1])
        rows = [cells for _, cells in block.rows]
        if block.marked:
            header = ("", *header)
            rows = [(_STATUS.get(tone, "-"), *cells) for tone, cells in block.rows]
        for cells in (header, ("---",) * len(header), *rows):
            yield f"| {' | '.join(map(show, cells))} |"
    elif isinstance(block, Entry):
        name = re.sub("[`\n]", " ", printable(hide(block.label)))
        yield f"### `{name}` {show(block.headline)}\n"
        yield from (f"- {label}: {show(text)}" for label, text in block.details)
        if block.code:
            yield from (
                "",
                "<!-- end of list -->",
                "",
                *(f"    {line}" for line in printable(hide(block.code)).splitlines()),
            )
