"""Finding an output format by its module's name."""

import importlib
import os
from collections.abc import Sequence
from types import ModuleType
from typing import Literal

from gpudoctor.model.errors import unknown


def load(group: Literal["formats", "exports"], name: str, also: Sequence[str] = ()) -> ModuleType:
    """The module of a format. An unknown name raises UsageError, which knows `also` the caller's own formats."""
    files = os.listdir(os.path.join(os.path.dirname(__file__), group))
    names = [file[:-3] for file in files if file.endswith(".py") and not file.startswith("_")]
    if name.lower() not in names:
        raise unknown("format", name, [*names, *also])
    return importlib.import_module(f"gpudoctor.report.{group}.{name.lower()}")
