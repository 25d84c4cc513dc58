"""`gpudoctor cmake`."""

from pathlib import Path

import typer

from gpudoctor.cli.declare import examples, finish

app = typer.Typer(add_completion=False)


@app.command(epilog=examples('cmake -B build -Dgpudoctor_DIR="$(gpudoctor cmake)"'))
def cmake() -> None:
    """Print the folder of the CMake package.

    find_package needs it only where the gpudoctor on PATH is a link or a shim, as with pipx, `uv tool` and pyenv.
    """
    finish(str(Path(__file__).parents[2] / "cmake"), ok=True)
