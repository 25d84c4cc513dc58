"""From the paths that a user names, or a Python environment, to the subjects in them."""

import functools
import glob
import os
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from packaging.utils import canonicalize_name

from gpudoctor.binaries import wheels
from gpudoctor.binaries.distributions import Distribution, is_site, read_distributions
from gpudoctor.binaries.imports import Importer, TargetPython
from gpudoctor.binaries.integrity import read_losses, read_pins
from gpudoctor.binaries.loader import Loader
from gpudoctor.binaries.subjects import (
    file_subject,
    folder_subjects,
    other_binaries,
    package_subject,
    stated_subject,
    wheels_under,
)
from gpudoctor.binaries.tags import abi_of_site, wheel_fit
from gpudoctor.checks import frameworks
from gpudoctor.model.binaries import Environment, Subject
from gpudoctor.model.errors import UsageError


class Gathered(NamedTuple):
    """The subjects in one place, and the environment around them."""

    place: str
    subjects: tuple[Subject, ...]
    around: Environment
    # The folder that a wheel was unpacked into, which means nothing to the user.
    unpacked_in: str = ""
    # How many packages' metadata was read, whether or not they have binaries.
    packages: int = 0
    # The binaries in it that are not judged.
    skipped: tuple[str, ...] = ()
    # Its wheel or modules were compared with one Python.
    has_python: bool = True

    def shown(self, text: str) -> str:
        """The text with a wheel's own name in place of the folder that it was unpacked into."""
        return text.replace(self.unpacked_in, self.place) if self.unpacked_in else text

    @property
    def is_empty(self) -> bool:
        """Whether nothing in it could be read. An archive with no ELF file in it has no processor."""
        has_content = (each.damaged or any(binary.cpu for binary in each.binaries) for each in self.subjects)
        return not self.packages and not any(has_content)


