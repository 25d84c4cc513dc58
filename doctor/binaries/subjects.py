"""Gathering binaries into the groups that are judged together, each with what loading it would do."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from gpudoctor.binaries.distributions import SHARED_LIBRARY, Distribution
from gpudoctor.binaries.elf import GPU, DamagedError, is_binary
from gpudoctor.binaries.imports import Importer
from gpudoctor.binaries.loader import Loader, Process
from gpudoctor.binaries.stated import stated_build
from gpudoctor.checks import catalogue, frameworks
from gpudoctor.model.binaries import Binary, Load, Missing, Subject
from gpudoctor.model.errors import UsageError
from gpudoctor.toolchain.versions import major, numbers

_EXTENSION_MODULE = re.compile(r".+\.(cpython-|abi3|pypy)[\w-]*\.so|(?!lib)\w+\.so")
# CMake keeps the programs by which it identifies compilers in a folder that is named after its version.
_NOT_THE_PROJECTS = re.compile(r".*/(CMakeFiles/([0-9][\w.-]*|CMakeScratch)|meson-private|\.git)")
_OTHER_SYSTEMS = {b"MZ": "a Windows", b"\xcf\xfa\xed\xfe": "a macOS", b"\xca\xfe\xba\xbe": "a macOS"}


def stated_subject(package: Distribution, importer: Importer) -> Subject:
    """A package as it describes itself, with no binary read."""
    build = stated_build(package, importer.distributions)
    subject = Subject("package", package.name, package.version, package.site, package.requirements)
    return replace(subject, cuda=build.cuda, is_cpu_only=build.is_cpu_only)


def package_subject(package: Distribution, importer: Importer, cpu: str) -> Subject:
    """An installed package, or an unpacked wheel."""
    binaries, damaged = _read_all(package.libraries, importer.loader)
    native = [binary for binary in binaries if binary.cpu == cpu]
    is_torch = package is importer.distributions.get("torch")
    loads = list(importer.import_torch(with_symbols=True)[1]) if is_torch else []
    done = {binary for load in loads for binary in load.loaded}
    roots = [binary for binary in _roots(native) if binary not in done]
    loads += (importer.load(root, package, with_symbols=_concerns_gpu(root)) for root in roots)
    subject = stated_subject(package, importer)
    return replace(
        subject,
        binaries=tuple(native),
        loads=tuple(loads),
        damaged=tuple(damaged),
        # Some packages carry helpers for several processors.
        foreign=() if native else tuple(_foreign(binaries, cpu)),
        unopened=tuple(_unopened(package, major(subject.cuda), native, importer)),
    )


def file_subject(path: str, importer: Importer, cpu: str) -> Subject:
    """A file that the user named. One that is no binary, or a damaged one, raises UsageError."""
    start = _start_of(path)
    if not is_binary(start):
        system = next((name for magic, name in _OTHER_SYSTEMS.items() if start.startswith(magic)), "")
        what = (
            f"is {system} binary, and only Linux's are read"
            if system
            else "is not an ELF file, static library or wheel"
        )
        raise UsageError(f"{path} {what if start else 'is empty'}")
    binary = importer.loader.read(path)
    if binary.cpu == GPU:
        raise UsageError(f"{path} is a bare cubin; inspect the program or library that holds it")
    return _loose_subject(Subject("file", path), [binary], importer, cpu)


def folder_subjects(folder: str, importer: Importer, cpu: str) -> Iterator[Subject]:
    """Each program in a folder, and then its libraries and objects together."""
    binaries, damaged = _read_all(_binaries_under(folder), importer.loader)
    for program in binaries:
        if program.kind == "executable":
            yield _loose_subject(Subject("file", program.path), [program], importer, cpu)
    others = [binary for binary in binaries if binary.kind != "executable"]
    if others or damaged:
        yield _loose_subject(Subject("folder", folder, damaged=tuple(damaged)), others, importer, cpu)


def _loose_subject(subject: Subject, binaries: Sequence[Binary], importer: Importer, cpu: str) -> Subject:
    """Files that belong to no package."""
    native = [binary for binary in binaries if binary.cpu == cpu and binary.kind in ("executable", "library")]
    roots = native if subject.kind == "file" else _unneeded(native)
    loads = tuple(_load_loose(root, importer) for root in roots)
    return replace(subject, binaries=tuple(binaries), loads=loads, foreign=tuple(_foreign(binaries, cpu)))


def _load_loose(root: Binary, importer: Importer) -> Load:
    is_imported = _EXTENSION_MODULE.fullmatch(root.name) or frameworks.needs_torch(root.needed)
    if root.kind == "library" and is_imported:
        return importer.load(root, importer.owner_of(root.path), with_symbols=True)
    process = Process()
    load = importer.loader.load(root, process)
    missing = tuple(each._replace(elsewhere=importer.anywhere(each.name)) for each in load.missing)
    return replace(load, missing=missing, unmet=(*load.unmet, *importer.loader.unmet_symbols(load, process)))


def _roots(libraries: Sequence[Binary]) -> list[Binary]:
    """Those that a package imports or opens itself. Its other libraries count through them."""
    unneeded = _unneeded(libraries)
    return [
        binary
        for binary in libraries
        if binary.kind == "library"
        and not catalogue.is_nvidias(binary.name)
        and (_EXTENSION_MODULE.fullmatch(binary.name) or (binary in unneeded and _concerns_gpu(binary)))
    ]


def _unneeded(binaries: Sequence[Binary]) -> list[Binary]:
    needed = {name for binary in binaries for name in binary.needed}
    return [binary for binary in binaries if needed.isdisjoint((binary.name, binary.soname))]


def _concerns_gpu(binary: Binary) -> bool:
    needs_cuda = any(map(catalogue.is_nvidias, binary.needed))
    return needs_cuda or bool(binary.gpu_code.images) or frameworks.needs_torch(binary.needed)


def _unopened(package: Distribution, cuda: int, binaries: Sequence[Binary], importer: Importer) -> Iterator[Missing]:
    for entry in map(catalogue.LIBRARIES.__getitem__, frameworks.opened_by_name(package.name) if binaries else ()):
        number = entry.soname(cuda)
        if not entry.sonames and (pinned := frameworks.wheel_requirement(entry.id, package.requirements)):
            number = str(min((numbers(each.version)[0] for each in pinned.specifier), default=""))
        name = f"lib{entry.links[0]}.so.{number}"
        if number and not importer.can_open(name, binaries[0], package):
            yield Missing(name, binaries[0].path, importer.anywhere(name))


def _foreign(binaries: Iterable[Binary], cpu: str) -> Iterator[str]:
    return (f"{each.path} is for {each.cpu}, not for {cpu}" for each in binaries if each.cpu not in (cpu, ""))


def _read_all(paths: Iterable[str], loader: Loader) -> tuple[list[Binary], list[str]]:
    """Each file once, however many links lead to it; and a sentence for each that cannot be read."""
    binaries: dict[str, Binary] = {}
    damaged: dict[str, str] = {}
    for path in paths:
        try:
            start = _start_of(path)
            # A linker script has a library's name, and is text.
            if is_binary(start) or not start.strip(b"\0"):
                binaries.setdefault(os.path.realpath(path), loader.read(path))
        except UsageError as error:
            damaged.setdefault(os.path.realpath(path), str(error))
    return [binary for binary in binaries.values() if binary.cpu != GPU], list(damaged.values())


def _binaries_under(folder: str) -> Iterator[str]:
    for parent, folders, files in os.walk(folder, onerror=_refuse_unreadable):
        folders[:] = sorted(name for name in folders if not _NOT_THE_PROJECTS.fullmatch(f"{parent}/{name}"))
        for path in filter(os.path.isfile, (os.path.join(parent, name) for name in sorted(files))):
            if SHARED_LIBRARY.fullmatch(path) or not os.access(path, os.R_OK) or is_binary(_start_of(path)):
                yield path


def _refuse_unreadable(error: OSError) -> None:
    raise UsageError(f"cannot read {error.filename}: {error.strerror}")


def _start_of(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read(8)
    except OSError as error:
        raise DamagedError(f"cannot read {path}: {error.strerror}") from error
