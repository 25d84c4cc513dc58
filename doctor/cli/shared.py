"""The options that several commands share, declared once."""

import contextlib
import functools
import inspect
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

import typer

from gpudoctor.cli.terminal import progress_line
from gpudoctor.model.options import BuildChoice, FailOn, Options, Policy, SourcedValue
from gpudoctor.model.records import from_data
from gpudoctor.rules.book import RuleBook
from gpudoctor.system.workspace import Workspace, open_workspace
from gpudoctor.watch.variables import original_environment
from gpudoctor.workflows.config import load_project

TOOLCHAIN, POLICY = "Toolchain", "Policy"


def option(name: str, metavar: str | None, text: str, panel: str | None = None) -> Any:
    return typer.Option(*name.split(), metavar=metavar or " ", help=text, show_default=False, rich_help_panel=panel)


Format = Annotated[str, option("--format", "text|json|markdown", "How to print the result.")]
Verbose = Annotated[bool, option("--verbose -v", None, "Show every finding in full, and the plan's flags.")]
ConfigFile = Annotated[Path | None, option("--config", "FILE", "Use this file instead of the nearest gpudoctor.toml.")]


@dataclass(frozen=True, slots=True)
class Project:
    options: Options
    book: RuleBook
    # The flags that were given, as a command line that repeats them.
    flags: tuple[str, ...]

    @contextlib.contextmanager
    def workspace(self) -> Iterator[Workspace]:
        environ, options = original_environment(os.environ), self.options
        with (
            progress_line() as progress,
            open_workspace(environ, options.timeout, not options.no_cache, progress) as opened,
        ):
            yield opened


def _shared(
    nvcc: Annotated[str | None, option("--nvcc", "PATH", "The nvcc to examine.", TOOLCHAIN)] = None,
    host_compiler: Annotated[
        str | None, option("--host-compiler", "PATH", "The gcc or clang to use.", TOOLCHAIN)
    ] = None,
    arch: Annotated[str | None, option("--arch", "LIST", "Such as 86, 8.6+PTX, 90a or native.", TOOLCHAIN)] = None,
    std: Annotated[str | None, option("--std", "N", "The C++ standard.", TOOLCHAIN)] = None,
    flags: Annotated[str | None, option("--flags", "TEXT", "The build's own nvcc flags.", TOOLCHAIN)] = None,
    timeout: Annotated[float | None, option("--timeout", "SECONDS", "Per tool call (120).", TOOLCHAIN)] = None,
    no_cache: Annotated[bool | None, option("--no-cache/--cache", None, "Build everything anew.", TOOLCHAIN)] = None,
    config: ConfigFile = None,
    python: Annotated[str | None, option("--python", "PATH", "Another Python environment to examine.", POLICY)] = None,
    build_type: Annotated[
        str | None, option("--build-type", "TYPE", "auto (default), release or debug.", POLICY)
    ] = None,
    policy: Annotated[str | None, option("--policy", "NAME", "evidence (default) or conservative.", POLICY)] = None,
    fix: Annotated[bool | None, option("--fix/--no-fix", None, "Apply verified remedies to the plan.", POLICY)] = None,
    ignore: Annotated[list[str] | None, option("--ignore", "ID", "Waive a rule; repeatable.", POLICY)] = None,
    fail_on: Annotated[str | None, option("--fail-on", "LEVEL", "error (default) or warning.", POLICY)] = None,
    require_gpu: Annotated[bool | None, option("--require-gpu/--no-require-gpu", None, "Need a GPU.", POLICY)] = None,
) -> Project:
    given = {name: value for name, value in locals().items() if value is not None and value != []}
    options, book = load_project(config)
    choices: dict[str, Any] = {"build_type": BuildChoice, "policy": Policy, "fail_on": FailOn}
    changes: dict[str, Any] = {}
    words: list[str] = []
    for name, value in given.items():
        flag = "--" + name.replace("_", "-")
        if name in choices:
            changes[name] = from_data(choices[name], value, flag)
        elif name == "ignore":
            ids = [book.rule(rule_id).id for listed in value for rule_id in listed.split(",")]
            changes["waivers"] = {**options.waivers, **dict.fromkeys(ids, "--ignore")}
        elif name != "config":
            changes[name] = SourcedValue(value, flag) if isinstance(value, str) else value
        if isinstance(value, bool):
            words.append(flag if value else f"--no-{flag[2:]}".replace("no-no-", ""))
        else:
            words += [f"{flag}={each}" for each in (value if isinstance(value, list) else [value])]
    return Project(replace(options, **changes), book, tuple(words))


def with_shared_options(*, policy: bool = True) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command the shared options, and pass them on as its first argument, a `Project`."""
    shared = [
        parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY)
        for parameter in inspect.signature(_shared).parameters.values()
        if policy or parameter.annotation.__metadata__[0].rich_help_panel != POLICY
    ]

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(command)
        def wrapper(**values: Any) -> None:
            command(_shared(**{parameter.name: values.pop(parameter.name) for parameter in shared}), **values)

        parameters = [*list(inspect.signature(command).parameters.values())[1:], *shared]
        wrapper.__dict__["__signature__"] = inspect.Signature(parameters)
        wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return wrapper

    return decorate
