"""Version tables, for assumed tools and for what an installed one cannot be asked. Sources are in docs/check.md."""

from collections.abc import Sequence
from typing import Any

from gpudoctor.toolchain.archs import TEGRA
from gpudoctor.toolchain.versions import major, numbers, release, short, within

# Per CUDA release: the newest gcc and clang of its last update, and the driver that it shipped with.
_CUDA: dict[str, dict[str, Any]] = {
    "7.0": {"gcc": 4, "driver": "346.46"},
    "7.5": {"gcc": 4, "driver": "352.31"},
    "8.0": {"gcc": 5, "clang": 3, "driver": "367.48"},
    "9.0": {"gcc": 6, "clang": 3, "driver": "384.81"},
    "9.1": {"gcc": 6, "clang": 4, "driver": "390.46"},
    "9.2": {"gcc": 7, "clang": 5, "driver": "396.26"},
    "10.0": {"gcc": 7, "clang": 6, "driver": "410.48"},
    "10.1": {"gcc": 8, "clang": 8, "driver": "418.39"},
    "10.2": {"gcc": 8, "clang": 8, "driver": "440.33"},
    "11.0": {"gcc": 9, "clang": 9, "driver": "450.36.06"},
    "11.1": {"gcc": 10, "clang": 10, "driver": "455.23"},
    "11.2": {"gcc": 10, "clang": 11, "driver": "460.27.03"},
    "11.3": {"gcc": 10, "clang": 11, "driver": "465.19.01"},
    "11.4": {"gcc": 11, "clang": 12, "driver": "470.42.01"},
    "11.5": {"gcc": 11, "clang": 12, "driver": "495.29.05"},
    "11.6": {"gcc": 11, "clang": 13, "driver": "510.39.01"},
    "11.7": {"gcc": 11, "clang": 13, "driver": "515.43.04"},
    "11.8": {"gcc": 11, "clang": 14, "driver": "520.61.05"},
    "12.0": {"gcc": 12, "clang": 14, "driver": "525.60.13"},
    "12.1": {"gcc": 12, "clang": 15, "driver": "530.30.02"},
    "12.2": {"gcc": 12, "clang": 16, "driver": "535.54.03"},
    "12.3": {"gcc": 12, "clang": 16, "driver": "545.23.06"},
    "12.4": {"gcc": 13, "clang": 17, "driver": "550.54.14"},
    "12.5": {"gcc": 13, "clang": 17, "driver": "555.42.02"},
    "12.6": {"gcc": 13, "clang": 18, "driver": "560.28.03"},
    "12.8": {"gcc": 14, "clang": 19, "driver": "570.26"},
    "12.9": {"gcc": 14, "clang": 19, "driver": "575.51.03"},
    "13.0": {"gcc": 15, "clang": 20, "driver": "580.65.06"},
    "13.1": {"gcc": 15, "clang": 21, "driver": "590.44.01"},
    "13.2": {"gcc": 15, "clang": 21, "driver": "595.45.04"},
    "13.3": {"gcc": 15, "clang": 21, "driver": "610.43.02"},
    "13.4": {"gcc": 16, "clang": 22, "driver": "615"},
    "13.5": {"gcc": 16, "clang": 22, "driver": "620"},
}
# Early builds of a release that had lower limits.
_EARLY_BUILDS = {
    ">=10.1.1,<=10.1.105": {"clang": 7},
    ">=11.4.1,<=11.4.48": {"gcc": 10, "clang": 11},
    ">=12.2.1,<=12.2.91": {"clang": 15},
}
# The toolkits that have each architecture.
_ARCHS = {
    "20 21": ">=3.2,<9",
    "30 32": ">=5,<11",
    "35 37": ">=6.5,<12",
    "50 52 53": ">=6.5,<13",
    "60 61 62": ">=8,<13",
    "70 72": ">=9,<13",
    "75": ">=10",
    "80": ">=11",
    "86": ">=11.1",
    "87": ">=11.4",
    "88": ">=13",
    "89 90": ">=11.8",
    "90a": ">=12",
    "100 100a 120 120a": ">=12.8",
    "101 101a": ">=12.8,<13",
    "101f": ">=12.9,<13",
    "100f 103 103a 103f 120f 121 121a 121f": ">=12.9",
    "110 110a 110f": ">=13",
    "107 107a 107f": ">=13.4",
}
# Per C++ standard: the first nvcc that has it, the first CMake that can ask nvcc for it,
# and the first gcc and clang for which nvcc does not drop it.
_STANDARDS = {
    3: {"nvcc": "7.0"},
    11: {"nvcc": "7.0", "cmake": "3.8", "gcc": "4.7", "clang": "3.0"},
    14: {"nvcc": "9.0", "cmake": "3.9", "gcc": "4.9", "clang": "3.5"},
    17: {"nvcc": "11.0", "cmake": "3.18", "gcc": "7", "clang": "8"},
    20: {"nvcc": "12.0", "cmake": "3.25.2", "gcc": "10", "clang": "10"},
    23: {"nvcc": "13.3", "cmake": "4.4", "gcc": "11", "clang": "17"},
}
# The first CMake that understands each word in CUDA_ARCHITECTURES.
_CMAKE_KEYWORDS = {"all": "3.23", "all-major": "3.23", "native": "3.24"}
# The releases of CMake that reject such an architecture in CMAKE_CUDA_ARCHITECTURES, and the first that takes it.
_CMAKE_VARIANTS = {"a": ((">=3.24,<3.25",), "3.25"), "f": ((">=3.24,<3.31.8", ">=4,<4.0.2"), "4.0.2")}
# The driver branches that have each compute capability: the first, and the last if there has been one.
_BRANCHES: dict[str, tuple[int, int | None]] = {
    "20 21": (0, 390),
    "30 35 37": (0, 470),
    "50 52": (0, 580),
    "60 61": (367, 580),
    "70": (384, 580),
    "75": (410, None),
    "80": (450, None),
    "86": (455, None),
    "89 90": (520, None),
    "100 120": (570, None),
    "103 121": (575, None),
    "107": (615, None),
}
# PyTorch's wheel indexes: the first and the last torch 2 in each, and the oldest and newest GPU that it has code for.
# The first that suits is taken, so 13.0 stands before 13.2, whose PTX needs a newer driver.
_TORCH_INDEXES = {
    "13.0": ("2.9", "2.15", 75, 129),
    "13.2": ("2.12", "2.15", 75, 129),
    "12.8": ("2.7", "2.11", 75, 129),
    "12.6": ("2.6", "2.14", 50, 99),
    "11.8": ("2.0", "2.7", 50, 99),
}
# From each of these releases on, the CUDA of the torch that PyPI has.
_TORCH_ON_PYPI = {
    "2.0": "11.7", "2.1": "12.1", "2.5": "12.4", "2.7": "12.6", "2.8": "12.8", "2.11": "13.0", "2.15": "13.2"
}  # fmt: skip
# The first of those indexes whose Arm build runs on each Jetson. The others have none.
_TORCH_FOR_JETSON = {87: "13.2", 110: "13.0"}
# What is installed where nothing asks for another release: every driver for CUDA 13 runs its PTX.
USUAL_TOOLKIT = "13.0"
# cuDNN 9.11 dropped Maxwell, Pascal and Volta.
_LAST_CUDNN_BEFORE_TURING = "9.10"
# Per gcc: the last number of the newest symbols in its libstdc++, as the 30 of GLIBCXX_3.4.30.
_LIBSTDCXX = {
    "GLIBCXX": {4: 20, 5: 21, 6: 22, 7: 24, 8: 25, 9: 28, 11: 29, 12: 30, 13: 32, 14: 33, 15: 34},
    "CXXABI": {4: 8, 5: 9, 6: 10, 7: 11, 9: 12, 11: 13, 13: 14, 14: 15},
}


