"""What `inspect` reads from binaries, and what the loader would make of them."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

# A start in a file, and a size.
Span = tuple[int, int]
BinaryKind = Literal["executable", "library", "object", "archive"]


class Targets(NamedTuple):
    """The architectures, such as "90a", that one CUDA source was built for."""

    machine_code: frozenset[str]
    ptx: frozenset[str]


@dataclass(frozen=True, slots=True)
class GpuCode:
    """The GPU code in a file."""

    # How many sources were built for each list of targets. Those with no function in them are left out.
    sources: Mapping[Targets, int] = field(default_factory=dict)
    # How many pieces of code there are for each of "sm_90" and "compute_90".
    images: Mapping[str, int] = field(default_factory=dict)
    # The newest release of CUDA that is known to have built some of it, and the newest that wrote its PTX.
    cuda: str = ""
    ptx_cuda: str = ""
    # Some of it has a layout that is not known, so there may be more than this.
    is_partial: bool = False
    # Some of it is compressed with Zstandard, which older drivers cannot unpack.
    has_zstd: bool = False


class SymbolTable(NamedTuple):
    """Where a file's dynamic symbols, their names, their hashes and their versions lie."""

    entries: Span = (0, 0)
    names: Span = (0, 0)
    hashes: Span = (0, 0)
    versions: Span = (0, 0)
    # By index, the versions that it defines or needs.
    version_names: Mapping[int, str] = {}
    # The indices of the variables that a program copies from its libraries, and so only seems to define.
    copied: tuple[int, ...] = ()
    # As `struct` writes it.
    byte_order: str = "<"
    word_size: int = 8


@dataclass(frozen=True, slots=True, eq=False)
class Binary:
    """An ELF file, or a static library of them."""

    path: str
    kind: BinaryKind
    # As `uname -m` has it.
    cpu: str
    # Not read until it is wanted, since most of it lies in libraries that only have to be found.
    read_gpu_code: Callable[[], GpuCode] = GpuCode
    soname: str = ""
    interpreter: str = ""
    needed: tuple[str, ...] = ()
    rpath: tuple[str, ...] = ()
    runpath: tuple[str, ...] = ()
    # Pairs such as ("libc.so.6", "GLIBC_2.34"), and the versions that it defines itself.
    needed_versions: tuple[tuple[str, str], ...] = ()
    versions: frozenset[str] = frozenset()
    symbol_table: SymbolTable | None = None
    needs_executable_stack: bool = False
    # DT_RELR, for the loader to apply.
    has_packed_relocations: bool = False

    @property
    def gpu_code(self) -> GpuCode:
        """What it has for GPUs."""
        return self.read_gpu_code()

    @property
    def name(self) -> str:
        """Its file's name."""
        return os.path.basename(self.path)


class Missing(NamedTuple):
    """A library that the loader will not find."""

    name: str
    needed_by: str
    # A copy that lies where the loader does not look.
    elsewhere: str = ""


class Unmet(NamedTuple):
    """A symbol, or a version of a library's symbols, that a file needs and nothing in its process has."""

    kind: Literal["symbol", "version"]
    name: str
    needed_by: str
    # The library that should have it, if that is known; and a copy that has it, which that one shadows.
    provider: str = ""
    shadowed: str = ""
    # The version that a symbol has to have.
    version: str = ""


@dataclass(frozen=True, slots=True)
class Load:
    """What would happen if a file were started, imported or opened."""

    root: Binary
    # What it would bring into the process, and what would be there already.
    loaded: tuple[Binary, ...] = ()
    before: tuple[Binary, ...] = ()
    missing: tuple[Missing, ...] = ()
    unmet: tuple[Unmet, ...] = ()
    # Pairs of a CUDA library that would be loaded, and a newer copy in the environment's wheels.
    outdated: tuple[tuple[str, str], ...] = ()
    # What would be there already lacks a library itself.
    is_after_failure: bool = False
    # The root is a Python module, and nothing but Python and its libraries can supply the symbols that it lacks.
    is_plain_import: bool = False
    # Python opens the root. Another library may as well be loaded when a program starts.
    is_opened_by_python: bool = False
    # The files that ask for an executable stack, in a process that started without one.
    lacking_executable_stack: tuple[Binary, ...] = ()


@dataclass(frozen=True, slots=True)
class Subject:
    """Binaries that are judged together."""

    kind: Literal["file", "folder", "package", "wheel"]
    # A path, or the name that pip knows it by.
    name: str
    version: str = ""
    # The folder whose files they are, for a package or a wheel: where it is imported from.
    site: str = ""
    requirements: tuple[str, ...] = ()
    binaries: tuple[Binary, ...] = ()
    loads: tuple[Load, ...] = ()
    # A sentence for each file that cannot be read, and for each reason why it is not for this machine, or this Python.
    damaged: tuple[str, ...] = ()
    foreign: tuple[str, ...] = ()
    for_other_python: tuple[str, ...] = ()
    # As a wheel's tags state it.
    least_glibc: str = ""
    # Only then does its name lead pip to the same package.
    is_from_index: bool = False
    # What a framework states of itself: its CUDA, or that it has none.
    cuda: str = ""
    is_cpu_only: bool = False
    # The libraries that it opens by name when it first uses the GPU, and will not find.
    unopened: tuple[Missing, ...] = ()
    # Those of which it will get an older copy than its wheel's, paired as in `Load.outdated`.
    outdated: tuple[tuple[str, str], ...] = ()
    # The file of its own that it would open for this environment, and does not have.
    lacks: str = ""

    @property
    def title(self) -> str:
        """Such as "torch 2.9.1"."""
        return f"{self.name} {self.version}".strip()


class Pin(NamedTuple):
    """What one installed package asks of another."""

    by: str
    name: str
    specifier: str
    is_met: bool


class Loss(NamedTuple):
    """The files of a package that are not as it installed them."""

    package: str
    files: tuple[str, ...]
    # The package whose files lie in their place; nothing if they are gone.
    overwritten_by: str = ""


class Environment(NamedTuple):
    """The Python environment that the subjects would be loaded in."""

    # Each distribution's version, by its normalised name.
    installed: Mapping[str, str]
    torch: Subject | None = None
    torch_has_cxx11_abi: bool | None = None
    # As `Python.sources` has them.
    sources: Mapping[str, str] = {}
    # Those on GPU packages, with the extras that are asked for.
    pins: tuple[Pin, ...] = ()
    losses: tuple[Loss, ...] = ()
