"""What is bisected: something that can be built in many ways, and run."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import NamedTuple, Protocol

from gpudoctor.commands.bisect.variant import UserFlags, Variant
from gpudoctor.model.facts import Facts, Request
from gpudoctor.model.report import Plan
from gpudoctor.plan.configure import configure
from gpudoctor.system.process import Result
from gpudoctor.system.workspace import Workspace

SANITIZER_OPTIONS = {"ASAN_OPTIONS": "detect_leaks=0:protect_shadow_gap=0", "UBSAN_OPTIONS": "halt_on_error=1"}
# Runs the program once, within a time limit and behind a prefix such as compute-sanitizer.
# Gives how the build went, and how the run did, if there was one.
RunOnce = Callable[[float, Sequence[str]], tuple[Result, Result | None]]


class Trace(NamedTuple):
    """One build of a variant, and its runs."""

    build: Result
    runs: list[Result]

    @property
    def passed(self) -> bool:
        """Whether it ran, and was right each time."""
        return bool(self.runs) and all(run.ok for run in self.runs)

    @property
    def flaky(self) -> bool:
        """Whether some runs passed and some failed."""
        return len({run.ok for run in self.runs}) > 1

    @property
    def output(self) -> str:
        """All that the build and the runs printed."""
        return "\n".join(result.output for result in (self.build, *self.runs))

    @property
    def failure(self) -> Result:
        """The first run that failed, or else the build."""
        return next((run for run in self.runs if not run.ok), self.build)


class Subject(Protocol):
    """Source files, or a command. For a command, all but the first three are known once it has run."""

    # Where the user's own code runs.
    for_user: Workspace
    has_device_code: bool
    # Whether each run is also a build.
    builds_when_run: bool
    sources: list[str]
    own_level: str
    has_own_fast_math: bool

    def prepared(self, variant: Variant, user: UserFlags, facts: Facts) -> AbstractContextManager[RunOnce]:
        """A way to run a variant."""

    def shown_as(self, source: str) -> str:
        """The name by which the user knows one of `sources`."""


def plan_without_flags(facts: Facts) -> Plan:
    """The plan's compilers, architectures and standard. The user's flags are the variant's to give."""
    request = facts.request
    bare = Request(request.archs, request.archs_from, request.std, archs_chosen=request.archs_chosen)
    return replace(configure(replace(facts, request=bare), "Release"), build_type_chosen=True)
