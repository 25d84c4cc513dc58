"""`gpudoctor manual`."""

import sys
from pathlib import Path

import click

from gpudoctor.cli.declare import Command, completing, examples, finish
from gpudoctor.model.errors import unknown


def _pages() -> dict[str, str]:
    """The text of each page in docs/, which is installed with the package."""
    files = sorted((Path(__file__).parents[2] / "docs").glob("*.md"))
    return {file.stem: file.read_text(encoding="utf-8") for file in files}


@click.command("manual", cls=Command, epilog=examples("gpudoctor manual", "gpudoctor manual walkthrough"))
@click.argument("page", required=False, shell_complete=completing(_pages))
def command(page: str | None) -> None:
    """List the pages of the manual, or show one."""
    pages = _pages()
    if page is None:
        titles = {name: text.splitlines()[0].removeprefix("# ") for name, text in pages.items()}
        finish("\n".join(f"{name:<14}{title}" for name, title in titles.items()), ok=True)
    # The pages link to each other by their file names.
    name = page.lower().removesuffix(".md")
    if name not in pages:
        raise unknown("page", page, pages)
    if sys.stdout.isatty():
        # Importing rich's Markdown would slow down the help, and the completion of commands.
        from gpudoctor.cli.pages import laid_out

        click.echo_via_pager(laid_out(pages[name]))
    else:
        finish(pages[name].rstrip(), ok=True)
