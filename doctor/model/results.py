"""What the commands conclude. Saved reports hold these records, so a new field needs a default."""

import shlex
from dataclasses import dataclass, field
from typing import Literal

from gpudoctor.model.facts import BuildType, Facts, WatchedBuild

Severity = Literal["error", "warning", "info"]
Status = Literal["passed", "failed", "crashed", "skipped"]
ChangeKind = Literal["cause", "finding", "plan", "case", "other"]
Verdict = Literal["compiler-bug", "undefined-behaviour", "flag-semantics", "unknown"]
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


@dataclass(frozen=True, slots=True)
class BuildReport:
    """The result of `run`."""

    # The command's exit code, or minus its signal; None if it was not started.
    command_exit: int | None
    build: WatchedBuild | None = None
    findings: tuple[Finding, ...] = ()
    refusals: tuple[str, ...] = ()

    @property
    def exit_code(self) -> int:
        """The command's, unless it was refused something, or succeeded with code that escaped the plan."""
        escaped = any(finding.id == "plan-escaped" and finding.severity == "error" for finding in self.findings)
        if self.command_exit is None or (self.refusals and self.command_exit >= 0):
            return 1
        return 1 if escaped and self.command_exit == 0 else self.command_exit


@dataclass(frozen=True, slots=True)
class Listing:
    """The cases that `test` would run; each is reported as skipped."""

    cases: tuple[CaseResult, ...]


@dataclass(frozen=True, slots=True)
class LogError:
    """An error whose cause is not known, with the command that could tell, and what it tells."""

    line: int
    lines: tuple[str, ...]
    command: str
    tells: str


@dataclass(frozen=True, slots=True)
class Explanation:
    """The faults in a log, the root cause first."""

    findings: tuple[Finding, ...]
    # Only if no finding is an error.
    first_error: LogError | None = None
    is_empty: bool = False
    is_from_windows: bool = False
    notes: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Artifact:
    """A file, and the architectures that it has code for."""

    path: str
    machine_code: tuple[str, ...]
    ptx: tuple[str, ...]
    # How many pieces there are for each target, such as "sm_90" and "compute_90".
    images: dict[str, int] = field(default_factory=dict)
    # Some of its GPU code has a layout that is not known.
    partly_unknown: bool = False


@dataclass(frozen=True, slots=True)
class Inspection:
    """The result of `inspect`."""

    ok: bool
    artifacts: tuple[Artifact, ...]
    findings: tuple[Finding, ...]
    # What was read, and the machine that it was judged for, in words.
    examined: tuple[str, ...] = ()
    machine: str = ""
    # What could not be judged.
    notes: tuple[str, ...] = ()
    waived: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Change:
    """One key on which two reports differ. None means that the report lacks it."""

    kind: ChangeKind
    key: str
    a: str | None
    b: str | None


@dataclass(frozen=True, slots=True)
class Difference:
    """The result of `diff`."""

    a: str
    b: str
    differences: tuple[Change, ...]


@dataclass(frozen=True, slots=True)
class NodeGroup:
    """Nodes whose reports agree."""

    nodes: tuple[str, ...]
    ok: bool
    # Causes first. `a` is the majority's or the baseline's, or None if there is neither; `b` is these nodes'.
    differences: tuple[Change, ...]
    # Errors and warnings.
    findings: tuple[Finding, ...]
    # The first few on the first of its nodes.
    failed_cases: tuple[CaseResult, ...] = ()


@dataclass(frozen=True, slots=True)
class Fleet:
    """The result of `fleet`. The nodes that set the standard are the first group."""

    ok: bool
    groups: tuple[NodeGroup, ...]
    odd: tuple[str, ...]
    # For each node, a reason, a colon and the details.
    unanswered: dict[str, str]
    failed: tuple[str, ...]
    # Those that need an administrator.
    bad: tuple[str, ...]
    standard: Literal["majority", "baseline", "none"]
    # What the standard has; with none, what all nodes share.
    expected: dict[str, str]
    notes: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Diagnosis:
    """The result of `bisect`."""

    outcome: Literal["reproduced", "flaky", "debug-fails", "release-passes", "flags-ignored"]
    summary: str
    builds: int
    side: Side | None = None
    level: str | None = None
    cure: tuple[str, ...] = ()
    # Flags of the user's that must go, where no added flag undoes them.
    remove: tuple[str, ...] = ()
    verdict: Verdict = "unknown"
    evidence: tuple[str, ...] = ()
    rule: str = ""
    # The fewest sources that need the cure; none if the failure follows no source's flags alone.
    files: tuple[str, ...] = ()
    known_rule: str | None = None

    @property
    def cure_in_words(self) -> str:
        """Such as "add -fwrapv", or nothing if no flag helps."""
        steps = {"add": self.cure, "remove": self.remove}
        return " and ".join(f"{verb} {shlex.join(flags)}" for verb, flags in steps.items() if flags)


@dataclass(frozen=True, slots=True)
class Mismatch:
    """A bug that `fuzz` found: the smallest of the programs that show it."""

    side: Side
    expression: str
    rule: str | None
    # The stand-alone program's path, and what it printed.
    reproducer: str
    seen: str
    operations: int
    # How many of the wrong programs shrank to this one or its kin.
    programs: int
    # -Xptxas -O0 alone cures it.
    in_ptxas: bool = False


@dataclass(frozen=True, slots=True)
class FuzzedSide:
    """One compiler, and how many programs it was given and got wrong."""

    side: Side
    compiler: str
    programs: int
    wrong: int


@dataclass(frozen=True, slots=True)
class Fuzzing:
    """The result of `fuzz`."""

    ok: bool
    programs: int = 0
    mismatches: tuple[Mismatch, ...] = ()
    seed: int = 0
    # Of the search, without the shrinking.
    seconds: float = 0.0
    sides: tuple[FuzzedSide, ...] = ()
    # Why it could not start.
    findings: tuple[Finding, ...] = ()
    notes: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class RulePage:
    """One rule, as the manual shows it."""

    id: str
    severity: Severity
    subject: str
    title: str
    cause: str
    fires: tuple[str, ...]
    remedies: tuple[str, ...]
    sources: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Reference:
    """The result of `rules`."""

    rules: tuple[RulePage, ...]
    detailed: bool


Result = (
    Report | BuildReport | Listing | Explanation | Inspection | Difference | Fleet | Diagnosis | Fuzzing | Reference
)
