"""For `cmake -C FILE`. FORCE makes the plan hold in a build folder that is reused."""

import shlex
from collections.abc import Mapping

from gpudoctor.compile.library_links import added_folders
from gpudoctor.intercept.variables import cmake_archs, cuda_flags_variable, cxx_flags_variable
from gpudoctor.model.report import Report
from gpudoctor.model.text import cmake_quote

# CMake's own defaults.
_OPTIMISED_LEVELS = {
    **{f"{language}_FLAGS_RELEASE": "-O3" for language in ("CXX", "CUDA")},
    **{f"{language}_FLAGS_RELWITHDEBINFO": "-O2 -g" for language in ("CXX", "CUDA")},
    "CXX_FLAGS_MINSIZEREL": "-Os",
    "CUDA_FLAGS_MINSIZEREL": "-O1",
}
# CUDAHOSTCXX beats the cache. The others count when a change of compiler makes CMake empty the cache and start again.
_VARIABLES = {
    "CUDAHOSTCXX": "CMAKE_CUDA_HOST_COMPILER",
    "CMAKE_BUILD_TYPE": "CMAKE_BUILD_TYPE",
    "CXXFLAGS": "CMAKE_CXX_FLAGS",
    "CUDAFLAGS": "CMAKE_CUDA_FLAGS",
    "CUDAARCHS": "CMAKE_CUDA_ARCHITECTURES",
}
_TAKING_BACK = """\
foreach(gpudoctor_entry {names})
  get_property(gpudoctor_help CACHE ${{gpudoctor_entry}} PROPERTY HELPSTRING)
  if(gpudoctor_help MATCHES "^gpudoctor$" AND NOT gpudoctor_entry MATCHES "COMPILER|ARCHITECTURES")
    unset(${{gpudoctor_entry}} CACHE)
  elseif(DEFINED gpudoctor_added_${{gpudoctor_entry}})
    string(REPLACE " ${{gpudoctor_added_${{gpudoctor_entry}}}}" "" gpudoctor_flags "${{${{gpudoctor_entry}}}}")
    set_property(CACHE ${{gpudoctor_entry}} PROPERTY VALUE "${{gpudoctor_flags}}")
  endif()
  unset(gpudoctor_added_${{gpudoctor_entry}} CACHE)
endforeach()"""
# Another name for the same compiler would make CMake empty the user's cache.
_CHOOSING = """\
get_filename_component(gpudoctor_old "${{{name}}}" REALPATH)
get_filename_component(gpudoctor_new {path} REALPATH)
if(NOT gpudoctor_old STREQUAL gpudoctor_new)
  set({name} {path} CACHE FILEPATH "gpudoctor" FORCE)
endif()"""
# Flags that the user gave to this folder stay.
_ADDING = """\
string(FIND "${{{name}}}" {flags} gpudoctor_found)
if(NOT {name})
  set({name} {flags} CACHE STRING "gpudoctor" FORCE)
elseif(gpudoctor_found EQUAL -1)
  string(CONCAT gpudoctor_flags "${{{name}}} " {flags})
  set_property(CACHE {name} PROPERTY VALUE "${{gpudoctor_flags}}")
  set(gpudoctor_added_{name} {flags} CACHE INTERNAL "")
endif()"""


def render(report: Report, variables: Mapping[str, str | None] | None) -> str:
    """A script that sets the cache, or stops CMake."""
    plan = report.plan
    if variables is None or plan is None:
        return 'message(FATAL_ERROR "gpudoctor: no usable plan; run gpudoctor check")'
    # The environment does not last until the build, so the library folder becomes a flag.
    cuda_flags = cuda_flags_variable(plan, report.facts)
    if plan.library_path:
        cuda_flags += (f"-L{plan.library_path}",)
    # The same goes for the libraries that --fix has made reachable.
    added = added_folders(plan.library_links, report.facts.lock)
    includes, libs = (added.get(name, ()) for name in ("CMAKE_INCLUDE_PATH", "CMAKE_LIBRARY_PATH"))
    reaching = (*(f"-isystem{folder}" for folder in includes), *(f"-L{folder}" for folder in libs))
    cuda_flags += (*(f"-isystem={folder}" for folder in includes), *(f"-L{folder}" for folder in libs))
    entries = {
        "CMAKE_INCLUDE_PATH": ";".join(includes),
        "CMAKE_LIBRARY_PATH": ";".join(libs),
        "CMAKE_BUILD_TYPE": plan.build_type if plan.sets_level else "",
        "CMAKE_CUDA_COMPILER": plan.nvcc,
        "CMAKE_CUDA_HOST_COMPILER": plan.host_compiler,
        "CMAKE_CXX_COMPILER": plan.cxx,
        "CMAKE_CUDA_ARCHITECTURES": cmake_archs(plan, report.facts),
        "CMAKE_CUDA_FLAGS": shlex.join(cuda_flags),
        "CMAKE_CXX_FLAGS": shlex.join(cxx_flags_variable(plan, report.facts) + reaching),
    }
    # A project's own set(CMAKE_BUILD_TYPE ...) beats the cache, so under Debug no type may optimise.
    for name, level in _OPTIMISED_LEVELS.items():
        level = "-O0 -g" if plan.build_type == "Debug" else f"{level} -DNDEBUG"
        entries[f"CMAKE_{name}"] = level if plan.sets_level else ""
    lines = [_TAKING_BACK.format(names=" ".join(entries))]
    for name, value in entries.items():
        if value and name.endswith("FLAGS"):
            lines.append(_ADDING.format(name=name, flags=cmake_quote(value)))
        elif value and name.endswith("COMPILER"):
            lines.append(_CHOOSING.format(name=name, path=cmake_quote(value)))
        elif value:
            lines.append(f'set({name} {cmake_quote(value)} CACHE STRING "gpudoctor" FORCE)')
    lines += [
        f"set(ENV{{{name}}} {cmake_quote(text)})" for name, entry in _VARIABLES.items() if (text := entries[entry])
    ]
    return "\n".join(lines)
