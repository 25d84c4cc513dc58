"""How to install what a remedy asks for: on this distribution, for this CUDA, and from which repository.

What is wanted is written as in `RemedyTemplate.installs`: a name, which may be followed by `=` or `<=` and a limit.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from gpudoctor.checks import builds, tables, wheels
from gpudoctor.checks.catalogue import LIBRARIES, CudaLibrary
from gpudoctor.checks.dependencies import DEPENDENCIES
from gpudoctor.checks.values import capabilities, one
from gpudoctor.model.report import Remedy
from gpudoctor.model.rule import FactValues
from gpudoctor.toolchain.archs import TEGRA
from gpudoctor.toolchain.versions import major, release, within

NVIDIA = "NVIDIA's CUDA repository, added as https://docs.nvidia.com/cuda/cuda-installation-guide-linux/ shows"
_CONTAINERS = (
    "NVIDIA's container repository, added as "
    "https://docs.nvidia.com/datacenter/cloud-native/container-toolkit/latest/install-guide.html shows"
)
ASK_THE_MACHINE = "`gpudoctor explain --here` on the machine that failed gives the command for its system"
_MANAGERS = {"debian": "apt", "ubuntu": "apt", "fedora": "dnf", "rhel": "dnf", "arch": "pacman"}
INSTALL = {
    "apt": ("apt", "install"),
    "dnf": ("dnf", "install"),
    "pacman": ("pacman", "-S"),
    "conda": ("conda", "install", "-c", "conda-forge"),
    "pip": ("pip", "install"),
}
# For where the index cannot be asked, as in an image whose package lists were deleted.
_IN_RELEASE: dict[tuple[str, str], dict[str, Sequence[int]]] = {
    ("debian", "11"): {"gcc": (9, 10), "clang": (9, 11, 13, 16)},
    ("debian", "12"): {"gcc": (11, 12), "clang": (13, 14, 15, 16, 19)},
    ("debian", "13"): {"gcc": (12, 13, 14), "clang": (17, 18, 19)},
    ("ubuntu", "20.04"): {"gcc": range(7, 11), "clang": range(7, 13)},
    ("ubuntu", "22.04"): {"gcc": range(9, 13), "clang": range(11, 16)},
    ("ubuntu", "24.04"): {"gcc": range(9, 15), "clang": range(14, 21)},
    **{("fedora", str(number)): {"gcc": (13 + (number - 40) // 2,)} for number in range(40, 46)},
    ("rhel", "8"): {"gcc": range(9, 16)},
    ("rhel", "9"): {"gcc": range(12, 16)},
    ("rhel", "10"): {"gcc": (15,)},
}
# NVIDIA's repository for a distribution has no toolkit from before that distribution's time.
_NVIDIAS_TOOLKITS = {
    ("debian", "12"): ">=12.3",
    ("debian", "13"): ">=13.1",
    ("ubuntu", "20.04"): ">=11,<13",
    ("ubuntu", "22.04"): ">=11.7",
    ("ubuntu", "24.04"): ">=12.5",
    ("rhel", "9"): ">=11.7",
    ("rhel", "10"): ">=13",
}
# The releases of which conda-forge is known to have nvcc and the libraries.
_IN_CONDA = ("12.0", "12.1", "12.2", "12.4", "12.6", "12.8", "12.9", "13.0", "13.1", "13.2")
_OLDEST_OFFERED, _OLDEST_IN_CONDA = 7, 8


class Package(NamedTuple):
    """A package of the system's manager that would do."""

    name: str
    # Where it is to be had if the index lacks it.
    repository: str = ""
    # Whether this release is known to have it, if the index cannot say.
    is_in_release: bool = False
    # What to write in place of its name.
    words: tuple[str, ...] = ()


def manager_of(os_names: Sequence[str]) -> str:
    """apt, dnf or pacman; or nothing."""
    return next((_MANAGERS[name] for name in os_names if name in _MANAGERS), "")


