"""The workspace in which a project's own scripts run."""

from dataclasses import replace
from pathlib import Path

from gpudoctor.compile.preloads import CannotPreloadError, build_preload
from gpudoctor.model.errors import UsageError
from gpudoctor.model.facts import Facts
from gpudoctor.system import landlock
from gpudoctor.system.confinement import LIBRARY_SOURCE, Confinement
from gpudoctor.system.workspace import Workspace


def require_confinement() -> None:
    """Raise UsageError if this kernel cannot confine a script."""
    if not landlock.version():
        raise UsageError(
            "no build script was run, since this kernel cannot keep one from changing your files (that takes "
            "Landlock, from Linux 5.13 on); to run them all the same, give --unconfined"
        )


def confined(workspace: Workspace, project: Path, facts: Facts) -> Workspace:
    """The workspace with its processes confined, where the kernel can do that."""
    if not landlock.version():
        return workspace
    try:
        library = build_preload(LIBRARY_SOURCE, facts, workspace)
    except CannotPreloadError:
        # The kernel still refuses the writes, and the tools' own messages name them.
        library = None
    confinement = Confinement(workspace.scratch, workspace.new_folder(), project, library)
    return replace(workspace, processes=workspace.processes.under(confinement))
