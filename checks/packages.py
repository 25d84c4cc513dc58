"""How to install what a remedy asks for: on this distribution, for this CUDA, and from which repository."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from gpudoctor.checks.catalogue import LIBRARIES, CudaLibrary
from gpudoctor.toolchain.versions import major, release

# The facts by the names that rules use. `packaged` and `unpackaged` are the package index's answers.
Values = Mapping[str, tuple[str, ...]]

NVIDIA = "NVIDIA's CUDA repository, added as https://docs.nvidia.com/cuda/cuda-installation-guide-linux/ shows"
_CONTAINERS = (
    "NVIDIA's container repository, added as "
    "https://docs.nvidia.com/datacenter/cloud-native/container-toolkit/latest/install-guide.html shows"
)
_MANAGERS = {"debian": "apt", "ubuntu": "apt", "fedora": "dnf", "rhel": "dnf", "arch": "pacman"}
_INSTALL = {"apt": "apt install", "dnf": "dnf install", "pacman": "pacman -S"}
_CONDA = "conda install -c conda-forge"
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
_OLDEST_OFFERED = 7
_DEFAULT_CUDA = "13.0"
_WHOLE_TOOLKIT = "nvcc,nvvm,crt,cudart,cccl"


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


def candidates(wanted: str, values: Values) -> list[Package]:
    """For `installs` of a remedy, or a library's id: the best first."""
    manager, (what, _, limit) = manager_of(values.get("os", ())), wanted.replace("<=", "=").partition("=")
    if not manager:
        return []
    if what in LIBRARIES:
        return _library_packages(LIBRARIES[what], manager, values)
    if what in ("gcc", "clang", "libstdc++") and limit:
        versions = range(int(limit), _OLDEST_OFFERED - 1, -1) if "<=" in wanted else [int(limit)]
        return [package for version in versions for package in _compiler(what, version, manager, values)]
    if manager == "pacman":
        names = {"toolkit": "cuda", "driver": "nvidia-open", "container-toolkit": "nvidia-container-toolkit"}
        return [Package(names[what], is_in_release=True)] if what in names else []
    if what == "toolkit":
        # The distribution's own nvidia-cuda-toolkit is often too old for its own gcc, as on Ubuntu 22.04.
        return [Package(f"cuda-toolkit-{_cuda_to_install(values).replace('.', '-')}", NVIDIA)]
    if what == "driver":
        # The open kernel module has no GPU before Turing.
        is_old = any(release(gpu) < (7, 5) for gpu in values.get("gpu", ()))
        if is_old:
            return [Package("cuda-drivers-580", NVIDIA)] if manager == "apt" else []
        return [Package("nvidia-open", NVIDIA)]
    if what == "cuda-compat" and (cuda := _one(values, "cuda")):
        return [Package(f"cuda-compat-{cuda.replace('.', '-')}", NVIDIA)]
    return [Package("nvidia-container-toolkit", _CONTAINERS)] if what == "container-toolkit" else []


def commands(wanted: str, values: Values) -> list[str]:
    """Each way to install it here, as a command in backticks."""
    system = list(_system_commands([wanted], values))
    conda, pip = _conda_packages(wanted, values), _pip_packages(wanted, values)
    offered = [f"`{_CONDA} {conda}`"] if conda and ("conda" in values.get("os", ()) or not (system or pip)) else []
    return [*offered, *system, *([f"`pip install {pip}`"] if pip else [])]


