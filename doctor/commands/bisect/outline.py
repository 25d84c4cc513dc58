"""What `bisect` says to people."""

from collections.abc import Iterator

from gpudoctor.commands.bisect.result import Diagnosis
from gpudoctor.report.blocks import Block, Entry, Gap, Line

_GLOSSES = {"compiler-bug": " (likely, not proven)", "flag-semantics": " (a flag changes what the program means)"}


def outline(diagnosis: Diagnosis, verbose: bool) -> Iterator[Block]:
    """The blocks that show it."""
    details = [("seen", line) for line in diagnosis.evidence]
    if diagnosis.outcome != "reproduced":
        yield from (Entry("bisect", "Nothing could be narrowed down", "info", details), Gap())
        yield Line(f"Verdict: {diagnosis.outcome}. {diagnosis.summary}", "error")
        return
    where = [("side", f"{diagnosis.side}, from {diagnosis.level} up"), *(("file", file) for file in diagnosis.files)]
    details = [*where, *details, ("builds", str(diagnosis.builds))]
    yield from (Entry("bisect", diagnosis.summary, "info", details), Gap())
    if diagnosis.rule:
        yield from (Entry("rule", "for gpudoctor.toml", "info", [], diagnosis.rule), Gap())
    scope = f", for {', '.join(diagnosis.files)}" if diagnosis.files else ""
    fix = f"Verified fix: {diagnosis.cure_in_words}{scope}" if diagnosis.cure_in_words else "No flag fixes it"
    gloss = f" (known as {diagnosis.known_rule})" if diagnosis.known_rule else _GLOSSES.get(diagnosis.verdict, "")
    yield Line(f"Verdict: {diagnosis.verdict}{gloss}. {fix}", "warning")
