"""Facts under the flat names that rules use."""

from collections.abc import Mapping

from gpudoctor.checks import tables
from gpudoctor.model.facts import Facts, System
from gpudoctor.rules.conditions import FactValues
from gpudoctor.toolchain.archs import dotted
from gpudoctor.toolchain.gencode import asks_for_lto
from gpudoctor.toolchain.requested import nvcc_flags
from gpudoctor.toolchain.targets import targets
from gpudoctor.toolchain.versions import major, short


def fact_values(facts: Facts) -> FactValues:
    """Every fact that a condition or a text can name."""
    system, host, toolkit = facts.system, facts.host, facts.toolkit
    single = {
        **{name: component.version for name, component in facts.components.items()},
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
        "driver": facts.driver.version,
        "driver_cuda": facts.driver.cuda,
        "std": str(facts.request.std or ""),
        "torch": facts.python.torch.partition("+")[0],
        "torch_cuda": facts.python.torch_cuda,
        "machine": system.machine,
        "lto": "yes" if asks_for_lto(nvcc_flags(facts.request)) else "no",
    }
    platforms = tuple(name for name, is_so in (("wsl", system.wsl), ("container", system.container)) if is_so)
    return {
        **with_derived(single),
        "gpu": tuple(dict.fromkeys(dotted(gpu.capability) for gpu in facts.gpus)),
        "arch": tuple(dict.fromkeys(str(arch.number) for arch in targets(facts))),
        "os": os_names(system),
        "platform": platforms or ("native",),
    }


def os_names(system: System) -> tuple[str, ...]:
    """The values of the fact `os`, by which remedies choose a package manager."""
    return (*system.ids, "conda") if system.conda else system.ids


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
