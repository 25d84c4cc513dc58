"""What the probes and trials saw. Saved reports hold these records, so a new field needs a default."""

from dataclasses import dataclass, field
from typing import Literal

# "unknown" means not asked: the tool is not needed, or was probed through one that an assumption replaced.
State = Literal["ok", "absent", "failed", "timeout", "assumed", "unknown"]
BuildType = Literal["Release", "Debug"]
USABLE = ("ok", "assumed")


@dataclass(frozen=True, slots=True)
class System:
    name: str = ""
    ids: tuple[str, ...] = ()
    machine: str = ""
    glibc: str = ""
    container: bool = False
    wsl: bool = False
    conda: bool = False


@dataclass(frozen=True, slots=True)
class Selector:
    """One way of choosing a tool, and where it leads. No version means that it leads nowhere."""

    name: str
    value: str
    version: str = ""


@dataclass(frozen=True, slots=True)
class Toolkit:
    state: State = "unknown"
    detail: str = ""
    path: str = ""
    found_by: str = ""
    version: str = ""
    root: str = ""
    include: str = ""
    # Set where nvcc does not look in the folder that holds its own libraries, as with the 13.0 wheels.
    unsearched_lib: str = ""
    archs: tuple[str, ...] = ()
    standards: tuple[int, ...] = ()
    max_gcc: int | None = None
    max_clang: int | None = None
    parts: dict[str, str] = field(default_factory=dict)
    selectors: tuple[Selector, ...] = ()
    fingerprint: str = ""


@dataclass(frozen=True, slots=True)
class Host:
    state: State = "unknown"
    detail: str = ""
    path: str = ""
    found_by: str = ""
    # The same compiler's C++ driver, where `path` is its C driver.
    cxx: str = ""
    family: str = ""
    version: str = ""
    libstdcxx: str = ""
    glibc: str = ""
    include_path: tuple[str, ...] = ()
    selectors: tuple[Selector, ...] = ()
    fingerprint: str = ""

    @property
    def name(self) -> str:
        return f"{self.family} {self.version}".strip()


@dataclass(frozen=True, slots=True)
class Nvrtc:
    state: State = "unknown"
    detail: str = ""
    path: str = ""
    version: str = ""
    archs: tuple[int, ...] = ()


@dataclass(frozen=True, slots=True)
class Driver:
    state: State = "unknown"
    detail: str = ""
    path: str = ""
    version: str = ""
    cuda: str = ""
    kernel_module: str = ""
    init_error: int = 0
    nvml_error: int = 0
    # What NVML counts, whatever CUDA_VISIBLE_DEVICES hides.
    physical_gpus: int | None = None


@dataclass(frozen=True, slots=True)
class Gpu:
    index: int
    name: str
    capability: int
    free_mib: int | None = None
    total_mib: int | None = None


@dataclass(frozen=True, slots=True)
class CMake:
    state: State = "unknown"
    detail: str = ""
    path: str = ""
    version: str = ""


@dataclass(frozen=True, slots=True)
class Python:
    state: State = "unknown"
    detail: str = ""
    path: str = ""
    named: bool = False
    cupy: dict[str, str] = field(default_factory=dict)
    torch: str = ""
    torch_cuda: str = ""
    torch_archs: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Request:
    """The parts of the options and environment that the trials were built with."""

    archs: tuple[str, ...] = ()
    archs_from: str = ""
    std: int | None = None
    flags: tuple[str, ...] = ()
    cudaflags: tuple[str, ...] = ()
    nvcc_prepend: tuple[str, ...] = ()
    nvcc_append: tuple[str, ...] = ()
    cxxflags: tuple[str, ...] = ()
    # Known cures that the user gave to nvcc or to the C++ compiler. The plan gives them to both.
    cures: tuple[str, ...] = ()

    @property
    def nvcc_flags(self) -> tuple[str, ...]:
        return self.nvcc_prepend + self.cudaflags + self.flags + self.nvcc_append


@dataclass(frozen=True, slots=True)
class Outcome:
    """One trial under one build type. "built" means that it was not meant to run here, or could not."""

    trial: str
    build_type: BuildType
    status: Literal["passed", "built", "build-failed", "run-failed", "timeout"]
    output: str = ""
    on_gpu: bool = False

    @property
    def failed(self) -> bool:
        return self.status not in ("passed", "built")


@dataclass(frozen=True, slots=True)
class Attempt:
    """A remedy for one rule, and how the trials went with it."""

    rule: str
    host_flags: tuple[str, ...] = ()
    nvcc_flags: tuple[str, ...] = ()
    host: Host | None = None
    outcomes: tuple[Outcome, ...] = ()


@dataclass(frozen=True, slots=True)
class AppliedRemedy:
    """A verified remedy that --fix made part of the configuration."""

    problem: str
    attempt: Attempt


@dataclass(frozen=True, slots=True)
class Facts:
    system: System
    toolkit: Toolkit
    host: Host
    nvrtc: Nvrtc = Nvrtc()
    driver: Driver = Driver()
    gpus: tuple[Gpu, ...] = ()
    cmake: CMake = CMake()
    python: Python = field(default_factory=Python)
    environment: dict[str, str] = field(default_factory=dict)
    assumed: dict[str, str] = field(default_factory=dict)
    request: Request = Request()
    trials: tuple[Outcome, ...] = ()
    attempts: tuple[Attempt, ...] = ()
    fixes: tuple[AppliedRemedy, ...] = ()
