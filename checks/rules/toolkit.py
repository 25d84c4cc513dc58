"""nvcc, its toolkit and CMake."""

from collections.abc import Iterator

from gpudoctor.checks import tables
from gpudoctor.checks.examples import asking, failed_trial, log, machine, selecting
from gpudoctor.model.facts import Component, Facts
from gpudoctor.model.options import Options
from gpudoctor.model.results.check import Severity
from gpudoctor.model.rule import RemedyTemplate, Rule, RuleMatch, Trial, seen
from gpudoctor.toolchain.targets import requested
from gpudoctor.toolchain.versions import release, within

_HOME_VARIABLES = ("CUDA_HOME", "CUDA_PATH")


def severity_for(cmake: Component) -> Severity:
    """A CMake that merely happens to be installed may play no part in the build."""
    return "error" if cmake.state == "assumed" else "warning"


def _nvcc_missing(facts: Facts, options: Options) -> Iterator[RuleMatch]:
    if facts.toolkit.state == "absent":
        yield seen(facts.toolkit.detail)


NVCC_MISSING = Rule(
    id="nvcc-missing",
    severity="error",
    subject="toolkit",
    title="nvcc was not found",
    cause="CUDA sources need the toolkit's compiler. A driver, or a runtime image, does not include it.",
    function=_nvcc_missing,
    remedy=(
        RemedyTemplate("name an installed one with --nvcc or CUDACXX; in Docker, use a devel image"),
        RemedyTemplate(
            "install a toolkit",
            installs="toolkit",
        ),
    ),
    sources=("https://docs.nvidia.com/cuda/cuda-installation-guide-linux/",),
    fires_on=(
        machine(toolkit={"state": "absent"}),
        log("FileNotFoundError: [Errno 2] No such file or directory: '/usr/local/cuda/bin/nvcc'"),
    ),
    silent_on=(machine(toolkit={"state": "failed"}),),
)


def _nvcc_broken(facts: Facts, options: Options) -> Iterator[RuleMatch]:
    if facts.toolkit.state == "failed":
        yield seen(facts.toolkit.detail)


NVCC_BROKEN = Rule(
    id="nvcc-broken",
    severity="error",
    subject="toolkit",
    title="nvcc is there, but does not work",
    cause="It crashed, or did not answer --version as nvcc does.",
    function=_nvcc_broken,
    remedy=(RemedyTemplate("reinstall the toolkit, or name another nvcc with --nvcc"),),
    sources=("https://docs.nvidia.com/cuda/cuda-installation-guide-linux/",),
    fires_on=(machine(toolkit={"state": "failed"}),),
    silent_on=(machine(toolkit={"state": "timeout"}),),
)

TOOLKIT_INCOMPLETE = Rule(
    id="toolkit-incomplete",
    severity="error",
    subject="toolkit",
    title="nvcc[[ {nvcc}]] cannot find its own headers or programs",
    cause="nvcc looks for them beside the path it was started by, so a symbolic link from another folder breaks "
    "it, as does a partial install.",
    trial_log=("cuda_runtime.h: .. No such file", "cuda_fp16.h: No such file", "'nv/target' file not found"),
    remedy=(
        RemedyTemplate("replace a link to nvcc by putting the toolkit's bin folder on PATH"),
        RemedyTemplate(
            "install the missing parts",
            installs="toolkit-parts",
        ),
    ),
    sources=("https://docs.nvidia.com/cuda/cuda-installation-guide-linux/",),
    fires_on=(log("sh: 1: cicc: not found"),),
    silent_on=(log("app.cpp:3:10: fatal error: my_runtime.h: No such file or directory"),),
)


def _cuda_home_invalid(facts: Facts, options: Options) -> Iterator[RuleMatch]:
    for selector in facts.toolkit.selectors:
        if selector.name in _HOME_VARIABLES and not selector.version:
            yield seen(f"{selector.name}={selector.value} has no working bin/nvcc", variable=selector.name)
    python, toolkit = facts.python, facts.toolkit
    is_guessed = python.torch_cuda_home and not any(facts.environment.get(name) for name in _HOME_VARIABLES)
    if is_guessed and not (python.torch_home_has_headers or options.applies_plan) and toolkit.state == "ok":
        yield seen(
            f"CUDA_HOME is not set, so torch takes {python.torch_cuda_home} for the toolkit, not {toolkit.root}",
            severity="error" if python.named and not options.has_project else "warning",
            variable="CUDA_HOME",
        )


CUDA_HOME_INVALID = Rule(
    id="cuda-home-invalid",
    subject="toolkit",
    title="CUDA_HOME or CUDA_PATH does not lead to a toolkit",
    cause="torch extensions and many Makefiles run $CUDA_HOME/bin/nvcc without looking at PATH.",
    function=_cuda_home_invalid,
    supersedes=("cuda-headers-unsearched", "torch-extension-fails", "nvcc-missing"),
    remedy=(
        RemedyTemplate(
            "point the variable[[ {variable}]] at the toolkit[[ ({root})]]; `gpudoctor run` sets it for you"
        ),
    ),
    sources=("https://github.com/pytorch/pytorch/blob/main/torch/utils/cpp_extension.py",),
    fires_on=(
        machine(toolkit=selecting("CUDA_HOME", "")),
        machine(python={"torch_cuda_home": "/usr/local", "torch_home_has_headers": False}),
    ),
    silent_on=(machine(toolkit=selecting("CUDA_HOME", "12.4")),),
)


