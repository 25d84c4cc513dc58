"""NVRTC, CuPy and torch."""

import functools
import re
from collections.abc import Iterator

from gpudoctor.checks import builds, tables
from gpudoctor.checks.examples import (
    failed_trial,
    log,
    machine,
    message,
    no_gpu,
)
from gpudoctor.checks.values import fact_values
from gpudoctor.model.facts import USABLE, Facts, JitCompiler
from gpudoctor.model.options import Options
from gpudoctor.model.report import Severity
from gpudoctor.model.rule import RemedyTemplate, Rule, RuleMatch, Trial, seen
from gpudoctor.toolchain.archs import covers, dotted, parse_arch
from gpudoctor.toolchain.versions import major, release

_rule = functools.partial(Rule, subject="python")
_BUILD_MODULES = (
    "torch",
    "packaging",
    "setuptools",
    "pkg_resources",
    "numpy",
    "Cython",
    "pybind11",
    "psutil",
    "skbuild",
)
_BUILD_SCRIPTS = ("setup.py', line", "'<string>', line")

# By the first torch that needs it.
_LEAST_GCC = {(2, 2): 9, (2, 12): 10, (2, 14): 11}


def _severity(facts: Facts) -> Severity:
    """The environment that gpudoctor happens to run in may play no part in the build; a named one does."""
    return "error" if facts.python.named else "warning"


def _extra(facts: Facts) -> str:
    known = [major(version) for version in (facts.driver.cuda, facts.toolkit.version) if version]
    newest = 12 if any(gpu.capability < 75 for gpu in facts.gpus) else 13
    return f"cuda{max(11, min([newest, *known]))}"


def _torch_fault(evidence: str, facts: Facts, general: RemedyTemplate, cuda_major: int | None = None) -> RuleMatch:
    exact = builds.torch_for(fact_values(facts), facts.python.torch, cuda_major=cuda_major)
    return RuleMatch((evidence,), _severity(facts), remedies=(general, exact) if exact else ())


def _nvrtc_missing(facts: Facts, options: Options) -> Iterator[RuleMatch]:
    if facts.nvrtc.state == "absent":
        yield seen(facts.nvrtc.detail)


NVRTC_MISSING = _rule(
    id="nvrtc-missing",
    severity="info",
    title="NVRTC was not found: kernels cannot be compiled at run time",
    cause="CuPy and torch's JIT load libnvrtc by name.",
    function=_nvrtc_missing,
    blocks_gpu=True,
    remedy=(
        RemedyTemplate(
            "put the folder that holds libnvrtc.so[[.{nvrtc_major}]] on LD_LIBRARY_PATH, or install it",
            installs="nvrtc-library=[[{nvrtc_release}]]",
        ),
    ),
    look_alikes=("cupy-mismatch", "cupy-cannot-find-nvrtc"),
    sources=("https://github.com/cupy/cupy/issues/8317",),
    shown_in_rows=True,
    messages=(
        message(
            "libnvrtc.so.{nvrtc_major}: cannot open shared object file",
            "libnvrtc.so: cannot open shared object file",
            "failed to load libnvrtc.so",
            "Failure finding 'libnvrtc.so",
            on="OSError: libnvrtc.so.12: cannot open shared object file: No such file or directory",
            not_on="libnvrtc.so.12 => /opt/cuda/lib64/libnvrtc.so.12",
        ),
    ),
    fires_on=(machine(nvrtc={"state": "absent"}),),
    silent_on=(machine(nvrtc={"state": "failed"}),),
)


def _nvrtc_builtins_missing(facts: Facts, options: Options) -> Iterator[RuleMatch]:
    if facts.nvrtc.state == "failed" and "nvrtc-builtins" in facts.nvrtc.detail:
        yield seen(facts.nvrtc.detail)


