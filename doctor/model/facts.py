"""What the probes and trials saw. Saved reports hold these records, so a new field needs a default."""

from dataclasses import dataclass, field, replace
from typing import Literal

from gpudoctor.model.lock import LockInUse
from gpudoctor.model.project import BuildSystem, CallCure, FailedStep, Need, Trace

# "unknown" means not asked: the tool is not needed, or was probed through one that an assumption replaced.
State = Literal["ok", "absent", "failed", "timeout", "assumed", "unknown"]
BuildType = Literal["Release", "Debug"]
# "built" means that the trial was not meant to run here, or could not.
OutcomeStatus = Literal["passed", "built", "build-failed", "run-failed", "timeout"]
# "named" is by a flag or the config. "imposed" is by what nvcc lets beat those: NVCC_APPEND_FLAGS, or a wrapper.
Origin = Literal["default", "environment", "named", "imposed"]
# What turned a kernel into machine code, where a trial tries several. "driver" is its compiler for PTX.
Route = Literal["", "nvcc", "nvrtc", "driver", "jit"]
# What changes the packages of a Python environment. With "none", another's pip has to.
Installer = Literal["pip", "uv", "none"]
USABLE = ("ok", "assumed")


@dataclass(frozen=True, slots=True)
class System:
    """The operating system."""

    name: str = ""
    ids: tuple[str, ...] = ()
    machine: str = ""
    glibc: str = ""
    container: bool = False
    wsl: bool = False
    conda: bool = False
    # The distribution's own number, such as 24.04.
    release: str = ""
    hostname: str = ""
    # The folder for compilers' temporary files, if it has next to no room.
    full_temporary_folder: str = ""


@dataclass(frozen=True, slots=True)
class Selector:
    """One way of choosing a tool, and where it leads. No version means that it leads nowhere."""

    # A variable's name, or words for another way.
    name: str
    value: str
    version: str = ""
    origin: Origin = "environment"


@dataclass(frozen=True, slots=True)
class Toolkit:
    """nvcc, and the toolkit around it."""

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
    library_path: tuple[str, ...] = ()
    # What put it there, and so what can add to it. "nvidia" is NVIDIA's own packages or installer.
    installer: Literal["nvidia", "distribution", "conda", "pip"] = "nvidia"


@dataclass(frozen=True, slots=True)
class Host:
    """The host compiler."""

    state: State = "unknown"
    detail: str = ""
    path: str = ""
    # For people; logic goes by `origin`.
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
    origin: Origin = "default"
    library_path: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        """Such as "gcc 12.2.0"."""
        return f"{self.family} {self.version}".strip()

    def is_chosen_by(self, variable: str) -> bool:
        """Whether the variable, such as CXX, leads to this same compiler."""
        return any(selector.name == variable and selector.version == self.name for selector in self.selectors)


@dataclass(frozen=True, slots=True)
class Nvrtc:
    """The NVRTC that the Python environment would load."""

    state: State = "unknown"
    detail: str = ""
    path: str = ""
    version: str = ""
    archs: tuple[int, ...] = ()
    # It lies in a wheel, where the loader does not look by itself.
    only_in_wheel: bool = False


@dataclass(frozen=True, slots=True)
class Library:
    """One of the catalogue's libraries, with its headers."""

    version: str = ""
    include: str = ""
    file: str = ""
    # The names that -l finds beside it. A wheel has none.
    linkable: tuple[str, ...] = ()
    # Whether nvcc finds both the header and the library by itself.
    on_path: bool = True
    # Whether a program builds through a folder of links to it; None if that was not tried.
    verified: bool | None = None
    # That folder, once --fix has made it part of the plan.
    links: str = ""


@dataclass(frozen=True, slots=True)
class Driver:
    """The driver's library and kernel module."""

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
    """A GPU that CUDA sees."""

    index: int
    name: str
    capability: int
    free_mib: int | None = None
    total_mib: int | None = None
    # In exclusive-process mode, it takes one context at a time.
    exclusive: bool = False
    uuid: str = ""
    # Uncorrected ones, since the driver was loaded. This and the rest are None where NVML does not say.
    ecc_errors: int | None = None
    remap_pending: bool | None = None
    hardware_slowdown: bool | None = None
    remap_failed: bool | None = None
    # A GPU before Ampere remaps no rows, and retires pages instead.
    retired_pages: int | None = None
    retirement_pending: bool | None = None

    @property
    def label(self) -> str:
        """Its index, with the UUID that tells it from the others in any job."""
        return f"GPU {self.index} ({self.uuid})" if self.uuid else f"GPU {self.index}"


@dataclass(frozen=True, slots=True)
class CMake:
    """The CMake on PATH."""

    state: State = "unknown"
    detail: str = ""
    path: str = ""
    version: str = ""


