"""The flags that might cure a failure, in groups, the most telling first."""

import os
import re
from collections.abc import Iterable

from gpudoctor.commands.bisect.variant import OptionList, host_options
from gpudoctor.model.facts import Host
from gpudoctor.system.workspace import Workspace

# Each gives a meaning to something that C++ leaves undefined, so a cure from here names the program's fault.
LANGUAGE_RULES = {
    "-fwrapv": "signed overflow",
    "-fno-strict-aliasing": "access through a pointer of another type",
    "-fno-delete-null-pointer-checks": "use of a pointer that may be null",
    "-fno-aggressive-loop-optimizations": "a loop that runs past an array or a type's range",
    "-fno-lifetime-dse": "reading an object outside its lifetime",
    "-fno-finite-loops": "an endless loop with no side effect",
    "-fwrapv-pointer": "pointer overflow",
    "-fno-strict-enums": "an enum outside its range",
    "-fstack-reuse=none": "use of a variable after its scope",
    "-ftrivial-auto-var-init=zero": "reading an uninitialised variable",
}
CONTRACTION = "-ffp-contract=off"
# The narrowest first. Only the last keeps the linker from adding start-up code that flushes denormals.
HOST_FLOATING_POINT = (
    *("-fno-finite-math-only", "-fno-associative-math", "-fno-reciprocal-math", "-fsigned-zeros", "-fmath-errno"),
    *("-fno-cx-limited-range", CONTRACTION, "-fno-unsafe-math-optimizations", "-fno-fast-math"),
)
DEVICE_FLOATING_POINT = ("--ftz=false", "--prec-div=true", "--prec-sqrt=true", "--fmad=false")
# The cheapest first.
DEVICE_LEVELS = ("-Xptxas=-O2", "-Xptxas=-O1", "-Xcicc=-O1", "-Xptxas=-O0", "-Xcicc=-O0")
CHANGES_MEANING = re.compile(r"math|ftz|fmad|prec-|fp-contract|signed|Ofast|cx-|short-|single-precision|^-[DU]")
# gcc lists these with its optimisations, but turning them off changes the language or the ABI.
_NOT_OPTIMISATIONS = re.compile(r"exceptions|rtti|unwind|threadsafe|math|signed-zeros|fp-int|short-|struct|plt|printf")


def accepted(flags: Iterable[str], host: Host, workspace: Workspace) -> OptionList:
    """Those of the flags that this compiler has."""
    compile_nothing = [host.path, "-Werror", "-O2", "-fsyntax-only", "-x", "c++", os.devnull]

    def good_ones(some: list[str]) -> list[str]:
        if workspace.run([*compile_nothing, *some]).ok:
            return some
        half = len(some) // 2
        return good_ones(some[:half]) + good_ones(some[half:]) if half else []

    return host_options(*good_ones(list(flags)))


def gcc_optimisations(host: Host, failing_level: str, workspace: Workspace) -> OptionList:
    """A switch to turn off each of gcc's optimisations; first those that the failing level adds."""

    def enabled(level: int) -> list[str]:
        listing = workspace.run([host.cxx or host.path, "-Q", "--help=optimizers", f"-O{level}"]).output
        return re.findall(r"(?m)^\s+-f([\w-]+)\s+\[enabled\]", listing)

    level = int(failing_level[-1]) if failing_level[-1].isdigit() else 2
    added = set(enabled(level)) - set(enabled(max(0, level - 1)))
    names = sorted((name for name in enabled(3) if not _NOT_OPTIMISATIONS.search(name)), key=lambda n: n not in added)
    switches = [f"-fno-{name}" for name in names if not name.startswith("no-")]
    # Not all have such a switch: Ubuntu's gcc lists -fstack-protector-strong.
    return accepted((switch for switch in [*switches, "-fno-inline"] if switch not in LANGUAGE_RULES), host, workspace)
