"""`gpudoctor manual`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from gpudoctor.cli.declare import examples, finish
from gpudoctor.model.errors import unknown

# The other commands have a page of their own name.
_PAGES_OF_COMMANDS = {
    "run": "hook", "env": "hook", "test": "operators", "diff": "check", "completion": "terms", "manual": "terms"
}  # fmt: skip


def _pages() -> dict[str, str]:
    """The text of each page in docs/, which is installed with the package."""
    files = sorted((Path(__file__).parents[2] / "docs").glob("*.md"))
    return {file.stem: file.read_text(encoding="utf-8") for file in files}


app = typer.Typer(add_completion=False)


@app.command(epilog=examples("gpudoctor manual", "gpudoctor manual repair"))
def manual(page: Annotated[str | None, typer.Argument(autocompletion=lambda: list(_pages()))] = None) -> None:
    """List the pages of the manual, or show one, such as a command's."""
    pages = _pages()
    if page is None:
        titles = {name: text.splitlines()[0].removeprefix("# ") for name, text in pages.items()}
        finish("\n".join(f"{name:<14}{title}" for name, title in titles.items()), ok=True)
    # The pages link to each other by their file names.
    name = page.lower().removesuffix(".md")
    name = _PAGES_OF_COMMANDS.get(name, name)
    if name not in pages:
        raise unknown("page", page, pages)
    if sys.stdout.isatty():
        import pydoc

        # Importing rich's Markdown would slow down the help, and the completion of commands.
        from gpudoctor.commands.manual.pages import laid_out

        pydoc.pager(laid_out(pages[name]))
    else:
        finish(pages[name].rstrip(), ok=True)