def releases() -> tuple[str, ...]:
    """The releases of CUDA that the tables know, the oldest first."""
    return tuple(_CUDA)


def newest_cuda() -> str:
    """The last release that the tables know."""
    return max(_CUDA, key=numbers)


def is_beyond(cuda: str) -> bool:
    """Whether a release is newer than the tables, so that they say nothing against it."""
    return release(cuda) > release(newest_cuda())


def host_ceiling(cuda: str, family: str) -> int | None:
    """The newest major version of gcc or clang that a toolkit takes."""
    limits = dict(_CUDA.get(short(cuda), {}))
    for builds, lower in _EARLY_BUILDS.items():
        if within(cuda, builds) and numbers(cuda)[2] > 9:
            limits |= lower
    return limits.get(family)


def archs_of(cuda: str) -> tuple[str, ...]:
    """The architectures that a toolkit can build."""
    found = [name for names, span in _ARCHS.items() if within(cuda, span) for name in names.split()]
    return tuple(sorted(found, key=lambda name: (numbers(name), name)))


def toolkits_with(arch: str) -> str | None:
    """The range of toolkits that can build an architecture."""
    return next((span for names, span in _ARCHS.items() if arch in names.split()), None)


def toolkits_needed_for(arch: str) -> str:
    """The same, where one that the tables lack is taken to be newer than they are."""
    return toolkits_with(arch) or f">{newest_cuda()}"


