"""What bounds a toolchain that `repair` installs, and the packages that it is made of."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from gpudoctor.checks import packages, tables, wheels
from gpudoctor.checks.catalogue import LIBRARIES
from gpudoctor.checks.values import capabilities, one
from gpudoctor.model.facts import Facts
from gpudoctor.model.lock import Replaced, Wanted
from gpudoctor.model.report import Remedy
from gpudoctor.model.rule import FactValues, Fault, Rule, RuleBook, RuleMatch
from gpudoctor.toolchain.archs import dotted
from gpudoctor.toolchain.versions import major, release, short, within

# From a range of CUDA's releases to the reason for it.
Limits = Mapping[str, str]
# conda-forge has no nvcc before this, and NVIDIA's wheels have none before 13.
OLDEST_TOOLKIT = "12.0"
THE_SOURCE = "the project's source"
# Thrust, CUB and libcu++ were reworked after this release, and old code leans on what they happened to bring in.
FOR_OLD_SOURCES = "<=12.4"
# 13 has none of the known miscompiles, and most toolkits take it.
_GCC_BY_PREFERENCE = (13, 12, 14, 11)
# CMake 4 refuses projects that ask for less than 3.5, so it comes second.
BUILD_TOOLS = {"cmake": ("cmake=3.31", "cmake>=4"), "make": ("make",), "ninja": ("ninja",), "meson": ("meson",)}
_NVCC = ("cuda-nvcc-impl", "cuda-cudart-dev", "cuda-cudart-static", "cuda-cccl", "cuda-driver-dev")
# No pattern, and no search of `fuzz`, has shown a wrong result from its ptxas.
WITHOUT_MISCOMPILES = "13.5"
_WHEEL_OF = {
    "nvcc": "nvidia-cuda-nvcc",
    "triton": "nvidia-cuda-nvcc",
    "nvrtc": "nvidia-cuda-nvrtc",
    "nvjitlink": "nvidia-nvjitlink",
}
WITH_NVCC = ("cudart", "cccl", "driver-stub", "nvvm")


def toolkit_limits(facts: Facts, faults: Iterable[Fault]) -> dict[str, str]:
    """What the GPUs, the driver, torch and the project's faults allow."""
    limits = {}
    for gpu in facts.gpus:
        limits[tables.toolkits_needed_for(str(gpu.capability))] = f"the GPU ({dotted(gpu.capability)})"
    if facts.driver.cuda:
        limits[f"<{major(facts.driver.cuda) + 1}"] = f"driver {facts.driver.version}".strip()
    if facts.python.named and (cuda := facts.python.torch_cuda):
        limits[f">={major(cuda)},<{major(cuda) + 1}"] = f"torch {facts.python.torch}"
    for rule, match in faults:
        if (needed := match.values.get("needed_cuda")) and rule == "toolkit-too-old-for-project":
            limits[f">={needed}"] = "the project"
        elif (changed := match.values.get("changed_in")) and match.values.get("product") == "CUDA":
            limits[f"<{changed}"] = THE_SOURCE
        elif rule in ("ptx-newer-than-driver", "compressed-code-newer-than-driver") and facts.driver.cuda:
            limits[f"<={short(facts.driver.cuda)}"] = f"driver {facts.driver.version}".strip()
    return limits


def can_repair(rule: Rule, match: RuleMatch, values: FactValues) -> bool:
    """Whether `repair` is worth naming for this fault."""
    if rule.repair == ("call",):
        return any(isinstance(each, Remedy) and each.verified for each in match.remedies)
    if rule.id == "dependency-missing":
        return match.values.get("missing") in BUILD_TOOLS
    if rule.id == "source-predates-toolkit" and match.values.get("product") != "gcc":
        return match.values.get("product") == "CUDA" and release(match.values["changed_in"]) > release(OLDEST_TOOLKIT)
    # No toolkit that can be had runs on an older driver, or builds for an older GPU.
    oldest_gpu = int(tables.archs_of(OLDEST_TOOLKIT)[0])
    is_too_old = 0 < major(one(values, "driver_cuda")) < major(OLDEST_TOOLKIT) or any(
        gpu < oldest_gpu for gpu in capabilities(values)
    )
    return bool(rule.repair) and not (is_too_old and not {"toolkit", "arch"}.isdisjoint(rule.repair))


def allows(limits: Limits, cuda: str) -> bool:
    """Whether a release, or any update of it, is within them all."""
    return all(within(short(cuda), span) for span in limits)


def toolkits_within(limits: Limits, facts: Facts) -> list[str]:
    """Those that can be installed. First comes torch's or the usual one, or the nearest whose PTX the driver takes."""
    torch_cuda = facts.python.torch_cuda if facts.python.named else ""
    preferred = min(torch_cuda or tables.USUAL_TOOLKIT, facts.driver.cuda or tables.newest_cuda(), key=release)
    fitting = [each for each in tables.releases() if release(each) >= release(OLDEST_TOOLKIT) and allows(limits, each)]
    older = [each for each in fitting if release(each) <= release(preferred)]
    return [*reversed(older), *fitting[len(older) :]]


