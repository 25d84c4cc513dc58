"""Counting what a build's calls did, in memory that does not grow with their number."""

from collections import Counter
from collections.abc import Callable

from gpudoctor.commands.run.failures import Failure
from gpudoctor.intercept.calls import SeenCall
from gpudoctor.model.facts import Coverage, Facts, Sample, WatchedBuild
from gpudoctor.plan.edits import Edits
from gpudoctor.toolchain.archs import dotted
from gpudoctor.toolchain.call import CompilerCall
from gpudoctor.toolchain.targets import built_by, with_file

_MOST_KINDS_OF_CHANGE = 50
_MOST_FAILURES = 3


class Tally:
    """Becomes the `WatchedBuild` that the rules judge."""

    def __init__(self, facts: Facts, warn: Callable[[str], None]) -> None:
        self._facts, self._warn = facts, warn
        self._counts: Counter[str] = Counter()
        self._added: Counter[str] = Counter()
        self._removed: Counter[str] = Counter()
        self._device_debug = self._escaped = Sample()
        self._coverage = {gpu.capability: Coverage(gpu.capability) for gpu in facts.gpus}
        self._failures: list[Failure] = []
        self._failed_probe: Failure | None = None

    def count(self, seen: SeenCall, own: CompilerCall, edited: CompilerCall, edits: Edits) -> None:
        """Note a call as it starts. `own` is the call as the project made it."""
        stage = edited.stage
        if stage in ("query", "preprocess") or seen.is_probe:
            self._counts["probes"] += 1
            return
        sources = seen.sources
        self._failed_probe = None
        self._counts["compiles" if sources else "links"] += 1
        if own.options != edited.options:
            self._counts["changed"] += 1
            self._count_changes(own, edited)
        if sources and edited.optimises:
            self._counts["optimised"] += 1
        elif sources and not (edits.debug or edited.level or edited.has("-g") or edited.family == "nvcc"):
            self._counts["without_level"] += 1
        if edited.makes_device_code(sources):
            self._examine_device_code(edited, sources[0] if sources else "", edits)

    def failed(self, seen: SeenCall, failure: Failure) -> None:
        """Note a call that failed. The last ones are the likeliest to have stopped the build."""
        # CMake learns nvcc's paths from a call on a file that is not there.
        if seen.process.discards_errors or "__cmake_determine_cuda" in seen.call.inputs:
            self._failed_probe = None
        elif seen.is_probe:
            self._failed_probe = failure
        else:
            self._failures = [*self._failures, failure][-_MOST_FAILURES:]

    def succeeded(self, seen: SeenCall) -> None:
        """A build that goes on after a probe was not stopped by it."""
        if seen.call.stage != "query":
            self._failed_probe = None

    def escaped(self, why: str) -> None:
        """Note code that is certain not to obey the plan."""
        self._escaped = self._escaped.plus(why)

    @property
    def failures(self) -> list[Failure]:
        """The calls that may have stopped the build."""
        return self._failures or ([self._failed_probe] if self._failed_probe else [])

    def summary(self) -> WatchedBuild:
        """All that was counted."""
        return WatchedBuild(
            **self._counts,  # type: ignore[arg-type]
            added=dict(self._added),
            removed=dict(self._removed),
            device_debug=self._device_debug,
            escaped=self._escaped,
            coverage=tuple(self._coverage.values()),
        )

    def _count_changes(self, own: CompilerCall, edited: CompilerCall) -> None:
        old, new = ({" ".join(option.words) for option in call.all_options()} for call in (own, edited))
        for counter, options in ((self._added, new - old), (self._removed, old - new)):
            counter.update(text for text in sorted(options) if text in counter or len(counter) < _MOST_KINDS_OF_CHANGE)

    def _examine_device_code(self, call: CompilerCall, source: str, edits: Edits) -> None:
        if call.has("-G") and not call.has("-dopt") and not edits.debug:
            self._device_debug = self._device_debug.plus(source)
        if any(macro.startswith("TORCH_EXTENSION_NAME") for macro in call.values("-D")):
            self._counts["torch_compiles"] += 1
        if archs := built_by(call, self._facts):
            for capability, before in self._coverage.items():
                after = self._coverage[capability] = with_file(before, source, archs, self._facts)
                if after.missing.count and not before.missing.count:
                    built = " ".join(arch.cmake for arch in archs)
                    self._warn(f"warning: {source} is built for {built}, which a {dotted(capability)} GPU cannot run")
