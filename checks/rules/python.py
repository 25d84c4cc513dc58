"""NVRTC, CuPy and torch."""

import re
from collections.abc import Iterator

from gpudoctor.checks import tables
from gpudoctor.checks.examples import (
    failed_trial,
    log,
    machine,
    no_gpu,
)
from gpudoctor.model.facts import USABLE, Facts
from gpudoctor.model.options import Options
from gpudoctor.model.results.check import Severity
from gpudoctor.model.rule import RemedyTemplate, Rule, RuleMatch, Trial, seen
from gpudoctor.toolchain.archs import covers, dotted, parse_arch
from gpudoctor.toolchain.versions import major, release

# By the first torch that needs it.
_LEAST_GCC = {(2, 2): 9, (2, 12): 10, (2, 14): 11}


def _severity(facts: Facts) -> Severity:
    """The environment that gpudoctor happens to run in may play no part in the build; a named one does."""
    return "error" if facts.python.named else "warning"


def _extra(facts: Facts) -> str:
    known = [major(version) for version in (facts.driver.cuda, facts.toolkit.version) if version]
    return f"cuda{max(11, min([13, *known]))}"


def _torch_build(facts: Facts, cuda_major: int | None = None) -> dict[str, str]:
    build = tables.torch_build_for(cuda_major, facts.driver.cuda, [gpu.capability for gpu in facts.gpus])
    return {"index": build[0], "last_torch": build[1]} if build else {}


_INSTALL_TORCH = (
    "install torch {last_torch} or older from PyTorch's {index} index: `uv pip install --reinstall "
    "--torch-backend={index} 'torch=={last_torch}.*'`, or with pip as "
    "https://pytorch.org/get-started/previous-versions/ shows"
)


def _nvrtc_missing(facts: Facts, options: Options) -> Iterator[RuleMatch]:
    if facts.nvrtc.state == "absent":
        yield seen(facts.nvrtc.detail)


NVRTC_MISSING = Rule(
    id="nvrtc-missing",
    severity="info",
    subject="python",
    title="NVRTC was not found: kernels cannot be compiled at run time",
    cause="CuPy and torch's JIT load libnvrtc by name.",
    function=_nvrtc_missing,
    blocks_gpu=True,
    remedy=(
        RemedyTemplate(
            "put the folder that holds libnvrtc.so[[.{nvrtc_major}]] on LD_LIBRARY_PATH, or install it",
            installs="nvrtc-library",
        ),
    ),
    sources=("https://github.com/cupy/cupy/issues/8317",),
    shown_in_rows=True,
    fires_on=(machine(nvrtc={"state": "absent"}),),
    silent_on=(machine(nvrtc={"state": "failed"}),),
)


def _nvrtc_builtins_missing(facts: Facts, options: Options) -> Iterator[RuleMatch]:
    if facts.nvrtc.state == "failed" and "nvrtc-builtins" in facts.nvrtc.detail:
        yield seen(facts.nvrtc.detail)


NVRTC_BUILTINS_MISSING = Rule(
    id="nvrtc-builtins-missing",
    subject="python",
    title="NVRTC[[ {nvrtc}]] cannot find its builtins library",
    cause="NVRTC loads a libnvrtc-builtins of exactly its own minor version.",
    function=_nvrtc_builtins_missing,
    blocks_gpu=True,
    supersedes=("nvrtc-broken", "nvrtc-missing"),
    remedy=(
        RemedyTemplate(
            "put the folder that holds libnvrtc-builtins.so[[.{nvrtc}]] on LD_LIBRARY_PATH, or reinstall NVRTC whole"
        ),
    ),
    sources=("https://github.com/WisconsinAIVision/yolact_edge/issues/186",),
    fires_on=(machine(nvrtc={"state": "failed", "detail": "no libnvrtc-builtins"}),),
    silent_on=(machine(nvrtc={"state": "failed"}),),
)


def _nvrtc_broken(facts: Facts, options: Options) -> Iterator[RuleMatch]:
    if facts.nvrtc.state == "failed":
        yield seen(facts.nvrtc.detail)


NVRTC_BROKEN = Rule(
    id="nvrtc-broken",
    subject="python",
    title="NVRTC is there, but cannot compile a kernel",
    cause="The library is damaged, crashed on loading, or lacks something that it needs.",
    function=_nvrtc_broken,
    blocks_gpu=True,
    remedy=(RemedyTemplate("reinstall it, or take the broken copy off LD_LIBRARY_PATH"),),
    sources=("https://docs.nvidia.com/cuda/nvrtc/",),
    fires_on=(machine(nvrtc={"state": "failed"}),),
    silent_on=(machine(nvrtc={"state": "failed", "detail": "no libnvrtc-builtins"}),),
)


