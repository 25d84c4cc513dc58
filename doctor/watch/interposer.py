"""Building interposer.c, and the variables that load it into a build."""

import re
from collections.abc import Mapping
from pathlib import Path

from gpudoctor.compile.build import build_c_library
from gpudoctor.model.errors import UsageError
from gpudoctor.model.facts import Facts
from gpudoctor.model.text import first_errors
from gpudoctor.system.workspace import Workspace

FOLDER_VARIABLE = "GPUDOCTOR_WATCH"
_SOURCE = Path(__file__).with_name("interposer.c")


class CannotWatchError(UsageError):
    """The library cannot be built or loaded on this machine."""


def build_interposer(facts: Facts, workspace: Workspace) -> Path:
    """The library, once a shell has been seen to load it."""
    trouble = "there is no C compiler"
    # The host compiler may build for another processor.
    for compiler in dict.fromkeys(filter(None, (facts.host.path, workspace.which("cc")))):
        built = build_c_library(_SOURCE, compiler, facts, workspace)
        if not built.result.ok:
            trouble = (
                f"{compiler} cannot build the library that watches: {' '.join(first_errors(built.result.output, 1))}"
            )
            continue
        loading = {"LD_PRELOAD": str(built.path), FOLDER_VARIABLE: "test"}
        if workspace.processes.run(["/bin/sh", "-c", "exit 1"], workspace.timeout, loading).ok:
            return built.path
        trouble = "programs on this machine do not load a library from LD_PRELOAD"
    raise CannotWatchError(f"compiler calls cannot be watched here, since {trouble}")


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
    return {"LD_PRELOAD": ":".join(others) or None, FOLDER_VARIABLE: None}
