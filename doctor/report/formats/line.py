"""One line, for a scheduler's drain reason or a log."""

from typing import TextIO

from gpudoctor.model.report import Report
from gpudoctor.model.text import printable, shorten
from gpudoctor.report.blocks import Entry, Line, Outline

_LONGEST = 250


def render(result: object, outline: Outline, verbose: bool, stream: TextIO | None = None) -> str:
    """The verdict, in ASCII; for a report that fails, its first cause."""
    if isinstance(result, Report) and not result.ok:
        text = f"failed: {_first_cause(result)}"
    else:
        blocks = list(outline(result, False))
        lines = [block.text for block in blocks if isinstance(block, Line)]
        headlines = [f"{block.label}: {block.headline}" for block in blocks if isinstance(block, Entry)]
        text = (lines or headlines or ["there is nothing to say in one line"])[-1]
        text = f"ok: {text}" if isinstance(result, Report) else text
    return shorten(" ".join(f"gpudoctor {printable(text)}".split()), _LONGEST).encode("ascii", "replace").decode()


def _first_cause(report: Report) -> str:
    if bad := [case for case in report.cases or () if case.bad]:
        others = f", and {len(bad) - 1} more" if len(bad) > 1 else ""
        return f"test {bad[0].id}{others}: {bad[0].detail}"
    errors = [finding for finding in report.findings if finding.severity == "error"]
    warnings = [finding for finding in report.findings if finding.severity == "warning"]
    if not errors and not warnings:
        return "there is no plan without nvcc and a host compiler"
    first, *rest = errors or warnings
    others = f" (and {', '.join(finding.id for finding in rest)})" if rest else ""
    return "; ".join([f"{first.id}{others}: {first.title}", *first.evidence[:1]])
