"""Text that is safe to show, or to write into a file."""

import re

from gpudoctor.model.secrets import masked

ESCAPE_SEQUENCE = r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]{0,2000}(?:\x07|\x1b\\)|[()][0-9A-Za-z])"
# Controls, bidirectional overrides, and code points that XML and UTF-8 cannot hold.
_UNPRINTABLE = "[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
_ERROR_LINE = r"(?i)\b(error|fatal)\b|undefined reference|cannot find|not found|No such file|Killed|Segmentation"


def printable(text: str) -> str:
    """The text less its secrets, and anything that a terminal would obey."""
    return masked(text if text.isprintable() else re.sub(_UNPRINTABLE, "", re.sub(ESCAPE_SEQUENCE, "", text)))


def cmake_quote(text: str) -> str:
    """The text as one argument in a CMake file."""
    return '"' + re.sub(r'[\\"$@]', r"\\\g<0>", text).replace("\n", "\\n") + '"'


def shorten(text: str, limit: int = 300) -> str:
    """At most `limit` characters of the text. It is masked first, since half of a secret would not be recognised."""
    text = masked(text)
    return text if len(text) <= limit else text[: limit - 3] + "..."


def first_errors(output: str, count: int = 3) -> tuple[str, ...]:
    """The lines of a tool's output that say what went wrong, or else its last lines."""
    lines = [line.strip() for line in printable(output).splitlines() if line.strip()]
    errors = [line for line in lines if re.search(_ERROR_LINE, line)]
    return tuple(shorten(line) for line in list(dict.fromkeys(errors))[:count] or lines[-count:])
