"""NVIDIA's wheels: which of them exist, and how pip is asked for one."""

import re
from collections.abc import Iterable, Sequence

from gpudoctor.checks import catalogue, frameworks, tables
from gpudoctor.checks.catalogue import CudaLibrary
from gpudoctor.checks.values import capabilities, one
from gpudoctor.model.binaries import Pin
from gpudoctor.model.report import Remedy
from gpudoctor.model.rule import FactValues
from gpudoctor.toolchain.versions import major, release

_FIRST_TOOLKIT = "11.8"
# The extras of cuda-toolkit that came later than the package. An earlier release ignores them, with a warning.
_FIRST_WITH_EXTRA = {"nvjitlink": "12.0", "cufile": "12.6", "nvvm": "13.0"}
# nvcc takes these only in its own release. The others serve any nvcc of their major release.
_BOUND_TO_NVCC = ("cudart", "cccl", "nvvm")
_STEMS = {"cudart": "cuda-runtime", "nvrtc": "cuda-nvrtc", "cupti": "cuda-cupti", "nvvm": "cuda-nvcc"}
# The major releases of CUDA that each wheel exists for, if not for all from 11 on.
_CUDA_MAJORS = {"nvjitlink": (12, 13), "cufile": (12, 13), "cusparselt": (12, 13), "cudss": (12, 13)}
_CUDNN_MAJORS = {"8": (11, 12), "9": (11, 12, 13)}


def has_wheel(entry: CudaLibrary, cuda: str) -> bool:
    """Whether there is one to build with under this toolkit."""
    if not entry.wheel or not 11 <= major(cuda) <= major(tables.newest_cuda()):
        return False
    first = _FIRST_WITH_EXTRA.get(entry.id, _FIRST_TOOLKIT if entry.id in _BOUND_TO_NVCC else "11.0")
    return release(cuda) >= release(first)


def for_building(entries: Sequence[CudaLibrary], cuda: str, gpus: Sequence[int]) -> list[str]:
    """The requirements for libraries that have wheels."""
    extras = ",".join(entry.wheel for entry in entries if entry.is_in_toolkit)
    toolkit = [f"cuda-toolkit[{extras}]=={max(cuda, _FIRST_TOOLKIT, key=release)}.*"] if extras else []
    pins = {"cudnn": f"=={last}.*"} if (last := tables.last_cudnn_for(gpus)) and major(cuda) < 13 else {}
    others = (entry for entry in entries if not entry.is_in_toolkit)
    return [*toolkit, *(entry.wheel.format(major=major(cuda)) + pins.get(entry.id, "") for entry in others)]


def compiler(cuda: str, *, with_nvrtc: bool) -> list[str]:
    """The requirements for nvcc. Before CUDA 13, its wheel holds ptxas, and no nvcc."""
    extras = "nvcc,nvvm,crt,cudart,cccl" + (",nvrtc" if with_nvrtc else "")
    return [f"cuda-toolkit[{extras}]=={cuda}.*"] if major(cuda) >= 13 else []


def with_file(file: str, cuda_major: int, gpus: Sequence[int], requirements: Sequence[str] = ()) -> str | None:
    """What pip installs a library by: as one of the requirements pins it, or else as its file's name asks.

    `cuda_major` is 0 if it is not known. The result is then None, unless the file's name settles it.
    """
    number, entry = catalogue.number_of_file(file), catalogue.with_file_name(file)
    other = catalogue.OTHER_LIBRARIES.get(catalogue.stem_of_file(file), "").removeprefix("nvidia-")
    name = (_STEMS.get(entry.id, entry.id) if entry.wheel else "") if entry else other
    if not name:
        return None
    majors: Sequence[int] = _CUDA_MAJORS.get(name, (11, 12, 13))
    if entry and number and (entry.sonames or name == "cudnn"):
        has_file = _CUDNN_MAJORS.get(number, ()) if name == "cudnn" else entry.cuda_majors(number)
        majors = [each for each in majors if each in has_file]
    fitting = [text for text in requirements if frameworks.cuda_major_of([text]) in (0, *majors)]
    if (not cuda_major or cuda_major in majors) and (pinned := frameworks.wheel_requirement(name, fitting)):
        return str(pinned)
    last_cudnn = tables.last_cudnn_for(gpus) if name == "cudnn" and number != "8" else ""
    # A newer driver runs an older CUDA's library, so the file's name outweighs the driver.
    runs = [each for each in majors if each <= min(cuda_major, 12 if last_cudnn else cuda_major)]
    if not (cuda := majors[0] if len(majors) == 1 else max(runs, default=0)):
        return None
    if entry and entry.is_in_toolkit:
        return f"cuda-toolkit[{entry.wheel}]==13.*" if cuda == 13 else f"nvidia-{name}-cu{cuda}"
    wheel, version = f"{'' if name == 'cutensor' else 'nvidia-'}{name}-cu{cuda}", last_cudnn or number
    return f"{wheel}=={version}.*" if version and name == "cudnn" else wheel


def pin_against(wheel: str, pins: Iterable[Pin]) -> str:
    """The package that installing a wheel of cuDNN would break. All of those share their paths."""
    asked = re.fullmatch(r"(nvidia-cudnn-cu[0-9]+)(?:[=~]=([0-9]+).*)?", wheel)
    others = (pin for pin in pins if asked and pin.name.startswith("nvidia-cudnn") and pin.by == "torch")
    return next(
        (p.by for p in others if asked and (p.name != asked[1] or asked[2] not in (None, str(major(p.specifier))))), ""
    )


def installing_apart(wheel: str, package: str) -> Remedy:
    """The remedy for that."""
    words = f"install it apart, since it would replace the one that {package} needs"
    command = ["pip", "install", "--no-deps", "--target", "cudnn", wheel]
    return Remedy.running(words, command, then=", and put cudnn/nvidia/cudnn/lib on LD_LIBRARY_PATH")


def supplying(words: str, file: str, values: FactValues) -> Remedy:
    """A remedy for a library that a program lacks when it runs."""
    cuda = one(values, "torch_cuda") or one(values, "cuda") or one(values, "driver_cuda")
    then = ", and put its folder on LD_LIBRARY_PATH"
    if wheel := with_file(file, major(cuda), capabilities(values)):
        if wheel.startswith("nvidia-cudnn") and "==8" in wheel and release(one(values, "torch")) >= (2, 4):
            return installing_apart(wheel, "torch")
        return Remedy.running(words, ["pip", "install", wheel], then=then)
    if not cuda and (example := with_file(file, 12, ())):
        family = re.sub(r"-cu[0-9]+", "-cuNN", example)
        how = "`gpudoctor inspect` shows the program's CUDA, and gives the command"
        return Remedy(f"{words}{then}; its wheel is {family}, where NN is CUDA's major release. {how}")
    return Remedy(f"install the release that has that file{then}")
