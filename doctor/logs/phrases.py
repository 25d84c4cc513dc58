"""Phrases: how a rule recognises its fault in a log.

Case, spacing, line breaks and the style of quotation marks do not matter. ` ... ` skips up to 400 characters,
` .. ` up to 60, and `{name}` captures a version.
"""

import functools
import re
import string
from collections.abc import Iterator
from typing import NamedTuple

from gpudoctor.model.errors import UsageError

_KEPT = (string.ascii_letters + string.digits + "_+").encode()
_DROPPED = bytes(byte for byte in range(256) if byte not in _KEPT)
_LOWER = bytes(range(256)).lower()
_SYNTAX = re.compile(r"( \.\.\.? |\{[a-z_]+\})")
_QUOTES = "'\"`‘’“”„«»‹›"
_GAPS = {" ... ": ".{0,400}?", " .. ": ".{0,60}?"}


class Phrase(NamedTuple):
    """A parsed phrase."""

    text: str
    # Squeezed text that any match contains, longest first.
    literals: tuple[bytes, ...]

    def could_be_in(self, squeezed: bytes) -> bool:
        """A quick test: false only if the text that was squeezed has no match."""
        return all(literal in squeezed for literal in self.literals)

    def matches(self, lowered: str) -> Iterator[re.Match[str]]:
        """Its matches in text that is in lower case."""
        return _compile(self.text).finditer(lowered)


def squeeze(data: bytes) -> bytes:
    """Only the letters, the digits, `_` and `+`, in lower case: what no wrapping or quoting changes."""
    return data.translate(_LOWER, _DROPPED)


@functools.cache
def parse_phrase(text: str) -> Phrase:
    """A phrase that is too vague or too costly to search for raises UsageError."""
    parts = _SYNTAX.split(text)
    literals = sorted(filter(None, (squeeze(part.encode()) for part in parts[::2])), key=len, reverse=True)
    captures = [part for part in parts[1::2] if part not in _GAPS]
    if not literals or len(literals[0]) < 4 or len(parts) > 13 or len(captures) != len(set(captures)):
        raise UsageError(f"the phrase '{text}' needs some plain words, at most 6 gaps, and no name twice")
    return Phrase(text, tuple(literals))


@functools.cache
def _compile(text: str) -> re.Pattern[str]:
    pieces = []
    for index, part in enumerate(_SYNTAX.split(text.lower())):
        if index % 2:
            pieces.append(_GAPS.get(part) or rf"(?P<{part[1:-1]}>[0-9]{{1,9}}(?:\.[0-9]{{1,9}}){{0,3}}[af]?)")
        else:
            pieces += [f"[{_QUOTES}]" if char in _QUOTES else re.escape(char) for char in part if not char.isspace()]
    return re.compile(r"\s{0,40}".join(pieces), re.DOTALL)