def standards_of(cuda: str) -> tuple[int, ...]:
    """The C++ standards that a toolkit has."""
    return tuple(std for std, first in _STANDARDS.items() if release(cuda) >= release(first["nvcc"]))


def first_with_standard(std: int, tool: str) -> str | None:
    """The first version of nvcc, cmake, gcc or clang with which a standard works."""
    return _STANDARDS.get(std, {}).get(tool)


def first_cmake_with(keyword: str) -> str | None:
    """The first CMake that understands a word such as `native`."""
    return _CMAKE_KEYWORDS.get(keyword)


def first_cmake_for(variant: str, cmake: str) -> str | None:
    """The CMake to move to, if this one rejects an architecture with that suffix, `a` or `f`."""
    rejecting, first = _CMAKE_VARIANTS.get(variant, ((), ""))
    return first if any(within(cmake, span) for span in rejecting) else None


def branches_with(gpu: int) -> tuple[int, int | None]:
    """The first and the last driver branch that have a GPU. A Tegra's driver comes with its board."""
    return next((span for names, span in _BRANCHES.items() if str(gpu) in names.split()), (0, None))


def toolkit_for(limit: str, gpus: Sequence[int]) -> str:
    """The newest release up to `limit` that has code for the GPUs; or nothing."""
    spans = [toolkits_needed_for(str(gpu)) for gpu in gpus]
    fitting = (cuda for cuda in _CUDA if release(cuda) <= release(limit) and all(within(cuda, s) for s in spans))
    return max(fitting, default="", key=release)


def last_cudnn_for(gpus: Sequence[int]) -> str:
    """The last release that has these GPUs; nothing if the newest does."""
    return _LAST_CUDNN_BEFORE_TURING if any(gpu < 75 for gpu in gpus) else ""


def newest_torch() -> str:
    """The last release whose indexes are known."""
    return max((last for _, last, _, _ in _TORCH_INDEXES.values()), key=release)


def last_torch_in(index: str) -> str:
    """The last release in an index that has ended, such as cu126; nothing for another."""
    last = next((row[1] for cuda, row in _TORCH_INDEXES.items() if f"cu{cuda.replace('.', '')}" == index), "")
    return "" if last == newest_torch() else last


def torch_build_for(
    cuda_major: int | None, driver_cuda: str, gpus: Sequence[int], installed: str = ""
) -> tuple[str, str] | None:
    """The tag of a wheel index that suits, such as cu128, and the installed torch or else that index's last.

    A torch that is newer than the table stays, with the tag `auto`, unless only an index that has ended suits.
    """

    def has_gpu(cuda: str, gpu: int) -> bool:
        if gpu not in TEGRA:
            return _TORCH_INDEXES[cuda][2] <= gpu <= _TORCH_INDEXES[cuda][3]
        first = _TORCH_FOR_JETSON.get(gpu)
        return first is not None and release(first) <= min(release(cuda), release(driver_cuda or cuda))

    suitable = [
        (f"cu{cuda.replace('.', '')}", first, last)
        for cuda, (first, last, _, _) in _TORCH_INDEXES.items()
        if cuda_major in (None, major(cuda)) and (not driver_cuda or major(cuda) <= major(driver_cuda))
        if all(has_gpu(cuda, gpu) for gpu in gpus)
    ]
    if release(installed) > release(newest_torch()) and any(last == newest_torch() for _, _, last in suitable):
        return "auto", short(installed)
    keeping = ((tag, short(installed)) for tag, a, b in suitable if release(a) <= release(installed) <= release(b))
    return next(keeping, None) or next(((tag, last) for tag, _, last in suitable), None)


