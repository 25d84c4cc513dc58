"""The project's policy, from gpudoctor.toml or pyproject.toml's [tool.gpudoctor]."""

import os
import re
import shlex
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gpudoctor.model.errors import UsageError, unknown
from gpudoctor.model.options import SETTING_TYPES, SETTINGS, Options, SourcedValue
from gpudoctor.model.records import from_data, key_name
from gpudoctor.model.release import CONFIG_SCHEMA
from gpudoctor.model.rule import Rule, RuleBook, Trial
from gpudoctor.rules.book import bundled, extended
from gpudoctor.system.files import read_if_present, read_toml

# Tells the user of something that they wrote, and that is not used.
Notify = Callable[[str], None]


@dataclass(frozen=True, slots=True)
class Waiver:
    """A rule that the project ignores, and why."""

    id: str
    reason: str


@dataclass(frozen=True, slots=True)
class ProjectRules:
    """The keys of a config besides the settings of `Options`."""

    schema: int = CONFIG_SCHEMA
    ignore: tuple[str, ...] = ()
    enforce: tuple[str, ...] = ()
    waiver: tuple[Waiver, ...] = ()
    rule: tuple[Rule, ...] = ()
    trial: tuple[Trial, ...] = ()


KEYS = (*SETTINGS, *ProjectRules.__annotations__)


def load_project(named: Path | None, notify: Notify, project: Path | None = None) -> tuple[Options, RuleBook]:
    """The defaults and rules of a named file, or else those that apply to a project or in the working folder."""
    path = named or next(filter(None, (_find(start, notify) for start in start_folders(project))), None)
    if path is None:
        return Options(), bundled()
    document = read_toml(path)
    table = _our_table(document)
    if table is None and path.name == "pyproject.toml":
        notify(f"{path} has no [tool.gpudoctor] table, so nothing in it is used")
        table = {}
    elif table is not None and (outside := [key for key in document if key_name(key) in KEYS]):
        notify(f"{path}: '{outside[0]}' stands outside [tool.gpudoctor], and is not used")
    try:
        return _read(document if table is None else table, path, notify)
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from error


def start_folders(project: Path | None) -> Iterator[Path]:
    """Where the search for a config or a lock starts: at the project, and then in the working folder."""
    if project and os.path.exists(project):
        yield (project if project.is_dir() else project.parent).resolve()
    try:
        yield Path.cwd()
    except FileNotFoundError:
        raise UsageError("the working folder no longer exists") from None


def folders_above(start: Path) -> Iterator[Path]:
    """It and its parents, up to the root of its repository."""
    for folder in (start, *start.parents):
        yield folder
        if os.path.exists(folder / ".git"):
            return


def is_trusted(file: Path, start: Path) -> bool:
    """It names programs to run, and anyone can put one in a shared parent such as /tmp."""
    owners = {file.lstat().st_uid, file.stat().st_uid} if file.exists() else {file.lstat().st_uid}
    return owners <= {0, os.geteuid(), start.stat().st_uid}


def _find(start: Path, notify: Notify) -> Path | None:
    for folder in folders_above(start):
        found = [folder / "gpudoctor.toml"] if os.path.lexists(folder / "gpudoctor.toml") else []
        if _has_our_table(folder / "pyproject.toml"):
            found.append(folder / "pyproject.toml")
        if found and folder != start and not is_trusted(found[0], start):
            notify(f"{found[0]} belongs to another user, so it is not read; if you trust it, name it with --config")
            return None
        if len(found) > 1:
            notify(f"{found[0]} is used, and [tool.gpudoctor] in the pyproject.toml beside it is not")
        if found:
            return found[0]
    return None


def _has_our_table(pyproject: Path) -> bool:
    if not os.path.isfile(pyproject):
        return False
    try:
        return _our_table(read_toml(pyproject)) is not None
    except UsageError:
        # If it is meant for us, reading it again reports what is wrong with it.
        text = re.sub(r"#.*", "", read_if_present(pyproject).replace("\0", ""))
        return re.search(r"(?im)\btool\W+gpudoctor|^\W*gpudoctor\W*?[.=](?!=)", text) is not None


def _our_table(document: dict[str, Any]) -> Any:
    tools = document.get("tool")
    if not isinstance(tools, dict):
        return None
    return next((table for name, table in tools.items() if key_name(name) == "gpudoctor"), None)


def _read(table: Any, path: Path, notify: Notify) -> tuple[Options, RuleBook]:
    if not isinstance(table, dict):
        raise UsageError("config must be a table of keys and values")
    for key, value in table.items():
        if key_name(key) == "schema" and value != CONFIG_SCHEMA:
            raise UsageError(
                f"schema {value!r} is not one that this release reads ({CONFIG_SCHEMA}); upgrade gpudoctor"
            )
    settings: dict[str, Any] = {}
    for key, value in table.items():
        name = key_name(key)
        if name not in KEYS:
            raise UsageError(f"config: {unknown('key', key, (known.replace('_', '-') for known in KEYS))}")
        if name in settings:
            raise UsageError(f"config: '{key}' is given twice")
        if name in SETTINGS:
            settings[name] = _setting(name, value, f"config.{key}", path)
    project = from_data(ProjectRules, {k: v for k, v in table.items() if key_name(k) not in SETTINGS}, "config")
    book = extended(project.rule, project.trial, path.absolute().parent)
    for rule in project.rule:
        if rule.id in bundled().rules:
            notify(f"{path}: its rule '{rule.id}' is used in place of the bundled one; rename it to have both")
    settings["fix_chosen"] = "fix" in settings
    return Options(**settings, waivers=_waivers(project, book, path), enforce=_enforced(project, book)), book


def _setting(name: str, value: Any, where: str, path: Path) -> Any:
    kind = SETTINGS[name].kind
    if kind in ("choice", "switch", "number"):
        return from_data(SETTING_TYPES[name], value, where)
    # People write `arch = [80, 8.6]`, `std = 17` and `flags = ["-a", "-b"]` as readily as strings.
    items = value if isinstance(value, list) else [value]
    if kind in ("list", "text") and all(type(item) in (str, int, float) for item in items):
        value = " ".join(map(str, items))
    elif kind == "flags" and isinstance(value, list) and all(isinstance(item, str) for item in items):
        value = shlex.join(items)
    text = from_data(str, value, where)
    if kind == "tool" and "/" in text:
        text = str(path.absolute().parent / os.path.expanduser(text))
    return SourcedValue(text, path.name, in_config=True)


def _waivers(project: ProjectRules, book: RuleBook, path: Path) -> dict[str, str]:
    waivers = {book.rule(rule_id).id: f"ignored in {path.name}" for rule_id in project.ignore}
    for waiver in project.waiver:
        if not waiver.reason.strip():
            raise UsageError(f"the waiver for '{waiver.id}' needs a reason")
        waivers[book.rule(waiver.id).id] = waiver.reason
    return waivers


def _enforced(project: ProjectRules, book: RuleBook) -> tuple[str, ...]:
    rules = [book.rule(rule_id) for rule_id in project.enforce]
    for rule in rules:
        if not (rule.exposure or rule.forbids_release):
            raise UsageError(f"'{rule.id}' is not an optimiser exposure, so there is nothing to enforce")
    return tuple(rule.id for rule in rules)
