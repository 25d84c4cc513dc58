"""Facts under the flat names that rule files use."""

from collections.abc import Mapping

from gpudoctor.checks import tables
from gpudoctor.model.facts import Facts
from gpudoctor.rules.conditions import FactValues
from gpudoctor.toolchain.archs import dotted
from gpudoctor.toolchain.targets import targets
from gpudoctor.toolchain.versions import major, short


def fact_values(facts: Facts) -> FactValues:
    system, host, toolkit = facts.system, facts.host, facts.toolkit
    single = {
        host.family: host.version,
        "family": host.family,
        "libstdcxx": host.libstdcxx,
        "glibc": host.glibc,
        "nvcc": toolkit.version,
        "ptxas": toolkit.parts.get("ptxas", toolkit.version),
        "include": toolkit.include,
        "max_gcc": str(toolkit.max_gcc or ""),
        "max_clang": str(toolkit.max_clang or ""),
        "nvrtc": facts.nvrtc.version,
        "cmake": facts.cmake.version,
        "driver": facts.driver.version,
        "driver_cuda": facts.driver.cuda,
        "std": str(facts.request.std or ""),
        "torch": facts.python.torch.partition("+")[0],
        "torch_cuda": facts.python.torch_cuda,
        "machine": system.machine,
    }
    platforms = ("wsl",) * system.wsl + ("container",) * system.container
    return {
        **with_derived(single),
        "gpu": tuple(dict.fromkeys(dotted(gpu.capability) for gpu in facts.gpus)),
        "arch": tuple(dict.fromkeys(str(arch.number) for arch in targets(facts))),
        "os": system.ids + ("conda",) * system.conda,
        "platform": platforms or ("native",),
    }


def with_derived(values: Mapping[str, str]) -> FactValues:
    """Add what follows from the versions, whether a probe or a log gave them."""
    derived: dict[str, str] = {}
    for family in ("gcc", "clang"):
        if version := values.get(family):
            derived |= {"host": f"{family} {version}", "host_major": str(major(version)), "family": family}
    if nvcc := values.get("nvcc"):
        derived |= {"cuda": short(nvcc), "cuda_major": str(major(nvcc))}
        derived["paired_driver"] = tables.paired_driver(nvcc) or ""
        # From CUDA 11 on, any driver of the same major release runs its machine code.
        derived["least_driver"] = tables.paired_driver(f"{major(nvcc)}.0" if major(nvcc) >= 11 else nvcc) or ""
    given = {key: value for key, value in values.items() if value}
    return {key: (value,) for key, value in (derived | given).items() if value}