def _nvrtc_arch_unsupported(facts: Facts, options: Options) -> Iterator[RuleMatch]:
    nvrtc = facts.nvrtc
    known = nvrtc.archs or [int(name) for name in tables.archs_of(nvrtc.version) if name.isdigit()]
    for gpu in facts.gpus:
        if known and not min(known) <= gpu.capability <= max(known):
            span = f"{dotted(min(known))} to {dotted(max(known))}"
            yield seen(f"NVRTC {nvrtc.version} knows {span}; {gpu.name} is {dotted(gpu.capability)}")


NVRTC_ARCH_UNSUPPORTED = Rule(
    id="nvrtc-arch-unsupported",
    subject="python",
    title="NVRTC[[ {nvrtc}]] does not know the GPU's architecture",
    cause="The NVRTC inside a wheel is as old as the wheel, whatever toolkit is installed.",
    function=_nvrtc_arch_unsupported,
    remedy=(RemedyTemplate("install a torch, CuPy or NVRTC wheel built for a CUDA release that has the GPU"),),
    sources=("https://github.com/Improbable-AI/walk-these-ways/issues/72",),
    fires_on=(machine(nvrtc={"version": "11.1", "archs": ()}),),
    silent_on=(machine(nvrtc={"version": "11.8", "archs": ()}),),
)


def _cupy_missing(facts: Facts, options: Options) -> Iterator[RuleMatch]:
    if options.runs_operators and facts.gpus and not facts.python.cupy and not facts.python.named:
        yield seen(f"{facts.python.path} has no CuPy", extra=_extra(facts))


CUPY_MISSING = Rule(
    id="cupy-missing",
    severity="error",
    subject="python",
    title="There is a GPU, but the operator tests cannot use it without CuPy",
    cause="CuPy's wheels are per CUDA major version, so gpudoctor installs one only through an extra.",
    function=_cupy_missing,
    remedy=(
        RemedyTemplate("install the extra gpudoctor[{extra}], in gpudoctor's folder", pip="pip install '.[{extra}]'"),
        RemedyTemplate("test the CPU side alone with --cpu-only"),
    ),
    sources=("https://docs.cupy.dev/en/stable/install.html",),
    fires_on=(machine(python={"cupy": {}}),),
    silent_on=(no_gpu(python={"cupy": {}}),),
)


def _cupy_duplicated(facts: Facts, options: Options) -> Iterator[RuleMatch]:
    if len(facts.python.cupy) > 1:
        listed = ", ".join(f"{name} {version}" for name, version in facts.python.cupy.items())
        yield seen(f"installed: {listed}", severity=_severity(facts), wheels=" ".join(facts.python.cupy))


CUPY_DUPLICATED = Rule(
    id="cupy-duplicated",
    subject="python",
    title="Several CuPy packages are installed over each other",
    cause="They share one import folder, so the files of one overwrite another's.",
    function=_cupy_duplicated,
    supersedes=("cupy-mismatch",),
    remedy=(RemedyTemplate("remove them all, then install one", pip="pip uninstall {wheels}"),),
    sources=("https://github.com/amazon-braket/amazon-braket-examples/pull/903",),
    fires_on=(machine(python={"cupy": {"cupy-cuda12x": "1", "cupy-cuda13x": "1"}}),),
    silent_on=(machine(),),
)


def _cupy_mismatch(facts: Facts, options: Options) -> Iterator[RuleMatch]:
    for name in facts.python.cupy:
        wheel = re.fullmatch(r"cupy-cuda(1[0-9])[0-9x]", name)
        built_for = int(wheel[1]) if wheel else 0
        if facts.driver.cuda and built_for > major(facts.driver.cuda):
            evidence = f"the driver supports CUDA {facts.driver.cuda}"
        elif built_for and facts.nvrtc.version and built_for != major(facts.nvrtc.version):
            evidence = f"the NVRTC that loads is {facts.nvrtc.version}"
        elif built_for and facts.nvrtc.state == "absent" and major(facts.toolkit.version) not in (0, built_for):
            evidence = f"the toolkit is {facts.toolkit.version}"
        else:
            continue
        yield seen(f"{name} is for CUDA {built_for}, but {evidence}", wheels=name, extra=_extra(facts))


