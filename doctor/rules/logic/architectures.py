"""Logic about architectures, and the GPUs that they cover."""

from collections.abc import Iterator

from gpudoctor.checks import tables
from gpudoctor.model.facts import USABLE, Facts
from gpudoctor.model.match import RuleMatch, hit
from gpudoctor.model.options import Options
from gpudoctor.toolchain.archs import dotted
from gpudoctor.toolchain.targets import requested, targets


def arch_unsupported(facts: Facts, options: Options) -> Iterator[RuleMatch]:
    toolkit = facts.toolkit
    lacking = [arch for arch in requested(facts) if toolkit.archs and arch.name not in toolkit.archs]
    for arch in lacking:
        span = tables.toolkits_with(arch.name)
        yield hit(
            f"{facts.request.archs_from} asks for sm_{arch.name}, "
            + (f"which is in CUDA {span}" if span else "which no known toolkit has"),
            f"nvcc {toolkit.version} has {' '.join(name for name in toolkit.archs if name.isdigit())}",
            sm=", sm_".join(arch.name for arch in lacking),
        )


def arch_undetectable(facts: Facts, options: Options) -> Iterator[RuleMatch]:
    if "native" in facts.request.archs and not facts.gpus and facts.toolkit.state in USABLE:
        yield hit(f"{facts.request.archs_from} asks for 'native', and no GPU is visible")


def arch_too_old_for_half(facts: Facts, options: Options) -> Iterator[RuleMatch]:
    for arch in requested(facts):
        if arch.number < 53 and arch.name in facts.toolkit.archs:
            yield hit(f"{facts.request.archs_from} asks for sm_{arch.name}", severity="info")


def no_kernel_image(facts: Facts, options: Options) -> Iterator[RuleMatch]:
    built = targets(facts)
    uncovered = [
        gpu
        for gpu in facts.gpus
        if built and not any(a.runs_natively_on(gpu.capability) or a.compiles_for(gpu.capability) for a in built)
    ]
    # One GPU left out among several is often only there for the display.
    fatal = len(uncovered) == len(facts.gpus) or "gpu" in facts.assumed
    for gpu in uncovered:
        yield hit(
            f"{gpu.name} has compute capability {dotted(gpu.capability)}",
            f"the build is for {' '.join(arch.cmake for arch in built)}"
            + ("" if facts.request.archs else f", as nvcc {facts.toolkit.version} has nothing older"),
            severity="error" if fatal else "warning",
            sm=str(gpu.capability),
        )
