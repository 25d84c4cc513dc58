"""Building operators into shared libraries under a plan, side by side."""

from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from gpudoctor.checks import FOLDER
from gpudoctor.compile.build import Built, build_with_host, build_with_nvcc
from gpudoctor.model.facts import Facts
from gpudoctor.model.report import Plan
from gpudoctor.plan.configure import host_side_of_nvcc
from gpudoctor.system.process import cores
from gpudoctor.system.workspace import Workspace
from gpudoctor.toolchain.call import CompilerCall

_INCLUDE = f"-I{FOLDER / 'include'}"


class Libraries:
    """The builds of one run, each made once for a plan."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._pool = ThreadPoolExecutor(min(cores(), 24))
        self._builds: dict[tuple[Path, Plan], Future[Built]] = {}

    def start(self, sources: Iterable[Path], plan: Plan, facts: Facts) -> dict[Path, Future[Built]]:
        """Start the builds that are not yet under way, and drop those that wait for another plan."""
        plan = replace(plan, forced_by=(), fixed=())
        self._builds = {key: build for key, build in self._builds.items() if key[1] == plan or not build.cancel()}
        # The longest first, so that no core is left alone with it at the end.
        ordered = sorted(set(sources), key=lambda source: -source.stat().st_size)
        for source in ordered:
            if (source, plan) not in self._builds:
                self._builds[source, plan] = self._pool.submit(self._build, source, plan, facts)
        return {source: self._builds[source, plan] for source in ordered}

    def close(self) -> None:
        """Drop the builds that have not started, and wait for the others."""
        self._pool.shutdown(cancel_futures=True)

    def _build(self, source: Path, plan: Plan, facts: Facts) -> Built:
        if plan.nvcc:
            return build_with_nvcc(source, "library", plan, facts, self._workspace, [_INCLUDE])
        host_flags = CompilerCall.of_flags("gcc", plan.cxx_flags).ending_with(host_side_of_nvcc(plan, facts)).flags
        return build_with_host(source, "library", (*host_flags, _INCLUDE), plan, facts, self._workspace)
