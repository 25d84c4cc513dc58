"""A folder of links through which a build finds one library, and nothing else that lies beside it.

A wheel has no libNAME.so to link with, and a conda environment's folders hold far more than CUDA.
"""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from gpudoctor.checks.catalogue import CudaLibrary
from gpudoctor.model.facts import Library
from gpudoctor.model.lock import LockInUse

# These come after every -I, -isystem and -L, so they shadow nothing of the project's or the toolkit's.
_SEARCHED = {
    "include": ("C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH", "CMAKE_INCLUDE_PATH"),
    "lib": ("LIBRARY_PATH", "CMAKE_LIBRARY_PATH", "LD_RUN_PATH", "LD_LIBRARY_PATH"),
    # A stub must never be found at run time.
    "stubs": ("LIBRARY_PATH", "CMAKE_LIBRARY_PATH"),
}


def make_links(entry: CudaLibrary, library: Library, folder: Path) -> None:
    """Fill the folder, or complete it."""
    for name in os.listdir(library.include) if entry.headers else ():
        if re.fullmatch(entry.headers, name) or re.fullmatch(entry.headers, f"{name}/target"):
            _link(folder / "include" / name, Path(library.include, name))
    if not library.file:
        return
    libs, own = folder / ("stubs" if entry.is_stub else "lib"), Path(library.file).parent
    # Its parts too, which it loads from beside itself: libcudnn_ops, and nvJitLink for cuSPARSE.
    stems = tuple(f"lib{name}" for name in (*entry.links, *entry.includes, "nvJitLink"))
    for name in sorted(os.listdir(own), key=len):
        is_own = name.partition(".")[0][3:] in entry.links
        if is_own or (name.startswith(stems) and not entry.is_stub):
            _link(libs / name, own / name)
        if is_own and ".so." in name:
            _link(libs / f"{name.partition('.')[0]}.so", own / name)


def search_variables(folders: Sequence[str], environ: Mapping[str, str]) -> dict[str, str]:
    """The variables that put these folders of links last on each search path."""
    return {name: joined_path(environ.get(name, ""), *added) for name, added in added_folders(folders, None).items()}


def added_folders(links: Sequence[str], lock: LockInUse | None) -> dict[str, tuple[str, ...]]:
    """By their variables, the folders that a lock and these folders of links put last on the search paths."""
    linked = search_folders({part: [os.path.join(folder, part) for folder in links] for part in _SEARCHED})
    locked = lock.last if lock else {}
    return {name: (*locked.get(name, ()), *linked.get(name, ())) for name in (*locked, *linked)}


def search_folders(parts: Mapping[str, Sequence[str]]) -> dict[str, tuple[str, ...]]:
    """From the folders that are `include`, `lib` and `stubs` to those that each variable is to have."""
    paths: dict[str, tuple[str, ...]] = {}
    for part, folders in parts.items():
        for name in _SEARCHED[part]:
            paths[name] = (*paths.get(name, ()), *filter(os.path.isdir, folders))
    return {name: folders for name, folders in paths.items() if folders}


def joined_path(*paths: str) -> str:
    """A search path with each of their folders once."""
    return os.pathsep.join(dict.fromkeys(filter(None, os.pathsep.join(paths).split(os.pathsep))))


def _link(link: Path, target: Path) -> None:
    link.parent.mkdir(parents=True, exist_ok=True)
    if not link.exists():
        link.unlink(missing_ok=True)
        link.symlink_to(target)