def candidates(wanted: str, values: FactValues) -> list[Package]:
    """The best first."""
    manager, (what, limit) = manager_of(values.get("os", ())), _parts(wanted)
    if not manager:
        return []
    if what in LIBRARIES:
        return _library_packages(LIBRARIES[what], manager, values)
    if what == "dependency" and (names := getattr(DEPENDENCIES[limit], manager).split()):
        return [Package(names[0], is_in_release=True, words=tuple(names))]
    if what in ("gcc", "clang", "libstdc++") and limit:
        versions = range(int(limit), _OLDEST_OFFERED - 1, -1) if "<=" in wanted else [int(limit)]
        return [package for version in versions for package in _compiler(what, version, manager, values)]
    if what == "driver":
        return _driver_packages(manager, values)
    if what == "container-toolkit":
        return [Package("nvidia-container-toolkit", _CONTAINERS, is_in_release=manager == "pacman")]
    if what == "toolkit" and limit and manager == "pacman":
        # Arch has one release, which is the newest.
        is_newest = major(limit) == major(tables.newest_cuda()) and major(one(values, "cuda")) != major(limit)
        return [Package("cuda", is_in_release=True)] if is_newest else []
    # The distribution's own nvidia-cuda-toolkit is often too old for its own gcc, as on Ubuntu 22.04.
    return _of_release(f"cuda-{what}", limit, values) if what in ("toolkit", "compat") and manager != "pacman" else []


def installing(words: str, wanted: str, values: FactValues) -> list[Remedy]:
    """A remedy for each way to install it here. If there is none, the words say what is known, or how to find out."""
    what, limit = _parts(wanted)
    if what == "file":
        return [wheels.supplying(words, limit, values)]
    if what == "framework":
        exact = builds.for_this_machine(limit, values, {})
        return [replace(exact, text=f"{words}; {exact.text}") if exact else Remedy(words)]
    if what in LIBRARIES:
        return list(library_remedies([what], values))
    system = _by_the_system(words, [wanted], values)
    conda, pip = _conda_packages(what, limit, values), _pip_packages(what, limit, values)
    is_stuck = not (system or pip) and what != "dependency" and "windows" not in values.get("os", ())
    ways = [Remedy.running(words, [*INSTALL["conda"], *conda])] if conda and (_has_conda(values) or is_stuck) else []
    ways += [*system, *([Remedy.running(words, [*INSTALL["pip"], *pip])] if pip else [])]
    hint = "" if system else _without_a_command(what, limit, values)
    if hint and not (ways and _has_conda(values)):
        return [Remedy(f"{words}; {hint}"), *ways]
    return ways or [Remedy(words)]


def library_remedies(ids: Sequence[str], values: FactValues) -> Iterator[Remedy]:
    """First by what installed the toolkit, so that nvcc finds them by itself; then from wheels."""
    installer, cuda = one(values, "installer"), one(values, "cuda")
    entries = [LIBRARIES[name] for name in ids]
    from_wheels = [entry for entry in entries if wheels.has_wheel(entry, cuda)]
    beside = [entry for entry in entries if installer != "pip" or entry not in from_wheels]
    words = f"install {_titles(beside)}"
    system = [] if installer in ("conda", "pip") else _by_the_system(words, [entry.id for entry in beside], values)
    yield from system
    if entries and not cuda and not system:
        yield Remedy(f"{words} for the toolkit's release, which `nvcc --version` shows; `gpudoctor check --requires "
                     f"{','.join(ids)}` on that machine gives the command")  # fmt: skip
    in_conda = [entry for entry in beside if entry.id != "tensorrt"]
    release_in_conda = cuda if installer == "conda" and major(cuda) >= 12 else _release_in_conda(cuda)
    if in_conda and release_in_conda and (not system or _has_conda(values)):
        packages = conda_specs(in_conda, capabilities(values))
        prefix = ["-p", one(values, "root")] if installer == "conda" else []
        is_found = installer == "conda" and all(entry.is_in_toolkit for entry in in_conda)
        yield Remedy.running(
            f"install {_titles(in_conda)} with conda",
            [*INSTALL["conda"], *prefix, *packages, f"cuda-version={release_in_conda}"],
            then="" if is_found else ", and check with --fix",
        )
    if from_wheels:
        command = [*INSTALL["pip"], *wheels.for_building(from_wheels, cuda, capabilities(values))]
        words = f"install {_titles(from_wheels)} from NVIDIA's wheels"
        yield Remedy.running(words, command, then=", and check with --fix")


def conda_specs(entries: Sequence[CudaLibrary], gpus: Sequence[int]) -> list[str]:
    """What conda-forge is asked for, to build with these libraries for these GPUs."""
    cudnn = f"cudnn={last}" if (last := tables.last_cudnn_for(gpus)) else "cudnn"
    names = {"cudnn": cudnn, "nccl": "nccl", "nvtx": "cuda-nvtx-dev", "nvvm": "cuda-nvvm-impl"}
    return [names.get(entry.id) or entry.package.format(dev="-dev") for entry in entries]


def _parts(wanted: str) -> tuple[str, str]:
    what, _, limit = wanted.replace("<=", "=").partition("=")
    return what, limit


def _titles(entries: Sequence[CudaLibrary]) -> str:
    return ", ".join(entry.title for entry in entries)


