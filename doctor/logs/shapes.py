"""Finding the names and the diagnostics in a tool's errors."""

import re
from collections.abc import Iterable, Iterator

from gpudoctor.checks.shapes import DIAGNOSTIC, SHAPES
from gpudoctor.logs.phrases import squeeze
from gpudoctor.logs.recognise import is_harmless
from gpudoctor.model.log import Diagnostic, Kind, MissingName, Shape
from gpudoctor.model.secrets import masked_slice
from gpudoctor.model.text import printable, shorten

_MOST_FOLLOWING_LINES = 2
_MOST_BEFORE = 150


def missing_names(output: str, shapes: Iterable[Shape] | None = None) -> list[MissingName]:
    """Each name that the output says is missing, once. `shapes` are those that are worth searching for."""
    if shapes is None:
        squeezed = squeeze(output.encode(errors="replace"))
        shapes = (shape for shape in SHAPES if shape.literal in squeezed)
    found: dict[tuple[Kind, str], MissingName] = {}
    for kind, _, pattern in shapes:
        for match in re.finditer(pattern, output):
            start = max(output.rfind("\n", 0, match.start()) + 1, match.start() - _MOST_BEFORE)
            text = output[start : match.end()] + output[match.end() : match.end() + 200].partition("\n")[0]
            if (kind, match[1]) not in found and (kind == "tried-library" or not is_harmless(text)):
                line = shorten(" ".join(printable(masked_slice(output, start, start + len(text))).split()))
                found[kind, match[1]] = MissingName(kind, match[1], line, match.start())
    return sorted(found.values(), key=lambda missing: missing.position)


def diagnostics(output: str) -> Iterator[Diagnostic]:
    """The errors that name a file and a line."""
    for match in re.finditer(DIAGNOSTIC, output):
        message, *following = output[match.end() : match.end() + 2000].split("\n")[: 1 + _MOST_FOLLOWING_LINES]
        excerpt = " ".join(line for line in following if line.startswith(" "))
        line = int(match["edg"] or match["gcc"])
        yield Diagnostic(match["file"], line, message.lstrip(": "), excerpt, match.start())
