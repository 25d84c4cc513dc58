"""The first lines of a report: one row for each part of the machine."""

import shlex
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from gpudoctor.checks.catalogue import LIBRARIES
from gpudoctor.model.facts import USABLE, CMake, Facts, JitCompiler, State
from gpudoctor.model.project import PYTHON_BUILDS
from gpudoctor.model.report import Finding, Miscompiles, Report
from gpudoctor.report.blocks import Table, Tone
from gpudoctor.report.project_rows import libraries_row, project_row
from gpudoctor.toolchain.archs import dotted

_STATES: dict[State, str] = {
    "absent": "not found",
    "failed": "present, but it failed",
    "timeout": "timed out",
    "unknown": "not examined",
}
_Row = tuple[Tone, tuple[str, ...]]


class _Doubt(NamedTuple):
    """What keeps a compiler from its tick, where no finding that is shown does."""

    tone: Tone
    words: str


def machine_table(report: Report, verbose: bool) -> Table:
    """The rows, each marked with the gravest finding about it."""
    facts = report.facts

    def row(label: str, text: str, is_usable: bool, *subjects: str, doubt: _Doubt | None = None) -> _Row:
        severities = {finding.severity for finding in report.findings if finding.subject in subjects}
        mild: Tone = doubt.tone if doubt else "good" if is_usable else "info"
        tone: Tone = "error" if "error" in severities else "warning" if "warning" in severities else mild
        return tone, (label, f"{text}; {doubt.words}" if doubt else text)

    system = row("System", _system(facts), True, "system")
    rows = [
        *([system] if verbose or system[0] != "good" else []),
        row("Toolkit", _toolkit(facts), facts.toolkit.state in USABLE, "toolkit", "arch", doubt=_of_toolkit(report)),
        row("Host compiler", _host(facts), facts.host.state in USABLE, "host", doubt=_of_host(report)),
        row("GPU", _gpu(facts), bool(facts.gpus), "gpu"),
    ]
    if verbose and facts.libraries is not None:
        is_whole = all(name in facts.libraries for name, entry in LIBRARIES.items() if entry.is_common)
        rows.append(row("Libraries", libraries_row(facts.libraries), is_whole, "libraries"))
    python = facts.python
    packages = [f"{name} {version}" for name, version in {**python.cupy, "torch": python.torch}.items() if version]
    text = f"{python.prefix}: {', '.join(packages)}" if packages and python.prefix else ", ".join(packages)
    of_python = row("Python", text or python.path, True, "python", doubt=_of_python(report))
    # A project that is not built by Python has no use for the torch that happens to be here.
    if of_python[0] == "error" or ((packages or of_python[0] != "good") and _may_use_python(facts)):
        rows.append(of_python)
    if verbose:
        rows += (row(each.kind, _jit_compiler(each), not each.miscompiles) for each in report.jit_compilers)
    if verbose or facts.cmake.state == "assumed":
        rows.append(row("cmake", _cmake(facts.cmake), facts.cmake.state in USABLE))
    if verbose and report.miscompiles:
        rows.append(row("Miscompiles", _miscompiles(report.miscompiles), False))
    if project := facts.project:
        is_whole = not (project.gaps.count or project.failures)
        rows.append(row("Project", project_row(project), is_whole, "project", "libraries", "arch"))
    return Table((), rows, marked=True)


def _may_use_python(facts: Facts) -> bool:
    return not facts.project or facts.python.named or facts.project.system in PYTHON_BUILDS


def _doubt(needed_flags: Iterable[str], proved: int, suspected: int) -> _Doubt | None:
    """A compiler with a proved bug gets no tick, even where a flag avoids that."""
    words = [f"needs {flags}"] if (flags := shlex.join(dict.fromkeys(needed_flags))) else []
    if count := proved or suspected:
        words.append(f"{'has' if proved else 'may have'} {count} rare miscompile{'s' * (count > 1)} (-v)")
    return _Doubt("warning" if flags or proved else "info", ", and ".join(words)) if words else None


def _exposures(report: Report, subject: str) -> list[Finding]:
    rare = (each for each in report.findings if each.exposure and each.severity == "info")
    return [each for each in rare if each.subject == subject and not each.unconfirmed]


def _of_host(report: Report) -> _Doubt | None:
    flags = (flag for fix in report.facts.fixes for flag in fix.attempt.host_flags)
    exposures = _exposures(report, "host")
    return _doubt(flags, sum(each.proved for each in exposures), len(exposures))


def _of_toolkit(report: Report) -> _Doubt | None:
    """A pattern may also have gone wrong through a compiler of Python's, or the driver's."""
    flags = (flag for fix in report.facts.fixes for flag in fix.attempt.nvcc_flags)
    wrong = {outcome.trial for outcome in report.facts.trials if outcome.failed and outcome.through == "nvcc"}
    exposures = _exposures(report, "toolkit")
    return _doubt(flags, sum(each.id in wrong for each in exposures), sum(not each.proved for each in exposures))


def _of_python(report: Report) -> _Doubt | None:
    is_judged = bool(report.facts.gpus)
    faulty = [each for each in report.jit_compilers if each.miscompiles and is_judged]
    proved = {rule for each in faulty if each.tried for rule in each.miscompiles}
    doubt = _doubt((), len(proved), len({rule for each in faulty for rule in each.miscompiles}))
    users = dict.fromkeys(user for each in faulty if each.tried or not proved for user in each.used_by)
    return doubt and doubt._replace(words=f"what compiles for {', '.join(users)} {doubt.words}")


def _jit_compiler(compiler: JitCompiler) -> str:
    how = "proved" if compiler.tried else "by its version"
    bugs = f"; {how}: {', '.join(compiler.miscompiles)}" if compiler.miscompiles else ""
    return f"{compiler.version} for {', '.join(compiler.used_by)} ({compiler.path}){bugs}"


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


def _cmake(cmake: CMake) -> str:
    return f"{cmake.version} ({cmake.path or 'assumed'})" if cmake.state in USABLE else _STATES[cmake.state]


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
        parts.append(
            f"driver {version} ({'; '.join(filter(None, ['assumed', driver.detail]))})"
            if driver.state == "assumed"
            else f"driver {version}"
        )
    if any(outcome.on_gpu and not outcome.failed for outcome in facts.trials) and "gpu" not in facts.assumed:
        parts.append("a kernel ran")
    return ", ".join(parts) or f"driver {_STATES[driver.state]}"
