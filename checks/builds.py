"""The commands that install the right build of a Python package, for this driver and these GPUs."""

import re
import shlex
from collections.abc import Mapping, Sequence

from gpudoctor.checks import catalogue, frameworks, tables
from gpudoctor.toolchain.archs import parse_capability
from gpudoctor.toolchain.versions import major, numbers, release, short

# The facts by the names that rules use.
Values = Mapping[str, tuple[str, ...]]

_PIP_PAGE = "https://pytorch.org/get-started/previous-versions/"
# The minor release of torch after which torchaudio no longer has one for each.
_LAST_TORCHAUDIO = 11
_FIRST_ONNXRUNTIME_FOR_13 = "1.27"
_WHEEL_STEMS = {"cudart": "cuda-runtime", "nvrtc": "cuda-nvrtc", "cupti": "cuda-cupti", "nvvm": "cuda-nvcc"}


def for_this_machine(package: str, values: Values, installed: Mapping[str, str]) -> str | None:
    """A remedy that installs a framework's build for the GPU; None for other packages, or if there is no such build."""
    cuda, family = _cuda_major(values), package.partition("-")[0]
    if package in ("torch", *frameworks.TORCHS_COMPANIONS):
        driver, torch = "".join(values.get("driver_cuda", ())), installed.get("torch", "").partition("+")[0]
        if not (build := tables.torch_build_for(None, driver, _gpus(values), torch)):
            return None
        # Extensions that were built for the installed torch go on working if it stays.
        torch = torch if short(torch) == build[1] else f"{build[1]}.0"
        companions = [_companion(name, torch) for name in frameworks.TORCHS_COMPANIONS if name in installed]
        return _torch_command(build[0], [f"torch=={torch}", *companions])
    if family == "cupy":
        wheel = f"cupy-cuda{cuda}x" + ("[ctk]" if cuda >= 12 else "")
        return f"install CuPy for CUDA {cuda}: `pip uninstall {shlex.quote(package)} && pip install '{wheel}'`"
    if cuda < 12:
        return None
    if family in ("jax", "jaxlib"):
        return f"install JAX for CUDA {cuda}: `pip install --upgrade 'jax[cuda{cuda}]'`"
    if family == "tensorflow":
        first = "pip uninstall tensorflow-cpu && " if package == "tensorflow-cpu" else ""
        return f"install TensorFlow with CUDA: `{first}pip install --upgrade 'tensorflow[and-cuda]'`"
    if family == "onnxruntime":
        wheel = "onnxruntime-gpu[cuda,cudnn]" + (f"<{_FIRST_ONNXRUNTIME_FOR_13}" if cuda < 13 else "")
        command = f"pip uninstall onnxruntime onnxruntime-gpu && pip install '{wheel}'"
        return f"install onnxruntime for CUDA {cuda}, and call its preload_dlls(): `{command}`"
    return None


def for_this_torch(package: str, torch: str, torch_cuda: str, values: Values) -> str:
    """A remedy that gives an extension the build for the installed torch."""
    if package not in frameworks.TORCHS_COMPANIONS or not (2, 1) <= release(torch) < (3, 0):
        return f"install its build for torch {torch}, or {from_source(package, values)}"
    index = f"cu{short(torch_cuda).replace('.', '')}" if torch_cuda else "cpu"
    torch = torch.partition("+")[0]
    return _torch_command(index, [f"torch=={torch}", _companion(package, torch)])


def _companion(package: str, torch: str) -> str:
    """The release that came with a torch. A later patch release may need a later torch."""
    minor, patch = (*numbers(torch), 0, 0)[1:3]
    if package == "torchvision":
        return f"torchvision==0.{minor + 15}.{patch}"
    return f"torchaudio==2.{minor}.{patch}" if minor <= _LAST_TORCHAUDIO else f"torchaudio==2.{_LAST_TORCHAUDIO}.*"


def from_source(package: str, values: Values) -> str:
    """A remedy that builds a package here."""
    archs = ";".join(values.get("gpu", ()))
    words = [
        "--no-build-isolation",
        "--no-deps",
        "--force-reinstall",
        "--no-cache-dir",
        "--no-binary",
        package,
        package,
    ]
    variable = f"TORCH_CUDA_ARCH_LIST={shlex.quote(archs)} " if archs else ""
    return f"build it here: `{variable}pip install {shlex.join(words)}`"


def library_wheel(file: str, cuda_major: int, requirements: Sequence[str] = ()) -> str | None:
    """What pip installs a library by: as one of the requirements pins it, or else as its file's name asks."""
    stem, number = catalogue.stem_of_file(file), catalogue.number_of_file(file)
    entry = catalogue.with_file_name(file)
    if entry and not entry.wheel:
        return None
    majors = entry.cuda_majors(number) if entry else []
    is_of_that_cuda = not majors or cuda_major in majors
    name = _WHEEL_STEMS.get(entry.id, entry.id) if entry else catalogue.OTHER_LIBRARIES.get(stem, "")
    if not name:
        return None
    name = name.removeprefix("nvidia-")
    if is_of_that_cuda and (pinned := frameworks.wheel_requirement(name, requirements)):
        return str(pinned)
    cuda = cuda_major if is_of_that_cuda else majors[-1]
    if cuda < 11 or (entry and entry.sonames and number and not majors):
        return None
    if entry and entry.is_in_toolkit:
        return f"cuda-toolkit[{entry.wheel}]==13.*" if cuda == 13 else f"nvidia-{name}-cu{cuda}"
    wheel = f"{'' if name == 'cutensor' else 'nvidia-'}{name}-cu{cuda}"
    return f"{wheel}=={number}.*" if number and name == "cudnn" else wheel


def as_one_install(remedies: Sequence[str]) -> tuple[str, ...]:
    """A package that lacks several libraries needs them all, so their commands are one."""
    installs = [match for text in remedies if (match := re.fullmatch(r"install it: `pip install ([^`]+)`", text))]
    if len(installs) < 2:
        return tuple(remedies)
    others = [text for text in remedies if all(text != match[0] for match in installs)]
    return (f"install them: `pip install {' '.join(match[1] for match in installs)}`", *others)


def _torch_command(index: str, requirements: Sequence[str]) -> str:
    command = f"uv pip install --reinstall --torch-backend={index} {shlex.join(requirements)}"
    return f"install it from PyTorch's {index} index: `{command}`, or with pip as {_PIP_PAGE} shows"


def _gpus(values: Values) -> list[int]:
    return [parse_capability(gpu) for gpu in values.get("gpu", ())]


def _cuda_major(values: Values) -> int:
    """The newest that the driver runs, and that has code for the GPUs. Most drivers run 12."""
    driver = major("".join(values.get("driver_cuda", ()))) or 12
    return min(driver, 12 if any(gpu < 75 for gpu in _gpus(values)) else 13)
