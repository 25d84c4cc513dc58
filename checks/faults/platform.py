"""The faults of a subject that is for another processor, system or Python."""

from collections.abc import Iterator

from gpudoctor.model.binaries import Subject
from gpudoctor.model.facts import Facts
from gpudoctor.model.report import Severity
from gpudoctor.model.rule import Fault, RuleMatch
from gpudoctor.toolchain.versions import numbers

_RULE = "no-wheel-for-platform"
_REMEDIES = ("take the build for this system, processor and Python, or build it here",)


def platform_faults(subject: Subject, facts: Facts) -> Iterator[Fault]:
    """What keeps pip from installing it, or Python from finding its modules."""
    # A Tegra is an Arm machine, and a build for one is often made on another kind.
    is_arm = subject.kind != "wheel" and {binary.cpu for binary in subject.binaries} == {"aarch64"}
    if subject.foreign and not (is_arm and "gpu" in facts.assumed):
        title = f"{subject.title} is for another kind of machine"
        yield _RULE, RuleMatch(subject.foreign, "error", title, remedies=_REMEDIES)
    if subject.for_other_python:
        # Beside modules that were built for this very Python, one for another may be left over from an older release.
        is_left_over = subject.site and any(".cpython-" in load.root.name for load in subject.loads)
        severity: Severity = "warning" if is_left_over else "error"
        title = f"{subject.title} {'has a module' if is_left_over else 'is'} for another Python"
        yield _RULE, RuleMatch(subject.for_other_python, severity, title, remedies=_REMEDIES)
    glibc = facts.assumed.get("glibc", facts.system.glibc)
    if glibc and numbers(subject.least_glibc) > numbers(glibc):
        evidence = f"its tags ask for glibc {subject.least_glibc}, so pip refuses it with glibc {glibc}"
        yield "glibc-too-old", RuleMatch((evidence,), "error", f"{subject.title} needs a newer glibc")