def library_remedies(ids: Sequence[str], values: Values) -> Iterator[str]:
    """First by what installed the toolkit, so that nvcc finds them by itself; then from wheels."""
    installer, cuda = _one(values, "installer"), _one(values, "cuda")
    entries = [LIBRARIES[name] for name in ids]
    wheels = [entry for entry in entries if entry.wheel and major(cuda) >= 11]
    beside = [entry for entry in entries if installer != "pip" or entry not in wheels]
    system = [] if installer in ("conda", "pip") else list(_system_commands([entry.id for entry in beside], values))
    if system:
        yield f"install {_titles(beside)}: {', and '.join(system)}"
    in_conda = [entry for entry in beside if entry.id != "tensorrt" and major(cuda) not in range(1, 12)]
    if in_conda and (not system or "conda" in values.get("os", ())):
        names = {"cudnn": "cudnn", "nccl": "nccl", "nvtx": "cuda-nvtx-dev", "nvvm": "cuda-nvvm-impl"}
        words = [names.get(entry.id) or entry.package.format(dev="-dev") for entry in in_conda]
        prefix = ["-p", _one(values, "root")] if installer == "conda" else []
        command = f"{_CONDA} {shlex.join([*prefix, *words, *([f'cuda-version={cuda}'] if cuda else [])])}"
        is_found = installer == "conda" and all(entry.is_in_toolkit for entry in in_conda)
        yield f"install {_titles(in_conda)} with conda: `{command}`" + ("" if is_found else ", and check with --fix")
    if wheels:
        extras = ",".join(entry.wheel for entry in wheels if entry.is_in_toolkit)
        words = [f"cuda-toolkit[{extras}]=={cuda}.*"] if extras else []
        words += [entry.wheel.format(major=major(cuda)) for entry in wheels if not entry.is_in_toolkit]
        yield f"install {_titles(wheels)} from NVIDIA's wheels: `pip install {shlex.join(words)}`, and check with --fix"


def _titles(entries: Sequence[CudaLibrary]) -> str:
    return ", ".join(entry.title for entry in entries)


def _one(values: Values, name: str) -> str:
    return next(iter(values.get(name, ())), "")


def _system_commands(wanted: Sequence[str], values: Values) -> Iterator[str]:
    """One command for each repository."""
    packaged, unpackaged = values.get("packaged", ()), values.get("unpackaged", ())
    by_repository: dict[str, list[str]] = {}
    for each in wanted:
        offered = candidates(each, values)
        here = (
            p._replace(repository="")
            for p in offered
            if p.name in packaged or (p.is_in_release and p.name not in unpackaged)
        )
        if package := next(here, None) or next((p for p in offered if p.repository), None):
            by_repository.setdefault(package.repository, []).extend(package.words or [package.name])
    for repository, words in by_repository.items():
        command = f"`{_INSTALL[manager_of(values['os'])]} {shlex.join(dict.fromkeys(words))}`"
        yield f"{command} (from {repository})" if repository else command


def _compiler(what: str, version: int, manager: str, values: Values) -> list[Package]:
    os_names, number = values["os"], _one(values, "os_release")
    # Rocky and Alma follow RHEL's numbers, but Mint does not follow Ubuntu's.
    key = ("rhel", str(major(number))) if "rhel" in os_names else (os_names[0], number)
    in_release = version in _IN_RELEASE.get(key, {}).get("clang" if what == "clang" else "gcc", ())
    names = {
        ("apt", "gcc"): f"g++-{version}",
        ("apt", "clang"): f"clang-{version}",
        ("apt", "libstdc++"): f"libstdc++-{version}-dev",
        ("dnf", "gcc"): f"gcc-toolset-{version}-gcc-c++" if "rhel" in os_names else f"gcc{version}-c++",
        ("dnf", "clang"): f"clang{version}",
        ("pacman", "gcc"): f"gcc{version}",
        ("pacman", "clang"): f"clang{version}",
    }
    return [Package(names[manager, what], is_in_release=in_release)] if (manager, what) in names else []


