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
from gpudoctor.binaries.tags import unimportable
from gpudoctor.checks import catalogue, frameworks
from gpudoctor.model.binaries import Binary, Load, Missing, Subject
from gpudoctor.model.errors import UsageError
from gpudoctor.system.files import read_if_present
from gpudoctor.toolchain.versions import major, numbers

_EXTENSION_MODULE = re.compile(r".+\.(cpython-|abi3|pypy)[\w-]*\.so|(?!lib)\w+\.so")
# CMake keeps the programs by which it identifies compilers in a folder that is named after its version.
_NOT_THE_PROJECTS = re.compile(r".*/(CMakeFiles/([0-9][\w.-]*|CMakeScratch)|meson-private|\.git)")
_OTHER_SYSTEMS = {b"MZ": "a Windows", b"\xcf\xfa\xed\xfe": "a macOS", b"\xca\xfe\xba\xbe": "a macOS"}


def stated_subject(package: Distribution, importer: Importer) -> Subject:
    """A package as it describes itself, with no binary read."""
    build = stated_build(package, importer.distributions)
    subject = Subject("package", package.name, package.version, package.site, package.requirements)
    return replace(subject, cuda=build.cuda, is_cpu_only=build.is_cpu_only, is_from_index=package.is_from_index)


def package_subject(package: Distribution, importer: Importer, cpu: str) -> Subject:
    """An installed package, or an unpacked wheel."""
    binaries, damaged = _read_all(package.libraries, importer.loader)
    native = [binary for binary in binaries if binary.cpu == cpu]
    chosen = _chosen_by_bitsandbytes(package, importer)
    native = [each for each in native if not chosen or each.name == chosen or "_cpu" in each.name]
    is_torch = package is importer.distributions.get("torch")
    loads = list(importer.import_torch(with_symbols=True)[1]) if is_torch else []
    done = {binary for load in loads for binary in load.loaded}
    others = list(filter(importer.is_for_other_python, native))
    usable = [binary for binary in native if binary not in others]
    loads += (importer.load(root, package) for root in _roots(usable) if root not in done)
    subject = stated_subject(package, importer)
    opened = list(_opened_by_name(package, major(subject.cuda))) if native else []
    return replace(
        subject,
        binaries=tuple(native),
        loads=tuple(loads),
        damaged=tuple(damaged),
        # Some packages carry helpers for several processors.
        foreign=() if native else tuple(_foreign(binaries, cpu)),
        for_other_python=tuple(unimportable(others, native, importer.python.abi)),
        unopened=(
            *(
                Missing(name, native[0].path, importer.anywhere(name))
                for name in opened
                if not importer.can_open(name, native[0], package)
            ),
            *_missing_parts_of_cudnn(loads, importer),
        ),
        lacks=chosen if chosen not in (each.name for each in native) else "",
        outdated=tuple(pair for name in opened for pair in importer.outdated_when_opened(name, native, package)),
    )


def _chosen_by_bitsandbytes(package: Distribution, importer: Importer) -> str:
    """It opens the one library that is for torch's CUDA."""
    torch = importer.distributions.get("torch") if package.name == "bitsandbytes" else None
    if not (cuda := stated_build(torch, ()).cuda if torch else ""):
        return ""
    files, override = list(map(os.path.basename, package.libraries)), importer.environ.get("BNB_CUDA_VERSION", "")
    falls_back = "same major" in read_if_present(f"{package.site}/bitsandbytes/cextension.py")
    return frameworks.bitsandbytes_file(files, cuda, override, falls_back=falls_back)


def _missing_parts_of_cudnn(loads: Sequence[Load], importer: Importer) -> Iterator[Missing]:
    loaded = dict.fromkeys(binary for load in loads for binary in load.loaded)
    for binary in loaded:
        for name in frameworks.parts_of_cudnn(binary.name):
            is_beside = os.path.exists(os.path.join(os.path.dirname(binary.path), name))
            if not (is_beside or importer.loader.search(name, binary, importer.at_start)):
                yield Missing(name, binary.path, importer.anywhere(name))
                break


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


def wheels_under(folder: str) -> list[str]:
    """The wheels in a folder, at any depth."""
    return [path for path in _files_under(folder) if path.endswith(".whl")]


def other_binaries(folder: str) -> list[str]:
    """The programs, objects and static libraries in an unpacked wheel. No import loads them."""
    return [path for path in _binaries_under(folder) if not SHARED_LIBRARY.fullmatch(path)]


def _loose_subject(subject: Subject, binaries: Sequence[Binary], importer: Importer, cpu: str) -> Subject:
    """Files that belong to no package."""
    native = [binary for binary in binaries if binary.cpu == cpu and binary.kind in ("executable", "library")]
    roots = native if subject.kind == "file" else _unneeded(native)
    others = list(filter(importer.is_for_other_python, native))
    return replace(
        subject,
        binaries=tuple(binaries),
        loads=tuple(_load_loose(root, importer) for root in roots if root not in others),
        foreign=tuple(_foreign(binaries, cpu)),
        for_other_python=tuple(unimportable(others, native, importer.python.abi)),
    )


def _load_loose(root: Binary, importer: Importer) -> Load:
    is_imported = _EXTENSION_MODULE.fullmatch(root.name) or frameworks.needs_torch(root.needed)
    if root.kind == "library" and is_imported:
        return importer.load(root, importer.owner_of(root.path))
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


def _opened_by_name(package: Distribution, cuda: int) -> Iterator[str]:
    for entry in map(catalogue.LIBRARIES.__getitem__, frameworks.opened_by_name(package.name)):
        number = entry.soname(cuda)
        if not entry.sonames and (pinned := frameworks.wheel_requirement(entry.id, package.requirements)):
            number = str(min((numbers(each.version)[0] for each in pinned.specifier), default=""))
        if number:
            yield f"lib{entry.links[0]}.so.{number}"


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
    for path in _files_under(folder):
        if SHARED_LIBRARY.fullmatch(path) or not os.access(path, os.R_OK) or is_binary(_start_of(path)):
            yield path


def _files_under(folder: str) -> Iterator[str]:
    for parent, folders, files in os.walk(folder, onerror=_refuse_unreadable):
        folders[:] = sorted(name for name in folders if not _NOT_THE_PROJECTS.fullmatch(f"{parent}/{name}"))
        yield from filter(os.path.isfile, (os.path.join(parent, name) for name in sorted(files)))


def _refuse_unreadable(error: OSError) -> None:
    raise UsageError(f"cannot read {error.filename}: {error.strerror}")


def _start_of(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read(8)
    except OSError as error:
        raise DamagedError(f"cannot read {path}: {error.strerror}") from error
