"""GPU architectures: CMake's, torch's and nvcc's spellings, and which GPUs each one covers."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from gpudoctor.model.errors import UsageError
from gpudoctor.toolchain.versions import release

KEYWORDS = ("native", "all", "all-major")
_SPELLING = re.compile(
    r"(?P<prefix>sm_?|compute_?)?(?P<major>[1-9][0-9]?)\.?(?P<minor>[0-9])(?P<variant>[af]?)"
    r"(?P<suffix>-real|-virtual|\+ptx)?"
)
_TORCH_NAMES = {
    "kepler+tesla": "3.7",
    "kepler": "3.5+PTX",
    "maxwell+tegra": "5.3",
    "maxwell": "5.0 5.2+PTX",
    "pascal": "6.0 6.1+PTX",
    "volta+tegra": "7.2",
    "volta": "7.0+PTX",
    "turing": "7.5+PTX",
    "ampere+tegra": "8.7",
    "ampere": "8.0 8.6+PTX",
    "ada": "8.9+PTX",
    "hopper": "9.0+PTX",
    "blackwell+tegra": "11.0",
    "blackwell": "10.0 10.3 12.0 12.1+PTX",
    "rubin": "10.7+PTX",
}
# A Tegra GPU runs only its own machine code, and no other GPU runs that. CUDA 13 renamed 101 to 110.
TEGRA = {32: (32,), 53: (53,), 62: (62,), 72: (72,), 87: (87,), 101: (101, 110), 110: (101, 110)}
# From this toolkit on, these two also run the machine code of their desktop kin.
_TEGRA_RELAXED = ((13, 2), (72, 87))


class Arch(NamedTuple):
    """An architecture, such as 90a, and the kinds of code that are built for it."""

    number: int
    variant: str = ""
    machine_code: bool = True
    ptx: bool = True

    @property
    def name(self) -> str:
        """As it stands after `sm_`."""
        return f"{self.number}{self.variant}"

    @property
    def cmake(self) -> str:
        """CMake's spelling, which is also the one in reports."""
        if self.machine_code and self.ptx:
            return self.name
        return f"{self.name}-real" if self.machine_code else f"{self.name}-virtual"

    @property
    def torch(self) -> str:
        """The spelling for TORCH_CUDA_ARCH_LIST. torch refuses 8.8 and the `f` forms, so it gets the nearest it has."""
        name = "8.6" if self.number == 88 else dotted(self.number) + self.variant.rstrip("f")
        return f"{name}+PTX" if self.ptx else name

    def runs_natively_on(self, gpu: int, cuda: str = "") -> bool:
        """Whether the GPU can run this architecture's machine code, as that release of CUDA builds it."""
        since, relaxed = _TEGRA_RELAXED
        if self.number in TEGRA or (gpu in TEGRA and not (gpu in relaxed and release(cuda) >= since)):
            return self.machine_code and gpu in TEGRA.get(self.number, ())
        return self.machine_code and self._reaches(gpu) and gpu // 10 == self.number // 10

    def compiles_for(self, gpu: int) -> bool:
        """Whether the driver can compile this architecture's PTX for the GPU."""
        return self.ptx and self._reaches(gpu)

    def _reaches(self, gpu: int) -> bool:
        if self.variant == "a":
            return gpu == self.number
        return gpu >= self.number and (self.variant != "f" or gpu // 10 == self.number // 10)


def covers(archs: Iterable[Arch], gpu: int, cuda: str = "") -> bool:
    """Whether a GPU of this compute capability can run any of the code."""
    return any(arch.runs_natively_on(gpu, cuda) or arch.compiles_for(gpu) for arch in archs)


def dotted(number: int) -> str:
    """86 as 8.6."""
    return f"{number // 10}.{number % 10}"


def parse_arch(text: str) -> Arch:
    """A bare `86` is machine code and PTX, as in CMake; `8.6` is machine code only, as in torch."""
    match = _SPELLING.fullmatch(text.strip().lower())
    if not match:
        raise UsageError(
            f"'{text}' is not a GPU architecture; write it like 86, 8.6, sm_86, 8.6+PTX, 90a, 70-real or all-major"
        )
    virtual = match["suffix"] == "-virtual" or (match["prefix"] or "").startswith("compute")
    real = match["suffix"] == "-real" or ("." in text and not match["suffix"])
    return Arch(int(match["major"] + match["minor"]), match["variant"], not virtual, virtual or not real)


def parse_capability(text: str) -> int:
    """A compute capability in any spelling, as a number such as 86."""
    return parse_arch(text).number


def merge(archs: Iterable[Arch]) -> tuple[Arch, ...]:
    """One entry for each architecture, in order."""
    merged: dict[str, Arch] = {}
    for arch in archs:
        seen = merged.get(arch.name, arch)
        merged[arch.name] = arch._replace(machine_code=arch.machine_code or seen.machine_code, ptx=arch.ptx or seen.ptx)
    return tuple(sorted(merged.values()))


def parse_list(text: str) -> tuple[str, ...]:
    """Any spelling of a list, as keywords followed by CMake's spellings."""
    words = [word for item in re.findall(r"[^\s,;\"']+", text.lower()) for word in _TORCH_NAMES.get(item, item).split()]
    if not words:
        raise UsageError("the list of architectures is empty")
    archs = merge(parse_arch(word) for word in words if word not in KEYWORDS)
    return (*(keyword for keyword in KEYWORDS if keyword in words), *(arch.cmake for arch in archs))
