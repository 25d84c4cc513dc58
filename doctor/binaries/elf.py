"""ELF files and static libraries."""

import contextlib
import functools
import io
import os
import struct
import weakref
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, BinaryIO

from elftools.common.exceptions import ELFError
from elftools.construct import ConstructError
from elftools.elf.elffile import ELFFile
from elftools.elf.sections import Section

from gpudoctor.binaries.fatbin import combined, read_gpu_code
from gpudoctor.binaries.symbols import NO_SYMBOLS, Symbols
from gpudoctor.model.binaries import Binary, BinaryKind, GpuCode, Span, SymbolTable
from gpudoctor.model.errors import UsageError

ELF_MAGIC, ARCHIVE_MAGIC, THIN_ARCHIVE_MAGIC = b"\x7fELF", b"!<arch>\n", b"!<thin>\n"
GPU = "gpu"
_CPUS = {"EM_X86_64": "x86_64", "EM_AARCH64": "aarch64", "EM_PPC64": "ppc64le", "EM_386": "i686", "EM_CUDA": GPU}
_BASE_VERSION, _WEAK_VERSION = 1, 2
# The type of the relocation by which a program copies a library's variable.
_COPY_RELOCATIONS = {"x86_64": 5, "aarch64": 1024, "ppc64le": 19}
_EXECUTABLE = 1
# On these, a file with no PT_GNU_STACK is taken to need an executable stack.
_EXECUTABLE_STACK_BY_DEFAULT = ("x86_64", "i686")
# TensorFlow's names take 140 MB, and few are asked for. A table larger than this stays on disk.
_MOST_NAME_BYTES = 2**24
_MEMBER_HEADER = struct.Struct("16s32x10s2s")
# pyelftools meets a malformed file with any of these.
_MALFORMED = (
    *(ELFError, ConstructError, ValueError, OverflowError, LookupError, AssertionError, AttributeError, TypeError),
    *(struct.error, RecursionError, ZeroDivisionError),
)


class DamagedError(UsageError):
    """A file that starts as a binary, and cannot be read as one."""


class _ElfFile(ELFFile):
    """Parses each section once, and no hash table. Those would take most of the time on a large library."""

    def __init__(self, stream: BinaryIO) -> None:
        super().__init__(stream)
        self.get_section = functools.cache(super().get_section)  # type: ignore[method-assign, assignment]

    def _make_gnu_hash_section(self, section_header: Any, name: str) -> Any:
        return Section(section_header, name, self)

    _make_elf_hash_section = _make_gnu_hash_section


def is_binary(start: bytes) -> bool:
    """Whether a file that starts with these eight bytes is one for `read_binary`."""
    return start.startswith((ELF_MAGIC, ARCHIVE_MAGIC, THIN_ARCHIVE_MAGIC))


def read_binary(path: str) -> Binary:
    """An ELF file or a static library. One that is cut short or malformed raises DamagedError."""
    with _opened(path) as file:
        magic = file.read(len(ARCHIVE_MAGIC))
        if magic not in (ARCHIVE_MAGIC, THIN_ARCHIVE_MAGIC):
            binary, spans = _read_elf(path, file)
            return replace(binary, read_gpu_code=functools.cache(lambda: _gpu_code_of_file(path, spans)))
        members = list(_members(path, file, is_thin=magic == THIN_ARCHIVE_MAGIC))
    code = combined(code for _, code in members)
    return Binary(path, "archive", members[0][0] if members else "", lambda: code)


def read_symbols(binary: Binary) -> Symbols:
    """Its dynamic symbols, or none if it has no table of them."""
    if (table := binary.symbol_table) is None:
        return NO_SYMBOLS
    with _opened(binary.path) as file:
        return Symbols(table, lambda span: _contents(file, *span), _name_reader(file, *table.names))


def _name_reader(file: BinaryIO, start: int, size: int) -> Callable[[int], bytes]:
    if size <= _MOST_NAME_BYTES:
        names = _contents(file, start, size)
        return lambda offset: names[offset : names.find(b"\0", offset)]
    _within(file, start, size)
    descriptor = os.dup(file.fileno())

    def from_disk(offset: int, length: int = 512) -> bytes:
        name, end, _ = os.pread(descriptor, length, start + offset).partition(b"\0")
        return name if end or length >= size else from_disk(offset, length * 8)

    weakref.finalize(from_disk, os.close, descriptor)
    return from_disk


