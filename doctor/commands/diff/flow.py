"""The flow behind `diff`: two saved reports, key by key."""

from collections.abc import Iterator
from dataclasses import fields, is_dataclass, replace
from pathlib import Path
from typing import Any, get_args

from gpudoctor.commands.diff.result import Difference
from gpudoctor.engine.saved import load_with_document
from gpudoctor.model.facts import Facts, Gpu
from gpudoctor.model.records import to_data
from gpudoctor.model.report import Change, ChangeKind, Report
from gpudoctor.model.secrets import masked_data
from gpudoctor.rules.book import bundled

# Most likely to explain a difference first.
_CAUSES = ("host", "toolkit", "request", "driver", "gpus", "libraries", "nvrtc", "python", "cmake")
# These differ between two runs or installs of the same toolchain, or repeat another key.
_NOISE = (
    *("index", "cuda_flags", "fingerprint", "free_mib", "selectors", "include_path", "detail", "attempts", "fixes"),
    *("archs_from", "archs_chosen", "origin", "overridden", "packages", "site_packages", "library_path"),
    *("linkable", "verified", "configurations", "failures", "hostname", "uuid", "sources", "build_type_chosen"),
)
# A failure, like a warning or an error, is shown even if the other report did not try the same.
_RUN_BY_ONE = ({None, "passed"}, {None, "built"})
# The facts behind the rules of a subject, where their names differ.
_FACTS_OF = {"arch": "toolkit", "gpu": "driver"}
_LOCATIONS = ("path", "cxx", "root", "include", "found_by", "unsearched_lib", "file", "links", "torch_folder")


def compare(a: Path, b: Path) -> Difference:
    """How two reports differ, causes first, in what both of them examined."""
    loaded = [load_with_document(path) for path in (a, b)]
    # An older release has not masked its own.
    reports = [masked_data(report) for report, _ in loaded]
    if any(report.cases is None for report in reports):
        reports = [replace(report, cases=None) for report in reports]
    left, right = (dict(_entries(report)) for report in reports)
    unexamined = {key for report, document in loaded for key in _unexamined(report.facts, document["facts"], "")}
    assumed = {group for report in reports for group in _CAUSES if _state(getattr(report.facts, group)) == "assumed"}
    changes, not_compared = [], set()
    for kind, key in left | right:
        change, group = Change(kind, key, left.get((kind, key)), right.get((kind, key))), key.partition(".")[0]
        if change.a == change.b:
            continue
        if parts := [part for part in unexamined if f"{key}.".startswith(f"{part}.")]:
            not_compared.add(min(parts))
        elif {change.a, change.b} == {None, "info"} and (subject := _facts_behind(key)) in unexamined:
            not_compared.add(subject)
        elif None in (change.a, change.b) and group in assumed:
            not_compared.add(key)
        elif group == "trial" and {change.a, change.b} in _RUN_BY_ONE:
            not_compared.add("some trials")
        else:
            changes.append(change)
    return Difference(str(a), str(b), tuple(sorted(changes, key=_importance)), tuple(sorted(not_compared)))


def _facts_behind(key: str) -> str:
    rule = bundled().rules.get(key.removeprefix("finding."))
    return _FACTS_OF.get(rule.subject, rule.subject) if rule else ""


def _state(record: object) -> str:
    return getattr(record, "state", "")


def _unexamined(record: Any, saved: Any, prefix: str) -> Iterator[str]:
    """The keys of what was not asked, did not answer, or was not yet recorded by the report's release."""
    if _state(record) == "unknown":
        yield prefix.rstrip(".")
    elif isinstance(record, tuple) and isinstance(saved, list):
        for index, (item, data) in enumerate(zip(record, saved, strict=False)):
            yield from _unexamined(item, data, f"{prefix}{index}.")
    elif is_dataclass(record) and isinstance(saved, dict):
        for name in (field.name for field in fields(record)):
            value = getattr(record, name)
            if name not in saved or (value is None and isinstance(record, Facts | Gpu)):
                yield prefix + name
            else:
                yield from _unexamined(value, saved[name], f"{prefix}{name}.")
    if isinstance(record, Facts):
        yield from ["gpus"] if record.driver.state == "unknown" and not record.gpus else []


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
