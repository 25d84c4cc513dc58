"""Counting what a build's calls did, in memory that does not grow with their number."""

import contextlib
import mmap
import os
import re
import time
from collections import Counter
from collections.abc import Callable, Iterable

from gpudoctor.model.facts import Coverage, Facts, FailedCall, Sample, WatchedBuild
from gpudoctor.plan.edits import Edits, obeys
from gpudoctor.toolchain.archs import dotted
from gpudoctor.toolchain.call import CompilerCall
from gpudoctor.toolchain.targets import built_by, with_file
from gpudoctor.watch.calls import SeenCall

_MOST_KINDS_OF_CHANGE = 50
_MOST_FAILURES = 3
# With -g, gcc writes its version and options into the object.
_PRODUCER = re.compile(rb"\0GNU C[+0-9A-Z]* ([0-9.]+) ([ -~]*)")


def changes(before: CompilerCall, after: CompilerCall) -> tuple[list[str], list[str]]:
    """The words that an edit added, and those that it removed."""
    if before.options == after.options:
        return [], []
    old, new = (Counter(option.words for option in call.own_options()) for call in (before, after))
    added, removed = ([word for words in more.elements() for word in words] for more in (new - old, old - new))
    return added, removed


class Tally:
    """Becomes the `WatchedBuild` that the rules judge."""

    def __init__(self, facts: Facts, warn: Callable[[str], None]) -> None:
        self._facts, self._warn, self._started = facts, warn, time.time()
        self._counts: Counter[str] = Counter()
        self._added: Counter[str] = Counter()
        self._removed: Counter[str] = Counter()
        self._device_debug = self._old_objects = self._escaped = Sample()
        self._coverage = {gpu.capability: Coverage(gpu.capability) for gpu in facts.gpus}
        self._failures: list[FailedCall] = []
        self._failed_probe: FailedCall | None = None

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
        if stage == "link" and edits.must_hold:
            self._examine_objects(map(seen.absolute, edited.inputs), edits)
        if edited.family == "nvcc" and (edited.last("-x") == "cu" or any(name.endswith(".cu") for name in sources)):
            self._examine_device_code(edited, sources[0] if sources else "", edits)

    def failed(self, seen: SeenCall, failure: FailedCall) -> None:
        """Note a call that failed. The last ones are the likeliest to have stopped the build."""
        if seen.is_probe or seen.process.discards_errors:
            self._failed_probe = None if seen.process.discards_errors else failure
        else:
            self._failures = [*self._failures, failure][-_MOST_FAILURES:]

    def succeeded(self, seen: SeenCall) -> None:
        """A build that goes on after a probe was not stopped by it."""
        if seen.call.stage != "query":
            self._failed_probe = None

    def escaped(self, why: str) -> None:
        """Note code that is certain not to obey the plan."""
        self._escaped = self._escaped.plus(why)

    def summary(self, *, build_failed: bool) -> WatchedBuild:
        """All that was counted. Calls that failed in a build that succeeded were meant to."""
        failures = self._failures or ([self._failed_probe] if self._failed_probe else [])
        return WatchedBuild(
            **self._counts,  # type: ignore[arg-type]
            added=dict(self._added),
            removed=dict(self._removed),
            device_debug=self._device_debug,
            old_objects=self._old_objects,
            escaped=self._escaped,
            coverage=tuple(self._coverage.values()),
            failures=tuple(failures) if build_failed else (),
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

    def _examine_objects(self, inputs: Iterable[str], edits: Edits) -> None:
        for path in inputs:
            with contextlib.suppress(OSError, ValueError):
                if not path.endswith(".o") or os.stat(path).st_mtime >= self._started:
                    continue
                with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as content:
                    found = _PRODUCER.search(content)
                    version, flags = (found[1].decode(), found[2].decode().split()) if found else ("", [])
                    del found
                compiled = CompilerCall.of_flags("gcc", flags)
                if version == self._facts.host.version and not obeys(compiled, edits):
                    self.escaped(
                        f"{path} was linked, and its debug information says it was built with {compiled.level}"
                    )
                elif not version:
                    self._old_objects = self._old_objects.plus(path)
