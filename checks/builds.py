"""The commands that install the right build of a Python package, for this driver and these GPUs."""

import re
import shlex
from collections.abc import Mapping, Sequence

from gpudoctor.checks import frameworks, tables
from gpudoctor.checks.values import capabilities, one
from gpudoctor.model.report import Remedy
from gpudoctor.model.rule import FactValues
from gpudoctor.toolchain.archs import TEGRA
from gpudoctor.toolchain.versions import major, numbers, release, short

_PIP_PAGE = "https://pytorch.org/get-started/previous-versions/"
FIRST_ONNXRUNTIME_FOR_13 = "1.27"
_PIP_INSTALL = ("pip", "install")


def for_this_machine(package: str, values: FactValues, installed: Mapping[str, str]) -> Remedy | None:
    """A remedy that installs a framework's build for the GPU; None for other packages, or if there is no such build."""
    cuda, family = cuda_major_for(values), package.partition("-")[0]
    is_torchs, sources = package in ("torch", *frameworks.TORCHS_COMPANIONS), _sources(values)
    if package in sources or (is_torchs and "torch" in sources):
        return None
    if is_torchs:
        companions = [name for name in frameworks.TORCHS_COMPANIONS if name in installed.keys() - sources.keys()]
        return torch_for(values, installed.get("torch", ""), companions)
    if family not in ("cupy", "jax", "jaxlib", "tensorflow", "onnxruntime"):
        return None
    if family != "cupy" and _is_jetson(values):
        return _from_jetpack(family)
    if not cuda and family != "tensorflow":
        return _for_an_unknown_driver(family)
    if family == "cupy":
        return _cupy_for(cuda, package)
    if 0 < cuda < 12:
        return None
    if family == "tensorflow":
        first = [["pip", "uninstall", package]] if package == "tensorflow-cpu" else []
        install = [*_PIP_INSTALL, "--upgrade", "tensorflow[and-cuda]"]
        return Remedy.running("install TensorFlow with CUDA", *first, install)
    if family == "onnxruntime":
        wheel = "onnxruntime-gpu[cuda,cudnn]" + (f"<{FIRST_ONNXRUNTIME_FOR_13}" if cuda < 13 else "")
        words = f"install onnxruntime for CUDA {cuda}, and call its preload_dlls()"
        return Remedy.running(words, ["pip", "uninstall", "onnxruntime", "onnxruntime-gpu"], [*_PIP_INSTALL, wheel])
    return Remedy.running(f"install JAX for CUDA {cuda}", [*_PIP_INSTALL, "--upgrade", f"jax[cuda{cuda}]"])


def cupy_beside_others(package: str, installed: Mapping[str, str], values: FactValues) -> Remedy | None:
    """CuPy loads the newest of NVIDIA's wheels that it finds, so it has to be for the CUDA that those are for."""
    cuda = max((major(text) for name, text in installed.items() if name.startswith("nvidia-cuda-runtime")), default=0)
    is_other = package.startswith("cupy-cuda") and package != f"cupy-cuda{cuda}x"
    return _cupy_for(cuda, package) if is_other and 12 <= cuda <= (cuda_major_for(values) or cuda) else None


def _cupy_for(cuda: int, replaced: str) -> Remedy:
    wheel = f"cupy-cuda{cuda}x" + ("[ctk]" if cuda >= 12 else "")
    return Remedy.running(f"install CuPy for CUDA {cuda}", ["pip", "uninstall", replaced], [*_PIP_INSTALL, wheel])


def torch_for(
    values: FactValues, installed: str, companions: Sequence[str] = (), cuda_major: int | None = None
) -> Remedy | None:
    """A remedy that installs a torch for the driver and the GPUs, and for this toolkit's major release if one is given.

    The installed release stays if it can, since the extensions that were built for it then go on working.
    """
    installed = installed.partition("+")[0]
    build = tables.torch_build_for(cuda_major, one(values, "driver_cuda"), capabilities(values), installed)
    if not build:
        return _from_jetpack("torch") if _is_jetson(values) else None
    index, version = build
    if capabilities(values) and not (cuda_major or cuda_major_for(values)):
        return _for_an_unknown_driver("torch")
    torch = installed if short(installed) == version else f"{version}.0" if companions else f"{version}.*"
    return _torch_remedy(index, torch, companions)


