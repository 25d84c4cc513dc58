"""What a build sets for one call, such as a Makefile's `export CPATH`, written into that call as flags."""

import os
import shutil
from collections.abc import Mapping
from dataclasses import replace

from gpudoctor.intercept.calls import with_nvcc_variables
from gpudoctor.system.workspace import NVCC_FLAG_VARIABLES
from gpudoctor.toolchain.call import CompilerCall

_FOLDER_OPTIONS = {"CPATH": "-I", "C_INCLUDE_PATH": "-isystem", "CPLUS_INCLUDE_PATH": "-isystem", "LIBRARY_PATH": "-L"}
SEARCH_VARIABLES = ("PATH", "NVCC_CCBIN", *NVCC_FLAG_VARIABLES, *_FOLDER_OPTIONS)


def with_own_variables(
    call: CompilerCall, directory: str, own: Mapping[str, str], inherited: Mapping[str, str]
) -> CompilerCall:
    """The call that does in the `inherited` environment what this one does in its `own`."""
    changed = {name: own[name] for name in SEARCH_VARIABLES if own.get(name) and own[name] != inherited.get(name)}
    if not changed:
        return call

    def found_anew(program: str) -> str | None:
        folders = (os.path.join(directory, folder) for folder in changed.get("PATH", "").split(":") if folder)
        path = None if "/" in program else shutil.which(program, path=":".join(folders))
        return None if path == shutil.which(program, path=inherited["PATH"]) else path

    call = replace(call, program=found_anew(call.program) or call.program)
    for name, option in _FOLDER_OPTIONS.items():
        known = ("", *inherited.get(name, "").split(":"))
        added = [folder for folder in changed.get(name, "").split(":") if folder not in known]
        call = call.adding([word for folder in added for word in (option, folder)])
    if call.family != "nvcc":
        return call
    call = with_nvcc_variables(call, changed)
    named = call.last("-ccbin") or own.get("NVCC_CCBIN")
    host = found_anew(named or "gcc") or (None if call.has("-ccbin") else changed.get("NVCC_CCBIN"))
    return call.without("-ccbin").adding(["-ccbin", host]) if host else call
