"""What `inspect` concludes."""

from dataclasses import dataclass, field

from gpudoctor.model.report import Finding, FrameworkRun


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
    # The places that hold nothing to read. Each one fails the inspection.
    empty: tuple[str, ...] = ()
    frameworks: tuple[FrameworkRun, ...] = ()
    # The environment that was read, if `repair` may change it.
    python: str = ""
