"""The options that several commands share. Those that a config can set are made from `SETTINGS`."""

import contextlib
import functools
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, get_args

from gpudoctor.cli.declare import PATH, F, completing, option, together
from gpudoctor.cli.terminal import notify, progress_line, show_commands
from gpudoctor.model.errors import UsageError
from gpudoctor.model.options import SETTING_TYPES, SETTINGS, Options, SourcedValue
from gpudoctor.model.records import from_data
from gpudoctor.model.rule import RuleBook
from gpudoctor.probe.components import component_names
from gpudoctor.rules.assume import parse_assumptions
from gpudoctor.system.deadline import Deadline
from gpudoctor.system.workspace import Workspace, open_workspace
from gpudoctor.toolchain.quoting import split
from gpudoctor.watch.variables import original_environment
from gpudoctor.workflows.config import load_project

_PARSED_AS: dict[str, dict[str, Any]] = {
    "list": {"multiple": True},
    "flags": {"multiple": True},
    "switch": {"default": None},
    "number": {"type": float},
}


def _rule_ids() -> list[str]:
    try:
        return list(load_project(None, lambda message: None)[1].rules)
    except UsageError:
        return []


complete_rule_id = completing(_rule_ids)


def config_option() -> Callable[[F], F]:
    """--config."""
    return option("--config", "FILE", "Use this file instead of the nearest gpudoctor.toml.", type=PATH)


def assume_option(text: str) -> Callable[[F], F]:
    """--assume, which `Project.assuming` applies."""
    return option("--assume", "KEY=VALUE", text, multiple=True)


def node_options() -> Callable[[F], F]:
    """--deadline and --expect-gpus."""
    return together(
        [
            option("--deadline seconds", "SECONDS", "Fail if the whole run takes longer.", type=float),
            option("--expect-gpus", "N", "Fail if fewer GPUs are usable.", type=int, default=0),
        ]
    )


@dataclass(frozen=True, slots=True)
class Project:
    """The config, with the command line over it."""

    options: Options
    book: RuleBook
    # The settings that the command line named, and the same as words that repeat them.
    given: frozenset[str]
    flags: tuple[str, ...]
    verbosity: int
    deadline: Deadline = field(default_factory=Deadline)

    @property
    def verbose(self) -> bool:
        """Whether the report is to be in full."""
        return self.verbosity > 0

    def assuming(self, pairs: Sequence[str]) -> "Project":
        """The same, with the values of --assume."""
        return replace(self, options=replace(self.options, assume=parse_assumptions(pairs, component_names())))

    @contextlib.contextmanager
    def workspace(self, *, spinner: bool = True) -> Iterator[Workspace]:
        """A workspace that shows its progress, or under -vv its commands."""
        environ, options = original_environment(os.environ), self.options
        with (
            show_commands() if self.verbosity > 1 else progress_line(spinner) as progress,
            open_workspace(environ, options.timeout, not options.no_cache, progress, self.deadline) as opened,
        ):
            yield opened


def path_and_arguments(words: Sequence[str]) -> tuple[Path | None, list[str]]:
    """`PATH -- ARGS`, taken apart."""
    at = words.index("--") if "--" in words else len(words)
    paths, arguments = words[:at], list(words[at + 1 :])
    if len(paths) > 1:
        raise UsageError(f"`check` takes one PATH; put the build's own arguments after --, as in `-- {paths[1]}`")
    if (arguments and not paths) or "" in paths:
        raise UsageError("name the project that the arguments are for, as in `gpudoctor check . -- ARGS`")
    return (Path(paths[0]) if paths else None), arguments


def with_shared_options(
    *, policy: bool = True, only: Sequence[str] = (), also: Sequence[str] = ()
) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command the shared options, or `only` these, and pass them on as its first argument, a `Project`."""
    names = only or [name for name, setting in SETTINGS.items() if policy or setting.group != "Policy"]
    shared = {name: _setting_option(name) for name in (*names, *also)}
    shared["config"] = config_option()
    shared["verbose"] = option("-v --verbose", "", "Show everything in full. -vv also logs each command.", count=True)
    if policy:
        text = "Waive a rule; repeatable."
        shared["ignore"] = option("--ignore", "ID", text, "Policy", multiple=True, shell_complete=complete_rule_id)

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(command)
        def wrapper(**values: Any) -> None:
            # The policy of a project that is named lies with it.
            start = path_and_arguments(values.get("named_project") or [])[0]
            command(_project({name: values.pop(name) for name in shared}, start), **values)

        return together(list(shared.values()))(wrapper)

    return decorate


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _opposite_flag(name: str) -> str:
    return _flag(name.removeprefix("no_") if name.startswith("no_") else f"no_{name}")


def _setting_option(name: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    setting = SETTINGS[name]
    names = f"{_flag(name)}/{_opposite_flag(name)}" if setting.kind == "switch" else _flag(name)
    metavar = "|".join(get_args(SETTING_TYPES[name])) if setting.kind == "choice" else setting.metavar
    return option(f"{names} {name}", metavar, setting.help, setting.group, **_PARSED_AS.get(setting.kind, {}))


def _project(values: Mapping[str, Any], start: Path | None) -> Project:
    options, book = load_project(values["config"], notify, start)
    given = {name: value for name, value in values.items() if value is not None and value != () and name != "verbose"}
    settings = {name: _setting(name, value) for name, value in given.items() if name in SETTINGS}
    for name, value in settings.items():
        before = getattr(options, name)
        if isinstance(before, SourcedValue) and before.value != value.value:
            notify(f"{_flag(name)} is used in place of the value in {before.source} ({before.value})")
    options = replace(options, **settings)
    ignored = [book.rule(rule_id).id for listed in given.get("ignore", ()) for rule_id in listed.split(",")]
    options = replace(options, waivers={**options.waivers, **dict.fromkeys(ignored, "--ignore")})
    words = tuple(word for name, value in given.items() for word in _words(name, value))
    return Project(options, book, frozenset(given), words, values["verbose"])


def _setting(name: str, value: Any) -> Any:
    kind = SETTINGS[name].kind
    if kind == "flags":
        for text in value:
            split(text, _flag(name))  # so that a quotation cannot run on from one into the next
    if kind in ("list", "flags"):
        return SourcedValue(" ".join(value), _flag(name))
    if kind in ("tool", "text"):
        return SourcedValue(value, _flag(name))
    return from_data(SETTING_TYPES[name], value, _flag(name))


def _words(name: str, value: Any) -> list[str]:
    if isinstance(value, bool):
        return [_flag(name) if value else _opposite_flag(name)]
    return [f"{_flag(name)}={each}" for each in (value if isinstance(value, tuple) else [value])]
