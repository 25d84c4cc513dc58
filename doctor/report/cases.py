"""What a report says of the operators' cases."""

from collections import Counter
from collections.abc import Iterator, Sequence

from gpudoctor.model.report import CaseResult, Status
from gpudoctor.report.blocks import Block, Gap, Line, Table, Tone
from gpudoctor.report.entries import failure_entry

_MOST_FAILURES = 20


def case_details(cases: Sequence[CaseResult], verbose: bool) -> Iterator[Block]:
    """The operators that failed, or with `verbose` all; and then each failure."""
    rows = []
    for operator in dict.fromkeys(case.operator for case in cases if verbose or case.bad):
        own = [case for case in cases if case.operator == operator]
        columns = (_tally([case for case in own if case.place == place]) for place in ("cpu", "gpu"))
        rows.append((_tone(own), (operator, *columns)))
    if rows:
        yield from (Gap(), Table(("Operator", "CPU", "GPU"), rows, marked=True), Gap())
    # One fault, such as a compile error, is shown once however many cases it takes with it.
    failures: dict[tuple[str, str], list[CaseResult]] = {}
    for case in cases:
        if case.bad:
            failures.setdefault((case.operator, case.detail), []).append(case)
    for first, *others in list(failures.values())[: None if verbose else _MOST_FAILURES]:
        headline = f"{first.id}, and {len(others)} more" if others else first.id
        yield from (failure_entry(first, headline), Gap())
    if not verbose and len(failures) > _MOST_FAILURES:
        yield Line(f"{len(failures) - _MOST_FAILURES} more failures: -v shows them all", "quiet")
    yield from (Line(f"{case.id}: {case.remark}", "warning") for case in cases if case.remark)
    if sanitizers := dict.fromkeys(name for case in cases for name in case.sanitizers):
        yield Line(f"Also run under {', '.join(sanitizers)}", "quiet")
    skipped = (case for case in cases if case.status == "skipped")
    shows_all = verbose or _ran_on_gpu(cases)
    reasons = Counter(case.detail for case in skipped if shows_all or case.place == "cpu")
    yield from (Line(f"{count} skipped: {reason}", "quiet") for reason, count in reasons.items())


def case_verdict(cases: Sequence[CaseResult]) -> Iterator[Line]:
    """The last lines."""
    tone = _tone(cases)
    yield Line(f"Tests: {_tally(cases)}", "plain" if tone == "good" and not _ran_on_gpu(cases) else tone)
    if not _ran_on_gpu(cases):
        reasons = Counter(case.detail for case in cases if case.place == "gpu").most_common(1)
        yield Line(f"Nothing ran on a GPU{''.join(f': {reason}' for reason, _ in reasons)}.", "warning")


def _ran_on_gpu(cases: Sequence[CaseResult]) -> bool:
    return any(case.place == "gpu" and case.status != "skipped" for case in cases)


def _tally(cases: Sequence[CaseResult]) -> str:
    counts = Counter(case.status for case in cases)
    statuses: tuple[Status, ...] = ("passed", "failed", "crashed", "skipped")
    return ", ".join(f"{counts[status]} {status}" for status in statuses if counts[status]) or "-"


def _tone(cases: Sequence[CaseResult]) -> Tone:
    if any(case.bad for case in cases):
        return "error"
    return "good" if any(case.status == "passed" for case in cases) else "info"
