"""What `check` concludes, and the other commands build on. Saved reports hold these, so a new field needs a default."""

from dataclasses import dataclass, field
from typing import Literal

from gpudoctor.model.facts import BuildType, Facts
from gpudoctor.model.results import Result

Severity = Literal["error", "warning", "info"]
Status = Literal["passed", "failed", "crashed", "skipped"]
Side = Literal["host", "device"]
SEVERITIES: tuple[Severity, ...] = ("error", "warning", "info")


@dataclass(frozen=True, slots=True)
class Remedy:
    """Something that removes a fault. It is verified if the trials passed with it."""

    text: str
    verified: bool = False
    # Text to paste, such as a project rule.
    snippet: str = ""


@dataclass(frozen=True, slots=True)
class Finding:
    """A rule that fired, in words."""

    id: str
    severity: Severity
    title: str
    evidence: tuple[str, ...] = ()
    remedies: tuple[Remedy, ...] = ()
    sources: tuple[str, ...] = ()
    cause: str = ""
    subject: str = ""
    forbids_release: bool = False
    exposure: bool = False
    # The failed trials that it accounts for.
    trials: tuple[str, ...] = ()
    shown_in_rows: bool = False
    # The ids of the CUDA libraries that it is about.
    libraries: tuple[str, ...] = ()
    # A trial showed it here, and not only a version or a text.
    proved: bool = False
    # A source for its rule could not be found again.
    unconfirmed: bool = False


@dataclass(frozen=True, slots=True)
class Miscompiles:
    """The rare miscompiles that were proved on one side."""

    side: Side
    rules: tuple[str, ...]
    # Such as "ptxas 13.0.88".
    compilers: tuple[str, ...]
    # The nearest later release that was measured to have none of them, such as "CUDA 13.4"; or nothing.
    absent_from: str = ""


@dataclass(frozen=True, slots=True)
class Plan:
    """The one configuration to build with."""

    build_type: BuildType
    forced_by: tuple[str, ...]
    nvcc: str | None
    host_compiler: str | None
    archs: tuple[str, ...]
    cuda_flags: tuple[str, ...]
    cxx_flags: tuple[str, ...]
    cxx: str | None = None
    # Whether the architectures were given to gpudoctor, and so bind every build tool.
    archs_chosen: bool = False
    std: int | None = None
    device_debug: bool = False
    # The part of the flags that a build must not lose.
    host_cures: tuple[str, ...] = ()
    nvcc_cures: tuple[str, ...] = ()
    fixed: tuple[str, ...] = ()
    library_path: str | None = None
    # Folders of links to libraries that lie off the search path, each with `include`, and `lib` or `stubs`.
    library_links: tuple[str, ...] = ()
    # Those of `host_cures` that are only against rare miscompiles.
    precautions: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class CaseResult:
    """How one operator case went in one place."""

    id: str
    operator: str
    place: Literal["cpu", "gpu"]
    status: Status
    detail: str = ""
    replay: str = ""
    release_only: bool = False
    # The declared case, of which `id` is the result in one place.
    case: str = ""
    # For a Release-only failure, the side whose optimiser has to be off for it to pass.
    side: Side | None = None
    out_of_memory: bool = False
    # Its source did not compile, its reference raised, or its kernel hung.
    unfinished: bool = False
    # Why a pass proves little.
    remark: str = ""
    # The sanitizers that it was run under.
    sanitizers: tuple[str, ...] = ()
    # The GPU's index.
    device: int | None = None
    # Of the bits that a deterministic kernel left, and of those that it was given.
    digest: str = ""
    input_digest: str = ""

    @property
    def bad(self) -> bool:
        """Whether it fails the run."""
        return self.status in ("failed", "crashed")


@dataclass(frozen=True, slots=True)
class Report(Result):
    """The result of `check` and of `test`."""

    ok: bool
    facts: Facts
    plan: Plan | None
    findings: tuple[Finding, ...]
    # Rules and settings that were weighed and do not apply, and why.
    notes: tuple[str, ...] = ()
    waived: dict[str, str] = field(default_factory=dict)
    cases: tuple[CaseResult, ...] | None = None
    miscompiles: tuple[Miscompiles, ...] = ()
