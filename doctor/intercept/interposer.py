"""Building interposer.c, and the variables that load it into a build."""

import re
from collections.abc import Mapping
from pathlib import Path

from gpudoctor.compile.preloads import build_preload
from gpudoctor.model.facts import Facts
from gpudoctor.system.workspace import Workspace

# Where the server is. If it is empty, a process and its children are not watched.
FOLDER_VARIABLE = "GPUDOCTOR_WATCH"


def build_interposer(facts: Facts, workspace: Workspace) -> Path:
    """The library. May raise CannotPreloadError."""
    return build_preload(Path(__file__).with_name("interposer.c"), facts, workspace)


def loading_variables(library: Path, folder: Path, environ: Mapping[str, str]) -> dict[str, str]:
    """What makes a command's processes ask the server in `folder`."""
    return {
        "LD_PRELOAD": ":".join(filter(None, [environ.get("LD_PRELOAD"), str(library)])),
        FOLDER_VARIABLE: str(folder),
        # For a program that has its own __asan_default_options, which hides the library's.
        "ASAN_OPTIONS": ":".join(filter(None, [environ.get("ASAN_OPTIONS"), "verify_asan_link_order=0"])),
    }


def unloading_variables(library: Path, environ: Mapping[str, str]) -> dict[str, str | None]:
    """What takes the library out again, so that nothing beneath a compiler call is edited a second time."""
    others = [entry for entry in re.split("[: ]", environ.get("LD_PRELOAD", "")) if entry not in ("", str(library))]
    return {"LD_PRELOAD": ":".join(others) or None, FOLDER_VARIABLE: ""}
