"""Turning files and tools' output into text that is safe to show."""

import codecs
import re
from pathlib import Path

from gpudoctor.model.errors import UsageError

ESCAPE_SEQUENCE = r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]{0,2000}(?:\x07|\x1b\\)|[()][0-9A-Za-z])"
# Controls, bidirectional overrides, and code points that XML and UTF-8 cannot hold.
_UNPRINTABLE = "[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
_ERROR_LINE = r"(?i)\b(error|fatal)\b|undefined reference|cannot find|not found|No such file|Killed|Segmentation"


def printable(text: str) -> str:
    if text.isprintable():
        return text
    return re.sub(_UNPRINTABLE, "", re.sub(ESCAPE_SEQUENCE, "", text))


def shorten(text: str, limit: int = 300) -> str:
    return text if len(text) <= limit else text[: limit - 3] + "..."


def first_errors(output: str, count: int = 3) -> tuple[str, ...]:
    """The lines of a tool's output that say what went wrong, or else its last lines."""
    lines = [line.strip() for line in printable(output).splitlines() if line.strip()]
    errors = [line for line in lines if re.search(_ERROR_LINE, line)]
    return tuple(shorten(line) for line in list(dict.fromkeys(errors))[:count] or lines[-count:])


def encoding_of(head: bytes) -> str:
    """UTF-16 or UTF-32 where the first bytes say so (PowerShell's `>` writes UTF-16), else UTF-8."""
    if head.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32"
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    if len(head) >= 4 and head[:4].count(0) == 2 and head[0:3:2].count(0) != 1:
        return "utf-16-le" if head[0] else "utf-16-be"
    return "utf-8-sig"


def read_text(path: Path, limit: int) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(limit + 1)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from error
    if len(data) > limit:
        raise UsageError(f"{path} is larger than the limit of {limit // 2**20} MiB")
    try:
        return data.decode(encoding_of(data)).replace("\r\n", "\n").replace("\r", "\n")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise UsageError(f"{path}, line {line}: not UTF-8 or UTF-16 text; save it as UTF-8") from error


def read_if_present(path: Path | str) -> str:
    """A system or toolkit file's text, or nothing."""
    try:
        with open(path, encoding="utf-8", errors="replace") as file:
            return file.read(2**22)
    except OSError:
        return ""
