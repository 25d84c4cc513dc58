"""What `fleet` says to people: the standard once, then each group that departs from it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from gpudoctor.commands.fleet.node_sets import fold
from gpudoctor.commands.fleet.result import Fleet, NodeGroup
from gpudoctor.model.report import Change
from gpudoctor.report.blocks import Block, Entry, Gap, Line, Table, Tone
from gpudoctor.report.entries import failure_entry, finding_entry

_ALWAYS_SHOWN = ("system", "host compiler", "nvcc", "driver", "GPUs", "plan", "tests")
_MOST_DIFFERENCES = 6
_MOST_DETAILS = 4


def outline(fleet: Fleet, verbose: bool) -> Iterator[Block]:
    """The blocks that show a fleet."""
    agreeing = [group for group in fleet.groups if not group.differences]
    if fleet.groups:
        yield Line(_heading(fleet, [node for group in agreeing for node in group.nodes]), _tone(agreeing))
        names = fleet.expected if verbose else [name for name in _ALWAYS_SHOWN if name in fleet.expected]
        if names:
            yield Table((), [("plain", (f"  {name}", fleet.expected[name])) for name in names])
    shared = {finding.id for group in agreeing for finding in group.findings}
    for group in fleet.groups:
        if group.differences:
            yield from (Gap(), _departure(group, verbose))
        for finding in group.findings:
            if not group.differences or finding.id not in shared or finding.severity == "error":
                yield finding_entry(finding, verbose)
        yield from (failure_entry(case, f"{case.id} on {group.nodes[0]}") for case in group.failed_cases)
    yield from _unanswered(fleet, verbose)
    yield Gap()
    yield from (Line(note, "quiet") for note in fleet.notes)
    yield _verdict(fleet)


def _count(nodes: Sequence[str]) -> str:
    return "1 node" if len(nodes) == 1 else f"{len(nodes):,} nodes"


def _tone(groups: Sequence[NodeGroup]) -> Tone:
    if not groups:
        return "warning"
    return "good" if all(group.ok for group in groups) else "error"


def _heading(fleet: Fleet, nodes: Sequence[str]) -> str:
    if fleet.standard == "none":
        return "There is no majority: the largest groups are of one size. --baseline REPORT names the standard."
    if not nodes:
        return f"The {fleet.standard}, which no node with a verdict matches:"
    if fleet.standard == "majority" and len(nodes) < len(fleet.odd):
        return f"The largest group, though it is less than half, {_count(nodes)}: {fold(nodes)}"
    return f"The {fleet.standard}, {_count(nodes)}: {fold(nodes)}"


def _departure(group: NodeGroup, verbose: bool) -> Entry:
    first, *others = map(_change, group.differences)
    details = [("also", change) for change in others[: None if verbose else _MOST_DIFFERENCES]]
    if more := len(others) - len(details):
        details.append(("also", f"{more} more: -v shows them all"))
    return Entry(fold(group.nodes), first, "warning" if group.ok else "error", details)


def _change(change: Change) -> str:
    return f"{change.key}: {change.b}" + (f" (expected: {change.a})" if change.a else "")


def _unanswered(fleet: Fleet, verbose: bool) -> Iterator[Block]:
    by_reason: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for node, why in fleet.unanswered.items():
        reason, _, detail = why.partition(": ")
        by_reason[reason][detail].append(node)
    for reason, by_detail in by_reason.items():
        lines = [f"{fold(nodes)}: {detail}" if len(by_detail) > 1 else detail for detail, nodes in by_detail.items()]
        if not verbose and len(lines) > _MOST_DETAILS:
            lines[_MOST_DETAILS:] = ["-v shows the others"]
        label = fold(node for nodes in by_detail.values() for node in nodes)
        yield from (Gap(), Entry(label, reason, "error", [("seen", line) for line in lines if line]))


def _verdict(fleet: Fleet) -> Line:
    nodes = list({*(node for group in fleet.groups for node in group.nodes), *fleet.unanswered})
    if fleet.ok:
        if fleet.has_untested_gpus:
            return Line(f"All agree: {_count(nodes)}. The tests {fleet.expected['tests']}.", "warning")
        return Line(f"All passed, and agree: {_count(nodes)}", "good")
    kinds = {"failed": fleet.failed, "odd": fleet.odd, "unanswered": list(fleet.unanswered)}
    parts = [f"{len(theirs):,} {kind} ({fold(theirs)})" for kind, theirs in kinds.items() if theirs]
    if fleet.standard == "none" and fleet.groups:
        parts.append("no majority")
    return Line(f"Of {_count(nodes)}: {'; '.join(parts)}", "error")
