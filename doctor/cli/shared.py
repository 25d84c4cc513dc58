"""The options that several commands share. Those that a config can set are made from `SETTINGS`."""

import contextlib
import functools
import inspect
import os
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any, get_args

import typer

from gpudoctor.cli.declare import choice
from gpudoctor.cli.terminal import counting_line, notify, progress_line, show_commands
from gpudoctor.engine.config import folders_above, load_project, start_folders
from gpudoctor.intercept.variables import lock_variables, original_environment
from gpudoctor.model.errors import UsageError
from gpudoctor.model.lock import LOCK_NAME
from gpudoctor.model.options import SETTING_TYPES, SETTINGS, Options, SourcedValue
from gpudoctor.model.records import from_data
from gpudoctor.model.rule import RuleBook
from gpudoctor.rules.assume import parse_assumptions
from gpudoctor.system.deadline import Deadline
from gpudoctor.system.workspace import Workspace, open_workspace
from gpudoctor.toolchain.quoting import split

_PARSED_AS = {"list": list[str], "flags": list[str], "switch": bool, "number": float}


def rule_ids() -> list[str]:
    """For the shell's completion."""
    try:
        return list(load_project(None, lambda message: None)[1].rules)
    except UsageError:
        return []


def _refusing_empty(command: str | None) -> str | None:
    if command is not None and not command.strip():
        raise UsageError("--command is empty; give it the shell command that builds the project")
    return command


Config = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Use this file instead of the nearest gpudoctor.toml.")
]
Unconfined = Annotated[
    bool, typer.Option("--unconfined", help="Let the build's scripts write outside the scratch folder.")
]
BuildCommand = Annotated[
    str | None,
    typer.Option(
        "--command",
        metavar="BUILD",
        help="The shell command that builds the project at PATH.",
        callback=_refusing_empty,
    ),
]
Seconds = Annotated[
    float | None, typer.Option("--deadline", metavar="SECONDS", help="Fail if the whole run takes longer.")
]
ExpectedGpus = Annotated[int, typer.Option(metavar="N", help="Fail if fewer GPUs are usable.", show_default=False)]
AssumedTarget = Annotated[list[str] | None, typer.Option(metavar="KEY=VALUE", help="The gpu or driver to build for.")]
_Verbosity = Annotated[
    int,
    typer.Option(
        "--verbose",
        "-v",
        count=True,
        metavar="",
        show_default=False,
        help="Show everything in full. -vv also logs each command.",
    ),
]
_Ignored = Annotated[
    list[str] | None,
    typer.Option(metavar="ID", help="Waive a rule; repeatable.", rich_help_panel="Policy", autocompletion=rule_ids),
]


@dataclass(frozen=True, slots=True)
class Project:
    """The config, with the command line over it."""

    options: Options
    book: RuleBook
    # The settings that the command line named, and the same as words that repeat them.
    given: frozenset[str]
    flags: tuple[str, ...]
    verbosity: int
    # The project that the command line named.
    path: Path | None = None
    deadline: Deadline = field(default_factory=Deadline)

    @property
    def verbose(self) -> bool:
        """Whether the report is to be in full."""
        return self.verbosity > 0

    def assuming(self, pairs: Sequence[str] | None) -> "Project":
        """The same, with the values of --assume."""
        return replace(self, options=replace(self.options, assume=parse_assumptions(pairs or ())))

    def locked(self, *, of_project: bool = True, program: str = "") -> "Project":
        """The same, under the locks that apply: the project's, and that of the Python which `program` may be."""
        starts = list(start_folders(self.path)) if of_project else []
        of_python = _lock_of_python(self.options, program)
        has_own = any(os.path.lexists(folder / LOCK_NAME) for start in starts for folder in folders_above(start))
        if not (has_own or of_python):
            return self
        from gpudoctor.engine.lock import find_lock, under_lock

        options = self.options
        with self.workspace(spinner=False) as workspace:
            for file in dict.fromkeys(filter(None, (of_python, find_lock(starts)))):
                options = under_lock(file, options, workspace)
                notify(f"using {file}")
        return replace(self, options=options)

    @contextlib.contextmanager
    def workspace(self, *, spinner: bool = True, in_logs: bool = False) -> Iterator[Workspace]:
        """A workspace that shows its progress, or under -vv its commands."""
        environ, options = original_environment(os.environ), self.options
        environ |= lock_variables(options.lock, environ)
        showing = counting_line() if in_logs else progress_line(spinner)
        with (
            show_commands() if self.verbosity > 1 else showing as progress,
            open_workspace(environ, options.timeout, not options.no_cache, progress, self.deadline) as opened,
        ):
            yield opened


