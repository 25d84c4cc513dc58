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
    system, host, toolkit, python = facts.system, facts.host, facts.toolkit, facts.python
    last_driver = min(filter(None, (tables.branches_with(gpu.capability)[1] for gpu in facts.gpus)), default=0)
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
        "torch": python.torch.partition("+")[0],
        "torch_cuda": python.torch_cuda,
        # Whether an extension would be built here. With another major release of CUDA, torch refuses at once.
        "torch_builds": "yes"
        if python.named and python.torch_std and major(python.torch_cuda) == major(toolkit.version)
        else "no",
        "last_driver": str(last_driver or ""),
        # Whether any driver has both these GPUs and this toolkit.
        "driver_can_suit": "no"
        if last_driver and last_driver < major(tables.least_driver(toolkit.version) or "")
        else "yes",
        "root": toolkit.root,
        "installer": toolkit.installer if toolkit.state == "ok" else "",
        "os_release": system.release,
        "machine": system.machine,
        "lto": "yes" if asks_for_lto(nvcc_flags(facts.request)) else "no",
    }
    platforms = tuple(name for name, is_so in (("wsl", system.wsl), ("container", system.container)) if is_so)
    return {
        **with_derived(single),
        "gpu": tuple(dict.fromkeys(dotted(gpu.capability) for gpu in facts.gpus)),
        "arch": tuple(dict.fromkeys(str(arch.number) for arch in targets(facts))),
        "os": os_names(system),
        "packaged": tuple(name for name, version in facts.packages.items() if version),
        "unpackaged": tuple(name for name, version in facts.packages.items() if not version),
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
        derived["least_driver"] = tables.least_driver(nvcc) or ""
    # conda's newest gcc is too new for most toolkits, and every nvcc from 12.0 on takes gcc 12.
    derived["conda_gcc"] = values.get("max_gcc") or "12"
    given = {key: value for key, value in values.items() if value}
    return {key: (value,) for key, value in (derived | given).items() if value}
