"""Solving, installing and removing the packages of a lock."""

import contextlib
import fcntl
import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from gpudoctor.checks import repairs
from gpudoctor.commands.repair.conda import Conda, package_cache
from gpudoctor.commands.repair.layout import lay_out
from gpudoctor.model.errors import UsageError
from gpudoctor.model.lock import Lock, Wanted
from gpudoctor.system import uv
from gpudoctor.system.store import Toolchain, data_folder
from gpudoctor.system.workspace import Workspace
from gpudoctor.toolchain.quoting import is_plain

# Packages take about this many times their download, once unpacked.
_UNPACKED = 4


class Solution(NamedTuple):
    """A lock with its packages, and what is left to download of them."""

    lock: Lock
    size: int


@contextlib.contextmanager
def locking(folder: Path) -> Iterator[None]:
    """Against another repair of the same project. The kernel frees it, however we end."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UsageError(f"another `gpudoctor repair` is at work on {folder}; let it end first") from None
        except OSError:
            pass  # NFS locks no folder. Each write is whole all the same.
        yield
    finally:
        os.close(descriptor)


class Installer:
    """For the lock at one place."""

    def __init__(self, lock_file: Path, workspace: Workspace, cleanup: contextlib.ExitStack) -> None:
        self._file, self._workspace, self._cleanup = lock_file, workspace, cleanup
        self._conda, self._data = Conda(workspace), data_folder(workspace.environ)
        self._made: list[Toolchain] = []
        self._has_store = False

    def solve(self, lock: Lock, choices: Sequence[Wanted], gpus: Sequence[int]) -> Solution:
        """The first choice that can be had, from conda-forge if possible. May raise uv.NoSolutionError."""
        errors = []
        for wanted in choices:
            for specs, requirements in repairs.sources_of(wanted, gpus):
                try:
                    packages = self._conda.solve(specs) if specs else []
                    wheels = uv.resolve(requirements, self._workspace) if requirements else []
                    others = repairs.replacements_for(wanted)
                    replacements = uv.resolve(others, self._workspace, "--no-deps") if others else []
                except uv.NoSolutionError as error:
                    errors.append(error)
                    continue
                if unhashed := [wheel.name for wheel in (*wheels, *replacements) if not wheel.sha256]:
                    raise UsageError(f"your package index gives no hash for {unhashed[0]}, so it cannot be locked")
                solved = replace(
                    lock,
                    machine=os.uname().machine,
                    install=wanted,
                    conda={package.name: package.pin for package in packages},
                    wheels={wheel.name: f"{wheel.version} {wheel.sha256}" for wheel in wheels},
                    replacements={wheel.name: f"{wheel.version} {wheel.sha256}" for wheel in replacements},
                )
                size = sum(package.size for package in packages) + sum(wheel.size for wheel in (*wheels, *replacements))
                return Solution(solved, 0 if self.toolchain(solved).is_installed else size)
        raise errors[0] if errors else uv.NoSolutionError("neither conda-forge nor NVIDIA's wheels have it")

    def find(self, lock: Lock) -> Solution:
        """The very packages that it names, in the user's own channels and index."""
        size = sum(package.size for package in self._conda.find(lock.conda)) if lock.conda else 0
        of_toolkit = [each for _, requirements in repairs.sources_of(lock.install, ()) for each in requirements]
        size += self._size_of(lock.wheels, of_toolkit)
        return Solution(
            lock, size + self._size_of(lock.replacements, repairs.replacements_for(lock.install), "--no-deps")
        )

    def _size_of(self, locked: Mapping[str, str], requirements: Sequence[str], *options: str) -> int:
        """Anyone can publish a wheel, so a lock may name only those that its own requirements lead to."""
        pinned = uv.constraining((f"{name}=={pin.split()[0]}" for name, pin in locked.items()), self._workspace)
        is_needed = locked and requirements
        wheels = uv.resolve(requirements, self._workspace, *pinned, *options) if is_needed else []
        if strangers := sorted(locked.keys() - {wheel.name for wheel in wheels}):
            raise UsageError(f"{self._file} names the wheel {strangers[0]}, which is no part of its toolchain")
        return sum(wheel.size for wheel in wheels)

    def toolchain(self, lock: Lock) -> Toolchain:
        """Its folder, whether or not it is installed."""
        return Toolchain.of(lock, self._workspace.environ)

    def install(self, solution: Solution) -> None:
        """What an earlier attempt left of it is thrown away."""
        lock, toolchain = solution.lock, self.toolchain(solution.lock)
        if not is_plain(str(self._data)):
            raise UsageError(f"builds cannot use a toolchain in {self._data}; set XDG_DATA_HOME to a plainer path")
        self._hold_store()
        if toolchain.is_installed:
            return
        if (free := shutil.disk_usage(self._data).free) < solution.size * _UNPACKED:
            raise UsageError(
                f"the packages need about {solution.size * _UNPACKED // 10**6} MB of disk space, and {self._data} has "
                f"{free // 10**6}; make room, or set XDG_DATA_HOME to a folder that has some"
            )
        shutil.rmtree(toolchain.folder, ignore_errors=True)
        toolchain.folder.mkdir(parents=True)
        self._made.append(toolchain)
        if lock.conda:
            self._conda.install(lock.conda, toolchain.folder / "conda", solution.size)
        for folder, locked in (("wheels", lock.wheels), ("replacements", lock.replacements)):
            if locked:
                self._install_wheels(locked, toolchain.folder / folder)
        lay_out(toolchain, lock.install)
        (toolchain.folder / "users").mkdir()

    def remove_what_only_it_used(self) -> int:
        """The toolchains that the lock has ever had, and the downloads that no other needs. Returns how many."""
        if not self._data.is_dir():
            return 0
        self._hold_store()
        toolchains, removed = [Toolchain(folder) for folder in self._data.glob("toolchains/*")], 0
        for toolchain in toolchains:
            if self._file in toolchain.users or not toolchain.is_installed:
                toolchain.remove_user(self._file)
                if not any(map(os.path.lexists, toolchain.users)):
                    _remove(toolchain)
                    removed += 1
        used = {file.stem for file in self._data.glob("toolchains/*/conda/conda-meta/*.json")}
        for entry in package_cache(self._workspace.environ).glob("*"):
            if entry.is_dir() and entry.name not in used:
                shutil.rmtree(entry, ignore_errors=True)
            elif entry.suffix == ".lock" and entry.stem not in used:
                entry.unlink()
        if not used:
            shutil.rmtree(self._data / "indexes", ignore_errors=True)
        return removed

    def _install_wheels(self, locked: Mapping[str, str], folder: Path) -> None:
        self._workspace.progress(f"Downloading {', '.join(locked)}")
        file = self._workspace.new_folder() / "wheels.txt"
        pins = (f"{name}=={pin.replace(',', ' ')}".replace(" ", " --hash=sha256:") for name, pin in locked.items())
        file.write_text("\n".join(pins))
        exactly = ["--require-hashes", "--no-deps", "--only-binary", ":all:"]
        uv.run(["install", *exactly, "--target", str(folder), "-r", str(file)], self._workspace)

    def _hold_store(self) -> None:
        """To the end of the run, so that no other repair removes what this one has not yet locked."""
        if self._has_store:
            return
        try:
            self._data.mkdir(parents=True, exist_ok=True)
            guard = self._cleanup.enter_context((self._data / "store.lock").open("a"))
        except OSError as error:
            raise UsageError(f"cannot write in {self._data}: {error.strerror}; XDG_DATA_HOME chooses it") from error
        self._workspace.progress("Waiting for another repair to end")
        fcntl.flock(guard, fcntl.LOCK_EX)
        self._cleanup.callback(self._remove_unused)
        self._has_store = True

    def _remove_unused(self) -> None:
        """The steps on the way. Their downloads stay, for the next attempt."""
        for toolchain in self._made:
            if not toolchain.users:
                _remove(toolchain)


def _remove(toolchain: Toolchain) -> None:
    # First, so that what is left of it, if this is cut short, does not count as installed.
    shutil.rmtree(toolchain.folder / "users", ignore_errors=True)
    shutil.rmtree(toolchain.folder, ignore_errors=True)