@contextlib.contextmanager
def _opened(path: str) -> Iterator[BinaryIO]:
    try:
        with open(path, "rb") as file:
            yield file
    except DamagedError:
        raise
    except EOFError as error:
        raise DamagedError(f"{path} is truncated: {error}") from error
    except (*_MALFORMED, OSError) as error:
        if isinstance(error, OSError) and error.filename:
            raise DamagedError(f"cannot read {error.filename}: {error.strerror}") from error
        raise DamagedError(f"{path} is truncated or malformed: {str(error) or type(error).__name__}") from error


def _within(file: BinaryIO, start: int, size: int) -> None:
    if start + size > (length := file.seek(0, os.SEEK_END)):
        raise EOFError(f"it has {length} bytes, and its headers describe {start + size}")


def _contents(file: BinaryIO, start: int, size: int) -> bytes:
    _within(file, start, size)
    file.seek(start)
    return file.read(size)


def _gpu_code(file: BinaryIO, spans: Sequence[Span]) -> GpuCode:
    return combined(read_gpu_code(file, start, size) for start, size in spans)


def _gpu_code_of_file(path: str, spans: Sequence[Span]) -> GpuCode:
    with _opened(path) as file:
        return _gpu_code(file, spans)


def _read_member(path: str, file: BinaryIO) -> tuple[str, GpuCode]:
    binary, spans = _read_elf(path, file)
    return binary.cpu, _gpu_code(file, spans)


def _read_elf(path: str, file: BinaryIO) -> tuple[Binary, list[Span]]:
    """The binary, and where its GPU code lies."""
    elf = _ElfFile(file)
    _within(file, elf["e_shoff"], elf["e_shnum"] * elf["e_shentsize"])
    cpu = _CPUS.get(elf["e_machine"], str(elf["e_machine"]).removeprefix("EM_").lower())
    sections = {section.name: section for section in elf.iter_sections()}
    binary = Binary(path, "object", cpu)
    if elf["e_type"] in ("ET_EXEC", "ET_DYN") and cpu != GPU:
        binary = _with_dynamic_entries(binary, elf, file)
        binary = _with_versions(replace(binary, symbol_table=_symbol_table(elf, binary, file)), sections)
    # Once it is linked, relocatable code stays in the file, but is not what runs.
    names = (
        (".nv_fatbin",) if ".nv_fatbin" in sections and binary.kind != "object" else (".nv_fatbin", "__nv_relfatbin")
    )
    code = [sections[name] for name in names if name in sections and sections[name]["sh_type"] != "SHT_NOBITS"]
    spans = list(map(_span, code))
    for start, size in spans:
        _within(file, start, size)
    return binary, spans


def _span(section: Section | None) -> Span:
    return (0, 0) if section is None else (section["sh_offset"], section["sh_size"])


