"""Building and running variants: remembered, counted, and side by side."""

import threading
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from gpudoctor.model.facts import Facts
from gpudoctor.system.process import Result, cores
from gpudoctor.system.workspace import Workspace
from gpudoctor.workflows.bisect.subjects import Subject
from gpudoctor.workflows.bisect.variant import UserFlags, Variant

_QUICK_SECONDS = 0.5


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


class VariantRunner:
    """Builds and runs variants of one subject."""

    def __init__(self, subject: Subject, user: UserFlags, facts: Facts, workspace: Workspace) -> None:
        self.subject, self.user, self.facts, self.workspace = subject, user, facts, workspace
        self.builds = 0
        self.run_limit = workspace.timeout
        self._passed: dict[Variant, bool] = {}
        self._lock = threading.Lock()

    def trace(self, variant: Variant, *, repeat: bool = False, prefix: Sequence[str] = (), slowdown: int = 1) -> Trace:
        """Build a variant and run it: once, or with `repeat` often enough to show flakiness."""
        self.workspace.progress(f"Build {self.builds + 1}: {variant}")
        runs: list[Result] = []
        with self.subject.prepared(variant, self.user, variant.facts or self.facts) as (build, launch):
            while build.ok and len(runs) < (self._repeats(runs) if repeat else 1):
                runs.append(launch(self.run_limit * slowdown, prefix))
        trace = Trace(build, runs)
        with self._lock:
            self.builds += len(runs) if self.subject.builds_when_run else 1
            if not prefix:
                self._passed[variant] = trace.passed
        return trace

    def passes(self, variant: Variant) -> bool:
        """Whether a variant passes. None is built twice."""
        return self._passed[variant] if variant in self._passed else self.trace(variant).passed

    def pass_each(self, variants: Iterable[Variant]) -> list[bool]:
        """`passes` for several variants, side by side."""
        with self.pool() as pool:
            return list(pool.map(self.passes, variants))

    def pool(self) -> ThreadPoolExecutor:
        """Threads for builds that can go side by side."""
        # A user's build is often parallel itself.
        return ThreadPoolExecutor(min(cores(), 2 if self.subject.builds_when_run else 8))

    def _repeats(self, runs: Sequence[Result]) -> int:
        if any(run.ended == "timeout" for run in runs):
            return 2
        quick = not self.subject.builds_when_run and all(run.seconds < _QUICK_SECONDS for run in runs)
        return 10 if quick else 3
