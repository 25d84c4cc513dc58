"""The entries that the reports of several commands share."""

from collections.abc import Sequence

from gpudoctor.model.results.check import CaseResult, Finding
from gpudoctor.report.blocks import Entry, Line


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


def cost_of_debug(findings: Sequence[Finding], fix: str) -> Line:
    """What a Debug fallback costs, and the way out. `fix` is how verified remedies are asked for."""
    bans = [finding for finding in findings if finding.forbids_release]
    can_fix = all(any(remedy.verified for remedy in ban.remedies) for ban in bans)
    way_out = f"{fix} keeps Release" if can_fix else "No fix that keeps Release was verified here"
    return Line(f"Debug is slow: ggml's quantisation ran 3 to 8 times slower. {way_out}.")
