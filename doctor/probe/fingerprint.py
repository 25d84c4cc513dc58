"""A tool's identity for the cache: the programs behind it, and the variables that steer them."""

import re
from collections.abc import Iterable

from gpudoctor.system.cache import digest, signature
from gpudoctor.system.workspace import Workspace

_STEERING = re.compile(
    r"(GCC|CCC|CLANG|NVCC|NVVM|CICC|PTXAS|CUDAFE|LD|CCACHE)_.*"
    r"|(C_INCLUDE_|CPLUS_INCLUDE_|LIBRARY_|COMPILER_|C)PATH|(SYSTEM_)?INCLUDES|LIBRARIES|CONDA_BUILD_SYSROOT"
)
# Shell variables that differ from one call to the next without changing what a wrapper does.
_VOLATILE = ("_", "PWD", "OLDPWD", "SHLVL", "TMPDIR")


def fingerprint(workspace: Workspace, answers: Iterable[str], programs: Iterable[str]) -> str:
    """`answers` is what the tool said of itself just now, which no wrapper can keep unchanged."""
    programs = sorted(set(programs))
    names = {name for name in workspace.environ if _STEERING.fullmatch(name)}
    names.update(name for program in programs for name in _variables_read_by(program))
    variables = {name: workspace.environ.get(name) for name in names.difference(_VOLATILE)}
    return digest([list(answers), {program: signature(program) for program in programs}, variables])[:24]


def _variables_read_by(script: str) -> list[str]:
    try:
        with open(script, "rb") as file:
            text = file.read(2**16) if file.read(2) == b"#!" else b""
    except OSError:
        return []
    return [name.decode() for name in re.findall(rb"\$\{?([A-Za-z_]\w*)", text)]
