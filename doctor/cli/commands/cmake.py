"""`gpudoctor cmake`."""

import click

from gpudoctor.cli.declare import Command, examples, finish
from gpudoctor.cmake import FOLDER


@click.command("cmake", cls=Command, epilog=examples('cmake -B build -Dgpudoctor_DIR="$(gpudoctor cmake)"'))
def command() -> None:
    """Print the folder of the CMake package.

    find_package(gpudoctor CONFIG) needs it only where the gpudoctor on PATH is a link or a shim, as with pipx, `uv
    tool` and pyenv. `gpudoctor manual cmake` describes the package.
    """
    finish(str(FOLDER), ok=True)