def least_driver(cuda: str) -> str | None:
    """The oldest driver that runs a toolkit's machine code. From CUDA 11 on, that goes by the major release."""
    if major(cuda) == 11 and release(cuda) > (11, 0):
        return "450.80.02"
    return paired_driver(f"{major(cuda)}.0" if major(cuda) >= 11 else cuda)


def paired_driver(cuda: str) -> str | None:
    """The driver that a toolkit shipped with."""
    return _CUDA.get(short(cuda), {}).get("driver")


def cuda_of_driver(driver: str) -> str:
    """The newest CUDA release that a driver fully supports. A bare branch such as 535 counts as its latest.

    Nothing for a branch that is newer than the table, which would otherwise seem too old for a newer toolkit.
    """
    own = numbers(driver)
    if major(driver) > major(_CUDA[newest_cuda()]["driver"]):
        return ""
    supported = [cuda for cuda, row in _CUDA.items() if numbers(row["driver"])[: len(own)] <= own]
    return max(supported, default="6.5", key=numbers)


def cuda_of_ptx(version: str) -> str:
    """The release of CUDA that writes this version of PTX; nothing for one before CUDA 11."""
    first, second = release(version)
    # PTX 8.6 was CUDA 12.7's, which was never released; and 12.6 still wrote 8.5.
    return f"{first + 4}.{second + (first == 8 and second >= 6)}" if first >= 7 else ""


def ptx_of(cuda: str) -> str:
    """The newest version of PTX that a release of CUDA from 11 on reads."""
    first, second = release(cuda)
    return f"{first - 4}.{second - (first == 12 and second >= 6)}"


def default_cuda_of_torch(torch: str) -> str:
    """That of a release on PyPI; nothing for one that is older or newer than the table."""
    known = [cuda for first, cuda in _TORCH_ON_PYPI.items() if release(first) <= release(torch) <= (2, 16)]
    return known[-1] if known else ""


def archs_of_torch(torch: str, cuda: str) -> tuple[str, ...]:
    """The oldest GPU of each generation that a wheel for x86 has code for; nothing if that is not known."""
    if not (2, 0) <= release(torch) <= (2, 16) or not 11 <= major(cuda) <= 13:
        return ()
    if release(cuda) < (12, 8):
        newest = ("90",) if release(cuda) >= (11, 8) else ()
        return tuple(f"{name}-real" for name in ("50", "60", "70", "75", "80", *newest))
    has_volta = major(cuda) == 12 and (2, 8) <= release(torch) <= (2, 10)
    return (*(("70-real",) if has_volta else ()), "75-real", "80-real", "90-real", "100-real", "120")


def first_gcc_with(version: str) -> int | None:
    """The first gcc whose libstdc++ has a version of symbols, such as GLIBCXX_3.4.30."""
    family, _, number = version.partition("_")
    if family not in _LIBSTDCXX or len(numbers(number)) < 3:
        return None
    last = numbers(number)[2]
    return next((gcc for gcc, newest in _LIBSTDCXX[family].items() if last <= newest), max(_LIBSTDCXX[family]) + 1)


# The releases that the patterns of rare miscompiles were run with.
MISCOMPILES_MEASURED_IN = {
    "gcc": ("9.5", "10.4", "11.4", "12.2", "12.3", "12.4", "13.2", "13.3", "13.4", "14.2", "14.3", "15.2", "16.2"),
    "ptxas": (
        "12.0",
        "12.4",
        "12.5",
        "12.6.77",
        "12.6.85",
        "12.8",
        "12.9",
        "13.0",
        "13.1",
        "13.2",
        "13.3",
        "13.4",
        "13.5",
    ),
}