CUPY_MISMATCH = Rule(
    id="cupy-mismatch",
    subject="python",
    title="CuPy's wheel is for another CUDA major version",
    cause="A CuPy wheel loads only the libraries of its own CUDA major version, and needs a driver that has it.",
    function=_cupy_mismatch,
    remedy=(
        RemedyTemplate("install the wheel that matches", pip="pip uninstall {wheels} && pip install cupy-{extra}x"),
    ),
    sources=("https://docs.cupy.dev/en/stable/install.html",),
    fires_on=(machine(python={"cupy": {"cupy-cuda12x": "1"}}),),
    silent_on=(machine(python={"cupy": {"cupy-cuda12x": "1"}}, nvrtc={"version": "12.9"}),),
)


def _cupy_cannot_find_nvrtc(facts: Facts, options: Options) -> Iterator[RuleMatch]:
    for name, version in facts.python.cupy.items():
        if facts.nvrtc.only_in_wheel and 0 < major(version) < 14:
            folder = facts.nvrtc.path.rpartition("/")[0]
            yield seen(f"{name} is {version}, and NVRTC is only in {folder}", severity=_severity(facts), folder=folder)


CUPY_CANNOT_FIND_NVRTC = Rule(
    id="cupy-cannot-find-nvrtc",
    subject="python",
    title="This CuPy does not look for NVRTC in NVIDIA's wheels",
    cause="CuPy 14 is the first that does. An earlier one fails on its first kernel, unless torch has loaded NVRTC.",
    function=_cupy_cannot_find_nvrtc,
    remedy=(RemedyTemplate("upgrade CuPy to 14 or later, or put NVRTC's folder[[ ({folder})]] on LD_LIBRARY_PATH"),),
    sources=("https://docs.cupy.dev/en/stable/install.html",),
    fires_on=(machine(python={"cupy": {"cupy-cuda13x": "13.6.0"}}, nvrtc={"only_in_wheel": True}),),
    silent_on=(machine(nvrtc={"only_in_wheel": True}), machine(python={"cupy": {"cupy-cuda13x": "13.6.0"}})),
)


def _torch_cuda_mismatch(facts: Facts, options: Options) -> Iterator[RuleMatch]:
    python, toolkit = facts.python, facts.toolkit
    if python.torch_cuda and toolkit.state in USABLE and major(python.torch_cuda) != major(toolkit.version):
        yield seen(
            f"torch {python.torch} was built with CUDA {python.torch_cuda}",
            severity=_severity(facts),
            **_torch_build(facts, major(toolkit.version)),
        )


TORCH_CUDA_MISMATCH = Rule(
    id="torch-cuda-mismatch",
    subject="python",
    title="torch's CUDA[[ ({torch_cuda})]] and nvcc[[ ({nvcc})]] do not match",
    cause="torch refuses to build extensions with an nvcc of another major version.",
    function=_torch_cuda_mismatch,
    remedy=(
        RemedyTemplate(
            "install a torch built for CUDA[[ {cuda_major}]], or a toolkit of torch's version[[ ({torch_cuda})]]",
            conda="conda install -c conda-forge cuda-nvcc cuda-version={torch_cuda}",
        ),
        RemedyTemplate(_INSTALL_TORCH),
    ),
    sources=("https://github.com/PKUHaoWang/EmbodiedOcc2/issues/6",),
    fires_on=(
        machine(python={"torch_cuda": "12.8"}),
        log("The detected CUDA version (13.0) mismatches the version that was used to compile PyTorch (12.6)."),
    ),
    silent_on=(machine(python={"torch_cuda": "13.0"}),),
)


def _torch_gpu_unsupported(facts: Facts, options: Options) -> Iterator[RuleMatch]:
    python = facts.python
    if not python.torch_cuda:
        return
    if facts.driver.cuda and major(python.torch_cuda) > major(facts.driver.cuda):
        evidence = f"torch needs CUDA {python.torch_cuda}, and the driver supports {facts.driver.cuda}"
        yield seen(evidence, severity=_severity(facts), **_torch_build(facts))
    # Without torch's own list, all that is certain is what its toolkit could build.
    names = python.torch_archs or [f"{name}-real" for name in tables.archs_of(python.torch_cuda)]
    built = [parse_arch(name) for name in names]
    for gpu in facts.gpus:
        if built and not covers(built, gpu.capability, python.torch_cuda):
            evidence = f"torch {python.torch} has no code for {gpu.name} ({dotted(gpu.capability)})"
            yield seen(evidence, severity=_severity(facts), **_torch_build(facts))


