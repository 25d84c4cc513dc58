"""The entries that the reports of several commands share."""

import shlex
from collections.abc import Iterator, Sequence

from gpudoctor.model.report import CaseResult, Finding
from gpudoctor.report.blocks import Entry, Line

_MOST_DETAILS = 6
_MOST_FIXES = 2


def finding_entry(finding: Finding, verbose: bool, most: int = _MOST_DETAILS) -> Entry:
    """What was seen and what helps, in at most that many lines; with `verbose`, all, and the cause and the sources."""
    seen, remedies = list(finding.evidence), finding.remedies
    if not verbose:
        is_settled = any(remedy.verified for remedy in remedies[:1])
        remedies = remedies[: 1 if is_settled or most <= min(len(seen), 3) + 1 else _MOST_FIXES]
        if len(seen) > (room := max(1, most - len(remedies))):
            seen[room - 1 :] = [f"{seen[room - 1]} (-v shows more)"]
    details = [("seen", line) for line in seen]
    if finding.cause and verbose:
        details.append(("why", finding.cause))
    details += [("fix", f"verified: {remedy.text}" if remedy.verified else remedy.text) for remedy in remedies]
    details += [("source", source) for source in finding.sources if verbose]
    code = "\n".join(remedy.snippet for remedy in finding.remedies if remedy.snippet)
    return Entry(f"{finding.severity}[{finding.id}]", finding.title, finding.severity, details, code, finding.location)


def failure_entry(case: CaseResult, headline: str) -> Entry:
    """A case that failed, with the command that replays it."""
    details = [*(("seen", line) for line in case.detail.splitlines()), ("replay", case.replay)]
    return Entry(case.status, headline, "error", details)


def naming_repair(findings: Sequence[Finding], arguments: Sequence[str]) -> Iterator[Line]:
    """The last line of a report, if `repair` can mend what fails it or keeps it from Release."""
    curable = [each for each in findings if each.repairable and (each.severity == "error" or each.forbids_release)]
    command = f"`{shlex.join(['gpudoctor', 'repair', *arguments])}`"
    if errors := dict.fromkeys(each.id for each in curable if not each.forbids_release):
        is_all = all(each in curable for each in findings if each.severity == "error")
        yield Line(f"Next: {command} fixes {'this' if is_all else ', '.join(errors)}, without root.")
    elif curable and all(each in curable for each in findings if each.severity == "error"):
        yield Line(f"Next: {command} keeps Release, which runs several times faster.")
