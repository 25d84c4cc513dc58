"""For `cmake -C FILE`. FORCE makes the plan hold in a build folder that is reused."""

import re
import shlex
from collections.abc import Mapping

from gpudoctor.model.results import Report
from gpudoctor.watch.variables import cuda_flags_variable

_OPTIMISED_LEVELS = {"RELEASE": "-O3", "RELWITHDEBINFO": "-O2 -g", "MINSIZEREL": "-O1"}


def render(report: Report, variables: Mapping[str, str] | None) -> str:
    """A script that sets the cache, or stops CMake."""
    plan = report.plan
    if variables is None or plan is None:
        return 'message(FATAL_ERROR "gpudoctor: no usable plan; run gpudoctor check")'
    # The environment does not last until the build, so the library folder becomes a flag.
    cuda_flags = cuda_flags_variable(plan, report.facts)
    if plan.library_path:
        cuda_flags += (f"-L{plan.library_path}",)
    entries = {
        "CMAKE_BUILD_TYPE": plan.build_type,
        "CMAKE_CUDA_COMPILER": plan.nvcc,
        "CMAKE_CUDA_HOST_COMPILER": plan.host_compiler,
        "CMAKE_CXX_COMPILER": plan.cxx,
        "CMAKE_CUDA_ARCHITECTURES": ";".join(plan.archs),
        "CMAKE_CUDA_FLAGS": shlex.join(cuda_flags),
        "CMAKE_CXX_FLAGS": shlex.join(plan.cxx_flags),
    }
    # A project's own set(CMAKE_BUILD_TYPE ...) beats the cache, so under Debug no type may optimise.
    for name, level in _OPTIMISED_LEVELS.items():
        for language in ("CXX", "CUDA"):
            entries[f"CMAKE_{language}_FLAGS_{name}"] = "-O0 -g" if plan.build_type == "Debug" else f"{level} -DNDEBUG"
    return "\n".join(
        f'set({name} {_quote(value)} CACHE {"FILEPATH" if name.endswith("COMPILER") else "STRING"} "gpudoctor" FORCE)'
        for name, value in entries.items()
        if value
    )


def _quote(value: str) -> str:
    return '"' + re.sub(r'[\\"$@]', r"\\\g<0>", value).replace("\n", "\\n") + '"'
