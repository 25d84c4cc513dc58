"""A page of the manual, laid out for a terminal."""

from rich.console import Console, ConsoleOptions, RenderResult
from rich.markdown import Markdown, TableElement
from rich.table import Table


class _WholeTable(TableElement):
    """rich would cut a long flag or rule id short."""

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for table in super().__rich_console__(console, options):
            for column in table.columns if isinstance(table, Table) else ():
                column.overflow = "fold"
            yield table


def laid_out(page: str) -> str:
    """At the terminal's width, and with no colours, which not every pager shows."""
    markdown, console = Markdown(page, hyperlinks=False), Console(color_system=None)
    markdown.elements = {**markdown.elements, "table_open": _WholeTable}  # type: ignore[misc]
    with console.capture() as captured:
        console.print(markdown)
    return captured.get()
