"""What gpudoctor.lock holds. Users store it, so a new field needs a default."""

from dataclasses import dataclass, field
from typing import Literal

LOCK_NAME = "gpudoctor.lock"
LOCK_SCHEMA = 1
# "nvcc" is its ptxas, and "triton" that of Triton and torch.compile.
Replaced = Literal["nvcc", "triton", "nvrtc", "nvjitlink"]


@dataclass(frozen=True, slots=True)
class Wanted:
    """What is installed by name. The solvers add the rest."""

    # The release that nvcc and the libraries are of.
    cuda: str = ""
    nvcc: bool = False
    # By their ids in the catalogue.
    libraries: tuple[str, ...] = ()
    # The major version.
    gcc: str = ""
    # Such as "cmake=3.31".
    tools: tuple[str, ...] = ()
    # The compilers that miscompile, and the release of CUDA whose own stand in for them.
    replaced: tuple[Replaced, ...] = ()
    replaced_from: str = ""


@dataclass(frozen=True, slots=True)
class Lock:
    """A toolchain that was proved. It names no path, and no source of packages."""

    schema: int
    # The processor that its packages are for.
    machine: str = ""
    cured: tuple[str, ...] = ()
    # As the settings of the same names.
    fix: bool = False
    arch: str = ""
    std: str = ""
    flags: str = ""
    requires: str = ""
    # For the host compiler's own calls on C++, and for its links.
    cxx_flags: str = ""
    # Compilers that were there already, such as "12.4.131" and "gcc 13.4.0".
    nvcc: str = ""
    host_compiler: str = ""
    # Whether the host compiler is to search the toolkit's folders too.
    search_toolkit: bool = False
    # The project's own ways to name a tool. Each value starts with {toolkit}, {cc} or {cxx}.
    make_variables: dict[str, str] = field(default_factory=dict)
    variables: dict[str, str] = field(default_factory=dict)
    install: Wanted = Wanted()
    # From a package's name to "VERSION BUILD SHA256", and for a wheel to "VERSION SHA256".
    conda: dict[str, str] = field(default_factory=dict)
    wheels: dict[str, str] = field(default_factory=dict)
    # The wheels of `install.replaced`, which lie apart since the toolkit may have the same ones in another release.
    replacements: dict[str, str] = field(default_factory=dict)

    @property
    def has_packages(self) -> bool:
        """Whether it has to be installed before it can be used."""
        return bool(self.conda or self.wheels or self.replacements)


@dataclass(frozen=True, slots=True)
class LockInUse:
    """What a lock comes to on this machine."""

    file: str
    # The toolkit that takes the place of any that a build names.
    toolkit: str = ""
    # Folders that go first in a search path, and last, by its variable.
    first: dict[str, tuple[str, ...]] = field(default_factory=dict)
    last: dict[str, tuple[str, ...]] = field(default_factory=dict)
    variables: dict[str, str] = field(default_factory=dict)
    make_variables: dict[str, str] = field(default_factory=dict)
    cxx_flags: tuple[str, ...] = ()
    # The release that nvcc's ptxas, and that Python's compilers, were replaced from.
    nvcc_cure: str = ""
    python_cure: str = ""
