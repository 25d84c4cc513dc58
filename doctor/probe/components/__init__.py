"""One module for each tool or library whose version is a fact. A module here needs only `probe(workspace)`.

Its name is then a key in the report, a fact in rules' conditions and text, a key of --assume, and a row of -v.
"""

import importlib
import os

from gpudoctor.model.facts import Component
from gpudoctor.system.workspace import Workspace


def component_names() -> list[str]:
    """The names of the modules here."""
    files = (file for folder in __path__ for file in os.listdir(folder))
    return sorted(file[:-3] for file in files if file.endswith(".py") and not file.startswith("_"))


def probe_component(name: str, workspace: Workspace) -> Component:
    """Run one module's probe."""
    component: Component = importlib.import_module(f"{__name__}.{name}").probe(workspace)
    return component
