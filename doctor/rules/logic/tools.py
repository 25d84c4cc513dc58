"""Logic about nvcc, the host compiler, CMake and flags."""

import re
from collections.abc import Iterator

from gpudoctor.checks import tables
from gpudoctor.model.facts import USABLE, Facts
from gpudoctor.model.match import RuleMatch, hit
from gpudoctor.model.options import Options
from gpudoctor.model.results import Severity
from gpudoctor.toolchain import flags
from gpudoctor.toolchain.versions import major, numbers, release, within

_HOME_VARIABLES = ("CUDA_HOME", "CUDA_PATH")
_DEVICE_FAST_MATH = re.compile(r"--?(use_fast_math|ftz=true|prec-(div|sqrt)=false)")
_HOST_FAST_MATH = ("-ffast-math", "-ffinite-math-only", "-funsafe-math-optimizations", "-fassociative-math")


def tool_timeout(facts: Facts, options: Options) -> Iterator[RuleMatch]:
    for tool in (facts.toolkit, facts.host, facts.driver):
        if tool.state == "timeout":
            yield hit(tool.detail)
    # A build can do without these.
    for optional in (facts.nvrtc, facts.cmake, facts.python):
        if optional.state == "timeout":
            yield hit(optional.detail, severity="warning")


def probe_failed(facts: Facts, options: Options) -> Iterator[RuleMatch]:
    return (hit(tool.detail) for tool in (facts.cmake, facts.python) if tool.state == "failed")


def nvcc_missing(facts: Facts, options: Options) -> Iterator[RuleMatch]:
    if facts.toolkit.state == "absent":
        yield hit(facts.toolkit.detail)


def nvcc_broken(facts: Facts, options: Options) -> Iterator[RuleMatch]:
    if facts.toolkit.state == "failed":
        yield hit(facts.toolkit.detail)


def cuda_home_invalid(facts: Facts, options: Options) -> Iterator[RuleMatch]:
    for selector in facts.toolkit.selectors:
        if selector.name in _HOME_VARIABLES and not selector.version:
            yield hit(f"{selector.name}={selector.value} has no working bin/nvcc", variable=selector.name)


def nvcc_selectors_disagree(facts: Facts, options: Options) -> Iterator[RuleMatch]:
    toolkit = facts.toolkit
    if toolkit.state != "ok":
        return
    for selector in toolkit.selectors:
        dead_home = selector.name in _HOME_VARIABLES and not selector.version
        # Naming an nvcc is the way to pass over the one on PATH.
        if selector.version != toolkit.version and not dead_home and not (options.nvcc and selector.name == "PATH"):
            leads = f"nvcc {selector.version}" if selector.version else "no working nvcc"
            yield hit(
                f"{toolkit.found_by} gives nvcc {toolkit.version} ({toolkit.path})",
                f"{selector.name} gives {leads} ({selector.value})",
            )


def toolkit_mixed(facts: Facts, options: Options) -> Iterator[RuleMatch]:
    toolkit = facts.toolkit
    # PTX from a front end newer than ptxas never assembles. Other mixtures may work, and a trial tells.
    doomed = release(toolkit.parts.get("nvidia-nvvm", "")) > release(toolkit.parts.get("ptxas", toolkit.version))
    if differing := [f"{part} {v}" for part, v in toolkit.parts.items() if release(v) != release(toolkit.version)]:
        yield hit(f"nvcc {toolkit.version} is beside {', '.join(differing)}", severity="error" if doomed else "warning")


def toolkit_lib_unsearched(facts: Facts, options: Options) -> Iterator[RuleMatch]:
    folder = facts.toolkit.unsearched_lib
    if folder and folder not in facts.environment.get("LIBRARY_PATH", "").split(":"):
        yield hit(f"libcudadevrt.a is in {folder}", severity="info", lib=folder)


def host_compiler_missing(facts: Facts, options: Options) -> Iterator[RuleMatch]:
    if facts.host.state == "absent":
        yield hit(facts.host.detail)


