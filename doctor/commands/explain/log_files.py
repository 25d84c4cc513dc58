"""A log of any size, encoding and decoration, as overlapping pieces of plain text."""

import codecs
import contextlib
import gzip
import io
import json
import sys
import zlib
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple, cast

from gpudoctor.commands.explain.log_forms import output_in, undecorated
from gpudoctor.model.errors import UsageError

PIECE = 2**19
# Longer than any phrase with its gaps, so that none is cut in two.
OVERLAP = 2**12
_OTHER_ARCHIVES = {b"PK\x03\x04": "zip", b"\xfd7zXZ": "xz", b"BZh91AY": "bzip2", b"\x28\xb5\x2f\xfd": "zstd"}
# Controls that no terminal's output has. One in ten bytes of compressed data is among them.
_NOT_TEXT = bytes([*range(1, 7), *range(14, 27), *range(28, 32)])
_MOST_NOT_TEXT = 0.02


class Piece(NamedTuple):
    """A part of a log, without colours and line prefixes."""

    data: bytes
    first_line: int


def pieces(name: str) -> Iterator[Piece]:
    """The log in a file, or on standard input for `-`."""
    line, carried = 1, b""
    for block in _blocks(name):
        data = carried + block
        yield Piece(undecorated(data), line)
        cut = max(0, len(data) - OVERLAP)
        # Cut at a line's start where one is near, so that its prefix is recognised.
        cut = data.rfind(b"\n", max(0, cut - OVERLAP), cut) + 1 or cut
        line += data.count(b"\n", 0, cut)
        carried = data[cut:]


def _blocks(name: str) -> Iterator[bytes]:
    """The log as UTF-8, or in whatever ASCII-compatible encoding it has."""
    if name == "-" and sys.stdin is None:
        raise UsageError("cannot read the log: standard input is closed")
    try:
        with contextlib.nullcontext(sys.stdin.buffer) if name == "-" else open(name, "rb") as file:
            stream: BinaryIO = file
            if cast(io.BufferedReader, file).peek(2).startswith(b"\x1f\x8b"):
                stream = cast(BinaryIO, gzip.GzipFile(fileobj=file))
            blocks = _decoded(stream, name)
            first = next(blocks, b"")
            if _is_binary(first):
                raise UsageError(f"{name} is a binary file, not a log; `gpudoctor inspect` reads binaries")
            yield from output_in(first, blocks)
    except (OSError, EOFError, zlib.error, ValueError) as error:
        raise UsageError(f"cannot read {name}: {getattr(error, 'strerror', None) or error}") from error


def _decoded(stream: BinaryIO, name: str) -> Iterator[bytes]:
    block = stream.read(PIECE)
    for magic, kind in _OTHER_ARCHIVES.items():
        if block.startswith(magic):
            raise UsageError(f"{name} is a {kind} archive; unpack it first (plain text and gzip are read)")
    # A log that was truncated while its writer had it open starts with a hole.
    while block.startswith(b"\0\0"):
        block = block.lstrip(b"\0") + stream.read(PIECE)
    encoding = json.detect_encoding(block)
    decoder = None if encoding.startswith("utf-8") else codecs.getincrementaldecoder(encoding)("replace")
    block = block.removeprefix(codecs.BOM_UTF8)
    while block:
        yield decoder.decode(block).encode() if decoder else block
        block = stream.read(PIECE)


def _is_binary(block: bytes) -> bool:
    # Programs and archives are padded with so many zeros that those are not counted at all.
    content = block.replace(b"\0", b"")
    return len(content) - len(content.translate(None, _NOT_TEXT)) > max(1, _MOST_NOT_TEXT * len(content))
