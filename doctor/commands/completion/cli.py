"""`gpudoctor completion`."""

from typing import Annotated, Literal

import typer
from typer._completion_shared import get_completion_script

from gpudoctor.cli.declare import examples, finish

app = typer.Typer(add_completion=False)


@app.command(
    epilog=examples(
        """echo 'eval "$(gpudoctor completion bash)"' >> ~/.bashrc""",
        """echo 'eval "$(gpudoctor completion zsh)"' >> ~/.zshrc    # after compinit""",
        "gpudoctor completion fish > ~/.config/fish/completions/gpudoctor.fish",
    )
)
def completion(
    shell: Annotated[Literal["bash", "zsh", "fish"], typer.Argument(metavar="SHELL", help="bash, zsh or fish.")],
) -> None:
    """Print the script that makes a shell complete commands, options and rule ids."""
    finish(get_completion_script(prog_name="gpudoctor", complete_var="_GPUDOCTOR_COMPLETE", shell=shell), ok=True)
