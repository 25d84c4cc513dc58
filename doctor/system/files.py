"""Reading users' and the system's files as text, within limits."""

import io
import json
import os
import re
import sys
from pathlib import Path
from typing import Any

from gpudoctor.model.errors import UsageError

TOML_LIMIT = 2**20
_RESPONSE_FILE_LIMIT = 2**24


def read_text(path: Path, limit: int) -> str:
    """A user's file, in UTF-8, UTF-16 or UTF-32. Any trouble raises a UsageError that names it."""
    try:
        with path.open("rb") as file:
            data = file.read(limit + 1)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from error
    if len(data) > limit:
        raise UsageError(f"{path} is larger than the limit of {limit // 2**20} MiB")
    try:
        return io.IncrementalNewlineDecoder(None, translate=True).decode(data.decode(json.detect_encoding(data)), True)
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


def read_response_file(path: str) -> str | None:
    """The text as a compiler sees it. A pipe is left for the compiler, since it can be read only once."""
    try:
        if os.path.isfile(path) and os.path.getsize(path) <= _RESPONSE_FILE_LIMIT:
            return os.fsdecode(Path(path).read_bytes())
    except OSError:
        pass
    return None


def read_toml(path: Path) -> dict[str, Any]:
    """A user's TOML file. Any trouble raises a UsageError that names it."""
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib

    text = read_text(path, TOML_LIMIT)
    # The parser takes quadratic time on a key of many parts.
    if re.search(r"(?m)^[ \t\[]*(?:[\w\"' -]{1,200}\.){64}", text):
        raise UsageError(f"{path} is nested more than 64 levels deep")
    try:
        data: dict[str, Any] = tomllib.loads(text)
    except RecursionError:
        raise UsageError(f"{path} is nested too deeply") from None
    except ValueError as error:
        raise UsageError(f"{path} is not valid TOML: {error}") from error
    return data
