"""What `check` concludes, and the other commands build on. Saved reports hold these, so a new field needs a default."""

import shlex
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from gpudoctor.model.facts import BuildType, Facts, JitCompiler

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
    # Argument lists to run in this order, with no shell. The text shows them too. An alternative is another remedy.
    commands: tuple[tuple[str, ...], ...] = ()

    @classmethod
    def of(cls, advice: "str | Remedy") -> "Remedy":
        """Plain words are a remedy with no commands."""
        return cls(advice) if isinstance(advice, str) else advice

    @classmethod
    def running(cls, words: str, *commands: Sequence[str], then: str = "") -> "Remedy":
        """The words, the commands as a shell takes them, and what is left to say."""
        return cls(f"{words}: {_shown(commands)}{then}", commands=tuple(map(tuple, commands)))

    def with_commands(self, commands: Sequence[Sequence[str]]) -> "Remedy":
        """The same advice, carried out by other commands."""
        text = self.text.replace(_shown(self.commands), _shown(commands)) if self.commands else self.text
        return replace(self, text=text, commands=tuple(map(tuple, commands)))


def _shown(commands: Sequence[Sequence[str]]) -> str:
    return f"`{' && '.join(map(shlex.join, commands))}`"


@dataclass(frozen=True, slots=True)
class Location:
    """A line of a project's file, or of a log."""

    file: str
    line: int
    # The one that is set there.
    variable: str | None = None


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
    # `repair` knows a way to cure it.
    repairable: bool = False
    # The Python package that it is about.
    package: str = ""
    location: Location | None = None


def failing(findings: Iterable[Finding], fail_on: Severity) -> list[Finding]:
    """Those that make a command exit with 1."""
    return [finding for finding in findings if finding.severity in ("error", fail_on)]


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
    # Whether the build type was asked for. If not, Release only permits a build to optimise.
    build_type_chosen: bool = False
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

    @property
    def sets_level(self) -> bool:
        """Whether a user's build gets the plan's build type, or keeps its own."""
        return self.build_type == "Debug" or self.build_type_chosen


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
class FrameworkRun:
    """How a Python framework did at a small job. One that was only imported is "skipped"."""

    name: str
    status: Literal["passed", "failed", "skipped"]
    detail: str


@dataclass(frozen=True, slots=True)
class Report:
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
    jit_compilers: tuple[JitCompiler, ...] = ()


ChangeKind = Literal["cause", "finding", "plan", "case", "other"]


@dataclass(frozen=True, slots=True)
class Change:
    """One key on which two reports differ. None means that the report lacks it."""

    kind: ChangeKind
    key: str
    a: str | None
    b: str | None
