"""One module per --format, with `render(result, outline, verbose, stream=None) -> str`."""

import importlib
from collections.abc import Sequence
from typing import TextIO

from gpudoctor.model.errors import unknown
from gpudoctor.model.secrets import masked_data
from gpudoctor.report.blocks import Outline

FORMATS = ("text", "json", "markdown", "line", "github")


class Reporter:
    """Renders one kind of result in one format, with its secrets masked."""

    def __init__(self, name: str, outline: Outline, also: Sequence[str] = ()) -> None:
        """An unknown name raises UsageError, which knows `also` the caller's own formats."""
        if name.lower() not in FORMATS:
            raise unknown("format", name, [*FORMATS, *also])
        self._format, self._outline = importlib.import_module(f"{__name__}.{name.lower()}"), outline

    def render(self, result: object, verbose: bool = False, stream: TextIO | None = None) -> str:
        """The text, styled for the stream that it will be written to."""
        return str(self._format.render(masked_data(result), self._outline, verbose, stream))
