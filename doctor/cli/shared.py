"""The options that several commands share. Those that a config can set are made from `SETTINGS`."""

import contextlib
import functools
import inspect
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from gpudoctor.cli.terminal import notify, progress_line, show_commands
from gpudoctor.model.errors import UsageError
from gpudoctor.model.options import SETTING_TYPES, SETTINGS, Options, Setting, SourcedValue
from gpudoctor.model.records import from_data
from gpudoctor.model.rule import RuleBook
from gpudoctor.system.deadline import Deadline
from gpudoctor.system.workspace import Workspace, open_workspace
from gpudoctor.toolchain.quoting import split
from gpudoctor.watch.variables import original_environment
from gpudoctor.workflows.config import load_project

_PARSED_AS: dict[str, Any] = {"list": list[str], "flags": list[str], "switch": bool, "number": float}


def option(name: str, metavar: str | None, text: str, panel: str | None = None, *, count: bool = False) -> Any:
    """An option with its names, the name of its value, and its help."""
    return typer.Option(
        *name.split(), metavar=metavar or " ", help=text, show_default=False, rich_help_panel=panel, count=count
    )


Format = Annotated[str, option("--format", "text|json|markdown|line", "How to print the result.")]
DeadlineSeconds = Annotated[float | None, option("--deadline", "SECONDS", "Fail if the whole run takes longer.")]
ExpectedGpus = Annotated[int, option("--expect-gpus", "N", "Fail if fewer GPUs are usable.")]
ConfigFile = Annotated[Path | None, option("--config", "FILE", "Use this file instead of the nearest gpudoctor.toml.")]
_Ignore = Annotated[list[str] | None, option("--ignore", "ID", "Waive a rule; repeatable.", "Policy")]
_Verbose = Annotated[
    int, option("--verbose -v", None, "Show everything in full. -vv also logs each command.", count=True)
]


class Command(TyperCommand):
    """Says so when an option that has one value is given two. The parser would keep the last in silence."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Parse once more beforehand, for the order in which the options came."""
        given = self.make_parser(ctx).parse_args(list(args))[2]
        for parameter in dict.fromkeys(given):
            repeatable = any(getattr(parameter, kind, False) for kind in ("multiple", "is_flag", "count"))
            if given.count(parameter) > 1 and not repeatable:
                notify(f"{parameter.opts[0]} is given more than once, and only the last is used")
        return super().parse_args(ctx, args)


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
    kinds = {name: _annotation(name, SETTINGS[name]) for name in (*names, *also)}
    kinds |= {"config": ConfigFile, "verbose": _Verbose}
    if policy:
        kinds["ignore"] = _Ignore
    shared = [
        inspect.Parameter(
            name, inspect.Parameter.KEYWORD_ONLY, default=0 if name == "verbose" else None, annotation=kind
        )
        for name, kind in kinds.items()
    ]

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(command)
        def wrapper(**values: Any) -> None:
            # The policy of a project that is named lies with it.
            start = path_and_arguments(values.get("named_project") or [])[0]
            command(_project({name: values.pop(name) for name in kinds}, start), **values)

        parameters = [*list(inspect.signature(command).parameters.values())[1:], *shared]
        wrapper.__dict__["__signature__"] = inspect.Signature(parameters)
        wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return wrapper

    return decorate


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _opposite_flag(name: str) -> str:
    return _flag(name.removeprefix("no_") if name.startswith("no_") else f"no_{name}")


@functools.cache
def _annotation(name: str, setting: Setting) -> Any:
    names = f"{_flag(name)}/{_opposite_flag(name)}" if setting.kind == "switch" else _flag(name)
    return Annotated[
        _PARSED_AS.get(setting.kind, str) | None, option(names, setting.metavar, setting.help, setting.group)
    ]


def _project(values: Mapping[str, Any], start: Path | None) -> Project:
    options, book = load_project(values["config"], notify, start)
    given = {name: value for name, value in values.items() if value is not None and value != [] and name != "verbose"}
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
    return [f"{_flag(name)}={each}" for each in (value if isinstance(value, list) else [value])]
