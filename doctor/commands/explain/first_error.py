"""The first real error of a log whose cause no rule knows."""

import re
from typing import NamedTuple

from gpudoctor.checks.logs import OF_THE_GPU
from gpudoctor.model.text import printable, shorten

_MARKS = (b"rror:", b"RROR", b"Make Error", b"rror C", b"rror :", b"rror  ", b"xception:", b"atal")
_ERROR = re.compile(
    r"(?:Error|Exception)\b:|\berror(?: [A-Z]+[0-9]+| #[\w-]+| [0-9]+)? *:|\bERROR\b|CMake Error"
    r"|\b(?i:fatal)\b *(?i:error)? *:"
    r"|undefined reference to|\bld: cannot|error while loading|\*\*\* (?!\[)|^(?:Assertion|Import|Memory)Error$"
)
_WEAKER = re.compile(
    r"(?i)\b(?:error|failed|failure|cannot|unable to|could not|not found|no such file|killed|aborted|segmentation)\b"
)
# Source code that a traceback or a compiler quotes, and remarks.
_NO_ERROR = re.compile(
    r'^\s*(?:raise |except\b|File "|-*>? *[0-9]+ |\| |-- )|(?i:warning|note)\b *[:#\]]|fatal: not a git repo|\b0 errors'
)
# Tools that only say that another one has failed.
_PASSED_ON = re.compile(
    r"subprocess-exited-with-error|CalledProcessError|Command errored out|returned [0-9]+ exit status|build stopped"
    r"|(?i:failed (?:building|to build)|could not build wheels|failed with exit|exit code:? [0-9]|exit status [0-9])"
    r"|Error (?:compiling objects for|building) extension|\*\*\* (?:\[|Waiting)"
    r"|(?:metadata-generation|legacy-install)-fail"
    r"|Traceback \(most recent|\.\.\. error$|errors occurred!|errors? (?:detected|generated)|did not complete succ"
)
_REMARK = re.compile(r"\w*Warning:|\bWARN(ING)?\b|\bINFO\b|\b[WI][0-9]{4} |: [WI] |Falling back to cpu")
_MOST_LINES = 5


class FirstError(NamedTuple):
    """Lines of a log. The weaker kind stands only for want of a real one."""

    is_weak: bool
    line: int
    lines: tuple[str, ...]


def may_have_error(data: bytes) -> bool:
    """A quick test for most forms of a real error."""
    return any(mark in data for mark in _MARKS)


def first_error(text: str, first_line: int) -> FirstError | None:
    """The first real error; or else the first line that speaks of a failure."""
    lines = text.split("\n")
    found = [at for at, line in enumerate(lines) if _ERROR.search(line) or _WEAKER.search(line)]
    found = [at for at in found if not _NO_ERROR.search(lines[at])]
    own = [at for at in found if not _PASSED_ON.search(lines[at].rstrip())]
    real = next((at for at in own if _ERROR.search(lines[at])), None)
    if not found:
        return None
    at = (own or found)[0] if real is None else real
    # CMake, and any message that ends in a colon, go on below.
    shown = lines[at : at + (_MOST_LINES if lines[at].rstrip().endswith(":") else 1)]
    return FirstError(real is None, first_line + at, tuple(shorten(printable(x).strip()) for x in shown if x.strip()))


def is_beside_the_point(line: int, text: str, is_hint: bool, error: FirstError | None) -> bool:
    """Whether the program went on after this line, and then failed on something that has nothing to do with GPUs."""
    if error is None or error.is_weak or error.line <= line or not (is_hint or _REMARK.search(text)):
        return False
    return re.match(r"[\w.]+(Error|Exception): ", error.lines[0]) is not None and not OF_THE_GPU.search(error.lines[0])