def for_this_torch(package: str, torch: str, torch_cuda: str, values: FactValues) -> Remedy | None:
    """A remedy that installs PyTorch's own build of an extension for the installed torch, if there is one."""
    is_published = package in frameworks.TORCHS_COMPANIONS and (2, 0) <= release(torch) < (3, 0)
    if not is_published or _sources(values).keys() & {package, "torch"}:
        return None
    index = f"cu{short(torch_cuda).replace('.', '')}" if torch_cuda else "cpu"
    return _torch_remedy(index, torch.partition("+")[0], [package])


def companion(package: str, torch: str) -> str:
    """The requirement for the torchvision or torchaudio that goes with a torch 2."""
    minor, patch = (*numbers(torch), 0, 0)[1:3]
    # From these on, one release serves every later torch.
    if package == "torchvision" and (minor, patch) >= (14, 1):
        return "torchvision>=0.29.1"
    if package == "torchaudio" and minor > 11:
        return "torchaudio>=2.11"
    # The first release of each for torch 2.0 was withdrawn.
    patch += minor == 0
    return f"torchvision==0.{minor + 15}.{patch}" if package == "torchvision" else f"torchaudio==2.{minor}.{patch}"


def other_build(package: str, purpose: str, values: FactValues, *, is_from_index: bool) -> Remedy:
    """A remedy for any package. Unless an index supplied it, its name may be a stranger's there."""
    if is_from_index:
        words = f"install its build for {purpose}, or build it here, from the index that it came from"
        return Remedy.running(words, _build_command(["--no-binary", package, package], values))
    source = _sources(values).get(package, "")
    if source and not shlex.split(source)[-1].endswith(".whl"):
        words = f"rebuild {package} for {purpose} from where it came from"
        return Remedy.running(words, _build_command(shlex.split(source), values))
    place = f" ({source})" if source else ""
    return Remedy(f"get {package} for {purpose} from where it came from{place}, or rebuild it from its source")


def keeping_sources(remedy: Remedy, values: FactValues) -> Remedy:
    """The remedy, unless it installs by name a package that no index supplied; then the way to that one's source."""
    for command in remedy.commands:
        at = pip_in(command)
        for word in command[at + 2 :] if at is not None and command[at + 1 : at + 2] == ("install",) else ():
            named = re.fullmatch(r"([A-Za-z0-9][\w.-]*)(\[.*?\])?([<>=!~].*)?", word)
            if named and (package := re.sub(r"[-_.]+", "-", named[1]).lower()) in _sources(values):
                own = other_build(package, "this machine", values, is_from_index=False)
                return Remedy(f"{own.text}; {word} would suit", commands=own.commands) if named[3] else own
    return remedy


def pip_in(command: Sequence[str]) -> int | None:
    """Where `pip` stands in a command that runs it, directly or through env or uv."""
    return command.index("pip") if "pip" in command and command[0] in ("pip", "env", "uv") else None


def _sources(values: FactValues) -> dict[str, str]:
    return {name: source for name, _, source in (each.partition(" ") for each in values.get("package_sources", ()))}


def _build_command(arguments: Sequence[str], values: FactValues) -> list[str]:
    archs = ";".join(values.get("gpu", ()))
    options = ("--no-build-isolation", "--no-deps", "--force-reinstall", "--no-cache-dir")
    return [*(["env", f"TORCH_CUDA_ARCH_LIST={archs}"] if archs else []), *_PIP_INSTALL, *options, *arguments]


def _torch_remedy(index: str, torch: str, companions: Sequence[str]) -> Remedy:
    requirements = [f"torch=={torch}", *(companion(name, torch) for name in companions)]
    command = ["uv", *_PIP_INSTALL, "--reinstall", f"--torch-backend={index}", *requirements]
    words = f"install it from PyTorch's {index} index"
    if index == "auto":
        words = f"torch {torch} is newer than gpudoctor knows, so let uv choose its build for the driver"
    return Remedy.running(words, command, then=f", or with pip as {_PIP_PAGE} shows")


def _is_jetson(values: FactValues) -> bool:
    return any(gpu in TEGRA for gpu in capabilities(values))


def _for_an_unknown_driver(package: str) -> Remedy:
    return Remedy(f"install a build of {package} that has the GPU, for the CUDA that `nvidia-smi` shows")


def _from_jetpack(package: str) -> Remedy:
    return Remedy(f"install a {package} that is built for this Jetson's JetPack: the usual Arm builds are for servers")


def cuda_major_for(values: FactValues) -> int:
    """The newest that the driver runs, and that has code for the GPUs; 0 if that is not known."""
    driver = major(one(values, "driver_cuda"))
    if any(gpu < 75 for gpu in capabilities(values)):
        return min(driver or 12, 12)
    return min(driver, major(tables.newest_cuda()))
