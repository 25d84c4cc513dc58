"""What `fuzz` says to people."""

from collections.abc import Iterator

from gpudoctor.commands.fuzz.result import Fuzzing
from gpudoctor.report.blocks import Block, Entry, Gap, Line, Table, Tone
from gpudoctor.report.entries import finding_entry


def outline(fuzzing: Fuzzing, verbose: bool) -> Iterator[Block]:
    """The blocks that show it."""
    rows: list[tuple[Tone, tuple[str, ...]]] = [
        ("plain", (each.side, f"{each.programs:,}", str(each.wrong), each.compiler)) for each in fuzzing.sides
    ]
    if rows:
        yield from (Table(("Side", "Programs", "Wrong", "Compiler"), rows), Gap())
    for finding in fuzzing.findings:
        yield from (finding_entry(finding, verbose=False), Gap())
    for each in fuzzing.mismatches:
        seen = f"{each.seen}; -Xptxas -O0 fixes it" if each.in_ptxas else each.seen
        kin = f"{each.programs} of the wrong programs; " + (f"known as {each.rule}" if each.rule else "no rule fits")
        details = [("seen", seen), ("alike", kin), ("file", each.reproducer)]
        yield from (Entry(f"{each.side} mismatch", each.expression, "error", details), Gap())
    yield from (Line(note, "quiet") for note in fuzzing.notes)
    tried = f"{fuzzing.programs:,} programs in {fuzzing.seconds:g} s, seed {fuzzing.seed}"
    if fuzzing.mismatches:
        yield Line(f"Mismatches: {len(fuzzing.mismatches)} ({tried})", "error")
    elif fuzzing.ok:
        yield Line(f"No mismatch ({tried})", "good")
    elif fuzzing.findings and fuzzing.sides:
        yield Line(f"No mismatch, but a compiler broke down ({tried})", "error")
    else:
        yield Line("Not qualified: a compiler could not be fuzzed", "error")
