"""From every node's answer to the groups of nodes that agree."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Literal

from gpudoctor.checks.rules.node import TEST_WRONG_GPU
from gpudoctor.commands.fleet.answers import Answer, Summary, Unanswered
from gpudoctor.commands.fleet.bad_nodes import bad_nodes
from gpudoctor.commands.fleet.node_sets import fold, in_order
from gpudoctor.commands.fleet.result import Fleet, NodeGroup
from gpudoctor.commands.fleet.traits import KINDS, NONE, TESTS, VERDICT, WRONG_GPUS, Traits
from gpudoctor.commands.fleet.voting import wrong_gpus
from gpudoctor.model.options import Options
from gpudoctor.model.report import SEVERITIES, Change, Finding
from gpudoctor.model.rule import RuleMatch
from gpudoctor.rules.book import bundled
from gpudoctor.rules.findings import make_findings

_MOST_WORDINGS = 8
_BUSY = Unanswered("busy", "a GPU has no room for the tests")


def compare(answers: Mapping[str, Answer], baseline: Summary | None = None) -> Fleet:
    """The verdict on a fleet. A baseline takes the place of the majority."""
    ordered = {node: answers[node] for node in in_order(answers)}
    silent = {node: answer for node, answer in ordered.items() if isinstance(answer, Unanswered)}
    as_given = {node: each for node, each in ordered.items() if isinstance(each, Summary)}
    wrong = wrong_gpus({node: report.gpus for node, report in as_given.items()}, baseline.gpus if baseline else ())
    reports = {
        node: _with_wrong_gpus(each, wrong[node].how if node in wrong else {}) for node, each in as_given.items()
    }
    usual = _commonest(list(reports.values()))
    alike: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for node, report in reports.items():
        alike[tuple(report.traits.get(name, value) for name, value in usual.items())].append(node)
    largest_first = sorted(alike.values(), key=len, reverse=True)
    traits = [usual | reports[nodes[0]].traits for nodes in largest_first]
    standard, expected = _standard(largest_first, traits, baseline, usual)

    groups = []
    for nodes, own in zip(largest_first, traits, strict=True):
        differences = _differences(own, expected)
        # A busy node can be seen to differ, but not to pass.
        if judged := [node for node in nodes if differences or not reports[node].is_busy]:
            groups.append(_group(judged, reports, differences))
    groups.sort(key=lambda group: bool(group.differences))
    silent |= {node: _BUSY for node, report in reports.items() if report.is_busy}
    odd = [group for group in groups if group.differences]
    ok = bool(groups) and not (silent or odd) and all(group.ok for group in groups)
    if standard == "none":
        # In a tie, nothing says which of the largest groups is right.
        odd = [group for group in odd if len(group.nodes) < len(largest_first[0])]
    return Fleet(
        ok=ok,
        groups=tuple(groups),
        odd=_nodes(odd),
        unanswered={node: str(silent[node]) for node in ordered if node in silent},
        failed=_nodes([group for group in groups if not group.ok]),
        bad=() if ok else in_order(bad_nodes(as_given, wrong, silent)),
        standard=standard,
        expected=expected,
        notes=tuple(_notes(reports, usual)),
        has_untested_gpus=any(report.has_untested_gpus for report in reports.values()),
    )


def _nodes(groups: Sequence[NodeGroup]) -> tuple[str, ...]:
    return in_order(node for group in groups for node in group.nodes)


def _with_wrong_gpus(report: Summary, gpus: Mapping[str, str]) -> Summary:
    report = report._replace(traits={WRONG_GPUS: ", ".join(gpus) or NONE, **report.traits})
    if not gpus:
        return report
    match = RuleMatch(tuple(f"{label} {how}" for label, how in gpus.items()), remedies=TEST_WRONG_GPU)
    findings = make_findings([("gpu-results-differ", match)], {}, Options(), bundled()).findings
    return report._replace(ok=False, findings=(*findings, *report.findings))


def _commonest(reports: Sequence[Summary]) -> Traits:
    """What stands in for a trait that an older release did not record."""
    values: dict[str, Counter[str]] = defaultdict(Counter)
    # The fullest first, since it has the traits in their order.
    for report in sorted(reports, key=lambda report: -len(report.traits)):
        for name, value in report.traits.items():
            values[name][value] += 1
    return {name: counted.most_common(1)[0][0] for name, counted in values.items()}


def _standard(
    groups: Sequence[Sequence[str]], traits: Sequence[Traits], baseline: Summary | None, usual: Traits
) -> tuple[Literal["majority", "baseline", "none"], Traits]:
    if baseline:
        # A report of `check` is a fit baseline for `test`, and the reverse.
        given = {WRONG_GPUS: NONE, **{name: value for name, value in baseline.traits.items() if name != TESTS}}
        return "baseline", usual | given
    if len(groups) == 1 or (groups and len(groups[0]) > len(groups[1])):
        return "majority", traits[0]
    return "none", {name: value for name, value in usual.items() if all(own[name] == value for own in traits)}


def _differences(own: Traits, expected: Traits) -> tuple[Change, ...]:
    names = [name for name, value in own.items() if value != expected.get(name)]
    # The verdict follows from the rest, unless the nodes were given different policies.
    names = [name for name in names if name != VERDICT] or names
    return tuple(Change(KINDS.get(name, "cause"), name, expected.get(name), own[name]) for name in names)


def _group(nodes: Sequence[str], reports: Mapping[str, Summary], differences: tuple[Change, ...]) -> NodeGroup:
    first = reports[nodes[0]]
    findings = (_with_everyones_evidence(finding, nodes, reports) for finding in first.findings)
    gravest_first = sorted(findings, key=lambda finding: SEVERITIES.index(finding.severity))
    return NodeGroup(tuple(nodes), first.ok, differences, tuple(gravest_first), first.failed_cases)


def _with_everyones_evidence(finding: Finding, nodes: Sequence[str], reports: Mapping[str, Summary]) -> Finding:
    """Nodes can share a finding, and each have a GPU of its own to name in it."""
    wordings: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for node in nodes:
        own = (each for each in reports[node].findings if each.id == finding.id)
        wordings[tuple(line for each in own for line in each.evidence)].append(node)
    if len(wordings) == 1:
        return finding
    shown = list(wordings.items())[:_MOST_WORDINGS]
    evidence = [f"{fold(theirs)}: {line}" for lines, theirs in shown for line in lines]
    if len(wordings) > len(shown):
        evidence.append("the other nodes' own reports have theirs")
    return replace(finding, evidence=tuple(evidence))


def _notes(reports: Mapping[str, Summary], usual: Traits) -> Iterator[str]:
    if partial := [node for node, report in reports.items() if usual.keys() - {TESTS, *report.traits}]:
        yield f"The reports of {fold(partial)} tell less than the others, and were compared by what they tell."
    if not reports:
        yield "No node gave a report, which points to the options or to this machine. So none is listed as bad."
    if reports and all(report.traits["GPUs"] == NONE for report in reports.values()):
        yield "No node saw a GPU. Under Slurm, ask for them with --gres. That alone fails only if you require one."
    kinds = Counter(gpu.kind for report in reports.values() for gpu in report.gpus)
    if compared := sum(count for count in kinds.values() if count > 1):
        yield f"The results of {compared} GPUs were compared bit for bit."
