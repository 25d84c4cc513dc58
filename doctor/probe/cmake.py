"""The CMake on PATH."""

import os
import re

from gpudoctor.model.facts import CMake
from gpudoctor.probe.failure import failure
from gpudoctor.system.cache import signature
from gpudoctor.system.files import read_if_present
from gpudoctor.system.workspace import Workspace


def probe_cmake(workspace: Workspace) -> CMake:
    """Ask it for its version."""
    path = workspace.which("cmake")
    if not path:
        return CMake("absent")
    result = workspace.run_cached([path, "--version"], signature(path) if _is_cmake_itself(path) else None)
    match = re.search(r"cmake3? version ([0-9]+\.[0-9]+\.[0-9]+)", result.output)
    if not (result.ok and match):
        return CMake(*failure(path, result), path=path)
    return CMake("ok", path=path, version=match[1])


def _is_cmake_itself(path: str) -> bool:
    """Not a script or a version manager's shim, behind which it could change unseen. pip rewrites its own script."""
    real = os.path.realpath(path)
    if os.path.getsize(real) > 2**20:
        return os.path.basename(real) == "cmake"
    return "\nfrom cmake import cmake\n" in read_if_present(real)
