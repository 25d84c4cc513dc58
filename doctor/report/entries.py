"""The entries that the reports of several commands share."""

from gpudoctor.model.results.check import CaseResult, Finding
from gpudoctor.report.blocks import Entry


def finding_entry(finding: Finding, verbose: bool) -> Entry:
    """What was seen and what helps; with `verbose`, also the cause and the sources."""
    details = [("seen", line) for line in finding.evidence]
    if finding.cause and verbose:
        details.append(("why", finding.cause))
    details += [("fix", f"verified: {remedy.text}" if remedy.verified else remedy.text) for remedy in finding.remedies]
    details += [("source", source) for source in finding.sources if verbose]
    code = "\n".join(remedy.snippet for remedy in finding.remedies if remedy.snippet)
    return Entry(f"{finding.severity}[{finding.id}]", finding.title, finding.severity, details, code)


def failure_entry(case: CaseResult, headline: str) -> Entry:
    """A case that failed, with the command that replays it."""
    details = [*(("seen", line) for line in case.detail.splitlines()), ("replay", case.replay)]
    return Entry(case.status, headline, "error", details)
