"""Test results as JUnit XML, for CI systems."""

from xml.etree import ElementTree

from gpudoctor.model.options import FailOn
from gpudoctor.model.results.check import CaseResult, Report
from gpudoctor.model.text import printable

_TAGS = {"failed": "failure", "crashed": "error", "skipped": "skipped"}


def render(report: Report, fail_on: FailOn) -> bytes:
    """The XML, which holds a failure or an error whenever the report is not ok."""
    # A finding that stops the run before any test must not read as an empty success.
    cases = [
        CaseResult(finding.id, "check", "cpu", "crashed", "\n".join((finding.title, *finding.evidence)))
        for finding in report.findings
        if finding.severity in ("error", fail_on)
    ]
    cases += report.cases or ()
    if not report.ok and not any(case.bad for case in cases):
        cases.append(CaseResult("plan", "check", "cpu", "crashed", "There is no plan without nvcc and a host compiler"))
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
