"""The first lines of a report: one row for each part of the machine."""

from collections.abc import Sequence

from gpudoctor.checks.catalogue import LIBRARIES
from gpudoctor.model.facts import USABLE, Component, Facts, State
from gpudoctor.model.results.check import Miscompiles, Report
from gpudoctor.report.blocks import Table, Tone
from gpudoctor.report.project_rows import libraries_row, project_row
from gpudoctor.toolchain.archs import dotted

_STATES: dict[State, str] = {
    "absent": "not found",
    "failed": "present, but it failed",
    "timeout": "timed out",
    "unknown": "not examined",
}


def machine_table(report: Report, verbose: bool) -> Table:
    """The rows, each marked with the gravest finding about it."""
    facts = report.facts

    def tone(usable: bool, *subjects: str) -> Tone:
        severities = {finding.severity for finding in report.findings if finding.subject in subjects}
        if "error" in severities:
            return "error"
        if "warning" in severities:
            return "warning"
        return "good" if usable else "info"

    rows = [
        (tone(True, "system"), ("System", _system(facts))),
        (tone(facts.toolkit.state in USABLE, "toolkit", "arch"), ("Toolkit", _toolkit(facts))),
        (tone(facts.host.state in USABLE, "host"), ("Host compiler", _host(facts))),
        (tone(bool(facts.gpus), "gpu"), ("GPU", _gpu(facts))),
    ]
    if facts.libraries is not None:
        is_whole = all(name in facts.libraries for name, entry in LIBRARIES.items() if entry.is_common)
        rows.insert(3, (tone(is_whole, "libraries"), ("Libraries", libraries_row(facts.libraries, verbose))))
    python = facts.python
    packages = [f"{name} {version}" for name, version in {**python.cupy, "torch": python.torch}.items() if version]
    if packages or tone(True, "python") != "good":
        rows.append((tone(True, "python"), ("Python", ", ".join(packages) or python.path)))
    for name, component in facts.components.items():
        if verbose or component.state == "assumed":
            rows.append((tone(component.state in USABLE), (name, _component(component))))
    if report.miscompiles:
        rows.append(("info", ("Miscompiles", _miscompiles(report.miscompiles))))
    if facts.project:
        rows.append((tone(True, "project", "libraries", "arch"), ("Project", project_row(facts.project))))
    return Table((), rows, marked=True)


def _system(facts: Facts) -> str:
    system = facts.system
    parts = [system.name, system.machine, system.glibc and f"glibc {system.glibc}"]
    if system.container:
        parts.append("container")
    if system.wsl:
        parts.append("WSL")
    return ", ".join(filter(None, parts))


def _miscompiles(sides: Sequence[Miscompiles]) -> str:
    counts = []
    for side in sides:
        nearest = f" (not in {side.absent_from})" if side.absent_from else ""
        counts.append(f"{len(side.rules)} in {', '.join(side.compilers)}{nearest}")
    return f"rare ones, proved: {'; '.join(counts)}"


def _component(component: Component) -> str:
    if component.state not in USABLE:
        return _STATES[component.state]
    return f"{component.version} ({component.path or 'assumed'})"


def _toolkit(facts: Facts) -> str:
    toolkit, nvrtc = facts.toolkit, facts.nvrtc
    if toolkit.state not in USABLE:
        return f"nvcc {_STATES[toolkit.state]}"
    origin = (
        f"from {toolkit.found_by}" if toolkit.state == "ok" else "; ".join(filter(None, ["assumed", toolkit.detail]))
    )
    parts = [f"nvcc {toolkit.version} ({origin})"]
    if nvrtc.version:
        parts.append(f"NVRTC {nvrtc.version}")
    elif nvrtc.state == "absent":
        parts.append("no NVRTC")
    return ", ".join(parts)


def _host(facts: Facts) -> str:
    host = facts.host
    if host.state not in USABLE:
        return f"{host.path} {_STATES[host.state]}".strip()
    parts = [f"{host.name} ({host.found_by or 'assumed'})"]
    if host.family == "clang" and host.libstdcxx:
        parts.append(f"libstdc++ {host.libstdcxx}")
    if "glibc" in facts.assumed:
        parts.append(f"glibc {host.glibc} headers (assumed)")
    elif host.glibc not in ("", facts.system.glibc):
        parts.append(f"glibc {host.glibc} headers")
    return ", ".join(parts)


def _gpu(facts: Facts) -> str:
    driver = facts.driver
    if driver.state == "absent":
        return "no driver: this machine can build, but not run"
    kinds: dict[str, list[int | None]] = {}
    for gpu in facts.gpus:
        kinds.setdefault(f"{gpu.name} ({dotted(gpu.capability)})", []).append(gpu.free_mib)
    parts = []
    for name, free in kinds.items():
        memory = "/".join(f"{mib / 1024:.0f}" for mib in free if mib is not None)
        parts.append(f"{len(free)} x {name}" if len(free) > 1 else name)
        if memory:
            parts.append(f"{memory} GiB free")
    if driver.state == "ok" and not kinds:
        parts.append("no usable GPU")
    if driver.state in USABLE:
        version = " ".join(filter(None, [driver.version, driver.cuda and f"(CUDA {driver.cuda})"])) or "of no version"
        parts.append(f"driver {version} (assumed)" if driver.state == "assumed" else f"driver {version}")
    if any(outcome.on_gpu and not outcome.failed for outcome in facts.trials) and "gpu" not in facts.assumed:
        parts.append("a kernel ran")
    return ", ".join(parts) or f"driver {_STATES[driver.state]}"
