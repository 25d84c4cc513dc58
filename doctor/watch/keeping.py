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

from gpudoctor.model.text import cmake_quote
from gpudoctor.plan.edits import Edits
from gpudoctor.system.files import read_if_present
from gpudoctor.toolchain import gencode
from gpudoctor.toolchain.arguments import Flags, behind_xcompiler
from gpudoctor.toolchain.call import CompilerCall
from gpudoctor.watch.server import Answer, Process

_KEPT_SCRIPT = "CMakeFiles/gpudoctor-plan.cmake"
_NOT_CONFIGURING = (
    r"--(build|install|open|find-package|workflow|version|help.*|list-presets.*|system-information)|-[EPN]"
)
_REGENERATING = r"--(regenerate-during-build|check-build-system|check-stamp-.*)"

# It runs before the project, and leaves a CMAKE_PROJECT_INCLUDE of the user's alone.
_INITIAL_CACHE = """
if(NOT CMAKE_PROJECT_INCLUDE OR CMAKE_PROJECT_INCLUDE MATCHES "gpudoctor-plan[.]cmake$")
  set(CMAKE_PROJECT_INCLUDE {script} CACHE FILEPATH "Keeps gpudoctor's plan" FORCE)
endif()
"""
# It runs after each project(). Options of a folder come after CMAKE_<LANG>_FLAGS, whatever the project puts there.
_SCRIPT = """# kept: {kept}
# Written by `gpudoctor run`. To drop the plan, configure with -UCMAKE_PROJECT_INCLUDE.
get_property(gpudoctor_done GLOBAL PROPERTY gpudoctor_done)
if(gpudoctor_done)
  return()
endif()
set_property(GLOBAL PROPERTY gpudoctor_done TRUE)
configure_file("${{CMAKE_CURRENT_LIST_FILE}}" "${{CMAKE_BINARY_DIR}}/{name}" COPYONLY)
set(CMAKE_PROJECT_INCLUDE "${{CMAKE_BINARY_DIR}}/{name}" CACHE FILEPATH "Keeps gpudoctor's plan" FORCE)
{options}
if(CMAKE_CUDA_ARCHITECTURES MATCHES "^[0-9]" AND NOT "{archs}" STREQUAL "")
  list(APPEND CMAKE_CUDA_ARCHITECTURES {archs})
  list(REMOVE_DUPLICATES CMAKE_CUDA_ARCHITECTURES)
endif()
"""


def write_cmake_scripts(edits: Edits, host_family: str, folder: Path) -> Path | None:
    """The file for `cmake -C`, or None if the plan changes nothing that a folder would have to keep."""
    level = ("-O0", "-g") if edits.debug else ()
    host = (*level, *edits.host_cures)
    cuda = (*edits.nvcc_flags.flags, *edits.nvcc_cures, *behind_xcompiler(edits.host_cures), *level)
    if edits.device_debug:
        cuda += ("-G",)
    compiler_id = "Clang" if host_family == "clang" else "GNU"
    by_language = {f"C,{compiler_id}": host, f"CXX,{compiler_id}": host, "CUDA,NVIDIA": cuda}
    # Older CMakes reject the `a` and `f` forms.
    archs = [arch.cmake for arch in gencode.archs_of(edits.targets) if not arch.variant]
    if not (host or cuda or archs):
        return None
    options = [
        f"add_compile_options({cmake_quote(f'$<$<COMPILE_LANG_AND_ID:{language}>:SHELL:{_in_expression(flags)}>')})"
        for language, flags in by_language.items()
        if flags
    ]
    script, initial_cache = folder / "gpudoctor-plan.cmake", folder / "gpudoctor-cache.cmake"
    kept = json.dumps({"nvcc": cuda, "host": host})
    script.write_text(_SCRIPT.format(kept=kept, name=_KEPT_SCRIPT, options="\n".join(options), archs=" ".join(archs)))
    initial_cache.write_text(_INITIAL_CACHE.format(script=cmake_quote(str(script))))
    return initial_cache


def answer_cmake(process: Process, initial_cache: Path | None) -> Answer:
    """Have a cmake that configures load the file."""
    arguments = process.arguments
    is_configuring = not any(re.fullmatch(f"{_NOT_CONFIGURING}|{_REGENERATING}", word) for word in arguments[1:])
    # pip's cmake is a script, and the program that it runs is seen next.
    is_program = os.path.basename(process.executable) == "cmake"
    if not (initial_cache and arguments[1:] and is_configuring and is_program) or str(initial_cache) in arguments:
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


@functools.lru_cache(256)
def _kept_in(directory: str) -> dict[str, Flags] | None:
    """What CMake's script adds; nothing in particular for a folder of Meson's; None for any other."""
    for folder in (Path(directory), *Path(directory).parents):
        if (folder / "meson-private").is_dir():
            return {}
        if (folder / "CMakeCache.txt").exists():
            kept = re.match(r"# kept: (.*)", read_if_present(folder / _KEPT_SCRIPT))
            return json.loads(kept[1]) if kept else None
    return None


def _in_expression(flags: Flags) -> str:
    """Flags as text inside a generator expression."""
    special = {">": "$<ANGLE-R>", ",": "$<COMMA>", ";": "\\$<SEMICOLON>", "$": "$<1:$>"}
    return re.sub(r"[>,;$]", lambda match: special[match[0]], shlex.join(flags))
