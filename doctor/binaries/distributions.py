"""What is installed in a Python environment, from its metadata and its files."""

import ast
import contextlib
import csv
import functools
import glob
import os
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from email.parser import HeaderParser

from packaging.utils import canonicalize_name

from gpudoctor.system.files import read_if_present
from gpudoctor.system.package_sources import is_from_conda, read_sources

SHARED_LIBRARY = re.compile(r".+\.so(\.[0-9][\w.]*)?")
_SKIPPED_FOLDERS = ("__pycache__", "include", "node_modules")


@dataclass(slots=True)
class Distribution:
    """An installed package. One that has no metadata is named after its folder."""

    name: str
    # The folder that it is imported from.
    site: str
    version: str = ""
    requirements: tuple[str, ...] = ()
    libraries: list[str] = field(default_factory=list)
    # As `read_sources` gives it; None if an index or conda supplied it.
    source: str | None = ""
    # Whether pip would find the same package under its name.
    is_from_index: bool = False
    # The folder of its metadata.
    info: str = ""


def is_site(folder: str) -> bool:
    """Whether packages are installed in a folder."""
    return folder.endswith(("-packages", ".egg")) or bool(glob.glob("*.dist-info", root_dir=folder))


def read_distributions(folders: Sequence[str]) -> dict[str, Distribution]:
    """By normalised name. Of two with one name, the one that Python would import."""
    found: dict[str, Distribution] = {}
    for folder in dict.fromkeys(map(os.path.realpath, filter(os.path.isdir, folders))):
        is_standard_library = os.path.exists(f"{folder}/os.py") or folder.endswith("lib-dynload")
        if not is_standard_library:
            packages = _in_folder(folder)
            # An editable install has its metadata in one folder, and its libraries in another.
            for name, package in list(packages.items()) if not is_site(folder) else ():
                if package.libraries and (owner := _editable_owner(package, found)):
                    owner.site = owner.site if owner.libraries else folder
                    owner.libraries += packages.pop(name).libraries
            found = packages | found
    return found


def _editable_owner(package: Distribution, installed: Mapping[str, Distribution]) -> Distribution | None:
    """Of projects that lie within each other, the innermost."""
    editable = (each for each in installed.values() if (each.source or "").startswith("-e "))
    by_folder = {f"{os.path.realpath(shlex.split(each.source or '')[1])}/": each for each in editable}
    return by_folder.get(max(filter(f"{package.site}/".startswith, by_folder), key=len, default=""))


@functools.cache
def required_names(requirements: tuple[str, ...]) -> tuple[str, ...]:
    """The normalised names in requirements, whatever their extras and markers."""
    return tuple(canonicalize_name(match[0]) for text in requirements if (match := re.match(r"[\w.-]+", text)))


def _in_folder(site: str) -> dict[str, Distribution]:
    found: dict[str, Distribution] = {}
    # Each library's path, and each top-level name, leads to its distribution.
    owners: dict[str, Distribution] = {}
    sources = read_sources([site])
    for info in sorted(name for name in os.listdir(site) if name.lower().endswith(("dist-info", "egg-info"))):
        if distribution := _read_metadata(site, f"{site}/{info}"):
            found[distribution.name] = distribution
            distribution.info = f"{site}/{info}"
            distribution.source = sources.get(distribution.name)
            # conda has names of its own, and PyPI takes no version with a local part.
            is_condas = is_from_conda(distribution.info)
            distribution.is_from_index = (
                distribution.source is None and not is_condas and "+" not in distribution.version
            )
            rows = [row for row in read_if_present(f"{site}/{info}/RECORD").splitlines() if ".so" in row]
            with contextlib.suppress(csv.Error):
                owners |= {f"{site}/{row[0]}": distribution for row in csv.reader(rows)}
            for top in (distribution.name.replace("-", "_"), *read_if_present(f"{site}/{info}/top_level.txt").split()):
                owners.setdefault(top, distribution)
    for top, path in _top_levels(site):
        for library in _libraries_in(path):
            name = canonicalize_name(top)
            owner = owners.get(library) or owners.get(top) or found.setdefault(name, Distribution(name, site))
            owner.libraries.append(library)
    return found


def _read_metadata(site: str, info: str) -> Distribution | None:
    text = read_if_present(f"{info}/METADATA") or read_if_present(f"{info}/PKG-INFO") or read_if_present(info)
    headers = HeaderParser().parsestr(text.partition("\n\n")[0])
    if not headers["Name"]:
        return None
    requirements = tuple(map(str, headers.get_all("Requires-Dist", ())))
    return Distribution(canonicalize_name(str(headers["Name"])), site, str(headers["Version"] or ""), requirements)


def _top_levels(site: str) -> Iterator[tuple[str, str]]:
    """Each name that can be imported from a folder, and where it lies."""
    holds_only_packages = is_site(site)
    for name in sorted(os.listdir(site)):
        path = f"{site}/{name}"
        if name.startswith("__editable__") and name.endswith("_finder.py"):
            yield from _editable_packages(read_if_present(path))
        # A folder on PYTHONPATH may hold a data set or a build beside its packages.
        elif holds_only_packages or os.path.isfile(path) or os.path.exists(f"{path}/__init__.py"):
            yield name.partition(".")[0], path


def _editable_packages(finder: str) -> Iterator[tuple[str, str]]:
    """Where setuptools' import hook would look for the packages of an editable install."""
    with contextlib.suppress(ValueError, SyntaxError, AttributeError):
        for mapping in re.findall(r"(?m)^MAPPING\b[^=]*= *(\{.*\})$", finder):
            for name, place in ast.literal_eval(mapping).items():
                yield from ((name.partition(".")[0], path) for path in (place, *glob.glob(f"{glob.escape(place)}.*so")))


def _libraries_in(path: str) -> Iterator[str]:
    if SHARED_LIBRARY.fullmatch(os.path.basename(path)) and os.path.isfile(path):
        yield path
    for folder, folders, files in os.walk(path):
        folders[:] = sorted(name for name in folders if name not in _SKIPPED_FOLDERS)
        libraries = (f"{folder}/{name}" for name in sorted(files) if ".so" in name and SHARED_LIBRARY.fullmatch(name))
        yield from filter(os.path.isfile, libraries)
