"""Reading the reports that `check --format json` saved, and comparing two of them."""

import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from gpudoctor.model.errors import UsageError
from gpudoctor.model.facts import Request
from gpudoctor.model.records import from_data, to_data
from gpudoctor.model.results import Change, ChangeKind, Difference, Report
from gpudoctor.model.text import read_text
from gpudoctor.toolchain import archs, flags

SCHEMA = 1
SIZE_LIMIT = 16 * 2**20
# Most likely to explain a difference first.
_CAUSES = ("host", "toolkit", "request", "driver", "gpus", "nvrtc", "python", "cmake", "system", "assumed")
# These differ between two runs or installs of the same toolchain, or repeat another key.
_NOISE = (
    "index",
    "cuda_flags",
    "fingerprint",
    "free_mib",
    "selectors",
    "include_path",
    "detail",
    "attempts",
    "fixes",
    "archs_from",
)
_LOCATIONS = ("path", "cxx", "root", "include", "found_by", "unsearched_lib")


def load_report(path: Path) -> Report:
    try:
        data = json.loads(read_text(path, SIZE_LIMIT))
        if not isinstance(data, dict) or "facts" not in data or type(data.get("schema")) is not int:
            raise UsageError(
                "not a report from `gpudoctor check --format json`: it needs `schema`, a number, and `facts`"
            )
        if data["schema"] != SCHEMA:
            raise UsageError(
                f"schema {data['schema']!r} is not one that this release reads ({SCHEMA}); upgrade gpudoctor"
            )
        report = from_data(Report, data, "report", strict=False)
        return replace(report, facts=replace(report.facts, request=_checked_request(report)))
    except RecursionError:
        raise UsageError(f"{path} is nested too deeply to be a report") from None
    except UsageError as error:
        raise (error if str(path) in str(error) else UsageError(f"{path}: {error}")) from None
    except ValueError as error:
        raise UsageError(f"{path} is not valid JSON: {error}") from error


def _checked_request(report: Report) -> Request:
    request = report.facts.request
    flags.host_part(request.nvcc_flags)
    for name in (*report.facts.toolkit.archs, *report.facts.python.torch_archs):
        archs.parse_arch(name)
    return replace(request, archs=archs.parse_list(" ".join(request.archs))) if request.archs else request


def compare(a: Path, b: Path) -> Difference:
    left, right = (dict(_entries(load_report(path))) for path in (a, b))
    keys = [key for key in left | right if left.get(key) != right.get(key)]
    changes = [Change(_kind(key), key, left.get(key), right.get(key)) for key in keys]
    kinds, groups = ("cause", "finding", "plan", "other"), {name: rank for rank, name in enumerate(_CAUSES)}
    changes.sort(key=lambda change: (kinds.index(change.kind), groups.get(change.key.split(".")[0], len(groups))))
    return Difference(str(a), str(b), tuple(changes))


def _kind(key: str) -> ChangeKind:
    group = key.split(".")[0]
    if group == "plan":
        return "plan"
    if group in ("finding", "trial"):
        return "finding"
    return "other" if key.rpartition(".")[2] in _LOCATIONS else "cause"


def _entries(report: Report) -> Iterator[tuple[str, str]]:
    yield from _flatten("", to_data(replace(report.facts, trials=())))
    yield from ((f"finding.{finding.id}", finding.severity) for finding in report.findings)
    yield from ((f"trial.{outcome.trial}", outcome.status) for outcome in reversed(report.facts.trials))
    yield from _flatten("plan.", to_data(report.plan) or {"build_type": "none"})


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