def _has_conda(values: FactValues) -> bool:
    return "conda" in values.get("os", ())


def _distribution(values: FactValues) -> tuple[str, str]:
    os_names, number = values["os"], one(values, "os_release")
    # Rocky and Alma follow RHEL's numbers, but Mint does not follow Ubuntu's.
    return ("rhel", str(major(number))) if "rhel" in os_names else (os_names[0], number)


def _by_the_system(words: str, wanted: Sequence[str], values: FactValues) -> list[Remedy]:
    """One remedy, or none."""
    packaged, unpackaged = values.get("packaged", ()), values.get("unpackaged", ())
    chosen = []
    for each in wanted:
        offered = candidates(each, values)
        here = (
            p._replace(repository="")
            for p in offered
            if p.name in packaged or (p.is_in_release and p.name not in unpackaged)
        )
        if package := next(here, None) or next((p for p in offered if p.repository), None):
            chosen.append(package)
    if not chosen:
        return []
    names = dict.fromkeys(word for package in chosen for word in package.words or [package.name])
    repositories = ", and ".join(dict.fromkeys(package.repository for package in chosen if package.repository))
    command = [*INSTALL[manager_of(values["os"])], *names]
    return [Remedy.running(words, command, then=f" (from {repositories})" if repositories else "")]


def _without_a_command(what: str, limit: str, values: FactValues) -> str:
    """Why the system's manager gets no command, or what stands in for one."""
    os_names = [name for name in values.get("os", ()) if name != "conda"]
    if what == "driver":
        return _where_the_driver_is_from(values)
    if what == "dependency" and "windows" not in os_names:
        entry = DEPENDENCIES[limit]
        by_manager = (("apt", entry.apt), ("dnf", entry.dnf), ("pacman", entry.pacman), ("conda", entry.conda))
        return "it is " + ", ".join(f"{names} with {manager}" for manager, names in by_manager if names)
    if what == "toolkit" and not limit and "examined" not in values:
        return "take one no newer than the CUDA that `nvidia-smi` shows; `gpudoctor check` there gives the command"
    return ASK_THE_MACHINE if not os_names and what in ("gcc", "clang", "toolkit", "container-toolkit") else ""


def _where_the_driver_is_from(values: FactValues) -> str:
    gpus, last, platforms = capabilities(values), one(values, "last_driver"), values.get("platform", ())
    if any(gpu in TEGRA for gpu in gpus):
        return "a Jetson's comes with JetPack, and with no package of its own"
    if "wsl" in platforms:
        return "in WSL, that is the driver of Windows"
    if "container" in platforms:
        return "it belongs on the host, and not in this container"
    if last and manager_of(values.get("os", ())) == "pacman":
        return f"on Arch, this GPU's is nvidia-{last}xx-dkms, from the AUR"
    if not gpus and "windows" not in values.get("os", ()):
        return "its branch depends on the GPU, which `lspci -d 10de:` names: 580 is the last for those before Turing"
    return ""


def _driver_packages(manager: str, values: FactValues) -> list[Package]:
    if not capabilities(values) or _where_the_driver_is_from(values):
        return []
    # The open kernel module has no GPU before Turing, and those are the ones that have a last branch.
    if last := one(values, "last_driver"):
        return [Package(f"cuda-drivers-{last}", NVIDIA)] if manager == "apt" else []
    return [Package("nvidia-open", NVIDIA, is_in_release=manager == "pacman")]


def _of_release(stem: str, cuda: str, values: FactValues) -> list[Package]:
    """One of NVIDIA's packages that have the toolkit's release in their name."""
    is_there = within(cuda, _NVIDIAS_TOOLKITS.get(_distribution(values), ">=10.1"))
    return [Package(f"{stem}-{cuda.replace('.', '-')}", NVIDIA if is_there else "")] if cuda else []


def _compiler(what: str, version: int, manager: str, values: FactValues) -> list[Package]:
    in_release = version in _IN_RELEASE.get(_distribution(values), {}).get("clang" if what == "clang" else "gcc", ())
    names = {
        ("apt", "gcc"): f"g++-{version}",
        ("apt", "clang"): f"clang-{version}",
        ("apt", "libstdc++"): f"libstdc++-{version}-dev",
        ("dnf", "gcc"): f"gcc-toolset-{version}-gcc-c++" if "rhel" in values["os"] else f"gcc{version}-c++",
        ("dnf", "clang"): f"clang{version}",
        ("pacman", "gcc"): f"gcc{version}",
        ("pacman", "clang"): f"clang{version}",
    }
    return [Package(names[manager, what], is_in_release=in_release)] if (manager, what) in names else []


