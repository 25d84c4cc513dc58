"""The C++ compilers on PATH."""

import os
import re
from collections.abc import Iterator

from gpudoctor.system.workspace import Workspace
from gpudoctor.toolchain.quoting import is_safe_folder

_COMPILER_NAME = re.compile(r"(?:[\w.]+-)*(?:g|clang)\+\+(?:-[0-9.]+)?")


def compilers_on_path(workspace: Workspace) -> Iterator[str]:
    """Each `[triplet-]g++[-N]` and `clang++[-N]`, once however many links lead to it."""
    seen = set()
    for folder in filter(os.path.isdir, workspace.environ.get("PATH", "").split(os.pathsep)):
        names = os.listdir(folder) if os.access(folder, os.R_OK) and is_safe_folder(folder) else []
        for name in sorted(name for name in names if "++" in name and _COMPILER_NAME.fullmatch(name)):
            path = os.path.abspath(os.path.join(folder, name))
            if os.path.realpath(path) not in seen:
                seen.add(os.path.realpath(path))
                yield path