def _symbol_table(elf: ELFFile, binary: Binary, file: BinaryIO) -> SymbolTable | None:
    table, hashes, versions = (next(elf.iter_sections(f"SHT_{k}"), None) for k in ("DYNSYM", "GNU_HASH", "GNU_versym"))
    if table is None:
        return None
    order, copied = "<" if elf.little_endian else ">", list[int]()
    if binary.kind == "executable" and elf.elfclass == 64:
        copy = _COPY_RELOCATIONS.get(binary.cpu)
        for section in (each for each in elf.iter_sections("SHT_RELA") if each.name in (".rela.dyn", ".rela.bss")):
            relocations = struct.iter_unpack(f"{order}8xQ8x", _contents(file, *_span(section)))
            copied += (info >> 32 for (info,) in relocations if info & 0xFFFFFFFF == copy)
    entries, names = _span(table), _span(elf.get_section(table["sh_link"]))
    return SymbolTable(entries, names, _span(hashes), _span(versions), {}, tuple(copied), order, elf.elfclass // 8)


def _with_dynamic_entries(binary: Binary, elf: ELFFile, file: BinaryIO) -> Binary:
    interpreter, tags = "", list[Any]()
    needs_executable_stack = binary.cpu in _EXECUTABLE_STACK_BY_DEFAULT
    segment: Any
    for segment in elf.iter_segments():
        _within(file, segment["p_offset"], segment["p_filesz"])
        if segment["p_type"] == "PT_INTERP" and segment["p_filesz"]:
            interpreter = segment.get_interp_name()
        elif segment["p_type"] == "PT_DYNAMIC" and segment["p_filesz"]:
            tags = list(segment.iter_tags())
        elif segment["p_type"] == "PT_GNU_STACK":
            needs_executable_stack = bool(segment["p_flags"] & _EXECUTABLE)

    def values(name: str) -> tuple[str, ...]:
        return tuple(getattr(tag, name) for tag in tags if tag["d_tag"] == f"DT_{name.upper()}")

    soname = "".join(values("soname")[:1])
    kind: BinaryKind = "executable" if elf["e_type"] == "ET_EXEC" or (interpreter and not soname) else "library"
    rpath, runpath = (tuple(part for text in values(name) for part in text.split(":")) for name in ("rpath", "runpath"))
    # A static program applies its own relocations.
    is_dynamic = bool(interpreter or soname or values("needed"))
    return replace(
        binary,
        kind=kind,
        soname=soname,
        interpreter=interpreter,
        needed=values("needed"),
        rpath=rpath,
        runpath=runpath,
        # A file of debugging information has the segments, and nothing in them.
        needs_executable_stack=needs_executable_stack and bool(tags),
        has_packed_relocations=is_dynamic and any(tag["d_tag"] == "DT_RELR" for tag in tags),
    )


def _with_versions(binary: Binary, sections: dict[str, Any]) -> Binary:
    needed, defined, names = [], set(), {}
    for library, versions in _version_entries(sections, "SHT_GNU_verneed"):
        for version in versions:
            names[version["vna_other"]] = version.name
            if not version["vna_flags"] & _WEAK_VERSION:
                needed.append((library.name, version.name))
    for version, with_parents in _version_entries(sections, "SHT_GNU_verdef"):
        defined.add(name := next(with_parents).name)
        if not version["vd_flags"] & _BASE_VERSION:
            names[version["vd_ndx"]] = name
    table = binary.symbol_table and binary.symbol_table._replace(version_names=names)
    return replace(binary, needed_versions=tuple(needed), versions=frozenset(defined), symbol_table=table)


def _version_entries(sections: dict[str, Any], kind: str) -> Iterator[Any]:
    for section in sections.values():
        if section["sh_type"] == kind:
            # A damaged count would have the same entry read for ever.
            if section["sh_info"] > min(section["sh_size"], 2**12):
                raise ValueError(f"{section.name} has too many entries")
            yield from section.iter_versions()


def _members(path: str, file: BinaryIO, *, is_thin: bool) -> Iterator[tuple[str, GpuCode]]:
    """The processor and GPU code of each ELF object in a static library. A thin one holds only their paths."""
    at, long_names = file.tell(), b""
    while at < file.seek(0, os.SEEK_END):
        _within(file, at, _MEMBER_HEADER.size)
        file.seek(at)
        name, size_text, end_mark = _MEMBER_HEADER.unpack(file.read(_MEMBER_HEADER.size))
        name, size, at = name.rstrip(), int(size_text), at + _MEMBER_HEADER.size
        if end_mark != b"`\n" or size < 0:
            raise ValueError("a member has no header")
        if is_thin and name not in (b"/", b"//", b"/SYM64/"):
            name = long_names[int(name[1:]) :].partition(b"/\n")[0] if name.startswith(b"/") else name.rstrip(b"/")
            member = os.path.join(os.path.dirname(path), os.fsdecode(name))
            if not os.path.isfile(member):
                raise DamagedError(f"{path} is a thin archive, and its member {member} is not there")
            with _opened(member) as member_file:
                yield _read_member(member, member_file)
            continue
        _within(file, at, size)
        file.seek(at)
        data = file.read(size)
        if name == b"//":
            long_names = data
        elif data.startswith(ELF_MAGIC):
            yield _read_member(path, io.BytesIO(data))
        at += size + size % 2
