"""The settings of one run. Each is declared here once; its flag and its config key are made from that."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Literal, NamedTuple

from gpudoctor.model.errors import UsageError
from gpudoctor.model.facts import BuildType, Origin
from gpudoctor.model.lock import LockInUse

BuildChoice = Literal["auto", "release", "debug"]
Policy = Literal["evidence", "conservative"]
FailOn = Literal["error", "warning"]
Group = Literal["Toolchain", "Policy"]
# How a value is read. A "tool" is text that may be a path, and the values of a "list" or of "flags" add up.
Kind = Literal["tool", "text", "list", "flags", "choice", "switch", "number"]
DEFAULT_TIMEOUT = 120.0


@dataclass(frozen=True, slots=True)
class SourcedValue:
    """A setting's text, with where it came from."""

    value: str
    # For people, such as "--arch" or "CUDAARCHS"; logic goes by `origin`.
    source: str
    origin: Origin = "named"
    in_config: bool = False


class Setting(NamedTuple):
    """How a field of `Options` is offered to users."""

    kind: Kind
    metavar: str
    help: str
    group: Group


def _setting(default: Any, kind: Kind, metavar: str, text: str, group: Group) -> Any:
    return field(default=default, metadata={"setting": Setting(kind, metavar, text, group)})


@dataclass(frozen=True, slots=True)
class Options:
    """The flags and the project's config, merged."""

    nvcc: SourcedValue | None = _setting(None, "tool", "PATH", "The nvcc to examine.", "Toolchain")
    host_compiler: SourcedValue | None = _setting(None, "tool", "PATH", "The gcc or clang to use.", "Toolchain")
    arch: SourcedValue | None = _setting(None, "list", "LIST", "Such as 86, 8.6+PTX, 90a or native.", "Toolchain")
    std: SourcedValue | None = _setting(None, "text", "N", "The C++ standard.", "Toolchain")
    flags: SourcedValue | None = _setting(None, "flags", "TEXT", "The build's own nvcc flags.", "Toolchain")
    timeout: float = _setting(DEFAULT_TIMEOUT, "number", "SECONDS", "Per tool call (120).", "Toolchain")
    no_cache: bool = _setting(False, "switch", "", "Build everything anew.", "Toolchain")
    python: SourcedValue | None = _setting(None, "tool", "PATH", "Another Python environment to examine.", "Policy")
    requires: SourcedValue | None = _setting(None, "list", "LIBRARY", "Such as cublas, or 'nccl>=2.20'.", "Policy")
    build_type: BuildChoice = _setting("auto", "choice", "", "auto is Release, unless a rule forbids it", "Policy")
    policy: Policy = _setting("evidence", "choice", "", "Where known-bad rules apply", "Policy")
    fix: bool = _setting(False, "switch", "", "Apply verified fixes to the plan.", "Policy")
    fail_on: FailOn = _setting("error", "choice", "", "The mildest finding that exits 1", "Policy")
    require_gpu: bool = _setting(False, "switch", "", "Fail if no GPU is usable.", "Policy")

    cpu_only: bool = False
    expect_gpus: int = 0
    fail_on_chosen: bool = False
    fix_chosen: bool = False
    lock: LockInUse | None = None
    # No setting, so that a project's own config cannot lift its confinement.
    unconfined: bool = False
    # Whether operator tests are about to use any GPU that is visible.
    runs_operators: bool = False
    # Whether the build will run under the plan, which then chooses its tools; and whether its project is at hand.
    applies_plan: bool = False
    has_project: bool = False
    # Rule id to the reason for ignoring it.
    waivers: Mapping[str, str] = field(default_factory=dict)
    enforce: tuple[str, ...] = ()
    assume: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not (math.isfinite(self.timeout) and self.timeout > 0):
            raise UsageError(f"the timeout must be a positive number of seconds, not {self.timeout}")
        if self.cpu_only and self.require_gpu:
            raise UsageError("--cpu-only builds no GPU code, so it cannot be combined with --require-gpu")
        if self.expect_gpus < 0:
            raise UsageError("--expect-gpus must not be negative")
        if self.cpu_only and self.expect_gpus:
            raise UsageError("--cpu-only looks for no GPU, so it cannot be combined with --expect-gpus")

    @property
    def preferred_build_type(self) -> BuildType:
        """The build type if no rule forbids Release."""
        return "Debug" if self.build_type == "debug" else "Release"


SETTINGS: dict[str, Setting] = {each.name: each.metadata["setting"] for each in fields(Options) if each.metadata}
SETTING_TYPES: dict[str, Any] = {each.name: each.type for each in fields(Options) if each.metadata}
