"""The headers of the GPU code in an ELF section. Nothing is decompressed.

NVIDIA does not document this layout, so the tests compare it with cuobjdump. It is little-endian:

    container   u32 magic 0xBA55ED50, u16 version, u16 header size, u64 size of the entries
    entry       u16 kind (1 PTX, 2 machine code, 8 link-time code), u16, u32 header size, u64 payload size, u32, u32,
                u16 minor, u16 major (PTX's version), u32 architecture, u32, u32, u64 flags, u64, u64 unpacked size
    flags       0x100000 for an `a` target, 0x200000 for an `f` target, 0x8000 for Zstandard
"""

import functools
import struct
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import BinaryIO, NamedTuple

from gpudoctor.checks import tables
from gpudoctor.model.binaries import GpuCode, Targets
from gpudoctor.toolchain.versions import numbers

_MAGIC = 0xBA55ED50
FATBIN_MAGIC = struct.pack("<I", _MAGIC)
# Magic, version, the header's size, the entries' size.
_CONTAINER = struct.Struct("<IHHQ")
# Kind, the header's size, the payload's size, minor and major version, architecture, flags, size if unpacked.
_ENTRY = struct.Struct("<H2xIQ8xHHI8xQ8xQ")
_PTX, _MACHINE_CODE = 1, 2
# For link-time optimisation. No driver loads it.
_LTO = 8
_VARIANTS = {0x100000: "a", 0x200000: "f"}
_ZSTD = 0x8000
_ARCHITECTURES = range(10, 1000)
_PADDING_BLOCK = 256
# Every link by nvcc adds machine code with no function in it, for the link's own targets. It is smaller than this.
_EMPTY_CUBIN_BYTES = 2300
# How machine code starts before Blackwell's format, when it is not compressed. Its ELF version is CUDA's, as 124.
_PLAIN_CUBIN = struct.Struct("<4s4xB11xI")


class _UnknownLayoutError(Exception):
    pass


class _Entry(NamedTuple):
    is_ptx: bool
    target: str
    # The release of CUDA that built it, or one that it is known to be no older than; or nothing.
    cuda: str
    has_zstd: bool
    is_empty: bool = False


def read_gpu_code(file: BinaryIO, start: int, size: int) -> GpuCode:
    """The code in a section. Whatever follows a header that is not understood is reported as unknown."""
    sources: Counter[Targets] = Counter()
    entries: Counter[_Entry] = Counter()
    is_partial = False
    try:
        for container in _containers(file, start, start + size):
            entries.update(container)
            if not all(entry.is_empty for entry in container):
                machine_code = frozenset(entry.target for entry in container if not entry.is_ptx)
                sources[Targets(machine_code, frozenset(entry.target for entry in container if entry.is_ptx))] += 1
    except _UnknownLayoutError:
        is_partial = True
    images: Counter[str] = Counter()
    for entry, count in entries.items():
        images[f"{'compute' if entry.is_ptx else 'sm'}_{entry.target}"] += count
    cuda, ptx_cuda = _newest(e.cuda for e in entries), _newest(e.cuda for e in entries if e.is_ptx)
    return GpuCode(dict(sources), dict(images), cuda, ptx_cuda, is_partial, any(entry.has_zstd for entry in entries))


def combined(parts: Iterable[GpuCode]) -> GpuCode:
    """The code of several objects as one."""
    parts = list(parts)
    return GpuCode(
        dict(sum((Counter(part.sources) for part in parts), Counter())),
        dict(sum((Counter(part.images) for part in parts), Counter())),
        _newest(part.cuda for part in parts),
        _newest(part.ptx_cuda for part in parts),
        any(part.is_partial for part in parts),
        any(part.has_zstd for part in parts),
    )


def _newest(versions: Iterable[str]) -> str:
    return max(versions, key=numbers, default="")


def _unpack(layout: struct.Struct, file: BinaryIO, at: int, end: int) -> tuple[int, ...]:
    file.seek(at)
    data = file.read(layout.size)
    if at + layout.size > end or len(data) < layout.size:
        raise _UnknownLayoutError
    return layout.unpack(data)


def _containers(file: BinaryIO, at: int, end: int) -> Iterator[list[_Entry]]:
    while at < end:
        file.seek(at)
        block = file.read(min(_PADDING_BLOCK, end - at))
        # The linker pads between the objects' parts of the section.
        if padding := len(block) - len(block.lstrip(b"\0")):
            at += padding
            continue
        magic, version, header_size, size = _unpack(_CONTAINER, file, at, end)
        first, at = at + header_size, at + header_size + size
        if magic != _MAGIC or version != 1 or header_size < _CONTAINER.size or at > end:
            raise _UnknownLayoutError
        yield list(_entries(file, first, at))


def _entries(file: BinaryIO, at: int, end: int) -> Iterator[_Entry]:
    while at < end:
        kind, header_size, size, minor, major, architecture, flags, unpacked = _unpack(_ENTRY, file, at, end)
        payload, at = at + header_size, at + header_size + size
        if header_size < _ENTRY.size or at > end or kind not in (_PTX, _MACHINE_CODE, _LTO):
            raise _UnknownLayoutError
        if kind == _LTO:
            continue
        if architecture not in _ARCHITECTURES:
            raise _UnknownLayoutError
        target, has_zstd = _target(architecture, flags), bool(flags & _ZSTD)
        if kind == _PTX:
            yield _Entry(True, target, tables.cuda_of_ptx(f"{major}.{minor}"), has_zstd)
            continue
        # Format 1.8 came with Blackwell in 12.8, and CUDA 13 uses it for every architecture.
        with_new_format = "13.0" if architecture < 100 else "12.8"
        cuda = with_new_format if (major, minor) >= (1, 8) else _cuda_of_cubin(file, payload)
        is_empty = (unpacked or size) < _EMPTY_CUBIN_BYTES and (unpacked > 0 or not _has_function(file, payload, size))
        yield _Entry(False, target, cuda, has_zstd, is_empty)


@functools.lru_cache(256)
def _target(architecture: int, flags: int) -> str:
    return str(architecture) + next((suffix for flag, suffix in _VARIANTS.items() if flags & flag), "")


def _has_function(file: BinaryIO, at: int, size: int) -> bool:
    file.seek(at)
    return b".text." in file.read(size)


def _cuda_of_cubin(file: BinaryIO, at: int) -> str:
    file.seek(at)
    magic, abi, version = _PLAIN_CUBIN.unpack(file.read(_PLAIN_CUBIN.size).ljust(_PLAIN_CUBIN.size, b"\0"))
    return f"{version // 10}.{version % 10}" if (magic, abi) == (b"\x7fELF", 7) and 50 <= version < 130 else ""
