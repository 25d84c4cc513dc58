"""Which nvcc a build would use."""

import glob
import os
import re
import sys
from collections.abc import Iterator

from gpudoctor.model.facts import Selector
from gpudoctor.model.options import SourcedValue
from gpudoctor.probe.request import compiler_in
from gpudoctor.system.workspace import Workspace
from gpudoctor.toolchain.quoting import is_safe_folder
from gpudoctor.toolchain.versions import numbers

HOME_VARIABLES = ("CUDA_HOME", "CUDA_PATH")
_INSTALL_FOLDERS = ("/usr/local/cuda", "/opt/cuda", "/usr/local/cuda-*", "/opt/cuda-*")


def choose_nvcc(named: SourcedValue | None, workspace: Workspace) -> SourcedValue | None:
    """A named nvcc is returned even if it does not exist: it is never swapped for another."""
    if not named and (call := compiler_in("CUDACXX", workspace, "nvcc")):
        named = SourcedValue(call.program, "CUDACXX", "environment")
    if named:
        return SourcedValue(workspace.which(named.value) or named.value, named.source, named.origin)
    return next(installed_nvccs(workspace), None)


def installed_nvccs(workspace: Workspace) -> Iterator[SourcedValue]:
    """Every nvcc that can be found, the likeliest first."""
    for folder in workspace.environ["PATH"].split(os.pathsep):
        if on_path := workspace.which("nvcc", folder or "."):
            yield SourcedValue(on_path, "PATH", "environment")
    roots = [(workspace.environ.get(name, ""), name) for name in HOME_VARIABLES]
    for pattern in _INSTALL_FOLDERS:
        roots += [(root, "its install folder") for root in sorted(glob.glob(pattern), key=numbers, reverse=True)]
    for folder in sys.path:
        wheels = glob.glob(os.path.join(glob.escape(folder), "nvidia", "cu[0-9]*")) if folder else []
        roots += [(root, "NVIDIA's wheels") for root in sorted(wheels, reverse=True)]
    for root, source in roots:
        if root and (path := workspace.which(os.path.join(root, "bin", "nvcc"))):
            yield SourcedValue(path, source, "default")


def parse_nvcc_version(output: str) -> str:
    """The version in what nvcc or ptxas says of itself, or nothing."""
    match = re.search(r"release [0-9]+\.[0-9]+, V([0-9]{1,4}\.[0-9]{1,4}\.[0-9]{1,6})", output)
    return match[1] if match else ""


def nvcc_version(path: str, workspace: Workspace) -> str:
    """The version of the nvcc at a path, or nothing if it does not work."""
    usable = workspace.which(path) and is_safe_folder(path)
    return parse_nvcc_version(workspace.run([path, "--version"]).output) if usable else ""


def selectors(chosen: str, version: str, workspace: Workspace) -> tuple[Selector, ...]:
    """Where each of the ways that build systems pick nvcc leads."""
    environ = workspace.environ
    leads = [("PATH", path, path)] if (path := workspace.which("nvcc")) else []
    if call := compiler_in("CUDACXX", workspace, "nvcc"):
        leads.append(("CUDACXX", environ["CUDACXX"], call.program))
    for name in filter(environ.get, HOME_VARIABLES):
        leads.append((name, environ[name], os.path.join(environ[name], "bin", "nvcc")))
    versions = {os.path.realpath(chosen): version}
    found = []
    for name, value, program in leads:
        real = os.path.realpath(workspace.which(program) or program)
        if real not in versions:
            versions[real] = nvcc_version(program, workspace)
        found.append(Selector(name, value, versions[real]))
    return tuple(found)
