"""Making a folder that is configured under `run` keep the plan when it is later built without it.

CMake is given a script, which it copies into the folder. Meson is given the cure as part of the compiler's command.
"""

import functools
import json
import os
import re
import shlex
import shutil
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from gpudoctor.intercept.server import Answer, Process
from gpudoctor.model.text import cmake_quote
from gpudoctor.plan.cmake_rules import adding_to_rules, host_flags_of, naming_toolkit, nvcc_flags_of
from gpudoctor.plan.edits import Edits
from gpudoctor.system.files import read_if_present
from gpudoctor.toolchain import gencode
from gpudoctor.toolchain.arguments import Flags
from gpudoctor.toolchain.call import CompilerCall

KEPT_SCRIPT = "gpudoctor-plan.cmake"
_NOT_CONFIGURING = (
    r"--(build|install|open|find-package|workflow|version|help.*|list-presets.*|system-information)|-[EPN]"
)
_REGENERATING = r"--(regenerate-during-build|check-build-system|check-stamp-.*)"

# For `cmake -C`. The copy is made first, so that even a configure that fails leaves no path into the scratch folder.
_INITIAL_CACHE = """
set(gpudoctor_script "${{CMAKE_BINARY_DIR}}/{name}")
configure_file({script} "${{gpudoctor_script}}" COPYONLY)
if(CMAKE_VERSION VERSION_GREATER_EQUAL 3.24)
  set(gpudoctor_includes ${{CMAKE_PROJECT_TOP_LEVEL_INCLUDES}} "${{gpudoctor_script}}")
  list(REMOVE_DUPLICATES gpudoctor_includes)
  set(CMAKE_PROJECT_TOP_LEVEL_INCLUDES "${{gpudoctor_includes}}" CACHE STRING "Keeps gpudoctor's plan" FORCE)
else()
  set(CMAKE_PROJECT_INCLUDE_BEFORE "${{gpudoctor_script}}" CACHE FILEPATH "Keeps gpudoctor's plan")
endif()
"""
_HEAD = """# kept: {kept}
# Written by `gpudoctor run`. To drop the plan, empty this file.
if(COMMAND gpudoctor_keep)
  return()
endif()
"""


def write_cmake_scripts(edits: Edits, host_family: str, folder: Path) -> Path:
    """The file for `cmake -C`."""
    host, nvcc = host_flags_of(edits), nvcc_flags_of(edits)
    flags = {("C", host_family): host, ("CXX", host_family): host, ("CUDA", "nvcc"): nvcc}
    # Older CMakes reject the `a` and `f` forms.
    archs = [arch.cmake for arch in gencode.archs_of(edits.targets) if not arch.variant]
    script, initial_cache = folder / KEPT_SCRIPT, folder / "gpudoctor-cache.cmake"
    head = _HEAD.format(kept=json.dumps({"nvcc": nvcc, "host": host}))
    script.write_text(head + adding_to_rules("gpudoctor_keep", flags, archs))
    tools = (f'set({name} {cmake_quote(path)} CACHE PATH "")\n' for name, path in naming_toolkit(edits.toolkit).items())
    initial_cache.write_text(_INITIAL_CACHE.format(name=KEPT_SCRIPT, script=cmake_quote(str(script))) + "".join(tools))
    return initial_cache


def has_anything_to_keep(edits: Edits) -> bool:
    """Whether a later build without `run` would differ from this one in more than a default level."""
    cures = edits.host_cures + edits.nvcc_cures
    return bool(edits.debug or cures or edits.nvcc_flags.options or edits.targets.options or edits.toolkit)


def answer_cmake(process: Process, initial_cache: Path) -> Answer:
    """Have a cmake that configures load the file."""
    arguments = process.arguments
    is_configuring = not any(re.fullmatch(f"{_NOT_CONFIGURING}|{_REGENERATING}", word) for word in arguments[1:])
    # pip's cmake is a script, and the program that it runs is seen next.
    is_program = os.path.basename(process.executable) == "cmake"
    if not (arguments[1:] and is_configuring and is_program) or str(initial_cache) in arguments:
        return Answer()
    return Answer("exec", {}, process.path, [*arguments, "-C", str(initial_cache)])


def answer_meson(process: Process, edits: Edits, cxx: str | None, users_own: Mapping[str, str]) -> Answer:
    """Meson remembers the commands in CXX and CUDACXX. `users_own` is the environment before the plan's variables."""
    environ = process.environ
    changes: dict[str, str | None] = {}
    if cxx and environ.get("CXX") == cxx:
        # With no CXX, Meson would have found a launcher by itself.
        launchers = [] if users_own.get("CXX") else ["sccache", "ccache"]
        found = [name for name in launchers if shutil.which(name, path=environ.get("PATH"))]
        changes["CXX"] = " ".join([*found[:1], cxx, *map(shlex.quote, edits.host_cures)])
    return Answer("pass", changes)


def without_kept_flags(call: CompilerCall, directory: str, edits: Edits) -> CompilerCall:
    """The call as the project itself makes it, less what an earlier or the present plan left in its folder."""
    kept = _kept_in(directory)
    if kept is None:
        return call
    flags = call.flags
    run = tuple(kept.get("nvcc" if call.family == "nvcc" else "host", edits.host_cures))
    starts = [at for at in range(len(flags)) if run and flags[at : at + len(run)] == run]
    if not starts:
        return call
    # Whole options are taken out, so that response files stay open.
    at, remaining = 0, []
    for option in call.options:
        if not starts[-1] <= at < starts[-1] + len(run):
            remaining.append(option)
        at += len(option.words)
    return replace(call, options=tuple(remaining))


def forget_kept_flags() -> None:
    """A folder is being configured, so what it keeps may change."""
    _kept_in.cache_clear()


def kept_by_cmake(folder: Path) -> dict[str, Flags] | None:
    """The flags that a CMake folder's script adds, for "host" and for "nvcc"."""
    kept = re.match(r"# kept: (\{.*\})", read_if_present(folder / KEPT_SCRIPT))
    return json.loads(kept[1]) if kept else None


def build_folder_above(directory: str) -> Path | None:
    """The folder of CMake or Meson that a call is made in."""
    folders = (Path(directory), *Path(directory).parents)
    return next((f for f in folders if (f / "meson-private").is_dir() or (f / "CMakeCache.txt").exists()), None)


@functools.lru_cache(256)
def _kept_in(directory: str) -> dict[str, Flags] | None:
    """What CMake's script adds; nothing in particular for a folder of Meson's; None for any other."""
    if (folder := build_folder_above(directory)) is None:
        return None
    return {} if (folder / "meson-private").is_dir() else kept_by_cmake(folder)