def _nvcc_selectors_disagree(facts: Facts, options: Options) -> Iterator[RuleMatch]:
    toolkit = facts.toolkit
    if toolkit.state != "ok":
        return
    for selector in toolkit.selectors:
        dead_home = selector.name in _HOME_VARIABLES and not selector.version
        # Naming an nvcc is the way to pass over the one on PATH.
        if selector.version != toolkit.version and not dead_home and not (options.nvcc and selector.name == "PATH"):
            leads = f"nvcc {selector.version}" if selector.version else "no working nvcc"
            yield seen(
                f"{toolkit.found_by} gives nvcc {toolkit.version} ({toolkit.path})",
                f"{selector.name} gives {leads} ({selector.value})",
            )


NVCC_SELECTORS_DISAGREE = Rule(
    id="nvcc-selectors-disagree",
    subject="toolkit",
    title="Different build tools would pick different versions of nvcc",
    cause="CMake reads CUDACXX, torch reads CUDA_HOME, and Makefiles search PATH.",
    function=_nvcc_selectors_disagree,
    remedy=(RemedyTemplate("point them all at one toolkit, or build through `gpudoctor run`, which does"),),
    sources=("https://github.com/NVlabs/instant-ngp/issues/747",),
    fires_on=(machine(toolkit=selecting("CUDA_HOME", "12.4")),),
    silent_on=(machine(toolkit=selecting("CUDA_HOME", "")),),
)


def _toolkit_mixed(facts: Facts, options: Options) -> Iterator[RuleMatch]:
    toolkit = facts.toolkit
    # PTX from a front end newer than ptxas never assembles. Other mixtures may work, and a trial tells.
    doomed = release(toolkit.parts.get("nvidia-nvvm", "")) > release(toolkit.parts.get("ptxas", toolkit.version))
    if differing := [f"{part} {v}" for part, v in toolkit.parts.items() if release(v) != release(toolkit.version)]:
        yield seen(
            f"nvcc {toolkit.version} is beside {', '.join(differing)}", severity="error" if doomed else "warning"
        )


TOOLKIT_MIXED = Rule(
    id="toolkit-mixed",
    severity="error",
    subject="toolkit",
    title="The toolkit's parts come from different CUDA releases",
    cause="ptxas refuses PTX from a newer front end. Unpinned wheels, or a distribution's toolkit beside "
    "NVIDIA's, mix them.",
    function=_toolkit_mixed,
    supersedes=("toolkit-incomplete",),
    remedy=(
        RemedyTemplate("remove the other toolkit, or put the intended one's bin folder first on PATH"),
        RemedyTemplate(
            "pin every part to one release",
            installs="toolkit-parts",
        ),
    ),
    sources=("https://github.com/jax-ml/jax/issues/6799", "https://github.com/FlashML-org/FreeToken/issues/167"),
    fires_on=(
        machine(toolkit={"parts": {"ptxas": "12.0.76"}}),
        log("ptxas k.ptx, line 9; fatal   : Unsupported .version 8.7; current version is '8.4'"),
    ),
    silent_on=(machine(toolkit={"parts": {"ptxas": "13.5.1"}}),),
)


def _toolkit_lib_unsearched(facts: Facts, options: Options) -> Iterator[RuleMatch]:
    folder = facts.toolkit.unsearched_lib
    if folder and folder not in facts.environment.get("LIBRARY_PATH", "").split(":"):
        yield seen(f"libcudadevrt.a is in {folder}", severity="info", lib=folder)


TOOLKIT_LIB_UNSEARCHED = Rule(
    id="toolkit-lib-unsearched",
    severity="error",
    subject="toolkit",
    title="The linker does not find the toolkit's libraries by itself",
    cause="A host compiler never looks in the toolkit. NVIDIA's 13.0 wheels keep them in lib while nvcc looks "
    "in lib64; the plan adds that folder.",
    function=_toolkit_lib_unsearched,
    remedy=(
        RemedyTemplate("add the toolkit's lib folder[[ ({lib})]] to LIBRARY_PATH, or to the link with -L"),
        RemedyTemplate(
            "NVIDIA's wheels have no libcudart.so for -lcudart: `gpudoctor run --fix --requires cudart` supplies one",
            when={"installer": "pip"},
        ),
    ),
    sources=("https://docs.nvidia.com/cuda/cuda-installation-guide-linux/",),
    fires_on=(machine(toolkit={"unsearched_lib": "/w/lib"}),),
    silent_on=(machine(toolkit={"unsearched_lib": "/w/lib"}, environment={"LIBRARY_PATH": "/w/lib"}),),
)


