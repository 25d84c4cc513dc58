"""Test results as JUnit XML, for CI systems."""

from collections.abc import Sequence
from xml.etree import ElementTree

from gpudoctor.model.options import FailOn
from gpudoctor.model.report import CaseResult, Report, failing
from gpudoctor.model.secrets import masked_data
from gpudoctor.model.text import printable

_TAGS = {"failed": "failure", "crashed": "error", "skipped": "skipped"}


def render(report: Report, fail_on: FailOn) -> bytes:
    """The XML, which holds a failure or an error whenever the report is not ok."""
    report = masked_data(report)
    # A finding that stops the run before any test must not read as an empty success.
    cases = [
        CaseResult(finding.id, "check", "cpu", "crashed", "\n".join((finding.title, *finding.evidence)))
        for finding in failing(report.findings, fail_on)
    ]
    cases += report.cases or ()
    if not report.ok and not any(case.bad for case in cases):
        cases.append(CaseResult("plan", "check", "cpu", "crashed", "There is no plan without nvcc and a host compiler"))
    return _document(cases)


def unfinished() -> bytes:
    """The XML that stands until a run has its results."""
    detail = "The run failed or was stopped before it had results"
    return _document([CaseResult("unfinished", "check", "cpu", "crashed", detail)])


def _document(cases: Sequence[CaseResult]) -> bytes:
    counts = {"failures": "failed", "errors": "crashed", "skipped": "skipped"}
    totals = {name: str(sum(case.status == status for case in cases)) for name, status in counts.items()}
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(root, "testsuite", totals, name="gpudoctor", tests=str(len(cases)))
    for case in cases:
        element = ElementTree.SubElement(suite, "testcase", classname=printable(case.operator), name=printable(case.id))
        if case.status in _TAGS:
            detail = printable(case.detail)
            outcome = ElementTree.SubElement(element, _TAGS[case.status], message=detail.partition("\n")[0])
            outcome.text = f"{detail}\n{printable(case.replay)}".strip()
    ElementTree.indent(root)
    return bytes(ElementTree.tostring(root, encoding="utf-8", xml_declaration=True))
