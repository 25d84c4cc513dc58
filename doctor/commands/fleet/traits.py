"""What nodes are compared by. Paths, free memory and whatever else may differ between sound nodes are left out."""

from collections import Counter
from collections.abc import Iterable

from gpudoctor.checks.catalogue import LIBRARIES
from gpudoctor.model.facts import USABLE, CMake, Driver, Facts, Host, Nvrtc, State, Toolkit
from gpudoctor.model.report import ChangeKind, Report
from gpudoctor.model.secrets import masked_data
from gpudoctor.toolchain.archs import dotted
from gpudoctor.toolchain.requested import host_flags, nvcc_flags

# From a trait's name to its value, causes first. One that a report does not tell is missing.
Traits = dict[str, str]
NONE = "none"
WRONG_GPUS, FINDINGS, PLAN, TESTS, VERDICT = "wrong GPUs", "findings", "plan", "tests", "verdict"
KINDS: dict[str, ChangeKind] = {FINDINGS: "finding", VERDICT: "finding", PLAN: "plan", TESTS: "case"}
# Besides its model, what a GPU's results may depend on by right.
DECIDING_BITS = ("driver", "host compiler", "nvcc", "NVRTC", "CuPy")
# As in `diff`, what a report did not examine is no difference.
_UNEXAMINED = "not examined"
_STATES: dict[State, str] = {"absent": NONE, "failed": "broken", "timeout": "hangs", "unknown": _UNEXAMINED}


def traits_of(report: Report, tests: str) -> Traits:
    """`tests` says how the operator tests went."""
    facts = report.facts
    system, python = facts.system, facts.python
    flags = [*facts.request.archs, *nvcc_flags(facts.request).flags, *host_flags(facts.request).flags]
    traits = {
        "driver": _driver(facts.driver),
        "GPUs": _gpus(facts),
        "host compiler": _host(facts.host),
        "nvcc": _nvcc(facts.toolkit),
        "system": f"{system.name}, {system.machine}, glibc {system.glibc}",
        "kernel module": facts.driver.kernel_module,
        "NVRTC": _version(facts.nvrtc),
        "CuPy": _listed(f"{name} {version}" for name, version in python.cupy.items()),
        "torch": python.torch,
        "cmake": _version(facts.cmake),
        **_libraries(facts),
        # A node with an older release has not masked its own.
        "flags": " ".join(masked_data(flags)),
        "assumed": _listed(f"{key}={value}" for key, value in facts.assumed.items()),
        FINDINGS: _listed(finding.id for finding in report.findings),
        PLAN: _plan(report),
        TESTS: tests,
        VERDICT: "passed" if report.ok else "failed",
    }
    return {name: value or NONE for name, value in traits.items() if value != _UNEXAMINED}


def _listed(items: Iterable[str]) -> str:
    return ", ".join(sorted(items))


def _version(tool: CMake | Driver | Nvrtc | Toolkit) -> str:
    return (tool.version or "of no version") if tool.state in USABLE else _STATES[tool.state]


def _driver(driver: Driver) -> str:
    return f"{driver.version} gives error {driver.init_error}".strip() if driver.init_error else _version(driver)


def _gpus(facts: Facts) -> str:
    modes = {True: ", exclusive", False: ""}
    kinds = Counter(f"{gpu.name} ({dotted(gpu.capability)}{modes[gpu.exclusive]})" for gpu in facts.gpus)
    return _listed(f"{count} x {kind}" for kind, count in kinds.items())


def _host(host: Host) -> str:
    if host.state not in USABLE:
        return _STATES[host.state]
    return f"{host.name}, libstdc++ {host.libstdcxx}" if host.family == "clang" else host.name


def _nvcc(toolkit: Toolkit) -> str:
    others = (
        f"{name} {version}"
        for name, version in sorted(toolkit.parts.items())
        if not toolkit.version.startswith(version)
    )
    return ", ".join([_version(toolkit), *others])


def _libraries(facts: Facts) -> Traits:
    if facts.libraries is None:
        return {}
    found = {name: library.version or "of no version" for name, library in facts.libraries.items()}
    return {f"library {name}": found.get(name, NONE) for name in LIBRARIES}


def _plan(report: Report) -> str:
    if not report.plan:
        return NONE
    binding = [flag for flag in report.plan.host_cures if flag not in report.plan.precautions]
    return " ".join([report.plan.build_type, *binding, *report.plan.nvcc_cures])