@dataclass(frozen=True, slots=True)
class Python:
    """A Python environment and its CUDA packages."""

    state: State = "unknown"
    detail: str = ""
    path: str = ""
    named: bool = False
    cupy: dict[str, str] = field(default_factory=dict)
    torch: str = ""
    torch_cuda: str = ""
    torch_archs: tuple[str, ...] = ()
    torch_folder: str = ""
    # The C++ standard and the toolkit that torch would build an extension with.
    torch_std: int | None = None
    torch_cuda_home: str = ""
    torch_home_has_headers: bool = True
    site_packages: tuple[str, ...] = ()
    # For each package that no index supplied, the arguments with which pip installs it again, if those are known.
    sources: dict[str, str] = field(default_factory=dict)
    # It was not named, but is the one that the user has activated.
    active: bool = False
    prefix: str = ""
    installer: Installer = "pip"


@dataclass(frozen=True, slots=True)
class JitCompiler:
    """A compiler that Python's frameworks run while a program does."""

    kind: Literal["ptxas", "NVRTC", "nvJitLink"]
    path: str
    version: str
    used_by: tuple[str, ...]
    # The compute capabilities that it can build for; none if they are not known.
    archs: tuple[int, ...] = ()
    # The report fills these in: the ids of its known bugs, and whether they were tried or go by its version.
    miscompiles: tuple[str, ...] = ()
    tried: bool = False

    @property
    def name(self) -> str:
        """Such as "ptxas 12.8.93 (Triton)"."""
        return f"{self.kind} {self.version} ({', '.join(self.used_by)})"

    def has_built(self, outcome: "Outcome") -> bool:
        """Whether that trial ran its machine code."""
        return outcome.through == "nvrtc" if self.kind == "NVRTC" else outcome.compiler == self.path


@dataclass(frozen=True, slots=True)
class Request:
    """The parts of the options and environment that the trials were built with."""

    archs: tuple[str, ...] = ()
    # For people; logic goes by `archs_chosen`.
    archs_from: str = ""
    std: int | None = None
    flags: tuple[str, ...] = ()
    cudaflags: tuple[str, ...] = ()
    nvcc_prepend: tuple[str, ...] = ()
    nvcc_append: tuple[str, ...] = ()
    cxxflags: tuple[str, ...] = ()
    # Known cures that the user gave to nvcc or to the C++ compiler. The plan gives them to both.
    cures: tuple[str, ...] = ()
    # Whether they were given to gpudoctor. A variable is meant only for the build tools that read it.
    archs_chosen: bool = False
    gnu_dialect: bool = False
    # What follows the compiler's name in CUDACXX, CXX and CC.
    nvcc_arguments: tuple[str, ...] = ()
    cxx_arguments: tuple[str, ...] = ()
    cc_arguments: tuple[str, ...] = ()
    # The text of each response or options file that the flags name.
    response_files: dict[str, str] = field(default_factory=dict)
    # A sentence for each setting that another one beats.
    overridden: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Outcome:
    """One trial, under one build type, on one device."""

    trial: str
    build_type: BuildType
    status: OutcomeStatus
    output: str = ""
    on_gpu: bool = False
    # The GPU's index.
    device: int | None = None
    # A signal or the time limit ended the compiler or the program.
    crashed: bool = False
    through: Route = ""
    # For "jit", that compiler's path.
    compiler: str = ""

    @property
    def failed(self) -> bool:
        """Whether a finding has to account for it."""
        return self.status not in ("passed", "built")


@dataclass(frozen=True, slots=True)
class Attempt:
    """A remedy for one rule, and how the trials went with it."""

    rule: str
    host_flags: tuple[str, ...] = ()
    nvcc_flags: tuple[str, ...] = ()
    host: Host | None = None
    outcomes: tuple[Outcome, ...] = ()
    # It cures a rare miscompile, so code that escapes it is no fault.
    is_precaution: bool = False


@dataclass(frozen=True, slots=True)
class AppliedRemedy:
    """A verified attempt that --fix made part of the configuration."""

    problem: str
    attempt: Attempt


@dataclass(frozen=True, slots=True)
class Sample:
    """How many there are of something, and the first few."""

    count: int = 0
    first: tuple[str, ...] = ()

    def plus(self, item: str) -> "Sample":
        """The sample with one more."""
        return Sample(self.count + 1, (*self.first, item)[:3])

    @property
    def lines(self) -> tuple[str, ...]:
        """The first few, and how many more there are."""
        more = self.count - len(self.first)
        return (*self.first, f"and {more} more") if more else self.first


@dataclass(frozen=True, slots=True)
class Coverage:
    """How many of a build's CUDA files have code for one kind of GPU, and which have none."""

    gpu: int
    covering: int = 0
    missing: Sample = Sample()


@dataclass(frozen=True, slots=True)
class FailedCall:
    """A compiler call that failed: its source or output, its errors, and what the plan had changed in it."""

    file: str
    errors: str
    added: tuple[str, ...] = ()
    removed: tuple[str, ...] = ()
    cure: CallCure | None = None


