"""What the commands add to Typer."""

from collections.abc import Sequence
from typing import Annotated, Any, NoReturn

import typer
from typer.core import TyperCommand, TyperOption

from gpudoctor.cli.terminal import emit, notify
from gpudoctor.report.formats import FORMATS


class Command(TyperCommand):
    """Takes --json for --format json, and says so when an option that has one value is given two."""

    def __init__(self, *arguments: Any, **settings: Any) -> None:
        super().__init__(*arguments, **settings)
        for name in [each.name for each in self.params if "--format" in each.opts]:

            def choose(ctx: Any, _: Any, is_given: bool, name: str | None = name) -> None:
                if is_given:
                    ctx.default_map = {name: "json"}

            switch = {"is_flag": True, "is_eager": True, "expose_value": False, "callback": choose}
            self.params.append(TyperOption(param_decls=["--json"], hidden=True, **switch))  # type: ignore[arg-type]

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Parse once more beforehand, for the order in which the options came. Typer keeps the last in silence."""
        given = [] if ctx.resilient_parsing else self.make_parser(ctx).parse_args(list(args))[2]
        for parameter in dict.fromkeys(given):
            repeatable = any(getattr(parameter, kind, False) for kind in ("multiple", "is_flag", "count"))
            if given.count(parameter) > 1 and not repeatable:
                notify(f"{parameter.opts[0]} is given more than once, and only the last is used")
        return super().parse_args(ctx, args)


class KeepingSeparator(Command):
    """Keeps the `--` that tells a command or its arguments from a path, which the parser would drop."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """The second `--` is taken for an argument."""
        at = args.index("--") if "--" in args else None
        return super().parse_args(ctx, args if at is None else [*args[:at], "--", *args[at:]])


def examples(*lines: str) -> str:
    """The end of a command's help. Typer joins lines that have no empty one between them."""
    return "\n\n".join(["Examples:", *lines])


def choice(*names: str, among: Sequence[str], help: str, **settings: Any) -> Any:
    """An option whose value the shell completes. The command checks it, and suggests the nearest."""
    return typer.Option(
        *names, metavar="NAME", help=f"{help}: {', '.join(among)}.", autocompletion=lambda: list(among), **settings
    )


def format_option(formats: Sequence[str]) -> Any:
    """--format."""
    return choice("--format", among=formats, help="How to print the result")


Format = Annotated[str, format_option(FORMATS)]


def finish(text: str, ok: bool) -> NoReturn:
    """Print the result, and exit with 0 or 1."""
    emit(text)
    raise typer.Exit(0 if ok else 1)
