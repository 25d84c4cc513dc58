"""A tool's identity for the cache: the programs behind it, and the files and variables that steer them."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping

from gpudoctor.system.cache import digest, signature
from gpudoctor.system.workspace import Workspace

_STEERING = re.compile(
    r"(GCC|CCC|CLANG|NVCC|NVVM|CICC|PTXAS|CUDAFE|LD|CCACHE)_.*"
    r"|(C_INCLUDE_|CPLUS_INCLUDE_|LIBRARY_|COMPILER_|C)PATH|(SYSTEM_)?INCLUDES|LIBRARIES|CONDA_BUILD_SYSROOT"
)
_VARIABLE = r"\$\{?([A-Za-z_]\w*)\}?"
# Shell variables that differ from one call to the next without changing what a wrapper does.
_VOLATILE = ("_", "PWD", "OLDPWD", "SHLVL", "TMPDIR")


def fingerprint(workspace: Workspace, answers: Iterable[str], programs: Iterable[str]) -> str:
    """`answers` is what the tool said of itself just now, which no wrapper can keep unchanged."""
    scripts = {program: _text_of_script(program) for program in programs}
    names = {name for name in workspace.environ if _STEERING.fullmatch(name)}
    names.update(name for text in scripts.values() for name in re.findall(_VARIABLE, text))
    files = {*scripts, *(file for each in scripts.items() for file in _files_named(*each, workspace.environ))}
    variables = {name: workspace.environ.get(name) for name in names.difference(_VOLATILE)}
    return digest([list(answers), {file: signature(file) for file in files}, variables])[:24]


def _text_of_script(program: str) -> str:
    try:
        with open(program, "rb") as file:
            return os.fsdecode(file.read(2**16)) if file.read(2) == b"#!" else ""
    except OSError:
        return ""


def _files_named(script: str, text: str, environ: Mapping[str, str]) -> Iterator[str]:
    """A wrapper may read a file only while it compiles, so that its answers do not show a change in that."""
    text = re.sub(r"(?m)>+ *\S+|(?:^|\s)#.*|[\"']", "", text)  # what it writes, such as a log, steers nothing
    text = re.sub(_VARIABLE, lambda variable: environ.get(variable[1], ""), text)
    for word in set(re.findall(r"[\w./~+-]+", text)):
        # What is left of "$(dirname "$0")/flags" looks like an absolute path.
        paths = (os.path.expanduser(word), f"{os.path.dirname(os.path.realpath(script))}/{word}")
        yield from (os.path.realpath(path) for path in paths if os.path.isfile(path))