@dataclass(frozen=True, slots=True)
class WatchedBuild:
    """What `run` saw of a build."""

    # Why nothing could be seen.
    unwatched: str = ""
    compiles: int = 0
    links: int = 0
    # Calls that only find something out.
    probes: int = 0
    changed: int = 0
    # Each option, and in how many calls.
    added: dict[str, int] = field(default_factory=dict)
    removed: dict[str, int] = field(default_factory=dict)
    # The flags without which the code may be wrong.
    must_hold: tuple[str, ...] = ()
    device_debug: Sample = Sample()
    old_objects: Sample = Sample()
    escaped: Sample = Sample()
    coverage: tuple[Coverage, ...] = ()
    failures: tuple[FailedCall, ...] = ()
    # Compilers besides the plan's.
    checked: tuple[str, ...] = ()
    unchecked: tuple[str, ...] = ()
    torch_compiles: int = 0
    blind_torch_archs: str = ""
    # A CMake folder that is configured for Debug under a Release plan.
    debug_folder: str = ""
    # The compiles of host code that were optimised, and those that chose neither a level nor -g.
    optimised: int = 0
    without_level: int = 0
    # Build tools of which it is not known what they found up to date.
    unexamined: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Configuration:
    """A set of compilers and flags that a project uses, and how the trials went under it."""

    toolkit: Toolkit
    host: Host
    request: Request
    trials: tuple[Outcome, ...] = ()
    # One of the sources that are compiled like this.
    example: str = ""
    # True if a trial does not build, and a source of the project does.
    own_source_compiles: bool = False

    def in_place_of(self, facts: "Facts") -> "Facts":
        """The machine with these compilers and flags, and with nothing that is judged once for all of them."""
        fixes = facts.fixes if self.host.name == facts.host.name else ()
        tools = Facts(facts.system, replace(self.toolkit, selectors=()), replace(self.host, selectors=()))
        machine = {"driver": facts.driver, "gpus": facts.gpus, "assumed": facts.assumed}
        return replace(tools, request=self.request, trials=self.trials, fixes=fixes, **machine)  # type: ignore[arg-type]


@dataclass(frozen=True, slots=True)
class ProjectBuild:
    """What `check PATH` saw of a project's build."""

    path: str
    system: BuildSystem
    sources: int = 0
    cuda_sources: int = 0
    links: int = 0
    # How many compiles it took to settle the suspicions.
    compiled: int = 0
    # What could not be examined.
    gaps: Sample = Sample()
    needs: tuple[Need, ...] = ()
    failures: tuple[FailedStep, ...] = ()
    # All that any file is built for, and the files that ask for `native`.
    archs: tuple[str, ...] = ()
    native: Sample = Sample()
    coverage: tuple[Coverage, ...] = ()
    configurations: tuple[Configuration, ...] = ()
    # Whether every source of the build is compiled under one of those.
    is_wholly_tried: bool = False
    traces: tuple[Trace, ...] = ()
    # The ids of the CUDA libraries that it includes or links, whether or not they are here.
    libraries: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Facts:
    """All that a verdict rests on."""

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
    request: Request = field(default_factory=Request)
    trials: tuple[Outcome, ...] = ()
    attempts: tuple[Attempt, ...] = ()
    fixes: tuple[AppliedRemedy, ...] = ()
    build: WatchedBuild | None = None
    # By their ids in the catalogue. None if they were not looked for.
    libraries: dict[str, Library] | None = None
    project: ProjectBuild | None = None
    # The package index's version of each package that a remedy may name, or "" if it lacks it.
    packages: dict[str, str] = field(default_factory=dict)
    # What was being done when --deadline ended the run.
    cut_short: str = ""
    lock: LockInUse | None = None
    jit_compilers: tuple[JitCompiler, ...] = ()

    @property
    def linked_libraries(self) -> tuple[str, ...]:
        """The folders of links that --fix has made."""
        return tuple(library.links for library in (self.libraries or {}).values() if library.links)

    @property
    def is_host_chosen(self) -> bool:
        """Whether the user named the host compiler to gpudoctor, or --fix chose it."""
        return self.host.origin == "named" or any(fix.attempt.host for fix in self.fixes)

    @property
    def coverage(self) -> tuple[Coverage, ...] | None:
        """Which of a real build's files have code for each GPU; None if no real build is known."""
        real = self.build or self.project
        return real.coverage if real else None

    def can_try(self, *, uses_nvcc: bool) -> bool:
        """Whether a trial would be built by the very tools that are being judged."""
        if uses_nvcc and (self.toolkit.state != "ok" or "glibc" in self.assumed):
            return False
        return self.host.state == "ok"

    @property
    def can_launch(self) -> bool:
        """Whether a kernel would run on the very GPUs that are being judged."""
        return bool(self.gpus) and self.driver.state == "ok" and "gpu" not in self.assumed
