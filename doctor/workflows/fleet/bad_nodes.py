"""The nodes to take out of service. People pipe these into a scheduler, so a sound node must not be among them."""

from collections.abc import Mapping, Sequence

from gpudoctor.workflows.fleet.answers import Silence, Summary

# One is only at work, and the other is out of service already, under a reason that draining would replace.
_LEFT_ALONE = ("busy", "drained")
_SICKNESSES = ("gpu-ecc-errors", "gpu-remap-pending", "gpu-hardware-slowdown")


def bad_nodes(
    reports: Mapping[str, Summary], odd: Sequence[str], silent: Mapping[str, Silence], standard: Summary | None
) -> set[str]:
    """`standard` is the baseline or a report of the majority, if there is either."""
    if not reports:
        return set()
    bad = {node for node, report in reports.items() if not report.ok or _is_sick(report)}
    bad |= {node for node in odd if standard and not _is_better(reports[node], standard)}
    return bad | {node for node, silence in silent.items() if silence.reason not in _LEFT_ALONE}


def _is_sick(report: Summary) -> bool:
    return any(finding.id in _SICKNESSES for finding in report.findings)


def _is_better(report: Summary, standard: Summary) -> bool:
    has_more = report.gpu_count > standard.gpu_count or report.gpus_tested > standard.gpus_tested
    return has_more or not standard.ok or _is_sick(standard)
