"""A wheel's binaries and metadata, unpacked within limits."""

import os
import shutil
import zipfile
import zlib
from pathlib import Path, PurePosixPath

from gpudoctor.binaries.distributions import SHARED_LIBRARY
from gpudoctor.binaries.elf import is_binary
from gpudoctor.model.errors import UsageError

MOST_BYTES = 8 * 2**30
MOST_MEMBERS = 100_000
# More than the list of that many members takes. Reading a longer one would take minutes before it was refused.
_MOST_LISTING_BYTES = 2**25
# What says who a package is, what it was built with, and how it opens its libraries.
_TEXTS = ("METADATA", "RECORD", ".py")


def unpack(wheel: str, folder: Path) -> None:
    """Write what `inspect` reads of a wheel, as pip would lay it out. A bad or huge one raises UsageError."""
    try:
        _refuse_long_listing(wheel)
        with zipfile.ZipFile(wheel) as archive:
            members = [member for member in archive.infolist() if not member.is_dir()]
            if len(members) > MOST_MEMBERS:
                raise UsageError(f"{wheel} has {len(members):,} members, and the limit is {MOST_MEMBERS:,}")
            if (size := sum(member.file_size for member in members)) > MOST_BYTES:
                raise UsageError(f"{wheel} unpacks to {size / 2**30:.1f} GiB, and the limit is {MOST_BYTES >> 30} GiB")
            for member in members:
                _unpack_member(archive, member, folder / _installed_path(member.filename, wheel))
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError, UnicodeError) as error:
        raise UsageError(f"{wheel} is truncated, or is not a wheel: {error}") from error
    except OSError as error:
        raise UsageError(f"cannot unpack {wheel} into {folder.parent}: {error.strerror or error}") from error


def _refuse_long_listing(wheel: str) -> None:
    with open(wheel, "rb") as file:
        file.seek(max(0, os.path.getsize(wheel) - 2**16 - 22))
        end_record = file.read().rpartition(b"PK\x05\x06")
    if end_record[1] and int.from_bytes(end_record[2][8:12], "little") > _MOST_LISTING_BYTES:
        raise UsageError(f"{wheel} lists more members than the limit of {MOST_MEMBERS:,}")


def _installed_path(name: str, wheel: str) -> PurePosixPath:
    path = PurePosixPath(name)
    if path.is_absolute() or ".." in path.parts or not path.parts:
        raise UsageError(f"{wheel} has a member outside its own folder: {name}")
    is_relocated = len(path.parts) > 2 and path.parts[0].endswith(".data") and path.parts[1] in ("platlib", "purelib")
    return PurePosixPath(*path.parts[2:]) if is_relocated else path


def _unpack_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo, target: Path) -> None:
    with archive.open(member) as source:
        start = source.read(8)
        if is_binary(start) or target.name.endswith(_TEXTS) or SHARED_LIBRARY.fullmatch(target.name):
            target.parent.mkdir(parents=True, exist_ok=True)
            with target.open("wb") as copy:
                copy.write(start)
                shutil.copyfileobj(source, copy)