NVRTC_BUILTINS_MISSING = _rule(
    id="nvrtc-builtins-missing",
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
    messages=(
        message(
            "failed to open libnvrtc-builtins.so.{nvrtc}",
            "failed to open libnvrtc-builtins",
            "failed to open nvrtc-builtins",
            "libnvrtc-builtins.so .. cannot open shared object",
            on=(
                "nvrtc: error: failed to open libnvrtc-builtins.so.12.1.",
                "libnvrtc-builtins.so.11.8: cannot open shared object file",
            ),
            not_on="nvrtc: error: failed to open the header k.h",
        ),
    ),
    fires_on=(machine(nvrtc={"state": "failed", "detail": "no libnvrtc-builtins"}),),
    silent_on=(machine(nvrtc={"state": "failed"}),),
)


def _nvrtc_broken(facts: Facts, options: Options) -> Iterator[RuleMatch]:
    if facts.nvrtc.state == "failed":
        yield seen(facts.nvrtc.detail)


NVRTC_BROKEN = _rule(
    id="nvrtc-broken",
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
    tabled = () if tables.is_beyond(nvrtc.version) else tables.archs_of(nvrtc.version)
    known = nvrtc.archs or [int(name) for name in tabled if name.isdigit()]
    for gpu in facts.gpus:
        if known and not min(known) <= gpu.capability <= max(known):
            span = f"{dotted(min(known))} to {dotted(max(known))}"
            yield seen(f"NVRTC {nvrtc.version} knows {span}; {gpu.name} is {dotted(gpu.capability)}")


NVRTC_ARCH_UNSUPPORTED = _rule(
    id="nvrtc-arch-unsupported",
    title="NVRTC[[ {nvrtc}]] does not know the GPU's architecture",
    cause="The NVRTC inside a wheel is as old as the wheel, whatever toolkit is installed.",
    function=_nvrtc_arch_unsupported,
    remedy=(RemedyTemplate("install a torch, CuPy or NVRTC wheel built for a CUDA release that has the GPU"),),
    sources=("https://github.com/Improbable-AI/walk-these-ways/issues/72",),
    messages=(
        message(
            "invalid value for --gpu-architecture",
            on="nvrtc: error: invalid value for --gpu-architecture (-arch)",
            not_on="nvrtc options: --gpu-architecture=sm_86",
        ),
    ),
    fires_on=(machine(nvrtc={"version": "11.1", "archs": ()}),),
    silent_on=(machine(nvrtc={"version": "11.8", "archs": ()}),),
)


def _jit_compiler_lacks_gpu(facts: Facts, options: Options) -> Iterator[RuleMatch]:
    # NVRTC has a rule of its own.
    for compiler in (each for each in facts.jit_compilers if each.archs and each.kind != "NVRTC"):
        for gpu in (gpu for gpu in facts.gpus if gpu.capability not in compiler.archs):
            yield seen(f"{compiler.name} cannot build for {gpu.name} ({dotted(gpu.capability)}): {compiler.path}")


JIT_COMPILER_LACKS_GPU = _rule(
    id="jit-compiler-lacks-gpu",
    title="A compiler that Python runs cannot build for the GPU",
    cause="Triton, torch and JAX bring a ptxas as old as their wheel, whatever toolkit is installed.",
    function=_jit_compiler_lacks_gpu,
    remedy=(
        RemedyTemplate("install a release of that package whose CUDA has the GPU"),
        RemedyTemplate("for Triton and torch.compile, name a ptxas that has it in TRITON_PTXAS_PATH"),
    ),
    sources=("`gpudoctor manual python`",),
    fires_on=(machine(jit_compilers=(JitCompiler("ptxas", "/p", "12.4.99", ("Triton",), (50, 52)),)),),
    silent_on=(machine(jit_compilers=(JitCompiler("ptxas", "/p", "12.4.99", ("Triton",), (80, 86, 90)),)),),
)


def _cupy_missing(facts: Facts, options: Options) -> Iterator[RuleMatch]:
    if options.runs_operators and facts.gpus and not facts.python.cupy and not facts.python.named:
        yield seen(f"{facts.python.path} has no CuPy", extra=_extra(facts))


CUPY_MISSING = _rule(
    id="cupy-missing",
    severity="error",
    title="There is a GPU, but the operator tests cannot use it without CuPy",
    cause="CuPy's wheels are per CUDA major version, so gpudoctor installs one only through an extra.",
    function=_cupy_missing,
    remedy=(
        RemedyTemplate(
            "install the extra `{extra}`, in the folder of gpudoctor's source", pip="pip install '.[{extra}]'"
        ),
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


CUPY_DUPLICATED = _rule(
    id="cupy-duplicated",
    title="Several CuPy packages are installed over each other",
    cause="They share one import folder, so the files of one overwrite another's.",
    function=_cupy_duplicated,
    supersedes=("cupy-mismatch",),
    remedy=(RemedyTemplate("remove them all, then install one", pip="pip uninstall {wheels}"),),
    sources=("https://github.com/amazon-braket/amazon-braket-examples/pull/903",),
    messages=(
        message(
            "multiple CuPy packages are installed",
            hint=True,
            on="CuPy may not function correctly because multiple CuPy packages are installed in your environment:",
            not_on="Successfully installed cupy-cuda12x-13.3.0",
        ),
    ),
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


CUPY_MISMATCH = _rule(
    id="cupy-mismatch",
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


CUPY_CANNOT_FIND_NVRTC = _rule(
    id="cupy-cannot-find-nvrtc",
    title="This CuPy does not look for NVRTC in NVIDIA's wheels",
    cause="CuPy 14 is the first that does. An earlier one fails on its first kernel, unless torch has loaded NVRTC.",
    function=_cupy_cannot_find_nvrtc,
    remedy=(RemedyTemplate("upgrade CuPy to 14 or later, or put NVRTC's folder[[ ({folder})]] on LD_LIBRARY_PATH"),),
    sources=("https://docs.cupy.dev/en/stable/install.html",),
    fires_on=(machine(python={"cupy": {"cupy-cuda13x": "13.6.0"}}, nvrtc={"only_in_wheel": True}),),
    silent_on=(machine(nvrtc={"only_in_wheel": True}), machine(python={"cupy": {"cupy-cuda13x": "13.6.0"}})),
)


_TORCHS_TOOLKIT = RemedyTemplate(
    "install a toolkit of torch's version[[ ({torch_cuda})]], and point CUDA_HOME at it",
    installs="toolkit={torch_cuda}",
)


def _torch_cuda_mismatch(facts: Facts, options: Options) -> Iterator[RuleMatch]:
    python, toolkit = facts.python, facts.toolkit
    if python.torch_cuda and toolkit.state in USABLE and major(python.torch_cuda) != major(toolkit.version):
        evidence = f"torch {python.torch} was built with CUDA {python.torch_cuda}"
        yield _torch_fault(evidence, facts, _TORCHS_TOOLKIT, major(toolkit.version))


TORCH_CUDA_MISMATCH = _rule(
    id="torch-cuda-mismatch",
    title="torch's CUDA[[ ({torch_cuda})]] and nvcc[[ ({nvcc})]] do not match",
    cause="torch refuses to build extensions with an nvcc of another major version.",
    function=_torch_cuda_mismatch,
    remedy=(
        _TORCHS_TOOLKIT,
        RemedyTemplate("install a torch that is built for nvcc's CUDA[[ ({cuda_major})]]"),
    ),
    repair=("toolkit",),
    sources=("https://github.com/PKUHaoWang/EmbodiedOcc2/issues/6",),
    messages=(
        message(
            "detected CUDA version ({nvcc}) mismatches the version that was used to compile PyTorch ({torch_cuda})",
            "mismatches the version that was used to compile PyTorch",
            "does not match the version used to compile Pytorch binaries",
            "CUDA version {nvcc} does not match the version torch was compiled with {torch_cuda}",
            on=(
                "The detected CUDA version (12.4) mismatches the version that was used to compile\nPyTorch (11.8).",
                "Exception: Installed CUDA version 12.2 does not match the version torch was compiled with 11.8",
            ),
            not_on=(
                "The detected CUDA version (12.4) has a minor version mismatch with the version that was used",
                "CUDA version 12.2 does not match the version torch was compiled with 12.1 but since the APIs are",
            ),
        ),
    ),
    fires_on=(
        machine(python={"torch_cuda": "12.8"}),
        log("The detected CUDA version (13.0) mismatches the version that was used to compile PyTorch (12.6)."),
    ),
    silent_on=(machine(python={"torch_cuda": "13.0"}),),
)


_SUITABLE_TORCH = RemedyTemplate(
    "install a torch built for a CUDA release that has the GPU[[ ({gpu})]] and that the driver "
    "supports[[ ({driver_cuda})]]"
)


def _torch_gpu_unsupported(facts: Facts, options: Options) -> Iterator[RuleMatch]:
    python = facts.python
    if not python.torch_cuda:
        return
    if facts.driver.cuda and major(python.torch_cuda) > major(facts.driver.cuda):
        evidence = f"torch needs CUDA {python.torch_cuda}, and the driver supports {facts.driver.cuda}"
        yield _torch_fault(evidence, facts, _SUITABLE_TORCH)
    # Without torch's own list, all that is certain is what its toolkit could build.
    buildable = () if tables.is_beyond(python.torch_cuda) else tables.archs_of(python.torch_cuda)
    names = python.torch_archs or [f"{name}-real" for name in buildable]
    built = [parse_arch(name) for name in names]
    for gpu in facts.gpus:
        if built and not covers(built, gpu.capability, python.torch_cuda):
            evidence = f"torch {python.torch} has no code for {gpu.name} ({dotted(gpu.capability)})"
            yield _torch_fault(evidence, facts, _SUITABLE_TORCH)


TORCH_GPU_UNSUPPORTED = _rule(
    id="torch-gpu-unsupported",
    title="torch[[ {torch}]] cannot run on this GPU or driver",
    cause="A torch wheel has code for a fixed list of architectures, and needs a driver for its CUDA major version.",
    function=_torch_gpu_unsupported,
    remedy=(_SUITABLE_TORCH,),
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

TORCH_EXTENSION_FAILS = _rule(
    id="torch-extension-fails",
    severity="error",
    title="The headers of torch[[ {torch}]] do not compile with the tools that it would choose",
    cause="torch compiles an extension with CXX, and with the nvcc under CUDA_HOME, to which it gives CC. From 2.2 it "
    "needs gcc 9; from 2.12 it asks for C++20, and so for nvcc 12; and from 2.14 it needs gcc 11.",
    trial="torch",
    function=_torch_needs_newer_gcc,
    forbids_release=False,
    remedy=(RemedyTemplate("set CC and CXX to a gcc that both torch and nvcc take", installs="gcc<={max_gcc}"),),
    repair=("host", "toolkit"),
    sources=("https://github.com/pytorch/pytorch/blob/main/torch/utils/cpp_extension.py",),
    fires_on=(
        failed_trial("torch", "error: #error C++20 or later is required"),
        machine("torch=2.14.1+cu130 gcc=10.4"),
    ),
    silent_on=(machine("torch=2.14.1+cu130 gcc=11.4"),),
)

PYTHON_BUILD_ENV_INCOMPLETE = _rule(
    id="python-build-env-incomplete",
    severity="error",
    title="A package's build lacks something of Python's that it needs",
    cause="pip builds in a fresh environment that has only what the package declares, which is seldom torch. With "
    "--no-build-isolation, all of it has to be installed beforehand.",
    remedy=(
        RemedyTemplate(
            "give pip --no-build-isolation for the package, after installing the module that the log names, and these",
            pip="pip install setuptools wheel packaging ninja",
        ),
    ),
    sources=("https://pip.pypa.io/en/stable/reference/build-system/",),
    messages=(
        message(
            "No module named 'torch' ... getting requirements to build",
            "No module named 'torch' ... [end of output]",
            on=(
                "No module named 'torch'\nERROR: Failed to build 'ops' when getting requirements to build wheel",
                "No module named 'torch'\n[end of output]",
            ),
            not_on="No module named 'torchvision'\nTraining stopped",
        ),
        message(
            *(f"{script} ... No module named '{name}'" for script in _BUILD_SCRIPTS for name in _BUILD_MODULES),
            "No module named 'wheel'",
            "invalid command 'bdist_wheel'",
            "Cannot import 'setuptools.build_meta'",
            "Unable to import torch ... pre-compil",
            on=(
                *(
                    f"File {s} 9, in <module>\nNo module named '{name}'"
                    for s in _BUILD_SCRIPTS
                    for name in _BUILD_MODULES
                ),
                "AssertionError: Unable to import torch, so there is no pre-compiling of ops",
            ),
            not_on="File \"train.py\", line 1, in <module>\nModuleNotFoundError: No module named 'numpy'",
        ),
        message(
            "Python.h: No such file",
            "'Python.h' file not found",
            "'Python.h': No such file",
            "'Python.h' not found",
            remedy=RemedyTemplate(
                "install this Python's headers, which an embedded Python does not have", installs="dependency=python"
            ),
            on="module.c:1:10: fatal error: Python.h: No such file or directory",
            not_on="In file included from /usr/include/python3.11/Python.h:12",
        ),
        message(
            "Ninja is required to load C++ extensions",
            remedy=RemedyTemplate("activate the environment, and install ninja in it", pip="pip install ninja"),
            on="RuntimeError: Ninja is required to load C++ extensions",
            not_on="Attempted to use ninja as the BuildExtension backend but we could not find ninja.",
        ),
    ),
)

NVJITLINK_TOO_OLD = _rule(
    id="nvjitlink-too-old",
    severity="error",
    title="An older libnvJitLink is loaded than the other CUDA libraries need[[ ({needed_major}.{needed_minor})]]",
    cause="A toolkit on LD_LIBRARY_PATH shadows the copy in the wheels.",
    remedy=(
        RemedyTemplate(
            "take the older toolkit off LD_LIBRARY_PATH, or upgrade the wheel",
            installs="nvjitlink-library={needed_major}.{needed_minor}",
        ),
    ),
    is_found_by_inspect=True,
    sources=("https://github.com/pytorch/pytorch/issues/131312",),
    messages=(
        message(
            "undefined symbol: __nvJitLink .. _{needed_major}_{needed_minor}",
            "symbol __nvJitLink .. not defined in file",
            "undefined reference to '__nvJitLink",
            "may need newer version of nvJitLink",
            on=(
                "libcusparse.so.12: undefined symbol: __nvJitLinkComplete_12_4, version libnvJitLink.so.12",
                "symbol __nvJitLinkAddData_12_1, version libnvJitLink.so.12 not defined in file libnvJitLink.so.12",
            ),
            not_on="libnvJitLink.so.12 => /opt/cuda/lib64/libnvJitLink.so.12",
        ),
    ),
    fires_on=(log("libcusparse.so.12: undefined symbol: __nvJitLinkAddData_12_1, version x"),),
    silent_on=(log("nm: U __nvJitLinkAddData_12_1"),),
)

CXX11_ABI_MISMATCH = _rule(
    id="cxx11-abi-mismatch",
    severity="error",
    title="The extension and torch use different C++ string ABIs",
    cause="They were built with different values of _GLIBCXX_USE_CXX11_ABI, so symbols that take a std::string differ.",
    remedy=(
        RemedyTemplate(
            "rebuild the extension against this torch, or install the wheel whose cxx11abi tag equals "
            "torch.compiled_with_cxx11_abi()"
        ),
    ),
    look_alikes=("extension-torch-mismatch",),
    is_found_by_inspect=True,
    sources=("https://github.com/huggingface/open-r1/issues/684",),
    messages=(
        # Only the old ABI's string is ever printed as plain std::string.
        message(
            "undefined reference to ' .. (std::string",
            "undefined reference to ' .. , std::string const&",
            hint=True,
            remedy="build every part with the same -D_GLIBCXX_USE_CXX11_ABI; libtorch comes in a build for each",
            on=(
                "ld: libsim.so: undefined reference to `Mesh::load(std::string const&)'",
                "ld: libsim.so: undefined reference to `Mesh::save(int, std::string const&)'",
            ),
            not_on="main.cpp:(.text+0x9): undefined reference to `Mesh::load(std::__cxx11::basic_string<char> const&)'",
        ),
    ),
    fires_on=(log("op.so: undefined symbol: _ZN3c105ErrorC2ENS_14SourceLocationESs"),),
    silent_on=(log("nm: U _ZN3c105ErrorC2ENS_14SourceLocationESs"),),
)
