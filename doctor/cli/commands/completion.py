"""`gpudoctor completion`."""

import click
from click.shell_completion import get_completion_class

from gpudoctor.cli.declare import Command, examples, finish


@click.command(
    "completion",
    cls=Command,
    epilog=examples(
        """echo 'eval "$(gpudoctor completion bash)"' >> ~/.bashrc""",
        "gpudoctor completion fish > ~/.config/fish/completions/gpudoctor.fish",
    ),
)
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def command(context: click.Context, shell: str) -> None:
    """Print the script that makes a shell complete commands, options and rule ids."""
    completion = get_completion_class(shell)
    assert completion is not None
    finish(completion(context.find_root().command, {}, "gpudoctor", "_GPUDOCTOR_COMPLETE").source(), ok=True)
