"""One node's answer, cut down to what the comparison needs, so that thousands fit in memory."""

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal, NamedTuple

from gpudoctor.model.errors import UsageError
from gpudoctor.model.results import CaseResult, Finding, Report
from gpudoctor.model.text import first_errors, shorten
from gpudoctor.workflows.fleet.cases import Cases, parse_report
from gpudoctor.workflows.fleet.traits import DECIDING_BITS, Traits, traits_of
from gpudoctor.workflows.saved import report_from

Reason = Literal["unreachable", "busy", "drained", "timed out", "garbled", "no gpudoctor", "could not run", "no report"]
_START = '{\n  "schema":'
_BUSY, _LATE = "gpu-busy", "deadline-exceeded"
# They are most of a report, and its findings say what came of them.
_UNUSED_FACTS = ("trials", "attempts", "fixes", "environment", "project")
_MOST_FAILED_CASES = 3


class Silence(NamedTuple):
    """Why a node gave no report that can be judged."""

    reason: Reason
    detail: str = ""

    def __str__(self) -> str:
        return f"{self.reason}: {shorten(self.detail)}" if self.detail else self.reason


class GpuResults(NamedTuple):
    """What one GPU computed."""

    label: str
    # Its model and toolchain. Only GPUs of one kind have to agree.
    kind: str
    # As in `Cases`. Most GPUs have the very same, and share it.
    digests: str


class Summary(NamedTuple):
    """A report."""

    ok: bool
    traits: Traits
    findings: tuple[Finding, ...]
    failed_cases: tuple[CaseResult, ...]
    gpus: tuple[GpuResults, ...]


Answer = Summary | Silence


def report_in(output: str) -> str | None:
    """The last report in a node's output, among whatever its login scripts or its container's log add."""
    start = output.rfind(_START)
    end = output.find("\n}", start)
    return output[start : end + 2] + "\n" if 0 <= start < end else None


def read_answer(text: str) -> Answer:
    """The summary of the report in a text, or why there is none."""
    if not text.strip():
        return Silence("no report", "it is empty")
    try:
        return _summarise(*_parse(text))
    except UsageError as error:
        return Silence("garbled", str(error))
    except json.JSONDecodeError as error:
        is_json = _START in text or text.lstrip().startswith("{")
        return Silence("garbled", f"not valid JSON: {error}" if is_json else " ".join(first_errors(text, 1)))
    except (AttributeError, LookupError, RecursionError, TypeError, ValueError):
        return Silence("garbled", "it is not laid out as the reports of `check` and `test` are")


def _parse(text: str) -> tuple[Any, Cases]:
    try:
        return parse_report(text)
    except json.JSONDecodeError:
        if report := report_in(text):
            return parse_report(report)
        raise


def _summarise(data: dict[str, Any], cases: Cases) -> Answer:
    """Checking every field's type would take ten times as long as parsing, so only what is kept is checked."""
    if "facts" in data:
        data["facts"] = {key: value for key, value in data["facts"].items() if key not in _UNUSED_FACTS}
        data["findings"] = [each for each in data["findings"] if each["severity"] != "info" or each["id"] == _BUSY]
    report = report_from(data | {"cases": cases.bad})
    passing = {finding.id: finding for finding in report.findings if finding.id in (_BUSY, _LATE)}
    lasting = tuple(finding for finding in report.findings if finding.id not in passing)
    failed = [case for case in report.cases or () if not case.out_of_memory]
    has_fault = bool(failed) or any(finding.severity == "error" for finding in lasting)
    if not has_fault and _LATE in passing:
        return Silence("timed out", report.facts.cut_short)
    if not has_fault and (passing or cases.bad):
        return Silence("busy", "a GPU has no room for the tests")
    traits = traits_of(replace(report, findings=lasting), _tests(cases, failed))
    gpus = _gpu_results(cases, report, [data.get("gpudoctor"), *(traits[name] for name in DECIDING_BITS)])
    return Summary(report.ok and not has_fault, traits, lasting, tuple(failed[:_MOST_FAILED_CASES]), gpus)


def _tests(cases: Cases, failed: Sequence[CaseResult]) -> str:
    if failed:
        return f"failed in {', '.join(sorted({case.operator for case in failed}))}"
    if not cases.passed_on:
        return "not run"
    return "passed" if "gpu" in cases.passed_on else "passed, but none ran on a GPU"


def _gpu_results(cases: Cases, report: Report, toolchain: Sequence[object]) -> tuple[GpuResults, ...]:
    flags = report.plan.cuda_flags if report.plan else ()
    return tuple(
        GpuResults(gpu.label, repr((gpu.name, gpu.capability, toolchain, flags)), cases.digests[gpu.index])
        for gpu in report.facts.gpus
        if gpu.index in cases.digests
    )
