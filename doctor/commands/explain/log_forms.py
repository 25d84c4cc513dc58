"""The forms in which programs save output: notebooks, Docker's JSON lines, and lines with a prefix."""

import itertools
import json
import re
from collections.abc import Iterator
from typing import Any

from gpudoctor.model.text import ESCAPE_SEQUENCE

# These two take most of the time on a large log. So gcc's pairs of escapes are one match, and optional parts are
# written `(?:x|)`, which Python's engine runs faster than `(?:x)?`.
_ESCAPES = re.compile(ESCAPE_SEQUENCE.encode() + rb"(?:\x1b\[K|)")
_TIME = rb"\d(?:\d\d\d-\d\d-\d\d[T ]\d|)\d:\d\d:\d\d(?:[.,]\d+|)(?:Z|[+-]\d\d:?\d\d|)"
# What BuildKit, CI systems and torchrun put before each line, which would split a wrapped message.
_PREFIX = rb"#\d+ (?:\d+\.\d+ |)|%b |\[%b\] ?|\[rank\d+\]: ?|\d\d*\.\d+ | \d+\.\d+ " % (_TIME, _TIME)
_PREFIXES = re.compile(rb"\n(?:%b)(?:(?:%b)(?:%b|)|)" % (_PREFIX, _PREFIX, _PREFIX))
# `gh run view --log` names the job and the step before the time, and compose names the service.
_JOB_AND_STEP = re.compile(rb"\n[^\t\n]{1,200}\t[^\t\n]{1,200}\t(?:\xef\xbb\xbf)?(?=\d{4}-\d\d-\d\dT)")
_SERVICE = re.compile(rb"\n[A-Za-z][\w.-]{0,80} {1,60}\| ?")
_NOTEBOOK = re.compile(rb'\s*\{\s*"(cells|metadata|nbformat\w*)"\s*:')
_DOCKER_LOG = re.compile(rb'\s*\{"(log|stream)":')
# Docker splits a line at 16 KiB, so a longer one is not its own.
_LONGEST_RECORD = 2**18


def undecorated(data: bytes) -> bytes:
    """Whole lines without colours and prefixes."""
    data = b"\n" + (_ESCAPES.sub(b"", data) if b"\x1b" in data else data)
    if b"\t" in data:
        data = _JOB_AND_STEP.sub(b"\n", data)
    if b"|" in data:
        data = _SERVICE.sub(b"\n", data)
    return _PREFIXES.sub(b"\n", data)[1:]


def output_in(first: bytes, rest: Iterator[bytes]) -> Iterator[bytes]:
    """What the programs printed, from a file's first block and its others."""
    blocks = itertools.chain([first], rest)
    if _NOTEBOOK.match(first) and b'"cell_type"' in first:
        return _notebook_output(b"".join(blocks))
    if _DOCKER_LOG.match(first):
        return _docker_output(blocks)
    # Among other line ends, a lone CR only redraws a progress bar, and editors do not count it.
    if b"\n" not in first.rstrip():
        return (block.replace(b"\r\n", b"\n").replace(b"\r", b"\n") for block in blocks)
    return blocks


def _notebook_output(data: bytes) -> Iterator[bytes]:
    """Its cells' sources are left out: they may quote an error that never happened."""
    try:
        texts = [_text_of(output) for cell in json.loads(data)["cells"] for output in cell.get("outputs", ())]
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise ValueError(f"it starts as a notebook, and is cut short or malformed ({error})") from error
    return (text.removesuffix("\n").encode(errors="replace") + b"\n" for text in texts)


def _text_of(output: dict[str, Any]) -> str:
    if "ename" in output:
        return "\n".join(output.get("traceback") or [f"{output['ename']}: {output['evalue']}"])
    return "".join(output.get("text") or output.get("data", {}).get("text/plain", ()))


def _docker_output(blocks: Iterator[bytes]) -> Iterator[bytes]:
    unfinished = b""
    for block in blocks:
        *lines, unfinished = (unfinished + block).split(b"\n")
        if len(unfinished) > _LONGEST_RECORD:
            lines, unfinished = [*lines, unfinished], b""
        yield b"".join(map(_docker_line, lines))
    yield _docker_line(unfinished)


def _docker_line(line: bytes) -> bytes:
    try:
        record = json.loads(line)
        # The engine's answer to a build has the text under "stream"; in a container's log that names the stream.
        text: str = record["log"] if "log" in record else record.get("stream") or record["error"] + "\n"
        return text.encode(errors="replace")
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return line + b"\n"