# Only a warning: objects that were compiled for LTO still link without it.
LTO_TRIAL = Trial(id="lto", source="lto.cu", severity="warning", when=({"lto": "yes"},), links_with_lto=True)

LTO_LIBRARY_MISSING = Rule(
    id="lto-library-missing",
    severity="error",
    subject="toolkit",
    title="nvcc[[ {nvcc}]] can compile for link-time optimisation, but cannot link with it",
    cause="For a link with -dlto, nvlink loads nvvm/lib64/libnvvm.so, which a slimmed-down toolkit may lack.",
    remedy=(
        RemedyTemplate(
            "leave -dlto off the link, or install the toolkit's NVVM library",
            conda="conda install -c conda-forge cuda-nvvm-impl[[ cuda-version={cuda}]]",
        ),
    ),
    sources=("https://docs.nvidia.com/cuda/cuda-compiler-driver-nvcc/",),
    fires_on=(failed_trial("lto", "nvlink fatal   : elfLink linker library load error"),),
    silent_on=(failed_trial("lto", "nvlink error   : Undefined reference to '_Z1fv' in 'k.o'"),),
)


def _cmake_too_old(facts: Facts, options: Options) -> Iterator[RuleMatch]:
    cmake = facts.component("cmake")
    for keyword in facts.request.archs:
        first = tables.first_cmake_with(keyword)
        if first and within(cmake.version, f"<{first}"):
            yield seen(f"'{keyword}' needs CMake {first}", severity=severity_for(cmake), first_cmake=first)
    for arch in requested(facts):
        if first := tables.first_cmake_for(arch.variant, cmake.version):
            # The plan gives such a CMake the architectures as flags.
            evidence = f"it rejects {arch.name} in CUDAARCHS and CMAKE_CUDA_ARCHITECTURES"
            yield seen(evidence, severity="info" if options.applies_plan else severity_for(cmake), first_cmake=first)


CMAKE_TOO_OLD = Rule(
    id="cmake-too-old",
    severity="error",
    subject="toolkit",
    title="CMake[[ {cmake}]] is too old for what the build asks of it",
    cause="`all` and `all-major` came in CMake 3.23, and `native` in 3.24. Older ones pass nvcc an empty architecture. "
    "`90a` came in 3.25, and `100f` in 3.31.8 and 4.0.2.",
    function=_cmake_too_old,
    supersedes=("arch-unsupported",),
    remedy=(
        RemedyTemplate("give numbers, such as 86; `gpudoctor run` spells the keywords out"),
        RemedyTemplate(
            "upgrade CMake[[ to {first_cmake} or later]]",
            conda="conda install -c conda-forge 'cmake[[>={first_cmake}]]'",
            pip="pip install --upgrade 'cmake[[>={first_cmake}]]'",
        ),
    ),
    sources=("https://github.com/colmap/colmap/issues/1822",),
    fires_on=(
        asking("native", assumed="cmake=3.23"),
        asking("100f", assumed="cmake=4.0.1"),
        asking("90a", assumed="cmake=3.24.3"),
        log("nvcc fatal   : Unsupported gpu architecture 'compute_'"),
    ),
    silent_on=(asking("all-major", assumed="cmake=3.23"), asking("90a", "100f", assumed="cmake=3.31.8")),
)

CUDART_MISSING = Rule(
    id="cudart-missing",
    severity="error",
    subject="toolkit",
    title="The CUDA runtime library[[ (libcudart.so.{cudart})]] that the program was linked with is not found",
    cause="A program that links the runtime dynamically needs that same major version where it runs.",
    remedy=(
        RemedyTemplate("put that version's lib folder on LD_LIBRARY_PATH, or rebuild against the installed toolkit"),
    ),
    sources=("https://docs.nvidia.com/cuda/cuda-installation-guide-linux/",),
    fires_on=(log("./app: libcudart.so.12: cannot open shared object file"),),
    silent_on=(log("W Could not load dynamic library 'x'; dlerror: libcudart.so.12: cannot open shared object file"),),
)

MSVC_CUDA_INTEGRATION_MISSING = Rule(
    id="msvc-cuda-integration-missing",
    severity="error",
    subject="toolkit",
    title="Visual Studio does not have CUDA's build integration",
    cause="The toolkit's installer adds it only to a Visual Studio that is there already, and not to the Build Tools.",
    remedy=(
        RemedyTemplate(
            "copy the files in the toolkit's extras\\visual_studio_integration\\MSBuildExtensions to Visual Studio's "
            "MSBuild\\Microsoft\\VC\\v170\\BuildCustomizations (v160 for 2019)"
        ),
        RemedyTemplate("or build without MSBuild: in an x64 Native Tools prompt, `set CMAKE_GENERATOR=Ninja`"),
    ),
    sources=("https://docs.nvidia.com/cuda/cuda-installation-guide-microsoft-windows/",),
)
