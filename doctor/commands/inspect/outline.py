"""What `inspect` says to people."""

import shlex
from collections.abc import Iterator

from gpudoctor.commands.inspect.result import Inspection
from gpudoctor.report.blocks import Block, Gap, Line, Table, Tone
from gpudoctor.report.entries import finding_entry

_MOST_ARTIFACTS = 8
_TONES: dict[str, Tone] = {"passed": "good", "failed": "error", "skipped": "info"}


def outline(inspection: Inspection, verbose: bool) -> Iterator[Block]:
    """The blocks that show it."""
    head = [*(("Read", place) for place in inspection.examined), ("For", inspection.machine)]
    yield Table((), [("plain", row) for row in head])
    shown = tuple(each for each in inspection.artifacts if verbose or each.images)
    count = len(shown)
    if not verbose and len(shown) > _MOST_ARTIFACTS:
        shown = tuple(sorted(shown, key=lambda artifact: -sum(artifact.images.values()))[:_MOST_ARTIFACTS])
    rows: list[tuple[Tone, tuple[str, ...]]] = [
        (
            "plain",
            (each.path.rpartition("-packages/")[2], " ".join(each.machine_code) or "-", " ".join(each.ptx) or "-"),
        )
        for each in shown
    ]
    if rows:
        yield Table(("File", "Machine code", "PTX"), rows)
    if more := count - len(shown):
        yield Line(f"{more} more with GPU code: -v shows them all", "quiet")
    if inspection.frameworks:
        tried = [(_TONES[run.status], (run.name, run.detail)) for run in inspection.frameworks]
        yield from (Gap(), Table((), tried, marked=True))
    quiet = [finding for finding in inspection.findings if finding.severity == "info" and not verbose]
    for finding in inspection.findings:
        if finding not in quiet:
            yield from (Gap(), finding_entry(finding, verbose))
    yield Gap()
    yield from (Line(f"info[{each.id}]: {each.title}", "quiet") for each in quiet if not each.shown_in_rows)
    yield from (Line(note, "quiet") for note in inspection.notes)
    yield from (Line(f"{rule} fired, and is waived: {why}", "quiet") for rule, why in inspection.waived.items())
    if errors := dict.fromkeys(finding.id for finding in inspection.findings if finding.severity == "error"):
        yield Line(f"Will not run: {', '.join(errors)}", "error")
    elif inspection.empty:
        yield Line(
            f"Nothing was judged in {', '.join(inspection.empty)}: no binary, wheel or package is there", "error"
        )
    elif not inspection.ok:
        yield Line("Failed on a warning, as --fail-on asks", "error")
    elif any(each.severity == "warning" for each in inspection.findings):
        yield Line("No error was found, but see the warnings.", "warning")
    elif inspection.notes:
        yield Line("No fault was found in what could be judged.", "plain")
    else:
        yield Line("No fault was found.", "good")
    if any(each.package and each.severity != "info" for each in inspection.findings) and inspection.python:
        yield Line(
            f"Next: `gpudoctor repair --python {shlex.quote(inspection.python)}` makes one plan for the packages."
        )