def _library_packages(entry: CudaLibrary, manager: str, values: Values) -> list[Package]:
    cuda, installer = _one(values, "cuda"), _one(values, "installer")
    if manager == "pacman":
        return [Package("cuda" if entry.is_in_toolkit else entry.id, is_in_release=entry.id != "tensorrt")]
    area = "the multiverse component" if "ubuntu" in values["os"] else "Debian's contrib and non-free components"
    if manager == "apt" and entry.is_in_toolkit and (installer == "distribution" or not cuda):
        return [Package(entry.debian, area)]
    cuda = cuda or _cuda_to_install(values)
    name = entry.package.format(dev="-dev" if manager == "apt" else "-devel", major=major(cuda))
    if entry.id == "nccl":
        # Its CUDA is in its version, and the newest would be taken.
        suits = f"*+cuda{major(cuda)}.*"
        words = (f"{name}={suits}", f"libnccl2={suits}") if manager == "apt" else (f"{name}-{suits}",)
        own = [Package(entry.debian)] if installer == "distribution" else []
        return [*own, Package(name, NVIDIA, words=words)]
    if entry.id == "cccl" and release(cuda) >= (13, 3):
        name = "cccl"
    elif entry.id == "nvvm" and major(cuda) >= 13:
        name = "libnvvm"
    elif entry.id == "cupti" and manager == "dnf":
        name = "cuda-cupti"
    return [Package(f"{name}-{cuda.replace('.', '-')}" if entry.is_in_toolkit else name, NVIDIA)]


def _cuda_to_install(values: Values) -> str:
    """One that the driver runs, and that has code for the GPUs."""
    limits = [_DEFAULT_CUDA, *values.get("driver_cuda", ())]
    if any(release(gpu) < (7, 5) for gpu in values.get("gpu", ())):
        limits.append("12.9")
    chosen = min(limits, key=release)
    # Driver 565 reports 12.7, of which there is no toolkit.
    return "12.6" if chosen == "12.7" else chosen


def _conda_packages(wanted: str, values: Values) -> str:
    what, _, limit = wanted.replace("<=", "=").partition("=")
    cuda = _one(values, "cuda")
    if what == "gcc":
        # 10.3 crashes on <chrono>.
        return f"gxx={'10.4' if limit == '10' else limit}"
    if what == "toolkit" and major(version := _cuda_to_install(values)) >= 12:
        return f"cuda-nvcc cuda-version={version}"
    packages = {
        "clang": f"clangxx={limit}",
        "libstdc++": f"libstdcxx-devel_linux-64={limit} libgcc-devel_linux-64={limit}",
        "toolkit-parts": f"cuda-nvcc cuda-cudart-dev cuda-cccl cuda-version={cuda}" if major(cuda) >= 12 else "",
        "nvrtc-library": f"cuda-nvrtc 'cuda-version={_nvrtc_major(values)}.*'" if _nvrtc_major(values) >= 12 else "",
    }
    return packages.get(what, "")


def _pip_packages(wanted: str, values: Values) -> str:
    # Before CUDA 13, the nvcc wheel holds ptxas, and no nvcc.
    if wanted == "toolkit" and major(version := _cuda_to_install(values)) >= 13:
        return f"'cuda-toolkit[{_WHOLE_TOOLKIT},nvrtc]=={version}.*'"
    if (
        wanted == "toolkit-parts"
        and major(cuda := _one(values, "cuda")) >= 13
        and _one(values, "installer") in ("", "pip")
    ):
        return f"'cuda-toolkit[{_WHOLE_TOOLKIT}]=={cuda}.*'"
    if wanted == "nvrtc-library" and (number := _nvrtc_major(values)) >= 11:
        return f"'cuda-toolkit[nvrtc]=={number}.*'"
    if wanted == "nvjitlink-library" and (needed := _one(values, "needed_major")):
        # From CUDA 13, the name with a suffix is an empty placeholder.
        name = "nvidia-nvjitlink-cu12" if needed == "12" else "nvidia-nvjitlink"
        return f"--upgrade '{name}>={needed}.{_one(values, 'needed_minor')},<{major(needed) + 1}'"
    return ""


def _nvrtc_major(values: Values) -> int:
    """That of the library that was asked for, which need not be the toolkit's."""
    return major(_one(values, "nvrtc_major") or _one(values, "cuda") or _cuda_to_install(values))
