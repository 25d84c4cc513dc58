"""The project's policy, from gpudoctor.toml or pyproject.toml's [tool.gpudoctor]."""

import os
import shlex
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from gpudoctor.model.errors import UsageError
from gpudoctor.model.options import DEFAULT_TIMEOUT, BuildChoice, FailOn, Options, Policy, SourcedValue
from gpudoctor.model.records import from_data, key_name
from gpudoctor.model.text import read_if_present
from gpudoctor.rules.book import Rule, RuleBook, Trial, bundled, read_toml

SCHEMA = 1


@dataclass(frozen=True, slots=True)
class Waiver:
    id: str
    reason: str


@dataclass(frozen=True, slots=True)
class Config:
    schema: int = SCHEMA
    build_type: BuildChoice = "auto"
    policy: Policy = "evidence"
    nvcc: str | None = None
    host_compiler: str | None = None
    python: str | None = None
    arch: str | None = None
    std: str | None = None
    flags: str | None = None
    fix: bool = False
    fail_on: FailOn = "error"
    require_gpu: bool = False
    timeout: float = DEFAULT_TIMEOUT
    no_cache: bool = False
    ignore: tuple[str, ...] = ()
    enforce: tuple[str, ...] = ()
    waiver: tuple[Waiver, ...] = ()
    rule: tuple[Rule, ...] = ()
    trial: tuple[Trial, ...] = ()


def load_project(named: Path | None = None) -> tuple[Options, RuleBook]:
    """The defaults and rules that apply in the working folder."""
    path = named or _find()
    if path is None:
        return Options(), bundled()
    data = read_toml(path)
    tools = data.get("tool")
    if isinstance(tools, dict) and "gpudoctor" in tools:
        data = tools["gpudoctor"]
    elif path.name == "pyproject.toml":
        data = {}
    try:
        config = from_data(Config, _as_text(data), "config")
        book = bundled().extended(config.rule, config.trial, path.absolute().parent)
        return _options(config, book, path), book
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from error


def _find() -> Path | None:
    try:
        start = Path.cwd()
    except FileNotFoundError:
        raise UsageError("the working folder no longer exists") from None
    for folder in (start, *start.parents):
        # A config names programs to run, so one in a shared parent such as /tmp is not the project's.
        if folder != start and folder.stat().st_mode & 0o002:
            break
        if os.path.lexists(folder / "gpudoctor.toml"):
            return folder / "gpudoctor.toml"
        if "tool.gpudoctor" in read_if_present(folder / "pyproject.toml").replace("\0", ""):
            return folder / "pyproject.toml"
        if os.path.exists(folder / ".git"):
            break
    return None


def _as_text(data: Any) -> Any:
    """People write `arch = [80, 8.6]`, `std = 17` and `flags = ["-a", "-b"]` as readily as strings."""
    if not isinstance(data, dict):
        return data
    converted = dict(data)
    for key, value in data.items():
        name, items = key_name(key), value if isinstance(value, list) else [value]
        if name == "schema" and value != SCHEMA:
            raise UsageError(f"schema {value!r} is not one that this release reads ({SCHEMA}); upgrade gpudoctor")
        if name in ("arch", "std") and all(type(item) in (str, int, float) for item in items):
            converted[key] = " ".join(map(str, items))
        elif name == "flags" and isinstance(value, list) and all(isinstance(item, str) for item in items):
            converted[key] = shlex.join(items)
    return converted


def _options(config: Config, book: RuleBook, path: Path) -> Options:
    def setting(value: str | None) -> SourcedValue | None:
        return None if value is None else SourcedValue(value, path.name)

    def tool(value: str | None) -> SourcedValue | None:
        if value and "/" in value:
            value = str(path.absolute().parent / os.path.expanduser(value))
        return setting(value)

    for waiver in config.waiver:
        if not waiver.reason.strip():
            raise UsageError(f"the waiver for '{waiver.id}' needs a reason")
    waivers = {book.rule(rule_id).id: f"ignored in {path.name}" for rule_id in config.ignore}
    waivers |= {book.rule(waiver.id).id: waiver.reason for waiver in config.waiver}
    enforced = [book.rule(rule_id) for rule_id in config.enforce]
    for rule in enforced:
        if not (rule.exposure or rule.forbids_release):
            raise UsageError(f"'{rule.id}' is not an optimiser exposure, so there is nothing to enforce")
    plain = ("build_type", "policy", "fix", "fail_on", "require_gpu", "timeout", "no_cache")
    return replace(
        Options(**{name: getattr(config, name) for name in plain}),
        nvcc=tool(config.nvcc),
        host_compiler=tool(config.host_compiler),
        python=tool(config.python),
        arch=setting(config.arch),
        std=setting(config.std),
        flags=setting(config.flags),
        waivers=waivers,
        enforce=tuple(rule.id for rule in enforced),
    )
