"""The Typer app. Each command is an app of its own, in `commands`, which is imported only when it is used."""

import importlib
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from gpudoctor.cli.declare import examples, finish
from gpudoctor.model.errors import unknown
from gpudoctor.model.release import VERSION

_TASKS = {
    "Find what is wrong": ("check", "explain", "inspect"),
    "Fix it, and build": ("repair", "run", "env"),
    "Prove it on the GPU": ("test", "verify"),
    "Hunt a compiler bug": ("bisect", "fuzz"),
    "Compare machines": ("diff", "fleet"),
    "Look up, and set up": ("manual", "rules", "cmake", "completion"),
}
# Each with its panel, in the order of the help.
COMMANDS = {name: task for task, names in _TASKS.items() for name in names}
# gpudoctor_check() in CMake calls this one.
_HIDDEN = {"cmake_check": "cmake.check_cli"}


class _LazyGroup(TyperGroup):
    def list_commands(self, ctx: Any) -> list[str]:
        return list(COMMANDS)

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        return super().parse_args(ctx, [*args[1:], "--help"] if args[:1] == ["help"] else args)

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if cmd_name in (*COMMANDS, *_HIDDEN):
            module = importlib.import_module(f"gpudoctor.commands.{_HIDDEN.get(cmd_name, f'{cmd_name}.cli')}")
            command: Any = typer.main.get_command(module.app)
            command.rich_help_panel = COMMANDS.get(cmd_name)
            return command
        if ctx.resilient_parsing:
            return None
        raise unknown("command", cmd_name, COMMANDS)


app = typer.Typer(
    cls=_LazyGroup,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog=examples(
        "gpudoctor check .       Will this project build, and run right?",
        "gpudoctor repair        Make it so, without root",
        "gpudoctor run -- make   Build it",
        "gpudoctor help check    The options of one command",
    ),
)


def _print_version(is_given: bool) -> None:
    if is_given:
        finish(f"gpudoctor {VERSION}", ok=True)


@app.callback()
def gpudoctor(
    version: Annotated[bool, typer.Option("--version", help="Print the version.", callback=_print_version)] = False,
) -> None:
    """Find out whether a CUDA toolchain builds code that runs right, and under which configuration."""
