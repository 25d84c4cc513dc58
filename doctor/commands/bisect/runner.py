"""Building and running variants: remembered, counted, and side by side."""

import threading
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor

from gpudoctor.commands.bisect.subject import Subject, Trace
from gpudoctor.commands.bisect.variant import UserFlags, Variant
from gpudoctor.model.facts import Facts
from gpudoctor.system.process import Result, cores
from gpudoctor.system.workspace import Workspace

_QUICK_SECONDS = 0.5


class VariantRunner:
    """Builds and runs variants of one subject."""

    def __init__(self, subject: Subject, user: UserFlags, facts: Facts, workspace: Workspace) -> None:
        self.subject, self.user, self.facts, self.workspace = subject, user, facts, workspace
        self.builds = 0
        # Those that went into finding the files.
        self.narrowing_builds = 0
        self.run_limit = workspace.timeout
        self._traces: dict[Variant, Trace] = {}
        self._lock = threading.Lock()

    def trace(self, variant: Variant, *, repeat: bool = False, prefix: Sequence[str] = (), slowdown: int = 1) -> Trace:
        """Build a variant and run it: once, or with `repeat` often enough to show flakiness."""
        self.workspace.progress(f"Build {self.builds + 1}: {variant}")
        runs: list[Result] = []
        with self.subject.prepared(variant, self.user, variant.facts or self.facts) as attempt:
            while not runs or len(runs) < (self._repeats(runs) if repeat else 1):
                build, run = attempt(self.run_limit * slowdown, prefix)
                if run is None:
                    runs = []
                    break
                runs.append(run)
        trace = Trace(build, runs)
        with self._lock:
            self.builds += 1
            if not prefix:
                self._traces[variant] = trace
        return trace

    def outcome(self, variant: Variant) -> Trace:
        """How a variant goes. None is built twice."""
        return self._traces.get(variant) or self.trace(variant)

    def passes(self, variant: Variant) -> bool:
        """Whether a variant builds, and is right."""
        return self.outcome(variant).passed

    def outcomes(self, variants: Iterable[Variant]) -> list[Trace]:
        """`outcome` for several variants, side by side."""
        with self.pool() as pool:
            return list(pool.map(self.outcome, variants))

    def pool(self) -> ThreadPoolExecutor:
        """Threads for builds that can go side by side."""
        # A command has one tree to build in, and is often parallel itself.
        return ThreadPoolExecutor(1 if self.subject.builds_when_run else min(cores(), 8))

    def _repeats(self, runs: Sequence[Result]) -> int:
        if any(run.ended == "timeout" for run in runs):
            return 2
        quick = not self.subject.builds_when_run and all(run.seconds < _QUICK_SECONDS for run in runs)
        return 10 if quick else 3
