"""Reading users' and the system's files as text, within limits, and writing users' files whole."""

import contextlib
import errno
import io
import json
import os
import re
import stat
import sys
from collections.abc import Iterable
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


def require_writable(path: Path, role: str) -> None:
    """Raise UsageError now for a file that could not be written at the end of a long run."""
    if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
        raise UsageError(f"cannot write {role} {path}")


def write_whole(path: Path, data: bytes | Iterable[bytes]) -> None:
    """Leave a user's file as it was or with all of the data, however we end. Trouble raises a UsageError."""
    parts = [data] if isinstance(data, bytes) else data
    try:
        if not is_stream(path):
            _replace(Path(os.path.realpath(path)), parts)
            return
        # Appending, since /dev/stdout may lead to a file that has the report in it.
        with path.open("ab") as stream:
            stream.writelines(parts)
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from error


def is_stream(path: Path) -> bool:
    """Whether it is a device, a pipe or one of our own open files, which can be neither replaced nor removed."""
    if re.fullmatch(r"/dev/std(out|err)|/(dev|proc/[^/]+)/fd/[0-9]+", os.path.abspath(path)):
        return True
    return os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path))


def _replace(target: Path, parts: Iterable[bytes]) -> None:
    mode = None
    with contextlib.suppress(FileNotFoundError):
        # A rename would go through a file that is read-only.
        os.close(os.open(target, os.O_WRONLY))
        mode = stat.S_IMODE(target.stat().st_mode)
    partial = target.with_name(f".gpudoctor-{os.urandom(6).hex()}.partial")
    try:
        with partial.open("xb") as file:
            if mode is not None:
                os.fchmod(file.fileno(), mode)
            file.writelines(parts)
        partial.replace(target)
    except OSError as error:
        if mode is None or error.errno not in (errno.EACCES, errno.EROFS, errno.EPERM, errno.EBUSY):
            raise
        # The file is ours and its folder is not, or it is mounted into a container by itself.
        _overwrite(target, partial.read_bytes() if partial.exists() else b"".join(parts))
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()


def _overwrite(target: Path, data: bytes) -> None:
    try:
        target.write_bytes(data)
    except BaseException:
        os.truncate(target, 0)
        raise
