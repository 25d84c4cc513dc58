"""The list of commands. Each is a module in `commands`, which is imported only when it is used."""

import importlib

import click

from gpudoctor.model.errors import unknown
from gpudoctor.model.release import VERSION

# In the order of the help.
COMMANDS = (
    *("check", "test", "run", "env", "inspect", "explain", "bisect", "fuzz", "fleet", "diff"),
    *("rules", "manual", "cmake", "completion"),
)
# gpudoctor_check() in CMake calls this one.
_HIDDEN = ("cmake_check",)
_EXAMPLES = """\b
Examples:
  gpudoctor check              Will this toolchain build code that runs right?
  gpudoctor check .            Will this project build?
  gpudoctor explain build.log  Why did the build fail?
  gpudoctor check --help       The options of one command
"""


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in (*COMMANDS, *_HIDDEN):
            command: click.Command = importlib.import_module(f"gpudoctor.cli.commands.{cmd_name}").command
            return command
        if ctx.resilient_parsing:
            return None
        raise unknown("command", cmd_name, COMMANDS)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """click's own would cut each sentence short."""
        commands = filter(None, (self.get_command(ctx, name) for name in COMMANDS))
        with formatter.section("Commands"):
            formatter.write_dl([(each.name or "", each.get_short_help_str(limit=200)) for each in commands])


@click.group(cls=_Commands, epilog=_EXAMPLES, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(VERSION, message="gpudoctor %(version)s", help="Print the version.")
def app() -> None:
    """Find out whether a CUDA toolchain builds code that runs right, and under which configuration."""
