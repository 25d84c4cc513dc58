"""The flow behind `diff`: two saved reports, key by key."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

from gpudoctor.model.records import to_data
from gpudoctor.model.results.check import Report
from gpudoctor.model.results.diff import Change, ChangeKind, Difference
from gpudoctor.workflows.saved import load_report

# Most likely to explain a difference first. Components come after these.
_CAUSES = ("host", "toolkit", "request", "driver", "gpus", "libraries", "nvrtc", "python")
# These differ between two runs or installs of the same toolchain, or repeat another key.
_NOISE = (
    *("index", "cuda_flags", "fingerprint", "free_mib", "selectors", "include_path", "detail", "attempts", "fixes"),
    *("archs_from", "archs_chosen", "origin", "overridden", "packages", "site_packages", "library_path"),
    *("linkable", "verified", "configurations", "failures", "hostname", "uuid"),
)
_LOCATIONS = ("path", "cxx", "root", "include", "found_by", "unsearched_lib", "file", "links", "torch_folder")


def compare(a: Path, b: Path) -> Difference:
    """How two reports differ, causes first. Operator cases count if both reports are of `test`."""
    reports = [load_report(path) for path in (a, b)]
    if any(report.cases is None for report in reports):
        reports = [replace(report, cases=None) for report in reports]
    left, right = (dict(_entries(report)) for report in reports)
    changes = [
        Change(kind, key, left.get((kind, key)), right.get((kind, key)))
        for kind, key in left | right
        if left.get((kind, key)) != right.get((kind, key))
    ]
    return Difference(str(a), str(b), tuple(sorted(changes, key=_importance)))


def _importance(change: Change) -> tuple[int, int]:
    group = change.key.partition(".")[0]
    return get_args(ChangeKind).index(change.kind), _CAUSES.index(group) if group in _CAUSES else len(_CAUSES)


def _entries(report: Report) -> Iterator[tuple[tuple[ChangeKind, str], str]]:
    for key, value in _flatten("", to_data(replace(report.facts, trials=()))):
        yield ("other" if key.rpartition(".")[2] in _LOCATIONS else "cause", key), value
    for finding in report.findings:
        yield ("finding", f"finding.{finding.id}"), finding.severity
    # The last entry for a key stays, so a failure hides what passed.
    for outcome in sorted(report.facts.trials, key=lambda outcome: outcome.failed):
        yield ("finding", f"trial.{outcome.trial}"), outcome.status
    for key, value in _flatten("plan.", to_data(report.plan) or {"build_type": "none"}):
        yield ("plan", key), value
    for case in sorted(report.cases or (), key=lambda case: case.bad):
        yield ("case", f"case.{case.id}"), case.status


def _flatten(prefix: str, table: dict[str, Any]) -> Iterator[tuple[str, str]]:
    for key, value in table.items():
        if key in _NOISE or value is None or value == []:
            continue
        if isinstance(value, list) and isinstance(value[0], dict):
            value = {str(index): item for index, item in enumerate(value)}
        if isinstance(value, dict):
            yield from _flatten(f"{prefix}{key}.", value)
        elif value != "" or prefix == "environment.":
            yield prefix + key, " ".join(map(str, value)) if isinstance(value, list) else str(value)
