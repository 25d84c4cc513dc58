"""For `cmake -C FILE`. FORCE makes the plan hold in a build folder that is reused."""

import shlex
from collections.abc import Mapping

from gpudoctor.model.results.check import Report
from gpudoctor.model.text import cmake_quote
from gpudoctor.watch.variables import cmake_archs, cuda_flags_variable, cxx_flags_variable

# CMake's own defaults, which undo an earlier Debug plan in the same folder.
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


def render(report: Report, variables: Mapping[str, str] | None) -> str:
    """A script that sets the cache, or stops CMake."""
    plan = report.plan
    if variables is None or plan is None:
        return 'message(FATAL_ERROR "gpudoctor: no usable plan; run gpudoctor check")'
    # The environment does not last until the build, so the library folder becomes a flag.
    cuda_flags = cuda_flags_variable(plan, report.facts)
    if plan.library_path:
        cuda_flags += (f"-L{plan.library_path}",)
    # The same goes for the libraries that --fix has made reachable.
    includes, libs = (
        [f"{links}/{part}" for links in plan.library_links for part in parts]
        for parts in (["include"], ["lib", "stubs"])
    )
    reaching = (*(f"-isystem{folder}" for folder in includes), *(f"-L{folder}" for folder in libs))
    cuda_flags += (*(f"-isystem={folder}" for folder in includes), *(f"-L{folder}" for folder in libs))
    entries = {
        "CMAKE_INCLUDE_PATH": ";".join(includes),
        "CMAKE_LIBRARY_PATH": ";".join(libs),
        "CMAKE_BUILD_TYPE": plan.build_type,
        "CMAKE_CUDA_COMPILER": plan.nvcc,
        "CMAKE_CUDA_HOST_COMPILER": plan.host_compiler,
        "CMAKE_CXX_COMPILER": plan.cxx,
        "CMAKE_CUDA_ARCHITECTURES": cmake_archs(plan, report.facts),
        "CMAKE_CUDA_FLAGS": shlex.join(cuda_flags),
        "CMAKE_CXX_FLAGS": shlex.join(cxx_flags_variable(plan, report.facts) + reaching),
    }
    # A project's own set(CMAKE_BUILD_TYPE ...) beats the cache, so under Debug no type may optimise.
    for name, level in _OPTIMISED_LEVELS.items():
        entries[f"CMAKE_{name}"] = "-O0 -g" if plan.build_type == "Debug" else f"{level} -DNDEBUG"
    lines = []
    for name, value in entries.items():
        if value:
            kind = "FILEPATH" if name.endswith("COMPILER") else "STRING"
            lines.append(f'set({name} {cmake_quote(value)} CACHE {kind} "gpudoctor" FORCE)')
    lines += [
        f"set(ENV{{{name}}} {cmake_quote(text)})" for name, entry in _VARIABLES.items() if (text := entries[entry])
    ]
    return "\n".join(lines)
