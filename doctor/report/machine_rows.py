"""The first lines of a report: one row for each part of the machine."""

from gpudoctor.model.facts import USABLE, Facts, State
from gpudoctor.model.results import Report
from gpudoctor.report.blocks import Table, Tone
from gpudoctor.toolchain.archs import dotted

_STATES: dict[State, str] = {
    "absent": "not found",
    "failed": "present, but it failed",
    "timeout": "timed out",
    "unknown": "not examined",
}


def machine_table(report: Report) -> Table:
    facts = report.facts

    def tone(usable: bool, *subjects: str) -> Tone:
        severities = {finding.severity for finding in report.findings if finding.subject in subjects}
        return (
            "error" if "error" in severities else "warning" if "warning" in severities else "good" if usable else "info"
        )

    rows = [
        (tone(True, "system"), ("System", _system(facts))),
        (tone(facts.toolkit.state in USABLE, "toolkit", "arch"), ("Toolkit", _toolkit(facts))),
        (tone(facts.host.state in USABLE, "host"), ("Host compiler", _host(facts))),
        (tone(bool(facts.gpus), "gpu"), ("GPU", _gpu(facts))),
    ]
    python = facts.python
    packages = [f"{name} {version}" for name, version in {**python.cupy, "torch": python.torch}.items() if version]
    if packages or tone(True, "python") != "good":
        rows.append((tone(True, "python"), ("Python", ", ".join(packages) or python.path)))
    return Table((), rows, marked=True)


def _system(facts: Facts) -> str:
    system = facts.system
    parts = [system.name, system.machine, system.glibc and f"glibc {system.glibc}"]
    parts += ["container"] * system.container + ["WSL"] * system.wsl
    parts += [f"CMake {facts.cmake.version} (assumed)"] * (facts.cmake.state == "assumed")
    return ", ".join(filter(None, parts))


def _toolkit(facts: Facts) -> str:
    toolkit, nvrtc = facts.toolkit, facts.nvrtc
    if toolkit.state not in USABLE:
        return f"nvcc {_STATES[toolkit.state]}"
    origin = (
        f"from {toolkit.found_by}" if toolkit.state == "ok" else "; ".join(filter(None, ["assumed", toolkit.detail]))
    )
    runtime = f", NVRTC {nvrtc.version}" if nvrtc.version else ", no NVRTC" if nvrtc.state == "absent" else ""
    return f"nvcc {toolkit.version} ({origin}){runtime}"


def _host(facts: Facts) -> str:
    host = facts.host
    if host.state not in USABLE:
        return f"{host.path} {_STATES[host.state]}".strip()
    parts = [f"{host.name} ({host.found_by or 'assumed'})"]
    if host.family == "clang" and host.libstdcxx:
        parts.append(f"libstdc++ {host.libstdcxx}")
    if "glibc" in facts.assumed or host.glibc not in ("", facts.system.glibc):
        parts.append(f"glibc {host.glibc} headers" + " (assumed)" * ("glibc" in facts.assumed))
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
        parts.append(f"{len(free)} x " * (len(free) > 1) + name + f", {memory} GiB free" * bool(memory))
    if driver.state in USABLE:
        version = " ".join(filter(None, [driver.version, driver.cuda and f"(CUDA {driver.cuda})"])) or "of no version"
        parts += ["no usable GPU"] * (driver.state == "ok" and not kinds)
        parts.append(f"driver {version}" + " (assumed)" * (driver.state == "assumed"))
    launched = any(outcome.on_gpu and not outcome.failed for outcome in facts.trials) and "gpu" not in facts.assumed
    return ", ".join(parts + ["a kernel ran"] * launched) or f"driver {_STATES[driver.state]}"
