"""One way of building the program, and the user's flags sorted into those it needs and those under suspicion."""

import re
from dataclasses import dataclass, field, replace

from gpudoctor.model.facts import Facts, Request
from gpudoctor.model.results import Side
from gpudoctor.plan.configure import OWN_OPTIONS
from gpudoctor.toolchain import flags
from gpudoctor.toolchain.flags import Flags

Options = tuple[Flags, ...]

_NVCC_ONLY = re.compile(r"--(?!sysroot|param)|-X|-G$|-(use_fast_math|ftz|fmad|prec-|maxrreg|lineinfo|rdc|expt-|ext)")
_SUSPECT = re.compile(
    r"-(?!fopenmp|fPI[CE]|fpi[ce]|fpermissive|fcoroutines|fconcepts|m64)[fmDU]|-Ofast|--param"
    r"|--?(use_fast_math|ftz|fmad|prec-|maxrreg|extra-device|restrict|Xptxas|Xcicc|ptxas-options|dopt|G$)"
)


@dataclass(frozen=True, slots=True)
class Variant:
    level: str
    ndebug: bool = False
    host: Options = ()
    device: Options = ()
    # Other tools than the ones under examination.
    facts: Facts | None = field(default=None, compare=False)
    tool: str = ""

    def plus(self, side: Side, extra: Options) -> "Variant":
        return self.having(side, self.on(side) + extra)

    def having(self, side: Side, options: Options) -> "Variant":
        return replace(self, host=options) if side == "host" else replace(self, device=options)

    def on(self, side: Side) -> Options:
        return self.host if side == "host" else self.device

    @property
    def host_flags(self) -> Flags:
        return ("-g", self.level, *["-DNDEBUG"] * self.ndebug, *flags.flatten(self.host))

    def __str__(self) -> str:
        words = [self.tool, *self.host_flags[1:], *flags.flatten(self.device)]
        return " ".join(filter(None, words))


@dataclass(frozen=True, slots=True)
class UserFlags:
    # Include folders, libraries and the like, without which nothing builds.
    needed_host: Options
    needed_device: Options
    suspect_host: Options
    suspect_device: Options

    def trusting_macros(self) -> "UserFlags":
        macros = tuple(option for option in self.suspect_host if option[0].startswith(("-D", "-U")))
        rest = tuple(option for option in self.suspect_host if option not in macros)
        return replace(self, needed_host=self.needed_host + macros, suspect_host=rest)


def sort_flags(request: Request) -> UserFlags:
    """Host flags may be given bare, since a C++ program never meets nvcc."""
    direct = flags.options(flags.without(request.nvcc_flags, (*OWN_OPTIONS, *flags.XCOMPILER)))
    device = [option for option in direct if _NVCC_ONLY.match(option[0])]
    host = [*flags.options(request.cxxflags), *flags.options(flags.host_part(request.nvcc_flags))]
    host += [option for option in direct if option not in device]
    # The level is ours to vary.
    host = [option for option in dict.fromkeys(host) if not re.fullmatch(r"-O[0-3gsz]?|-DNDEBUG", option[0])]
    needed_host, needed_device, suspect_host, suspect_device = (
        tuple(option for option in side if bool(_SUSPECT.match(option[0])) == suspect)
        for suspect in (False, True)
        for side in (host, device)
    )
    return UserFlags(needed_host, needed_device, suspect_host, suspect_device)