TORCH_GPU_UNSUPPORTED = Rule(
    id="torch-gpu-unsupported",
    subject="python",
    title="torch[[ {torch}]] cannot run on this GPU or driver",
    cause="A torch wheel has code for a fixed list of architectures, and needs a driver for its CUDA major version.",
    function=_torch_gpu_unsupported,
    remedy=(
        RemedyTemplate(
            "install a torch built for a CUDA release that has the GPU[[ ({gpu})]] and that the driver "
            "supports[[ ({driver_cuda})]]"
        ),
        RemedyTemplate(_INSTALL_TORCH),
    ),
    sources=("https://github.com/pytorch/pytorch/issues/167244",),
    fires_on=(machine("gpu=12.0 torch=2.6.0+cu124"),),
    silent_on=(machine("gpu=12.0 torch=2.7.0+cu128"),),
)


def _torch_needs_newer_gcc(facts: Facts, options: Options) -> Iterator[RuleMatch]:
    python, host = facts.python, facts.host
    least = max((gcc for since, gcc in _LEAST_GCC.items() if release(python.torch) >= since), default=0)
    if host.family == "gcc" and 0 < major(host.version) < least and all(o.trial != "torch" for o in facts.trials):
        yield seen(
            f"torch {python.torch} needs gcc {least} (going by versions: nothing was tried)", severity=_severity(facts)
        )


TORCH_TRIAL = Trial(
    id="torch", source="torch.cu", action="compile", when=({"torch_builds": "yes"},), built_as_by_torch=True
)

TORCH_EXTENSION_FAILS = Rule(
    id="torch-extension-fails",
    severity="error",
    subject="python",
    title="The headers of torch[[ {torch}]] do not compile with the tools that it would choose",
    cause="torch compiles an extension with CXX, and with the nvcc under CUDA_HOME, to which it gives CC. From 2.2 it "
    "needs gcc 9; from 2.12 it asks for C++20, and so for nvcc 12; and from 2.14 it needs gcc 11.",
    trial="torch",
    function=_torch_needs_newer_gcc,
    forbids_release=False,
    remedy=(RemedyTemplate("set CC and CXX to a gcc that both torch and nvcc take", installs="gcc<={max_gcc}"),),
    sources=("https://github.com/pytorch/pytorch/blob/main/torch/utils/cpp_extension.py",),
    fires_on=(
        failed_trial("torch", "error: #error C++20 or later is required"),
        machine("torch=2.14.1+cu130 gcc=10.4"),
    ),
    silent_on=(machine("torch=2.14.1+cu130 gcc=11.4"),),
)

PYTHON_BUILD_ENV_INCOMPLETE = Rule(
    id="python-build-env-incomplete",
    severity="error",
    subject="python",
    title="A package's build lacks something of Python's that it needs",
    cause="pip builds in a fresh environment that has only what the package declares, which is seldom torch. With "
    "--no-build-isolation, all of it has to be installed beforehand.",
    remedy=(
        RemedyTemplate(
            "install the module that the log names (and `pip install setuptools wheel packaging ninja`), then install "
            "the package with `pip install --no-build-isolation`"
        ),
    ),
    sources=("https://pip.pypa.io/en/stable/reference/build-system/",),
)

NVJITLINK_TOO_OLD = Rule(
    id="nvjitlink-too-old",
    severity="error",
    subject="python",
    title="An older libnvJitLink is loaded than the other CUDA libraries need[[ ({needed_major}.{needed_minor})]]",
    cause="A toolkit on LD_LIBRARY_PATH shadows the copy in the wheels.",
    remedy=(
        RemedyTemplate(
            "take the older toolkit off LD_LIBRARY_PATH, or upgrade the wheel",
            installs="nvjitlink-library",
        ),
    ),
    sources=("https://github.com/pytorch/pytorch/issues/131312",),
    fires_on=(log("libcusparse.so.12: undefined symbol: __nvJitLinkAddData_12_1, version x"),),
    silent_on=(log("nm: U __nvJitLinkAddData_12_1"),),
)

CXX11_ABI_MISMATCH = Rule(
    id="cxx11-abi-mismatch",
    severity="error",
    subject="python",
    title="The extension and torch use different C++ string ABIs",
    cause="They were built with different values of _GLIBCXX_USE_CXX11_ABI, so symbols that take a std::string differ.",
    remedy=(
        RemedyTemplate(
            "rebuild the extension against this torch, or install the wheel whose cxx11abi tag equals "
            "torch.compiled_with_cxx11_abi()"
        ),
    ),
    sources=("https://github.com/huggingface/open-r1/issues/684",),
    fires_on=(log("op.so: undefined symbol: _ZN3c105ErrorC2ENS_14SourceLocationESs"),),
    silent_on=(log("nm: U _ZN3c105ErrorC2ENS_14SourceLocationESs"),),
)
