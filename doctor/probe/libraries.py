"""Which of CUDA's libraries a build would find, and copies that lie off its path. Only files are read."""

import functools
import glob
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from gpudoctor.checks.catalogue import LIBRARIES, CudaLibrary
from gpudoctor.model.facts import Host, Library, Toolkit
from gpudoctor.toolchain.versions import major, numbers, short

# The linker looks here too, though gcc does not list them.
_LINKER_FOLDERS = ("/usr/local/lib", "/usr/local/lib64")
_VERSION_IS_WITHIN = 2**15


class _Place(NamedTuple):
    includes: Sequence[str]
    libs: Sequence[str]
    # Whether compilers look there by themselves.
    searched: bool


def probe_libraries(
    toolkit: Toolkit, host: Host, site_packages: Sequence[str], environ: Mapping[str, str]
) -> dict[str, Library]:
    """Each library that is here whole, by its id."""
    files_in = functools.cache(_library_files)
    places = [_own_place(toolkit, host), *_other_places(toolkit, site_packages, environ)]
    found = {}
    for entry in LIBRARIES.values():
        for place in places:
            include = next((f for f in place.includes if os.path.exists(os.path.join(f, entry.header))), None)
            # The stub needs no header: cuda.h comes with the runtime.
            if include is None and entry.headers:
                continue
            files = [path for folder in place.libs for name, path in files_in(folder) if _is_of(name, entry)]
            library = _describe(entry, include or "", files, place.searched, toolkit)
            if library and (place.searched or _suits(entry, library, toolkit)):
                found[entry.id] = library
                break
    return found


def _own_place(toolkit: Toolkit, host: Host) -> _Place:
    includes, libs = [], [*toolkit.library_path]
    if toolkit.include:
        includes += [toolkit.include, f"{toolkit.include}/cccl"]
    if toolkit.root:
        parts = [os.path.join(toolkit.root, part) for part in ("extras/CUPTI", "nvvm")]
        includes += [f"{part}/include" for part in parts]
        libs += [toolkit.unsearched_lib, *(f"{part}/lib64" for part in parts)]
    libs += [*host.library_path, *_LINKER_FOLDERS]
    return _Place([*includes, *host.include_path], [*dict.fromkeys(filter(None, libs))], searched=True)


def _other_places(toolkit: Toolkit, site_packages: Sequence[str], environ: Mapping[str, str]) -> Iterator[_Place]:
    for prefix in dict.fromkeys(
        filter(None, (toolkit.root if _is_conda(toolkit.root) else "", environ.get("CONDA_PREFIX")))
    ):
        roots = [*glob.glob(f"{glob.escape(prefix)}/targets/*"), prefix]
        includes = [f"{root}/include{below}" for root in roots for below in ("", "/cccl")]
        yield _Place(includes, [f"{root}/lib{below}" for root in roots for below in ("/stubs", "")], searched=False)
    for folder in site_packages:
        for wheel in sorted(glob.glob(f"{glob.escape(folder)}/nvidia/*"), reverse=True):
            yield _Place([f"{wheel}/include", f"{wheel}/include/cccl"], [f"{wheel}/lib"], searched=False)


def _is_conda(prefix: str) -> bool:
    return bool(prefix) and os.path.isdir(os.path.join(prefix, "conda-meta"))


def _library_files(folder: str) -> list[tuple[str, str]]:
    try:
        names = sorted(name for name in os.listdir(folder) if name.startswith(("libcu", "libn")))
    except OSError:
        return []
    return [(name, os.path.join(folder, name)) for name in names]


def _is_of(name: str, entry: CudaLibrary) -> bool:
    return name.partition(".")[0][3:].removesuffix("_static") in entry.links


def _describe(
    entry: CudaLibrary, include: str, files: Sequence[str], searched: bool, toolkit: Toolkit
) -> Library | None:
    files = [path for path in files if os.path.exists(path)]
    main = [path for path in files if re.match(rf"lib{re.escape(entry.links[0])}(_static)?\.", os.path.basename(path))]
    if entry.links and not main:
        return None
    shared = [path for path in main if ".so" in os.path.basename(path)]
    file = next((path for path in shared if "/stubs/" not in path), next(iter(shared or main), ""))
    names = (re.fullmatch(r"lib(.+)\.(?:so|a)", os.path.basename(path)) for path in files)
    linkable = tuple(dict.fromkeys(name[1] for name in names if name))
    in_file_name = os.path.basename(os.path.realpath(file)).partition(".so.")[2] if not entry.is_stub else ""
    version = _stated_version(entry, include) or (in_file_name if "." in in_file_name else "")
    if not version and searched and entry.is_in_toolkit and toolkit.version:
        version = short(toolkit.version)
    return Library(version, include, file, linkable, on_path=searched and bool(linkable or not entry.links))


def _stated_version(entry: CudaLibrary, include: str) -> str:
    if not entry.version:
        return ""
    header, *macros = entry.version
    # Before cuDNN 8, its version stood in the main header.
    for name in (header, entry.header):
        try:
            with open(os.path.join(include, name), errors="replace") as file:
                defined = dict(re.findall(r"#\s*define\s+(\w+)\s+([0-9]+)", file.read(_VERSION_IS_WITHIN)))
        except OSError:
            continue
        return ".".join(defined[macro] for macro in macros if macro in defined)
    return ""


def _suits(entry: CudaLibrary, library: Library, toolkit: Toolkit) -> bool:
    """A copy for another major release of CUDA may well link, and then loads a second runtime."""
    cuda = major(toolkit.version)
    if not cuda or entry.is_stub:
        return True
    folder = os.path.dirname(library.include.removesuffix("/cccl"))
    above = os.path.dirname(folder)
    if os.path.basename(above) == "nvidia":
        if own := re.fullmatch(r"cu([0-9]+)", os.path.basename(folder)):
            return int(own[1]) == cuda
        pattern = f"nvidia_{glob.escape(os.path.basename(folder))}_cu{cuda}-*"
        return bool(glob.glob(pattern, root_dir=os.path.dirname(above)))
    prefix = os.path.dirname(above) if os.path.basename(above) == "targets" else folder
    if pinned := glob.glob("conda-meta/cuda-version-*", root_dir=prefix):
        return numbers(pinned[0])[0] == cuda
    soname = entry.soname(cuda)
    return not soname or f".so.{soname}" in os.path.realpath(library.file)
