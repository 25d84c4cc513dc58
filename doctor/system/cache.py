"""A private, bounded store of results, each valid only while the files it was made from are unchanged.

Any trouble with the store is a miss: it costs time and nothing else.
"""

import contextlib
import hashlib
import json
import os
import re
import tempfile
import time
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from gpudoctor.model.release import VERSION

SIZE_LIMIT = 256 * 2**20
_BLOCK = 4096
_DIGEST_SIZE = hashlib.sha256().digest_size


class Entry(NamedTuple):
    """A stored result: data, and perhaps a program."""

    value: Any
    blob: bytes


def signature(path: str) -> list[int] | None:
    """What changes when a file does. Unlike mtime, ctime cannot be set back."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return [status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns]


def digest(value: Any) -> str:
    """A name for any JSON data, which differs from one version of gpudoctor to the next."""
    return hashlib.sha256(json.dumps([VERSION, value], sort_keys=True).encode()).hexdigest()


def default_folder(environ: Mapping[str, str]) -> Path | None:
    """Where the cache lies, if this user has a place for one."""
    for base in (environ.get("XDG_CACHE_HOME", ""), os.path.expanduser("~/.cache")):
        if os.path.isabs(base):
            return Path(base, "gpudoctor")
    return None


class Cache:
    """The store. With no folder, it remembers nothing."""

    def __init__(self, folder: Path | None, size_limit: int = SIZE_LIMIT) -> None:
        self._folder = folder if folder and _make_private(folder) else None
        self._size_limit = size_limit

    def get(self, key: Any) -> Entry | None:
        """The result stored under a key, if its files are unchanged."""
        if not self._folder:
            return None
        path = self._folder / digest(key)
        try:
            with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW), "rb") as file:
                checksum, body = file.read(_DIGEST_SIZE), file.read(self._size_limit)
        except OSError:
            return None
        if not body or hashlib.sha256(path.name.encode() + body).digest() != checksum:
            return None
        header, _, blob = body.partition(b"\n")
        value, files = json.loads(header)
        if any(signature(name) != stored for name, stored in files.items()):
            return None
        with contextlib.suppress(OSError):
            os.utime(path)
        return Entry(value, blob)

    def put(self, key: Any, value: Any, files: Iterable[str], started_ns: int, blob: bytes = b"") -> None:
        """Store a result that was computed from `files`, unless one of them changed after `started_ns`."""
        if not self._folder:
            return
        signatures = {name: signature(name) for name in files}
        if any(found and _is_too_new(found[3], started_ns) for found in signatures.values()):
            return
        name = digest(key)
        body = json.dumps([value, signatures]).encode() + b"\n" + blob
        with contextlib.suppress(OSError):
            descriptor, partial = tempfile.mkstemp(dir=self._folder, prefix="partial-")
            try:
                with open(descriptor, "wb") as file:
                    file.write(hashlib.sha256(name.encode() + body).digest() + body)
                os.replace(partial, self._folder / name)
            finally:
                Path(partial).unlink(missing_ok=True)
            self._evict(self._folder)

    def _evict(self, folder: Path) -> None:
        entries = [(found[2], found[1], path) for path in _entries(folder) if (found := signature(str(path)))]
        kept = 0
        for _, size, path in sorted(entries, reverse=True):
            kept += max(size, _BLOCK)
            if kept > self._size_limit:
                path.unlink(missing_ok=True)


def _is_too_new(changed_ns: int, started_ns: int) -> bool:
    """A file system that keeps whole seconds, or even ones, could hide a second change behind the same time."""
    margin = 2 * 10**9 if changed_ns % 10**9 == 0 else 0
    return started_ns - margin <= changed_ns <= time.time_ns()


def _entries(folder: Path) -> list[Path]:
    """Only what this module wrote, in case the folder is a link to one that holds other things."""
    return [path for path in folder.iterdir() if re.fullmatch(r"[0-9a-f]{64}|partial-\w{8}", path.name)]


def _make_private(folder: Path) -> bool:
    """Entries hold programs that we run, so nobody else may be able to write them."""
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = folder.stat()
    except OSError:
        return False
    if status.st_uid != os.geteuid():
        return False
    if status.st_mode & 0o077:
        try:
            # Whatever others could have put there goes before the folder is trusted again.
            for entry in _entries(folder) if status.st_mode & 0o022 else []:
                entry.unlink()
            folder.chmod(0o700)
        except OSError:
            return False
    return True