@dataclass(frozen=True)
class Gatherer:
    """Reads for one machine and one Python."""

    loader: Loader
    cpu: str
    environ: Mapping[str, str]
    python: TargetPython
    folders: Sequence[str]
    # Whether the Python was named, and so is the one that a wheel has to suit.
    is_python_named: bool
    new_folder: Callable[[], Path]

    @functools.cached_property
    def _installed(self) -> Mapping[str, Distribution]:
        return read_distributions(self.folders)

    def environment(
        self, place: str, folders: Sequence[str] = (), python: TargetPython | None = None, only: Collection[str] = ()
    ) -> Gathered:
        """All the packages in these folders, or in the Python's own; or `only` those of these names."""
        importer = self._importer(read_distributions(folders) if folders else self._installed, python or self.python)
        subjects = [
            package_subject(package, importer, self.cpu)
            for package in importer.distributions.values()
            if not only or package.name in only
            # NVIDIA's libraries count through the packages that load them.
            if any(not path.startswith(f"{package.site}/nvidia/") for path in package.libraries)
        ]
        torch = next((subject for subject in subjects if subject.name == "torch"), None)
        around = self._around(importer, torch) if torch or not only else self._around_loose(importer, subjects)
        all_pins, count = read_pins(importer.distributions, importer.python.version), len(only or around.installed)
        pins = tuple(pin for pin in all_pins if not only or pin.by in only)
        used = {*(only or around.installed), *(pin.name for pin in pins)}
        losses = tuple(loss for loss in read_losses(importer.distributions) if loss.package in used)
        around = around._replace(pins=pins, losses=losses)
        return Gathered(place, tuple(subjects), around, packages=count, has_python=bool(importer.python.abi))

    def path(self, path: str) -> list[Gathered]:
        """A file, a wheel, a package, an environment, or a folder and each wheel in it. May raise UsageError."""
        if not os.path.exists(path) and re.fullmatch(r"[\w.-]+", path):
            installed = self._installed
            if names := frameworks.packages_behind(canonicalize_name(path), installed):
                place = ", ".join(f"{name} {installed[name].version}" for name in names)
                return [self.environment(place, only=names)]
            raise UsageError(f"cannot read {path}: no such file, nor a package of {self.python.executable}")
        if not os.path.isdir(path) and not os.path.isfile(path):
            raise UsageError(f"cannot read {path}: {'not a regular file' if os.path.exists(path) else 'no such file'}")
        if os.path.isfile(path) and path.endswith(".whl"):
            return [self._wheel(path)]
        in_prefix = glob.glob(f"{glob.escape(path)}/lib/python3*/site-packages")
        if in_prefix and os.path.exists(f"{path}/bin/python"):
            return [self.environment(path, in_prefix, _python_in(path, in_prefix))]
        in_folder = list(map(self._found_wheel, wheels_under(path))) if os.path.isdir(path) else []
        if os.path.isdir(path) and is_site(os.path.abspath(path)):
            return [self.environment(path, [path], self._python_for([path])), *in_folder]
        # What lies in an environment is imported by that one.
        sites = [str(parent) for parent in Path(path).absolute().parents if parent.name.endswith("-packages")][:1]
        importer = self._importer(read_distributions(sites) if sites else self._installed, self._python_for(sites))
        subjects = tuple(self._loose(path, importer))
        loose = Gathered(path, subjects, self._around_loose(importer, subjects), has_python=bool(importer.python.abi))
        return in_folder if in_folder and loose.is_empty else [loose, *in_folder]

    def _python_for(self, sites: Sequence[str]) -> TargetPython:
        """The Python that happens to run gpudoctor says nothing about what a file is meant for."""
        if self.is_python_named:
            return self.python
        return TargetPython(self.python.executable, abi_of_site(sites[0]) if sites else "")

    def _loose(self, path: str, importer: Importer) -> Iterator[Subject]:
        if os.path.isfile(path):
            yield file_subject(path, importer, self.cpu)
        else:
            yield from folder_subjects(path, importer, self.cpu)

    def _found_wheel(self, path: str) -> Gathered:
        """A bad one that the user did not name is a finding, as a bad library is."""
        try:
            return self._wheel(path)
        except UsageError as error:
            return Gathered(path, (Subject("wheel", path, damaged=(str(error),)),), Environment({}))

    def _wheel(self, path: str) -> Gathered:
        scratch = os.path.realpath(self.new_folder())
        wheels.unpack(path, Path(scratch))
        own = read_distributions([scratch])
        if not any(package.version for package in own.values()):
            raise UsageError(f"{path} is not a wheel: it has no METADATA that names a package")
        importer = self._importer({**self._installed, **own}, self._python_for(()))
        fit = wheel_fit(path, self.cpu, importer.python.abi)
        subjects = tuple(
            replace(
                each,
                kind="wheel",
                foreign=fit.foreign or each.foreign,
                for_other_python=fit.for_other_python or each.for_other_python,
                least_glibc=fit.least_glibc,
                is_from_index=False,
                # Where pip refuses it, what the loader would say is beside the point.
                loads=() if fit.foreign or fit.for_other_python else each.loads,
            )
            for each in (package_subject(package, importer, self.cpu) for package in own.values())
        )
        around, skipped = self._around_loose(importer, subjects), tuple(other_binaries(scratch))
        return Gathered(path, subjects, around, scratch, 1, skipped, bool(importer.python.abi))

    def _importer(self, distributions: Mapping[str, Distribution], python: TargetPython) -> Importer:
        return Importer(self.loader, python, distributions, self.environ)

    def _around_loose(self, importer: Importer, subjects: Sequence[Subject]) -> Environment:
        """torch matters only to its extensions."""
        torch = importer.distributions.get("torch")
        is_needed = any(frameworks.needs_torch(binary.needed) for subject in subjects for binary in subject.binaries)
        return self._around(importer, stated_subject(torch, importer) if torch and is_needed else None)

    @staticmethod
    def _around(importer: Importer, torch: Subject | None) -> Environment:
        installed = {name: package.version for name, package in importer.distributions.items()}
        sources = {name: each.source for name, each in importer.distributions.items() if each.source is not None}
        return Environment(installed, torch, importer.torch_has_cxx11_abi if torch else None, sources)


def _python_in(prefix: str, sites: Sequence[str]) -> TargetPython:
    """It is not run, so its folder has to tell which it is. conda links lib/python3.1 to lib/python3.10."""
    abis = {abi_of_site(os.path.realpath(site)) for site in sites}
    return TargetPython(f"{prefix}/bin/python", abis.pop() if len(abis) == 1 else "", is_exact=True)