def _library_packages(entry: CudaLibrary, manager: str, values: FactValues) -> list[Package]:
    cuda, installer = one(values, "cuda"), one(values, "installer")
    # With no toolkit on the machine, any release will do. A log's toolkit is there, though, and is not known.
    if not cuda and not values.get("examined"):
        return []
    area = "the multiverse component" if "ubuntu" in values["os"] else "Debian's contrib and non-free components"
    if manager == "apt" and entry.is_in_toolkit and (installer == "distribution" or not cuda):
        return [Package(entry.debian, area)]
    cuda = cuda or one(values, "suitable_cuda")
    if manager == "pacman":
        is_newest = major(cuda) >= major(tables.newest_cuda()) and entry.id != "tensorrt"
        return [Package("cuda" if entry.is_in_toolkit else entry.id, is_in_release=True)] if is_newest else []
    name = entry.package.format(dev="-dev" if manager == "apt" else "-devel", major=major(cuda))
    if entry.is_in_toolkit:
        renamed = {
            "cccl": "cccl" if release(cuda) >= (13, 3) else name,
            "nvvm": "libnvvm" if major(cuda) >= 13 else name,
            "cupti": "cuda-cupti" if manager == "dnf" else name,
        }
        return _of_release(renamed.get(entry.id, name), cuda, values)
    if major(cuda) < 11:
        return []
    # Without a version the newest is taken, which may be for another CUDA, or may have dropped the GPU.
    version, parts = "", [name]
    if entry.id == "nccl":
        version, parts = f"*+cuda{major(cuda)}.*", [name, "libnccl2"]
    elif entry.id == "cudnn" and (last := tables.last_cudnn_for(capabilities(values))):
        version, parts = f"{last}.*", [name, name.replace("-dev", "-headers"), name.replace("-dev", "")]
    pinned = tuple(f"{part}={version}" for part in parts) if manager == "apt" else (f"{name}-{version}",)
    own = [Package(entry.debian)] if installer == "distribution" and entry.id == "nccl" else []
    return [*own, Package(name, NVIDIA, words=pinned if version else ())]


def _release_in_conda(cuda: str) -> str:
    """That one, or else the last before it, which runs on the same drivers."""
    return next((each for each in reversed(_IN_CONDA) if (major(cuda), 0) <= release(each) <= release(cuda)), "")


def _conda_packages(what: str, limit: str, values: FactValues) -> list[str]:
    if what == "dependency":
        return DEPENDENCIES[limit].conda.split()
    if what in ("gcc", "clang", "libstdc++") and major(limit) < _OLDEST_IN_CONDA:
        return []
    if what == "toolkit-parts":
        # The parts of a compiler have to be of one release.
        is_there = limit in _IN_CONDA or (one(values, "installer") == "conda" and major(limit) >= 12)
        return ["cuda-nvcc", "cuda-cudart-dev", "cuda-cccl", f"cuda-version={limit}"] if is_there else []
    platform = "linux-aarch64" if one(values, "machine") == "aarch64" else "linux-64"
    packages = {
        # 10.3 crashes on <chrono>.
        "gcc": f"gxx={'10.4' if limit == '10' else limit}",
        "clang": f"clangxx<{major(limit) + 1}",
        "libstdc++": f"libstdcxx-devel_{platform}={limit} libgcc-devel_{platform}={limit}",
        "toolkit": f"cuda-nvcc cuda-version={cuda}" if (cuda := _release_in_conda(limit)) else "",
        "nvrtc-library": f"cuda-nvrtc cuda-version={major(limit)}.*" if _release_in_conda(f"{major(limit)}.0") else "",
    }
    return packages.get(what, "").split()


def _pip_packages(what: str, limit: str, values: FactValues) -> list[str]:
    if what == "dependency":
        return DEPENDENCIES[limit].pip.split()
    if what == "toolkit" or (what == "toolkit-parts" and one(values, "installer") in ("", "pip")):
        return wheels.compiler(limit, with_nvrtc=what == "toolkit")
    if what == "nvrtc-library" and 11 <= major(limit) <= major(tables.newest_cuda()):
        return [f"cuda-toolkit[nvrtc]=={major(limit)}.*"]
    if what == "nvjitlink-library" and major(limit) >= 12:
        # From CUDA 13, the name with a suffix is an empty placeholder.
        name = "nvidia-nvjitlink-cu12" if major(limit) == 12 else "nvidia-nvjitlink"
        return ["--upgrade", f"{name}>={limit},<{major(limit) + 1}"]
    return []
