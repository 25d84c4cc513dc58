"""Facts under the flat names that rules use."""

from collections.abc import Mapping

from gpudoctor.checks import tables
from gpudoctor.model.facts import USABLE, Facts
from gpudoctor.model.rule import FactValues
from gpudoctor.toolchain.archs import TEGRA, dotted
from gpudoctor.toolchain.gencode import asks_for_lto
from gpudoctor.toolchain.requested import host_flags, nvcc_flags
from gpudoctor.toolchain.targets import targets
from gpudoctor.toolchain.versions import major, numbers, release, short


def fact_values(facts: Facts | None, stated: FactValues | None = None) -> FactValues:
    """Every fact that a condition or a text can name. What a log states outweighs what the machine has now."""
    known = {**(_probed(facts) if facts else {}), **(stated or {})}
    known = {key: value for key, value in known.items() if value != ("",)}
    known = _as_values(_of_compilers(known)) | known
    known |= _of_driver(known)
    # The NVRTC that was asked for need not be the toolkit's.
    known["nvrtc_release"] = (one(known, "nvrtc_major") or one(known, "cuda") or one(known, "suitable_cuda"),)
    return {key: value for key, value in known.items() if value != ("",)}


def one(values: FactValues, name: str) -> str:
    """A fact that has one value; or nothing if it is unknown."""
    return next(iter(values.get(name, ())), "")


def capabilities(values: FactValues) -> list[int]:
    """Those of the GPUs, such as 86."""
    return [int(gpu.replace(".", "")) for gpu in values.get("gpu", ()) if gpu.replace(".", "").isdecimal()]


def _as_values(single: Mapping[str, object]) -> dict[str, tuple[str, ...]]:
    return {key: (str(value or ""),) for key, value in single.items()}


def _yes_or_no(is_so: object) -> str:
    return "yes" if is_so else "no"


def _probed(facts: Facts) -> FactValues:
    system, host, toolkit, python = facts.system, facts.host, facts.toolkit, facts.python
    standards = {std[-2:] for flags in (nvcc_flags, host_flags) if (std := flags(facts.request).standard)}
    single = {
        "examined": "yes",
        "cmake": facts.cmake.version,
        host.family: host.version,
        "family": host.family,
        "has_host": _yes_or_no(host.state in USABLE),
        "libstdcxx": host.libstdcxx,
        "glibc": host.glibc,
        "nvcc": toolkit.version,
        "ptxas": toolkit.parts.get("ptxas", toolkit.version),
        "include": toolkit.include,
        "max_gcc": toolkit.max_gcc,
        "max_clang": toolkit.max_clang,
        "nvrtc": facts.nvrtc.version,
        "driver": facts.driver.version,
        "driver_cuda": facts.driver.cuda,
        "std": facts.request.std,
        "one_std": _yes_or_no(len(standards) < 2),
        "python": python.path,
        "python_installer": python.installer,
        "torch": python.torch.partition("+")[0],
        "torch_cuda": python.torch_cuda,
        # Whether an extension would be built here. With another major release of CUDA, torch refuses at once.
        "torch_builds": _yes_or_no(
            python.named and python.torch_std and major(python.torch_cuda) == major(toolkit.version)
        ),
        "root": toolkit.root,
        "installer": toolkit.installer if toolkit.state == "ok" else "",
        "os_release": system.release,
        "machine": system.machine,
        "lto": _yes_or_no(asks_for_lto(nvcc_flags(facts.request))),
    }
    platforms = tuple(name for name, is_so in (("wsl", system.wsl), ("container", system.container)) if is_so)
    return {
        **_as_values(single),
        "gpu": tuple(dict.fromkeys(dotted(gpu.capability) for gpu in facts.gpus)),
        "arch": tuple(dict.fromkeys(str(arch.number) for arch in targets(facts))),
        "os": (*system.ids, "conda") if system.conda else system.ids,
        "packaged": tuple(name for name, version in facts.packages.items() if version),
        "unpackaged": tuple(name for name, version in facts.packages.items() if not version),
        "package_sources": tuple(f"{name} {source}" for name, source in python.sources.items()),
        "platform": platforms or ("native",),
    }


def _of_compilers(known: FactValues) -> dict[str, object]:
    derived: dict[str, object] = {}
    for family in ("gcc", "clang"):
        if version := one(known, family):
            derived |= {"host": f"{family} {version}", "host_major": major(version), "family": family}
    if nvcc := one(known, "nvcc"):
        derived |= {"cuda": short(nvcc), "cuda_major": major(nvcc)}
    max_gcc = major(one(known, "max_gcc"))
    # conda's newest gcc is too new for most toolkits, and every nvcc from 12.0 on takes gcc 12.
    derived["conda_gcc"] = max_gcc or 12
    if gcc := major(one(known, "gcc")):
        derived["older_gcc"] = min(gcc - 1, max_gcc or gcc)
    if libstdcxx := major(one(known, "libstdcxx")):
        derived["older_libstdcxx"] = min(libstdcxx - 1, max_gcc or libstdcxx)
    return derived


def _suitable_toolkit(known: FactValues) -> str:
    """The release to install where there is none. A log that names neither a driver nor a torch gets none."""
    driver_cuda, torch_cuda = one(known, "driver_cuda"), one(known, "torch_cuda")
    if not (driver_cuda or torch_cuda or "examined" in known):
        return ""
    newest = driver_cuda or tables.newest_cuda()
    # torch builds extensions only with an nvcc of its own major release.
    preferred = min(torch_cuda or tables.USUAL_TOOLKIT, newest, key=release)
    return tables.toolkit_for(preferred, capabilities(known)) or tables.toolkit_for(newest, capabilities(known))


def _of_driver(known: FactValues) -> dict[str, tuple[str, ...]]:
    """The releases that remedies name. Each is left out unless moving to it would help."""
    cuda, driver, driver_cuda = (one(known, name) for name in ("cuda", "driver", "driver_cuda"))
    gpus = capabilities(known)
    branches = [tables.branches_with(gpu) for gpu in gpus]
    first, last = max((a for a, _ in branches), default=0), min((b for _, b in branches if b), default=0)
    has_gpus = not driver or major(driver) >= first
    is_current = bool(cuda and driver_cuda and release(driver_cuda) >= release(cuda))
    is_behind = bool(cuda and driver_cuda) and not is_current

    def upgrade(needed: str | None) -> str:
        needed = max(needed, str(first), key=numbers) if needed else ""
        return needed if numbers(needed)[: len(numbers(driver)) or None] > numbers(driver) else ""

    older = tables.toolkit_for(driver_cuda, gpus) if has_gpus and driver_cuda and not is_current else ""
    return _as_values(
        {
            "last_driver": last,
            # Whether any driver has both these GPUs and this toolkit.
            "driver_can_suit": _yes_or_no(not last or last >= major(tables.least_driver(cuda) or "")),
            "driver_age": "behind" if is_behind else "current" if is_current else "unknown",
            "least_driver": upgrade(tables.least_driver(cuda)),
            "paired_driver": upgrade(tables.paired_driver(cuda)),
            "newer_cuda": "" if is_current else cuda,
            "compat_cuda": cuda if has_gpus and not is_current and TEGRA.keys().isdisjoint(gpus) else "",
            "older_cuda": older,
            "suitable_cuda": _suitable_toolkit(known),
        }
    )
