"""From the paths that a user names, or a Python environment, to the subjects in them."""

import glob
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from gpudoctor.binaries import wheels
from gpudoctor.binaries.distributions import Distribution, is_site, read_distributions
from gpudoctor.binaries.imports import Importer
from gpudoctor.binaries.loader import Loader
from gpudoctor.binaries.subjects import file_subject, folder_subjects, package_subject, stated_subject
from gpudoctor.checks import frameworks
from gpudoctor.model.binaries import Subject, Surroundings
from gpudoctor.model.errors import UsageError


class Gathered(NamedTuple):
    """The subjects in one place, and the environment around them."""

    place: str
    subjects: tuple[Subject, ...]
    around: Surroundings
    # The folder that a wheel was unpacked into, which means nothing to the user.
    unpacked_in: str = ""


@dataclass(frozen=True)
class Gatherer:
    """Reads for one machine and one Python."""

    loader: Loader
    cpu: str
    environ: Mapping[str, str]
    interpreter: str
    python_version: str
    folders: Sequence[str]
    # Whether the Python was named, and so is the one that a wheel has to suit.
    is_python_named: bool

    def environment(self, place: str, folders: Sequence[str] = (), interpreter: str = "") -> Gathered:
        """All the packages in these folders, or in the Python's own."""
        importer = self._importer(read_distributions(folders or self.folders), interpreter)
        subjects = [
            package_subject(package, importer, self.cpu)
            for package in importer.distributions.values()
            # NVIDIA's libraries count through the packages that load them.
            if any(not path.startswith(f"{package.site}/nvidia/") for path in package.libraries)
        ]
        torch = next((subject for subject in subjects if subject.name == "torch"), None)
        return Gathered(place, tuple(subjects), self._around(importer, torch))

    def path(self, path: str, scratch: Path) -> Gathered:
        """A file, a wheel, an environment or another folder. One that cannot be read raises UsageError."""
        if not os.path.isdir(path) and not os.path.isfile(path):
            raise UsageError(f"cannot read {path}: {'not a regular file' if os.path.exists(path) else 'no such file'}")
        if os.path.isfile(path) and path.endswith(".whl"):
            return self._wheel(path, scratch)
        in_prefix = glob.glob(f"{glob.escape(path)}/lib/python3*/site-packages")
        if in_prefix and os.path.exists(f"{path}/bin/python"):
            return self.environment(path, in_prefix, f"{path}/bin/python")
        if os.path.isdir(path) and is_site(os.path.abspath(path)):
            return self.environment(path, [path])
        # What lies in an environment is imported by that one.
        sites = [str(parent) for parent in Path(path).absolute().parents if parent.name.endswith("-packages")]
        importer = self._importer(read_distributions(sites[:1] or self.folders))
        subjects = tuple(self._loose(path, importer))
        return Gathered(path, subjects, self._around_loose(importer, subjects))

    def _loose(self, path: str, importer: Importer) -> Iterator[Subject]:
        if os.path.isfile(path):
            yield file_subject(path, importer, self.cpu)
        else:
            yield from folder_subjects(path, importer, self.cpu)

    def _wheel(self, path: str, scratch: Path) -> Gathered:
        wheels.unpack(path, scratch)
        own = read_distributions([str(scratch)])
        if not any(package.version for package in own.values()):
            raise UsageError(f"{path} is not a wheel: it has no METADATA that names a package")
        importer = self._importer(read_distributions(self.folders) | own)
        foreign = tuple(wheels.why_foreign(path, self.cpu, self.python_version if self.is_python_named else ""))
        packages = (package_subject(package, importer, self.cpu) for package in own.values())
        subjects = tuple(replace(each, kind="wheel", foreign=foreign or each.foreign) for each in packages)
        return Gathered(path, subjects, self._around_loose(importer, subjects), os.path.realpath(scratch))

    def _importer(self, distributions: Mapping[str, Distribution], interpreter: str = "") -> Importer:
        return Importer(self.loader, interpreter or self.interpreter, distributions, self.environ)

    def _around_loose(self, importer: Importer, subjects: Sequence[Subject]) -> Surroundings:
        """torch matters only to its extensions."""
        torch = importer.distributions.get("torch")
        is_needed = any(frameworks.needs_torch(binary.needed) for subject in subjects for binary in subject.binaries)
        return self._around(importer, stated_subject(torch, importer) if torch and is_needed else None)

    @staticmethod
    def _around(importer: Importer, torch: Subject | None) -> Surroundings:
        installed = {name: package.version for name, package in importer.distributions.items()}
        return Surroundings(installed, torch, importer.torch_has_cxx11_abi if torch else None)
