"""What each command says to people, and in which order. The verdict is last, where the eye lands."""

import importlib

from gpudoctor.model.results import Result
from gpudoctor.report.blocks import Block


def outline(result: Result, verbose: bool) -> list[Block]:
    """The blocks that show a result, from the module here that is named as the result's own is."""
    name = type(result).__module__.rpartition(".")[2]
    return list(importlib.import_module(f"{__name__}.{name}").outline(result, verbose))
