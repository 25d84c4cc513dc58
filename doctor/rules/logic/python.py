"""Logic about NVRTC, CuPy and torch."""

import re
from collections.abc import Iterator

from gpudoctor.checks import tables
from gpudoctor.model.facts import USABLE, Facts
from gpudoctor.model.match import RuleMatch, hit
from gpudoctor.model.options import Options
from gpudoctor.model.results import Severity
from gpudoctor.toolchain.archs import dotted, parse_arch
from gpudoctor.toolchain.versions import major


def nvrtc_missing(facts: Facts, options: Options) -> Iterator[RuleMatch]:
    if facts.nvrtc.state == "absent":
        yield hit(facts.nvrtc.detail)


def nvrtc_builtins_missing(facts: Facts, options: Options) -> Iterator[RuleMatch]:
    if facts.nvrtc.state == "failed" and "nvrtc-builtins" in facts.nvrtc.detail:
        yield hit(facts.nvrtc.detail)


def nvrtc_broken(facts: Facts, options: Options) -> Iterator[RuleMatch]:
    if facts.nvrtc.state == "failed":
        yield hit(facts.nvrtc.detail)


def nvrtc_arch_unsupported(facts: Facts, options: Options) -> Iterator[RuleMatch]:
    nvrtc = facts.nvrtc
    known = nvrtc.archs or [int(name) for name in tables.archs_of(nvrtc.version) if name.isdigit()]
    for gpu in facts.gpus:
        if known and not min(known) <= gpu.capability <= max(known):
            span = f"{dotted(min(known))} to {dotted(max(known))}"
            yield hit(f"NVRTC {nvrtc.version} knows {span}; {gpu.name} is {dotted(gpu.capability)}")


def cupy_missing(facts: Facts, options: Options) -> Iterator[RuleMatch]:
    if options.runs_operators and facts.gpus and not facts.python.cupy and not facts.python.named:
        yield hit(f"{facts.python.path} has no CuPy", extra=_extra(facts))


def cupy_duplicated(facts: Facts, options: Options) -> Iterator[RuleMatch]:
    if len(facts.python.cupy) > 1:
        listed = ", ".join(f"{name} {version}" for name, version in facts.python.cupy.items())
        yield hit(f"installed: {listed}", severity=_severity(facts), wheels=" ".join(facts.python.cupy))


def cupy_mismatch(facts: Facts, options: Options) -> Iterator[RuleMatch]:
    for name in facts.python.cupy:
        wheel = re.fullmatch(r"cupy-cuda(1[0-9])[0-9x]", name)
        built_for = int(wheel[1]) if wheel else 0
        if facts.driver.cuda and built_for > major(facts.driver.cuda):
            seen = f"the driver supports CUDA {facts.driver.cuda}"
        elif built_for and facts.nvrtc.version and built_for != major(facts.nvrtc.version):
            seen = f"the NVRTC that loads is {facts.nvrtc.version}"
        elif built_for and facts.nvrtc.state == "absent" and major(facts.toolkit.version) not in (0, built_for):
            seen = f"the toolkit is {facts.toolkit.version}"
        else:
            continue
        yield hit(f"{name} is for CUDA {built_for}, but {seen}", wheels=name, extra=_extra(facts))


def torch_cuda_mismatch(facts: Facts, options: Options) -> Iterator[RuleMatch]:
    python, toolkit = facts.python, facts.toolkit
    if python.torch_cuda and toolkit.state in USABLE and major(python.torch_cuda) != major(toolkit.version):
        yield hit(f"torch {python.torch} was built with CUDA {python.torch_cuda}", severity=_severity(facts))


def torch_gpu_unsupported(facts: Facts, options: Options) -> Iterator[RuleMatch]:
    python = facts.python
    if not python.torch_cuda:
        return
    if facts.driver.cuda and major(python.torch_cuda) > major(facts.driver.cuda):
        seen = f"torch needs CUDA {python.torch_cuda}, and the driver supports {facts.driver.cuda}"
        yield hit(seen, severity=_severity(facts))
    # Without torch's own list, all that is certain is what its toolkit could build.
    names = python.torch_archs or [f"{name}-real" for name in tables.archs_of(python.torch_cuda)]
    built = [parse_arch(name) for name in names]
    for gpu in facts.gpus:
        if built and not any(a.runs_natively_on(gpu.capability) or a.compiles_for(gpu.capability) for a in built):
            seen = f"torch {python.torch} has no code for {gpu.name} ({dotted(gpu.capability)})"
            yield hit(seen, severity=_severity(facts))


def _severity(facts: Facts) -> Severity:
    """The environment that gpudoctor happens to run in may play no part in the build; a named one does."""
    return "error" if facts.python.named else "warning"


def _extra(facts: Facts) -> str:
    known = [major(version) for version in (facts.driver.cuda, facts.toolkit.version) if version]
    return f"cuda{max(12, min([13, *known]))}"
