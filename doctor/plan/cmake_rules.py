"""A script that puts flags into CMake's compile rules: after all of the project's own, and out of its sight."""

import re
import shlex
from collections.abc import Iterable, Mapping

from gpudoctor.model.text import cmake_quote
from gpudoctor.plan.edits import Edits
from gpudoctor.toolchain.arguments import Flags, behind_xcompiler, words_of
from gpudoctor.toolchain.call import CompilerCall

# CMake's names for the families of compilers.
COMPILER_IDS = {"gcc": "GNU", "clang": "Clang", "nvcc": "NVIDIA"}

# The flags are added to the languages that are enabled now, and to the others as each is enabled.
_SCRIPT = """\
macro({name}_add language compiler flags)
  if(CMAKE_${{language}}_COMPILER_ID STREQUAL "${{compiler}}")
    foreach(gpudoctor_rule OBJECT WHOLE_COMPILATION SEPARABLE_COMPILATION)
      set(gpudoctor_rule CMAKE_${{language}}_COMPILE_${{gpudoctor_rule}})
      string(FIND "${{${{gpudoctor_rule}}}}" "<FLAGS> ${{${{flags}}}} " gpudoctor_found)
      if(${{gpudoctor_rule}} AND gpudoctor_found EQUAL -1)
        string(REPLACE "<FLAGS>" "<FLAGS> ${{${{flags}}}}" ${{gpudoctor_rule}} "${{${{gpudoctor_rule}}}}")
      endif()
    endforeach()
  endif()
endmacro()
macro({name} variable access)
  if("${{access}}" MATCHES "MODIFIED")
{body}
  endif()
endmacro()
{name}("" MODIFIED)
foreach(gpudoctor_language C CXX CUDA)
  variable_watch(CMAKE_${{gpudoctor_language}}_INFORMATION_LOADED {name})
endforeach()
"""
_ARCHITECTURES = """\
if("${{variable}}" MATCHES "CUDA" AND CMAKE_CUDA_ARCHITECTURES MATCHES "^[0-9]")
  list(APPEND CMAKE_CUDA_ARCHITECTURES {archs})
  list(REMOVE_DUPLICATES CMAKE_CUDA_ARCHITECTURES)
endif()"""


def host_flags_of(edits: Edits) -> Flags:
    """What the edits add to every call of a host compiler."""
    level = ("-O0", "-g") if edits.debug else ()
    return _fit_for_a_rule(CompilerCall.of_flags("gcc", (*level, *edits.host_cures)))


def nvcc_flags_of(edits: Edits) -> Flags:
    """What the edits add to every call of nvcc."""
    call = edits.nvcc_flags.adding((*edits.nvcc_cures, *behind_xcompiler(edits.host_cures)))
    if edits.debug:
        # nvcc's -O0 alone would lose to a project's -Xcompiler -O3.
        call = call.adding([*behind_xcompiler(["-O0"]), "-O0", "-g"])
    if edits.device_debug:
        call = call.adding(["-G"])
    return _fit_for_a_rule(call)


def mark_of(host_flag: str) -> str:
    """The macro that is defined where gpudoctor_check() adds this flag."""
    return "GPUDOCTOR_ADDED" + re.sub(r"\W", "_", host_flag)


def adding_to_rules(name: str, flags: Mapping[tuple[str, str], Flags], archs: Iterable[str] = ()) -> str:
    """The script, which defines a macro of this name. `flags` is by language, and by the family of its compiler."""
    lines = []
    for (language, family), words in flags.items():
        if words:
            lines.append(f"set(gpudoctor_flags {cmake_quote(shlex.join(words))})")
            lines.append(f"{name}_add({language} {COMPILER_IDS[family]} gpudoctor_flags)")
    if listed := " ".join(archs):
        lines += _ARCHITECTURES.format(archs=listed).splitlines()
    return _SCRIPT.format(name=name, body="\n".join(f"    {line}" for line in lines))


def _fit_for_a_rule(call: CompilerCall) -> Flags:
    """A rule has no way to quote the characters that mean something to CMake, make or Ninja."""
    return words_of(option for option in call.options if not re.search(r"[$;<>#\\\n]", "".join(option.words)))


def naming_toolkit(root: str) -> dict[str, str]:
    """The cache entries that keep a project's own defaults and searches from choosing another toolkit."""
    named = {"CMAKE_CUDA_COMPILER": f"{root}/bin/nvcc", "CUDAToolkit_ROOT": root, "CUDA_TOOLKIT_ROOT_DIR": root}
    return named if root else {}