def _lock_of_python(options: Options, program: str) -> Path | None:
    active = os.environ.get("VIRTUAL_ENV") or os.environ.get("CONDA_PREFIX")
    is_python = os.path.basename(program).startswith("python")
    place = options.python.value if options.python else program if is_python else active or "python"
    prefix = place if os.path.isdir(place) else os.path.dirname(os.path.dirname(shutil.which(place) or "/"))
    return Path(prefix).resolve() / LOCK_NAME if os.path.lexists(os.path.join(prefix, LOCK_NAME)) else None


def path_and_arguments(words: Sequence[str]) -> tuple[Path | None, list[str]]:
    """`PATH -- ARGS`, taken apart."""
    at = words.index("--") if "--" in words else len(words)
    paths, arguments = words[:at], list(words[at + 1 :])
    if len(paths) > 1:
        raise UsageError(f"one PATH is taken; put the build's own arguments after --, as in `-- {paths[1]}`")
    if (arguments and not paths) or "" in paths:
        raise UsageError("name the project that the arguments are for, as in `gpudoctor check . -- ARGS`")
    return (Path(paths[0]) if paths else None), arguments


def with_shared_options(
    *, policy: bool = True, only: Sequence[str] = (), also: Sequence[str] = ()
) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command the shared options, or `only` these, and pass them on as its first argument, a `Project`."""
    names = only or [name for name, setting in SETTINGS.items() if policy or setting.group != "Policy"]
    shared = {name: _setting_option(name) for name in (*names, *also)} | {"config": Config, "verbose": _Verbosity}
    shared |= {"ignore": _Ignored} if policy else {}

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(command)
        def wrapper(**values: Any) -> None:
            # The policy of a project that is named lies with it.
            start = path_and_arguments(values.get("named_project") or [])[0]
            command(_project({name: values.pop(name) for name in shared}, start), **values)

        _, *parameters = inspect.signature(command).parameters.values()
        parameters += [
            inspect.Parameter(
                name, inspect.Parameter.KEYWORD_ONLY, default=0 if name == "verbose" else None, annotation=kind
            )
            for name, kind in shared.items()
        ]
        # Typer makes the options from these two.
        wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        wrapper.__annotations__ = {each.name: each.annotation for each in parameters}
        return wrapper

    return decorate


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _opposite_flag(name: str) -> str:
    return _flag(name.removeprefix("no_") if name.startswith("no_") else f"no_{name}")


def _setting_option(name: str) -> Any:
    kind, metavar, text, panel = SETTINGS[name]
    names = f"{_flag(name)}/{_opposite_flag(name)}" if kind == "switch" else _flag(name)
    if kind == "choice":
        option = choice(
            names,
            among=get_args(SETTING_TYPES[name]),
            help=text,
            rich_help_panel=panel,
            show_default=getattr(Options(), name),
        )
    else:
        option = typer.Option(names, metavar=metavar, help=text, rich_help_panel=panel, show_default=False)
    return Annotated[_PARSED_AS.get(kind, str) | None, option]


def _project(values: Mapping[str, Any], start: Path | None) -> Project:
    options, book = load_project(values["config"], notify, start)
    given = {name: value for name, value in values.items() if value is not None and value != [] and name != "verbose"}
    settings = {name: _setting(name, value) for name, value in given.items() if name in SETTINGS}
    for name, value in settings.items():
        before = getattr(options, name)
        if isinstance(before, SourcedValue) and before.value != value.value:
            notify(f"{_flag(name)} is used in place of the value in {before.source} ({before.value})")
    options = replace(options, **settings, fix_chosen=options.fix_chosen or "fix" in settings)
    ignored = [book.rule(rule_id).id for listed in given.get("ignore", ()) for rule_id in listed.split(",")]
    options = replace(options, waivers={**options.waivers, **dict.fromkeys(ignored, "--ignore")})
    words = tuple(word for name, value in given.items() for word in _words(name, value))
    return Project(options, book, frozenset(given), words, values["verbose"], start)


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
