"""What `verify` says to people."""

from collections import Counter
from collections.abc import Iterator

from gpudoctor.commands.verify.result import KernelResult, Verification
from gpudoctor.model.text import shorten
from gpudoctor.report.blocks import Block, Entry, Gap, Line

_MOST_REASONS = 5


def outline(verification: Verification, verbose: bool) -> Iterator[Block]:
    """The blocks that show it."""
    kernels = verification.kernels
    for kernel in (each for each in kernels if each.verdict == "differs"):
        yield from (_entry(kernel, verbose), Gap())
    reasons: dict[str, list[str]] = {}
    for kernel in kernels:
        if verbose and kernel.verdict != "differs":
            yield Line(f"{kernel.verdict}{kernel.why and f' ({kernel.why})'}: {kernel.name}", "quiet")
        elif kernel.verdict == "not judged":
            reasons.setdefault(kernel.why, []).append(shorten(kernel.name.partition("(")[0], 60))
    for why, (first, *others) in sorted(reasons.items(), key=lambda item: -len(item[1]))[:_MOST_REASONS]:
        yield Line(f"Not judged: {first}{f' and {len(others)} more' if others else ''}: {why}", "quiet")
    yield from (Line(trouble, "error") for trouble in verification.troubles)
    counts = Counter(kernel.verdict for kernel in kernels)
    tally = f"Kernels: {counts['same']} the same, {counts['differs']} differed, {counts['not judged']} not judged"
    if not (counts["same"] or counts["differs"]):
        tally += "; none was judged, so this is no pass" if kernels else "; no launch was seen, so this is no pass"
    yield Line(tally, "good" if verification.ok else "error")


def _entry(kernel: KernelResult, verbose: bool) -> Entry:
    details = [("seen", line) for line in kernel.values] + [("at", kernel.source)] * bool(kernel.source)
    known = f"its code fits the known bug {kernel.rule}" if kernel.rule else "no known bug fits, so please report it"
    details.append(("by", f"{kernel.compiler}; {known}"))
    if kernel.newer or kernel.rule:
        details.append(
            ("fix", f"{kernel.newer or 'a newer ptxas is without that bug'}: `gpudoctor repair` puts one in its place")
        )
    else:
        details.append(("fix", "no newer ptxas here gets it right; build that file with -Xptxas -O0"))
    details.append(
        ("saved", kernel.saved) if kernel.saved else ("note", "--save DIR writes a reproducer, with your data in it")
    )
    return Entry("differs", kernel.name if verbose else shorten(kernel.name, 200), "error", details)
