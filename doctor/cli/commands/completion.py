"""`gpudoctor completion`."""

import click
from click.shell_completion import get_completion_class

from gpudoctor.cli.declare import Command, examples, finish

_AMENDMENTS = {
    # Files are offered where gpudoctor has no word of its own, as in the command after `run --`.
    "bash": (" -F _gpudoctor_completion", " -o default -F _gpudoctor_completion"),
    # click's script would put the value in place of the whole of --option=value.
    "zsh": ("_gpudoctor_completion() {", "_gpudoctor_completion() {\n    [[ $PREFIX == --*=* ]] && return 1"),
}


@click.command(
    "completion",
    cls=Command,
    epilog=examples(
        """echo 'eval "$(gpudoctor completion bash)"' >> ~/.bashrc""",
        """echo 'eval "$(gpudoctor completion zsh)"' >> ~/.zshrc    # after compinit""",
        "gpudoctor completion fish > ~/.config/fish/completions/gpudoctor.fish",
    ),
)
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def command(context: click.Context, shell: str) -> None:
    """Print the script that makes a shell complete commands, options and rule ids."""
    completion = get_completion_class(shell)
    assert completion is not None
    script = completion(context.find_root().command, {}, "gpudoctor", "_GPUDOCTOR_COMPLETE").source()
    finish(script.replace(*_AMENDMENTS[shell], 1) if shell in _AMENDMENTS else script, ok=True)
