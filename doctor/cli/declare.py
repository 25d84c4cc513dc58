"""The words in which commands and their options are declared."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NoReturn, TypeVar

import click

from gpudoctor.cli.terminal import emit, notify

F = TypeVar("F", bound=Callable[..., Any])
# Whether it can be read is for the command to say, in its own words.
PATH = click.Path(path_type=Path, readable=False)


class _Option(click.Option):
    def __init__(self, *arguments: Any, section: str, **settings: Any) -> None:
        super().__init__(*arguments, **settings)
        self.section = section


class Command(click.Command):
    """Shows its options in sections, and says so when one that has one value is given two."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Parse once more beforehand, for the order in which the options came. click keeps the last in silence."""
        given = [] if ctx.resilient_parsing else self.make_parser(ctx).parse_args(list(args))[2]
        for parameter in dict.fromkeys(given):
            repeatable = any(getattr(parameter, kind, False) for kind in ("multiple", "is_flag", "count"))
            if given.count(parameter) > 1 and not repeatable:
                notify(f"{parameter.opts[0]} is given more than once, and only the last is used")
        return super().parse_args(ctx, args)

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """The command's own first."""
        sections: dict[str, list[tuple[str, str]]] = {"Options": []}
        for parameter in self.get_params(ctx):
            if isinstance(parameter, click.Option) and (record := parameter.get_help_record(ctx)):
                sections.setdefault(getattr(parameter, "section", "Options"), []).append(record)
        for title, records in sections.items():
            with formatter.section(title):
                formatter.write_dl(records)


class KeepingSeparator(Command):
    """Keeps the `--` that tells a command or its arguments from a path, which the parser would drop."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """The second `--` is taken for an argument."""
        at = args.index("--") if "--" in args else None
        return super().parse_args(ctx, args if at is None else [*args[:at], "--", *args[at:]])


def examples(*lines: str) -> str:
    """The end of a command's help."""
    return "\b\nExamples:\n" + "\n".join(f"  {line}" for line in lines)


def completing(words: Callable[[], Iterable[str]]) -> Callable[[click.Context, click.Parameter, str], list[str]]:
    """Shell completion from these words."""
    return lambda ctx, parameter, start: [word for word in words() if word.startswith(start)]


def option(names: str, metavar: str, text: str, section: str = "Options", **settings: Any) -> Callable[[F], F]:
    """`names` are its flags, and its parameter's name if that differs. The shell offers the words of a|b."""
    if "|" in metavar:
        settings.setdefault("shell_complete", completing(lambda: metavar.split("|")))
    return click.option(*names.split(), metavar=metavar or None, help=text, cls=_Option, section=section, **settings)


def switch(names: str, text: str) -> Callable[[F], F]:
    """An option with no value, which is off unless it is given."""
    return option(names, "", text, is_flag=True)


def together(decorators: Sequence[Callable[[F], F]]) -> Callable[[F], F]:
    """Several options as one decorator, in this order."""

    def decorate(function: F) -> F:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return decorate


def format_option(formats: str = "text|json|markdown|line|github") -> Callable[[F], F]:
    """--format, whose default is the first."""
    default = formats.partition("|")[0]
    return option("--format output", formats, f"How to print the result ({default}).", default=default)


def finish(text: str, ok: bool) -> NoReturn:
    """Print the result, and exit with 0 or 1."""
    emit(text)
    raise click.exceptions.Exit(0 if ok else 1)
