"""The nodes to take out of service. People pipe these into a scheduler, so a sound node must not be among them."""

import re
from collections.abc import Mapping

from gpudoctor.commands.fleet.answers import NOT_WAITED_FOR, Summary, Unanswered
from gpudoctor.commands.fleet.voting import WrongGpus

_SICKNESSES = ("gpu-ecc-errors", "gpu-remap-pending", "gpu-remap-failed", "gpu-hardware-slowdown")
# What a dead or hanging node looks like. Any other reason shows a node that is alive, or out of service already.
_SIGNS_OF_DEATH = ("unreachable", "timed out", "no report")
# Slurm knows of it, under a reason that draining would replace; or the trouble is with the submitter's login or names.
_NOT_THE_NODE = r"^Slurm has it as|Permission denied|Host key verification|authentication failures|Could not resolve"


def bad_nodes(
    reports: Mapping[str, Summary], wrong: Mapping[str, WrongGpus], silent: Mapping[str, Unanswered]
) -> set[str]:
    """`reports` have the nodes' own verdicts. To differ from the others is no fault."""
    if not reports:
        return set()
    bad = {node for node, report in reports.items() if not report.ok or _is_sick(report)}
    bad |= {node for node, gpus in wrong.items() if gpus.is_certain}
    return bad | {
        node for node, unanswered in silent.items() if unanswered.reason == "invalid" or _seems_dead(unanswered)
    }


def _is_sick(report: Summary) -> bool:
    return any(finding.id in _SICKNESSES for finding in report.findings)


def _seems_dead(unanswered: Unanswered) -> bool:
    is_excused = unanswered == NOT_WAITED_FOR or re.search(_NOT_THE_NODE, unanswered.detail)
    return unanswered.reason in _SIGNS_OF_DEATH and not is_excused
