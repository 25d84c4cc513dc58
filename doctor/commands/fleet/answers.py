"""One node's answer, cut down to what the comparison needs, so that thousands fit in memory."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal, NamedTuple

from gpudoctor.commands.fleet.cases import Cases, parse_report
from gpudoctor.commands.fleet.traits import DECIDING_BITS, TESTS, Traits, traits_of
from gpudoctor.engine.saved import report_from
from gpudoctor.model.errors import UsageError
from gpudoctor.model.report import CaseResult, Finding, Report
from gpudoctor.model.secrets import masked_data
from gpudoctor.model.text import first_errors, shorten

Reason = Literal[
    "unreachable",
    "busy",
    "drained",
    "powered down",
    "invalid",
    "timed out",
    "garbled",
    "no gpudoctor",
    "could not run",
    "no report",
]
_START = re.compile(r'(?m)(?:^|(?<=\}))\{\s*"')
_BUSY, _LATE = "gpu-busy", "deadline-exceeded"
# They are most of a report, and its findings say what came of them.
_UNUSED_FACTS = ("trials", "attempts", "fixes", "environment", "project")
_MOST_FAILED_CASES = 3


class Unanswered(NamedTuple):
    """Why a node gave no report that can be judged."""

    reason: Reason
    detail: str = ""

    def __str__(self) -> str:
        return f"{self.reason}: {shorten(self.detail)}" if self.detail else self.reason


NOT_WAITED_FOR = Unanswered("no report", "the run was stopped before it answered")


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
    # A GPU had no room for all of the work. What the report does show is still compared.
    is_busy: bool
    # Tests passed, but on no GPU, or not on every one.
    has_untested_gpus: bool


Answer = Summary | Unanswered


def report_in(output: str) -> str | None:
    """The last report in a node's output, among whatever its login scripts or its container's log add."""
    for start in reversed([match.start() for match in _START.finditer(output)]):
        try:
            data, end = json.JSONDecoder().raw_decode(output, start)
        except (ValueError, RecursionError):
            # The last report is cut short, and an earlier one is out of date.
            if '"schema"' in output[start : start + 100]:
                return None
        else:
            if "facts" in data:
                return output[start:end] + "\n"
    return None


def read_answer(text: str) -> Answer:
    """The summary of the report in a text, or why there is none."""
    if not text.strip():
        return Unanswered("no report", "it is empty")
    try:
        return _summarise(*_parse(text))
    except UsageError as error:
        return Unanswered("garbled", str(error))
    except json.JSONDecodeError as error:
        if '"schema"' in text or text.lstrip().startswith("{"):
            return Unanswered("garbled", f"it is cut short, or its lines have a prefix; not valid JSON: {error}")
        return Unanswered("garbled", " ".join(first_errors(text, 1)))
    except (AttributeError, LookupError, RecursionError, TypeError, ValueError):
        return Unanswered("garbled", "it is not laid out as the reports of `check` and `test` are")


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
        return Unanswered("timed out", report.facts.cut_short)
    is_busy = not has_fault and bool(passing or cases.bad)
    ok = (report.ok or is_busy) and not has_fault
    gpu_count = len(report.facts.gpus)
    traits = traits_of(replace(report, findings=lasting, ok=ok), _tests(cases, failed, gpu_count))
    if is_busy:
        del traits[TESTS]
    gpus = _gpu_results(cases, report, [data.get("gpudoctor"), *map(traits.get, DECIDING_BITS)])
    has_untested_gpus = bool(cases.passed_on) and cases.gpus_tested < max(gpu_count, 1)
    first_failed = tuple(failed[:_MOST_FAILED_CASES])
    return Summary(ok, traits, lasting, first_failed, gpus, is_busy, has_untested_gpus)


def _tests(cases: Cases, failed: Sequence[CaseResult], gpu_count: int) -> str:
    if failed:
        return f"failed in {', '.join(sorted({case.operator for case in failed}))}"
    if not cases.passed_on:
        return "not run"
    if not cases.gpus_tested:
        return "passed, but none ran on a GPU"
    if cases.gpus_tested < gpu_count:
        return f"passed, but ran on only {cases.gpus_tested} of {gpu_count} GPUs"
    return "passed"


def _gpu_results(cases: Cases, report: Report, toolchain: Sequence[object]) -> tuple[GpuResults, ...]:
    flags = masked_data(report.plan.cuda_flags) if report.plan else ()
    return tuple(
        GpuResults(gpu.label, repr((gpu.name, gpu.capability, toolchain, flags)), cases.digests[gpu.index])
        for gpu in report.facts.gpus
        if gpu.index in cases.digests
    )
