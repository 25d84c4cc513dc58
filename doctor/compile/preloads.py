"""Building the libraries that are preloaded into a user's processes."""

from pathlib import Path

from gpudoctor.compile.build import build_c_library
from gpudoctor.model.errors import UsageError
from gpudoctor.model.facts import Facts
from gpudoctor.model.text import first_errors
from gpudoctor.system.workspace import Workspace


class CannotPreloadError(UsageError):
    """The library cannot be built or loaded on this machine."""


def build_preload(source: Path, facts: Facts, workspace: Workspace) -> Path:
    """The library, once a shell has been seen to load it. Under GPUDOCTOR_LOAD_TEST it must exit with 0."""
    trouble = "there is no C compiler"
    # The host compiler may build for another processor.
    for compiler in dict.fromkeys(filter(None, (facts.host.path, workspace.which("cc")))):
        built = build_c_library(source, compiler, facts, workspace)
        if not built.result.ok:
            trouble = f"{compiler} cannot build {source.name}: {' '.join(first_errors(built.result.output, 1))}"
            continue
        loading = {"LD_PRELOAD": str(built.path), "GPUDOCTOR_LOAD_TEST": "1"}
        if workspace.processes.run(["/bin/sh", "-c", "exit 1"], workspace.timeout, loading).ok:
            return built.path
        trouble = "programs on this machine do not load a library from LD_PRELOAD"
    raise CannotPreloadError(f"a build's processes cannot be watched here, since {trouble}")