def miscompiling(facts: Facts, book: RuleBook) -> set[Replaced]:
    """The compilers that got a pattern wrong on the GPU, and for which this driver can run a replacement."""
    cuda, buildable = major(WITHOUT_MISCOMPILES), tables.archs_of(WITHOUT_MISCOMPILES)
    if major(facts.driver.cuda) < cuda or any(str(gpu.capability) not in buildable for gpu in facts.gpus):
        return set()
    patterns = {rule.id for rule in book.with_patterns("device")}
    wrong = [outcome for outcome in facts.trials if outcome.trial in patterns and outcome.failed and outcome.on_gpu]
    found: set[Replaced] = set()
    # Within a major release, a driver runs newer machine code, and the tools read each other's.
    if any(outcome.through == "nvcc" for outcome in wrong) and major(facts.toolkit.version) == cuda:
        found.add("nvcc")
    for compiler in (each for each in facts.jit_compilers if any(map(each.has_built, wrong))):
        if compiler.kind == "ptxas" and "JAX" not in compiler.used_by[:1]:
            found.add("triton")
        elif compiler.kind != "ptxas" and major(compiler.version) == cuda:
            found.add("nvrtc" if compiler.kind == "NVRTC" else "nvjitlink")
    return found


def tool_name(spec: str) -> str:
    """Such as cmake for cmake>=4."""
    return re.split("[>=]", spec)[0]


def replacements_for(wanted: Wanted) -> list[str]:
    """The wheels that hold them. What those require is not needed."""
    return sorted({f"{_WHEEL_OF[each]}=={wanted.replaced_from}.*" for each in wanted.replaced})


def wheel_limits(facts: Facts) -> list[str]:
    """Constraints on NVIDIA's wheels, through which they bound the frameworks that ask for them."""
    newest = min(major(facts.driver.cuda) or 99, 12 if any(gpu.capability < 75 for gpu in facts.gpus) else 99)
    limits = [f"{name}<{newest + 1}" for name in ("cuda-toolkit", "nvidia-cuda-runtime")]
    limits += [f"nvidia-{name}-cu{cuda}<0" for name in ("cuda-runtime", "cudnn") for cuda in (12, 13) if cuda > newest]
    # torch's builds for CUDA 12.8 dropped Maxwell and Pascal, and those before them have no Blackwell.
    if facts.python.torch and any(gpu.capability < 70 for gpu in facts.gpus):
        limits.append("nvidia-cuda-runtime-cu12<12.8")
    if facts.python.torch and any(gpu.capability >= 100 for gpu in facts.gpus):
        limits += ["nvidia-cuda-runtime-cu12>=12.8", "nvidia-cuda-runtime-cu11<0"]
    if last := tables.last_cudnn_for([gpu.capability for gpu in facts.gpus]):
        limits.append(f"nvidia-cudnn-cu12<={last}.999")
    return limits


def releases_of_libraries(cuda: str) -> list[str]:
    """Those that an nvcc can use: its own, and then the nearest of the same major release."""
    others = [each for each in tables.releases() if major(each) == major(cuda) and each != cuda]
    return [
        cuda,
        *sorted(others, key=lambda each: (release(each) > release(cuda), abs(release(each)[1] - release(cuda)[1]))),
    ]


def gccs_for(cuda: str) -> list[str]:
    """The major versions that this release takes, the best first."""
    return [str(gcc) for gcc in _GCC_BY_PREFERENCE if gcc <= (tables.host_ceiling(cuda, "gcc") or gcc)]


def sources_of(wanted: Wanted, gpus: Sequence[int]) -> Iterator[tuple[list[str], list[str]]]:
    """Each way to get it: the specs for conda-forge, and the requirements for wheels."""
    platform = "linux-aarch64" if os.uname().machine == "aarch64" else "linux-64"
    specs = list(wanted.tools)
    if wanted.gcc:
        # Where the system has no headers of its own, programs must still run with its glibc.
        glibc = min("2.28", (os.confstr("CS_GNU_LIBC_VERSION") or "").partition(" ")[2], key=release)
        specs += [f"gxx_impl_{platform}={wanted.gcc}", f"sysroot_{platform}<={glibc}", "libstdcxx"]
    entries = [LIBRARIES[name] for name in wanted.libraries]
    if not (wanted.nvcc or entries):
        yield specs, []
        return
    if release(wanted.cuda) >= release(OLDEST_TOOLKIT) and "tensorrt" not in wanted.libraries:
        names = packages.conda_specs(entries, gpus)
        yield [f"cuda-version={wanted.cuda}", *(_NVCC if wanted.nvcc else ()), *names, *specs], []
    compiler = wheels.compiler(wanted.cuda, with_nvrtc=False) if wanted.nvcc else []
    if all(wheels.has_wheel(entry, wanted.cuda) for entry in entries) and (compiler or not wanted.nvcc):
        yield specs, [*compiler, *wheels.for_building(entries, wanted.cuda, gpus)]
