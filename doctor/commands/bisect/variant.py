"""One way of building the program, and the user's flags sorted into those it needs and those under suspicion."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from gpudoctor.model.facts import Facts, Request
from gpudoctor.model.report import Side
from gpudoctor.plan.configure import OWN_OPTIONS
from gpudoctor.toolchain import requested
from gpudoctor.toolchain.arguments import Flags, Option, behind_xcompiler, words_of
from gpudoctor.toolchain.call import CompilerCall, Family
from gpudoctor.toolchain.option_tables import POSITIONAL, PREPROCESSOR

OptionList = tuple[Option, ...]

# nvcc has these in common with the host compiler.
SHARED_WITH_NVCC = (*PREPROCESSOR, "-L", "-l", "")
_ALSO_FOR_HOST = (*SHARED_WITH_NVCC, "-O", "-g", "-w", "-m64")
_SUSPECT_ON_DEVICE = (
    *("-use_fast_math", "-ftz", "-fmad", "-prec-div", "-prec-sqrt", "-maxrregcount", "-extra-device-vectorization"),
    *("-restrict", "-Xptxas", "-Xcicc", "-dopt", "-G"),
)
_SUSPECT_ON_HOST = r"-(?!fopenmp|fPI[CE]|fpi[ce]|fpermissive|fcoroutines|fconcepts|m64)[fmDUO]|--param"


def host_options(*flags: str) -> OptionList:
    """Flags of the host compiler, parsed."""
    return CompilerCall.of_flags("gcc", flags).options


def device_options(*flags: str) -> OptionList:
    """Flags of nvcc, parsed."""
    return CompilerCall.of_flags("nvcc", flags).options


@dataclass(frozen=True, slots=True)
class Variant:
    """A level, and further options for each side."""

    # Empty keeps a command's own level, or gives -O3 where it does not optimise.
    level: str
    # For a command, true leaves its own NDEBUG and fast-math flags in, and false takes them out.
    ndebug: bool = False
    host: OptionList = ()
    device: OptionList = ()
    # Other tools than the ones under examination.
    facts: Facts | None = field(default=None, compare=False)
    tool: str = ""
    # Whether a command's own fast-math flags for the device stay.
    own_device_flags: bool = False
    # With `rest`, this variant is only for `files`; the other sources and the link get `rest`.
    files: tuple[str, ...] = ()
    rest: "Variant | None" = None

    def for_sources(self, sources: Sequence[str]) -> "Variant":
        """The variant for one compiler call."""
        return self.rest if self.rest and not set(sources) & set(self.files) else self

    def plus(self, side: Side, extra: OptionList) -> "Variant":
        """This variant with more options on one side."""
        return self.having(side, self.on(side) + extra)

    def having(self, side: Side, options: OptionList) -> "Variant":
        """This variant with other options on one side."""
        return replace(self, host=options) if side == "host" else replace(self, device=options)

    def on(self, side: Side) -> OptionList:
        """The options of one side."""
        return self.host if side == "host" else self.device

    @property
    def host_flags(self) -> Flags:
        """All that the variant gives the host compiler."""
        asserts = ["-DNDEBUG"] if self.ndebug else []
        return ("-g", self.level, *asserts, *words_of(self.host))

    def __str__(self) -> str:
        words = [self.tool, *self.host_flags[1:], *words_of(self.device)]
        if self.rest:
            words.append(f"on {len(self.files)} of the files")
        return " ".join(filter(None, words))


@dataclass(frozen=True, slots=True)
class UserFlags:
    """The user's flags, by side and by whether they can be the cause."""

    # Include folders, libraries and the like, without which nothing builds.
    needed_host: OptionList
    needed_device: OptionList
    suspect_host: OptionList
    suspect_device: OptionList
    # A command's own NDEBUG too.
    trusts_macros: bool = False

    def trusting_macros(self) -> "UserFlags":
        """The same, for a program that does not work without its macros."""
        macros = tuple(option for option in self.suspect_host if option.name in ("-D", "-U"))
        rest = tuple(option for option in self.suspect_host if option not in macros)
        return replace(self, needed_host=self.needed_host + macros, suspect_host=rest, trusts_macros=True)


def flags_for(family: Family, host: OptionList, device: OptionList) -> Flags:
    """The words that give a call of this family these options."""
    if family != "nvcc":
        return words_of(host)
    direct = words_of(option for option in host if option.name in SHARED_WITH_NVCC)
    passed_on = behind_xcompiler(words_of(option for option in host if option.name not in SHARED_WITH_NVCC))
    return (*direct, *passed_on, *words_of(device))


def sort_flags(request: Request) -> UserFlags:
    """Host flags may be given bare, since a C++ program never meets nvcc."""
    host, device = list(requested.host_flags(request).options), []
    for option in requested.nvcc_flags(request).without(*OWN_OPTIONS, "-Xcompiler").own_options():
        is_unknown_long = option.name.startswith("--") and option.name not in ("--sysroot", "--param")
        if option.name in _ALSO_FOR_HOST or (option.for_host and not is_unknown_long):
            host.append(option)
        else:
            device.append(option)
    # The level is ours to vary, but -Ofast changes the program's meaning.
    host = [o for o in host if (o.name != "-O" or o.value == "fast") and (o.name, o.value) != ("-D", "NDEBUG")]
    suspects = tuple(o for o in host if re.match(_SUSPECT_ON_HOST, o.name) and o.name not in POSITIONAL)
    return UserFlags(
        needed_host=tuple(option for option in host if option not in suspects),
        needed_device=tuple(option for option in device if option.name not in _SUSPECT_ON_DEVICE),
        suspect_host=tuple({option.words: option for option in suspects}.values()),
        suspect_device=tuple(option for option in device if option.name in _SUSPECT_ON_DEVICE),
    )
