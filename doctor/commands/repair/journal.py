"""Keeping the packages of an environment that are about to change, so that they can be put back with no index."""

import contextlib
import json
import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from gpudoctor.binaries.distributions import Distribution, read_distributions
from gpudoctor.binaries.integrity import records_of
from gpudoctor.checks import frameworks
from gpudoctor.model.errors import UsageError
from gpudoctor.model.records import from_data, to_data
from gpudoctor.system.files import TOML_LIMIT, read_text, write_whole

_FOLDER, _SCHEMA = ".gpudoctor-undo", 1


@dataclass(frozen=True, slots=True)
class Change:
    """One change of packages. An environment stores it, so a new field needs a default."""

    schema: int
    # The version of each package that it touches. One that is not installed is left out.
    before: dict[str, str] = field(default_factory=dict)
    after: dict[str, str] = field(default_factory=dict)
    finished: bool = False


def read_change(file: Path) -> Change:
    """One that is damaged or newer raises UsageError."""
    try:
        change = from_data(Change, json.loads(read_text(file, TOML_LIMIT)), "it")
    except ValueError as error:
        raise UsageError(f"{file} is damaged ({error}); delete its folder to go on without it") from error
    if change.schema != _SCHEMA:
        raise UsageError(f"{file} has schema {change.schema}, so a newer release wrote it; upgrade gpudoctor")
    return change


class Journal:
    """The changes that `repair` has made to one environment. Their files are kept as hard links."""

    def __init__(self, prefix: Path, folders: Sequence[str]) -> None:
        self._prefix, self._folders, self._folder = prefix.resolve(), folders, prefix / _FOLDER

    @property
    def changes(self) -> list[Change]:
        """The oldest first."""
        return [read_change(file) for file in sorted(self._folder.glob("*/change.json"))]

    def begin(self, removed: Sequence[str], added: Mapping[str, str]) -> None:
        """Before anything is changed."""
        installed = read_distributions(self._folders)
        touched = [installed[name] for name in dict.fromkeys((*removed, *added)) if name in installed]
        if outside := [each.name for each in touched if not Path(each.site).is_relative_to(self._prefix)]:
            raise UsageError(f"{outside[0]} lies outside {self._prefix}, so it is not this environment's to change")
        place = self._place(len(self.changes))
        shutil.rmtree(place, ignore_errors=True)
        place.mkdir(parents=True)
        for file in (file for package in touched for file in self._files_of(package)):
            _link(file, place / "files" / file.relative_to(self._prefix))
        self._write(place, Change(_SCHEMA, {each.name: each.version for each in touched}, dict(added)))

    def finish(self) -> None:
        """The last change has been judged, and stays."""
        self._write(self._place(len(self.changes) - 1), replace(self.changes[-1], finished=True))

    def take_back(self) -> Change:
        """The last change. If the user has changed one of its packages since, raises UsageError."""
        change, place = self.changes[-1], self._place(len(self.changes) - 1)
        installed = read_distributions(self._folders)
        touched = {*change.before, *change.after}
        for name in touched:
            expected = [change.after.get(name), *(() if change.finished else (change.before.get(name), None))]
            if (now := installed[name].version if name in installed else None) not in expected:
                raise UsageError(
                    f"{name} has changed since the repair (it is {now or 'gone'}), so that is not undone; "
                    f"to keep what is there, delete {self._folder}"
                )
        # pip renames what it replaces, and leaves that behind if it is killed.
        for site in map(Path, () if change.finished else self._folders):
            for stash in list(site.rglob("~*")) if site.is_relative_to(self._prefix) else ():
                if stash.is_dir() and stash.stat().st_ctime >= (place / "change.json").stat().st_mtime:
                    shutil.rmtree(stash)
        # From here on, a run that is cut short is taken up again by the next.
        self._write(place, replace(change, finished=False))
        # NVIDIA's wheels share some files.
        others = (each for name, each in installed.items() if name not in touched and frameworks.is_for_gpus(name))
        shared = {file for package in others for file in self._files_of(package)}
        for package in (installed[name] for name in touched if name in installed):
            files = [file for file in self._files_of(package) if file not in shared]
            for file in files:
                file.unlink(missing_ok=True)
            for folder in sorted({parent for file in files for parent in file.parents}, reverse=True):
                if folder.is_relative_to(package.site) and folder != Path(package.site):
                    shutil.rmtree(folder / "__pycache__", ignore_errors=True)
                    with contextlib.suppress(OSError):
                        folder.rmdir()
        for kept in (path for path in (place / "files").rglob("*") if path.is_symlink() or path.is_file()):
            _link(kept, self._prefix / kept.relative_to(place / "files"))
        (place / "change.json").unlink()
        shutil.rmtree(place if self.changes else self._folder)
        return change

    def _files_of(self, package: Distribution) -> Iterator[Path]:
        paths = (Path(os.path.normpath(os.path.join(package.site, row[0]))) for row in records_of(package))
        return (path for path in dict.fromkeys(paths) if path.is_relative_to(self._prefix) and os.path.lexists(path))

    def _place(self, number: int) -> Path:
        return self._folder / f"{number:04}"

    @staticmethod
    def _write(place: Path, change: Change) -> None:
        write_whole(place / "change.json", json.dumps(to_data(change), indent=2).encode())


def _link(file: Path, link: Path) -> None:
    link.parent.mkdir(parents=True, exist_ok=True)
    link.unlink(missing_ok=True)
    try:
        os.link(file, link, follow_symlinks=False)
    except OSError:
        shutil.copy2(file, link, follow_symlinks=False)