def host_compiler_incomplete(facts: Facts, options: Options) -> Iterator[RuleMatch]:
    if facts.host.state == "failed" and "cc1plus" in facts.host.detail:
        yield hit(facts.host.detail)


def host_compiler_broken(facts: Facts, options: Options) -> Iterator[RuleMatch]:
    if facts.host.state == "failed":
        yield hit(facts.host.detail)


def host_compiler_unsupported(facts: Facts, options: Options) -> Iterator[RuleMatch]:
    host, toolkit = facts.host, facts.toolkit
    ceiling = toolkit.max_gcc if host.family == "gcc" else toolkit.max_clang
    if host.state in USABLE and ceiling and major(host.version) > ceiling:
        builds = any(outcome.trial == "stdlib" and outcome.status != "build-failed" for outcome in facts.trials)
        yield hit(
            f"nvcc {toolkit.version} takes {host.family} up to {ceiling}",
            "the check is switched off, and common headers still build" if builds else "",
            severity="warning" if builds else "error",
        )


def host_selectors_disagree(facts: Facts, options: Options) -> Iterator[RuleMatch]:
    host = facts.host
    imposed = host.found_by in ("-ccbin in NVCC_APPEND_FLAGS", "nvcc itself")
    for selector in host.selectors:
        if selector.version == host.name:
            continue
        named = options.host_compiler is not None and selector.name == options.host_compiler.source
        severity: Severity = "error" if imposed and named else "info" if options.host_compiler else "warning"
        yield hit(
            f"{host.found_by} gives {host.name} ({host.path})",
            f"{selector.name} gives {selector.version or 'no working compiler'} ({selector.value})",
            severity=severity,
        )


def std_unsupported(facts: Facts, options: Options) -> Iterator[RuleMatch]:
    std, toolkit, host = facts.request.std, facts.toolkit, facts.host
    if std is None:
        return
    if toolkit.standards and std not in toolkit.standards:
        yield hit(f"nvcc {toolkit.version} has C++{', '.join(f'{year:02}' for year in toolkit.standards)}")
        return
    if any("not supported with the configured host compiler" in outcome.output for outcome in facts.trials):
        yield hit(f"nvcc ignores -std=c++{std} with {host.name}, and still exits 0")
    elif not facts.trials and _lacks(std, host.family, host.version):
        yield hit(f"C++{std} needs {host.family} {tables.first_with_standard(std, host.family)} or later")
    if _lacks(std, "cmake", facts.cmake.version):
        yield hit(
            f"CMake {facts.cmake.version} cannot ask nvcc for C++{std} through CUDA_STANDARD",
            severity=_cmake_severity(facts),
            title=f"CMake {facts.cmake.version} cannot ask nvcc for C++{std}",
            first_cmake=tables.first_with_standard(std, "cmake") or "",
        )


def cmake_too_old(facts: Facts, options: Options) -> Iterator[RuleMatch]:
    for keyword in facts.request.archs:
        first = tables.first_cmake_with(keyword)
        if first and within(facts.cmake.version, f"<{first}"):
            yield hit(f"'{keyword}' needs CMake {first}", severity=_cmake_severity(facts), first_cmake=first)


def fast_math(facts: Facts, options: Options) -> Iterator[RuleMatch]:
    request = facts.request
    device = ["=".join(option) for option in flags.options(request.nvcc_flags)]
    for flag in filter(_DEVICE_FAST_MATH.fullmatch, device):
        yield hit(f"{flag} makes device arithmetic approximate, or flushes denormals")
    if not any(outcome.trial == "ieee" and not outcome.failed for outcome in facts.trials):
        for flag in (*request.cxxflags, *flags.host_part(request.nvcc_flags)):
            if flag in _HOST_FAST_MATH:
                yield hit(f"the host compiler gets {flag}")


def _lacks(std: int, tool: str, version: str) -> bool:
    first = tables.first_with_standard(std, tool)
    return bool(first and version and numbers(version) < numbers(first)[: len(numbers(version))])


def _cmake_severity(facts: Facts) -> Severity:
    """A CMake that merely happens to be installed may play no part in the build."""
    return "error" if facts.cmake.state == "assumed" else "warning"
