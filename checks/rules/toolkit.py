"""nvcc, its toolkit and CMake."""

import functools
from collections.abc import Iterator
from dataclasses import replace

from gpudoctor.checks import tables
from gpudoctor.checks.examples import asking, failed_trial, log, machine, message, selecting
from gpudoctor.model.facts import CMake, Facts
from gpudoctor.model.options import Options
from gpudoctor.model.report import Severity
from gpudoctor.model.rule import RemedyTemplate, Rule, RuleMatch, Trial, seen
from gpudoctor.toolchain.targets import requested
from gpudoctor.toolchain.versions import release, within

_rule = functools.partial(Rule, subject="toolkit")
_HOME_VARIABLES = ("CUDA_HOME", "CUDA_PATH")
_UPGRADE_CMAKE = RemedyTemplate(
    "upgrade CMake[[ to {first_cmake} or later]]",
    conda="conda install -c conda-forge 'cmake[[>={first_cmake}]]'",
    pip="pip install --upgrade 'cmake[[>={first_cmake}]]'",
)


def severity_for(cmake: CMake) -> Severity:
    """A CMake that merely happens to be installed may play no part in the build."""
    return "error" if cmake.state == "assumed" else "warning"


def _nvcc_missing(facts: Facts, options: Options) -> Iterator[RuleMatch]:
    if facts.toolkit.state == "absent":
        yield seen(facts.toolkit.detail)


NVCC_MISSING = _rule(
    id="nvcc-missing",
    severity="error",
    title="nvcc was not found",
    cause="CUDA sources need the toolkit's compiler. A driver, or a runtime image, does not include it.",
    function=_nvcc_missing,
    remedy=(
        RemedyTemplate("name an installed one with --nvcc or CUDACXX; in Docker, use a devel image"),
        RemedyTemplate(
            "install a toolkit",
            installs="toolkit=[[{suitable_cuda}]]",
        ),
    ),
    look_alikes=("cuda-home-invalid",),
    repair=("toolkit",),
    sources=("https://docs.nvidia.com/cuda/cuda-installation-guide-linux/",),
    messages=(
        message(
            "CUDA SDK Toolkit installation NOT detected",
            "CUDA SDK Toolkit not installed",
            hint=True,
            on="* Device #1: CUDA SDK Toolkit installation NOT detected.",
            not_on="* Device #1: CUDA SDK Toolkit 12.4 is used",
        ),
        message(
            "nvcc: command not found",
            "nvcc: not found",
            "nvcc: No such file or directory",
            "No such file or directory: .. nvcc'",
            "'nvcc' is not recognized as",
            "command not found: nvcc",
            "nvcc' failed: No such file",
            "nvcc': No such file",
            "Failed to execute `nvcc`",
            "`nvcc` failed ... NotFound",
            "['which', 'nvcc']' returned non-zero",
            "['nvcc', ... FileNotFoundError",
            "nvcc : The term 'nvcc' is not",
            on=(
                "FileNotFoundError: [Errno 2] No such file or directory: '/opt/cuda/bin/nvcc'",
                "`nvcc` failed. Ensure that CUDA is installed: Os { code: 2, kind: NotFound }",
                'run(["nvcc", "--version"])\nFileNotFoundError: [WinError 2] The system cannot find the file',
            ),
            not_on="nvcc fatal   : Could not open input file k.cu",
        ),
        message(
            "No CMAKE_CUDA_COMPILER could be found",
            "Failed to find nvcc",
            "Specify CUDA_TOOLKIT_ROOT_DIR",
            "Could not find nvcc",
            "Could not find `nvcc` executable",
            "CUDA_TOOLKIT_ROOT_DIR not found or specified",
            "(message): CUDA Toolkit not found",
            "(missing: CUDA_TOOLKIT_ROOT_DIR",
            "(missing: CUDA_NVCC_EXECUTABLE",
            "nvcc is not a full path",
            "Your installed Caffe2 version uses CUDA but I cannot find the CUDA libraries",
            on="CMake Error at CMakeLists.txt:2 (project):\n  No CMAKE_CUDA_COMPILER could be found.",
            not_on="-- Check for working CUDA compiler: /usr/local/cuda/bin/nvcc - skipped",
        ),
        message(
            "CUDA_HOME environment variable is not set",
            "CUDA_HOME does not exist",
            "Cannot find CUDA_HOME",
            "CUDA_HOME is not set",
            "nvcc was not found",
            "nvcc not in path",
            "nvcc binary could not be located",
            "+ '/bin/nvcc' ... 'NoneType' and 'str'",
            "nvcc compiler not found",
            "Can not find $env:CUDA_PATH",
            on="run([home + \"/bin/nvcc\"])\nTypeError: unsupported operand type(s) for +: 'NoneType' and 'str'",
            not_on="No CUDA runtime is found, using CUDA_HOME='/usr/local/cuda'",
        ),
    ),
    fires_on=(
        machine(toolkit={"state": "absent"}),
        log("FileNotFoundError: [Errno 2] No such file or directory: '/usr/local/cuda/bin/nvcc'"),
    ),
    silent_on=(machine(toolkit={"state": "failed"}),),
)


def _nvcc_broken(facts: Facts, options: Options) -> Iterator[RuleMatch]:
    if facts.toolkit.state == "failed":
        yield seen(facts.toolkit.detail)


NVCC_BROKEN = _rule(
    id="nvcc-broken",
    severity="error",
    title="nvcc is there, but does not work",
    cause="It crashed, or did not answer --version as nvcc does.",
    function=_nvcc_broken,
    remedy=(RemedyTemplate("reinstall the toolkit, or name another nvcc with --nvcc"),),
    repair=("toolkit",),
    sources=("https://docs.nvidia.com/cuda/cuda-installation-guide-linux/",),
    fires_on=(machine(toolkit={"state": "failed"}),),
    silent_on=(machine(toolkit={"state": "timeout"}),),
)

TOOLKIT_INCOMPLETE = _rule(
    id="toolkit-incomplete",
    severity="error",
    title="nvcc[[ {nvcc}]] cannot find its own headers or programs",
    cause="nvcc looks for them beside the path it was started by, so a symbolic link from another folder breaks "
    "it, as does a partial install.",
    trial_log=("cuda_runtime.h: .. No such file", "cuda_fp16.h: No such file", "'nv/target' file not found"),
    remedy=(
        RemedyTemplate("replace a link to nvcc by putting the toolkit's bin folder on PATH"),
        RemedyTemplate(
            "install the missing parts",
            installs="toolkit-parts={cuda}",
        ),
    ),
    repair=("toolkit",),
    sources=("https://docs.nvidia.com/cuda/cuda-installation-guide-linux/",),
    messages=(
        message(
            "<command-line> .. cuda_runtime.h: No such file",
            "cc1plus: fatal error: cuda_runtime.h: No such file",
            "<built-in> .. 'cuda_runtime.h' file not found",
            "crt/host_config.h: No such file",
            "crt/host_defines.h: No such file",
            "nv/target: No such file",
            on=(
                "<command-line>: fatal error: cuda_runtime.h: No such file or directory",
                "<built-in>:1:10: fatal error: 'cuda_runtime.h' file not found",
            ),
            not_on="app.cpp:3:10: fatal error: my_runtime.h: No such file or directory",
        ),
        message(
            "cicc: not found",
            "cicc: command not found",
            "cicc: No such file or directory",
            "cudafe++: not found",
            "ptxas: not found",
            "Couldn't invoke ptxas",
            "Couldn't find a suitable version of ptxas",
            "Failed to launch ptxas",
            "Cannot find ptxas",
            on="sh: 1: cudafe++: not found",
            not_on="ptxas info    : Used 32 registers",
        ),
    ),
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


CUDA_HOME_INVALID = _rule(
    id="cuda-home-invalid",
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
    messages=(
        message(
            "directory: ':/ .. nvcc",
            "directory: '/ ... :/ .. bin/nvcc'",
            ":/bin/nvcc",
            "/bin/bin/nvcc",
            "nvcc/bin/nvcc",
            "\\bin\\bin\\nvcc",
            remedy="set CUDA_HOME to one folder, the one that holds bin/nvcc; it is no list, as PATH is",
            on=(
                "error: [Errno 2] No such file or directory: ':/opt/cuda-12/bin/nvcc'",
                "No such file or directory: '/opt/cuda-11:/opt/cuda-12/bin/nvcc'",
            ),
            not_on="PATH=/usr/bin:/usr/local/cuda/bin nvcc --version",
        ),
    ),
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


NVCC_SELECTORS_DISAGREE = _rule(
    id="nvcc-selectors-disagree",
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
    # `repair` has put that one there, and has proved it.
    parts = {
        part: v for part, v in toolkit.parts.items() if not (facts.lock and facts.lock.nvcc_cure and part == "ptxas")
    }
    if differing := [f"{part} {v}" for part, v in parts.items() if release(v) != release(toolkit.version)]:
        yield seen(
            f"nvcc {toolkit.version} is beside {', '.join(differing)}", severity="error" if doomed else "warning"
        )


TOOLKIT_MIXED = _rule(
    id="toolkit-mixed",
    severity="error",
    title="The toolkit's parts come from different CUDA releases",
    cause="ptxas refuses PTX from a newer front end. Unpinned wheels, or a distribution's toolkit beside "
    "NVIDIA's, mix them.",
    function=_toolkit_mixed,
    supersedes=("toolkit-incomplete",),
    remedy=(
        RemedyTemplate("remove the other toolkit, or put the intended one's bin folder first on PATH"),
        RemedyTemplate(
            "pin every part to one release",
            installs="toolkit-parts={cuda}",
        ),
    ),
    repair=("toolkit",),
    sources=("https://github.com/jax-ml/jax/issues/6799", "https://github.com/FlashML-org/FreeToken/issues/167"),
    messages=(
        message(
            "is not defined for option 'gpu-name' ... triton/ .. /ptxas",
            "Triton PTX codegen error ... is not defined for option 'gpu-name'",
            remedy=(
                "Triton runs the ptxas in its own wheel, whatever PATH says: set TRITON_PTXAS_PATH to that of a "
                "toolkit that has the GPU, and for a Blackwell TRITON_PTXAS_BLACKWELL_PATH too",
                "or take a newer triton, with the torch that asks for it",
            ),
            on=(
                "Value 'sm_103a' is not defined for option 'gpu-name'\nRepro command: /env/triton/backends/bin/ptxas",
                "Internal Triton PTX codegen error\nptxas fatal : Value 'sm_110a' is not defined for option 'gpu-name'",
            ),
            not_on="Repro command: /env/triton/backends/nvidia/bin/ptxas --gpu-name=sm_90a k.ptx",
        ),
        message(
            "Unsupported .version {ptx}; current version is",
            "is not defined for option 'gpu-name'",
            "CUDA compiler and CUDA toolkit headers are incompatible",
            "nvlink fatal ... newer than toolkit",
            "'__cudaLaunch' passed 2 arguments, but takes just 1",
            on=(
                "ptxas k.ptx, line 9; fatal   : Unsupported .version 8.5; current version is '8.2'",
                "nvlink fatal   : Input file 'k.o' newer than toolkit (128 vs 124)",
            ),
            not_on=".version 8.5",
        ),
        message(
            "builtins: link error: Invalid value",
            "FindCUDA says CUDA version is ... but the CUDA headers say",
            "Found two conflicting CUDA installs",
            on="FindCUDA says CUDA version is 11.5 (from nvcc), but the CUDA headers say the version is 12.1.",
            not_on="-- Caffe2: Header version is: 12.1",
        ),
    ),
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


TOOLKIT_LIB_UNSEARCHED = _rule(
    id="toolkit-lib-unsearched",
    severity="error",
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
    repair=("search",),
    sources=("https://docs.nvidia.com/cuda/cuda-installation-guide-linux/",),
    messages=(
        message(
            "cannot find -lcudadevrt",
            "cannot find -lcudart",
            on="/usr/bin/ld: cannot find -lcudart_static: No such file or directory",
            not_on="g++ main.o -lcudart -o main",
        ),
    ),
    fires_on=(machine(toolkit={"unsearched_lib": "/w/lib"}),),
    silent_on=(machine(toolkit={"unsearched_lib": "/w/lib"}, environment={"LIBRARY_PATH": "/w/lib"}),),
)


# Only a warning: objects that were compiled for LTO still link without it.
LTO_TRIAL = Trial(id="lto", source="lto.cu", severity="warning", when=({"lto": "yes"},), links_with_lto=True)

LTO_LIBRARY_MISSING = _rule(
    id="lto-library-missing",
    severity="error",
    title="nvcc[[ {nvcc}]] can compile for link-time optimisation, but cannot link with it",
    cause="For a link with -dlto, nvlink loads nvvm/lib64/libnvvm.so, which a slimmed-down toolkit may lack.",
    remedy=(
        RemedyTemplate("leave -dlto off the link"),
        RemedyTemplate(
            "install the toolkit's NVVM library",
            installs="nvvm",
        ),
    ),
    repair=("toolkit",),
    sources=("https://docs.nvidia.com/cuda/cuda-compiler-driver-nvcc/",),
    messages=(
        message(
            "nvlink fatal : elfLink linker library load error",
            on="nvlink fatal   : elfLink linker library load error",
            not_on="nvlink error   : Undefined reference to '_Z1fv' in 'k.o'",
        ),
    ),
    fires_on=(failed_trial("lto", "nvlink fatal   : elfLink linker library load error"),),
    silent_on=(failed_trial("lto", "nvlink error   : Undefined reference to '_Z1fv' in 'k.o'"),),
)


def _cmake_too_old(facts: Facts, options: Options) -> Iterator[RuleMatch]:
    cmake = facts.cmake
    for keyword in facts.request.archs:
        first = tables.first_cmake_with(keyword)
        if first and within(cmake.version, f"<{first}"):
            yield seen(f"'{keyword}' needs CMake {first}", severity=severity_for(cmake), first_cmake=first)
    for arch in requested(facts):
        if first := tables.first_cmake_for(arch.variant, cmake.version):
            # The plan gives such a CMake the architectures as flags.
            evidence = f"it rejects {arch.name} in CUDAARCHS and CMAKE_CUDA_ARCHITECTURES"
            yield seen(evidence, severity="info" if options.applies_plan else severity_for(cmake), first_cmake=first)


CMAKE_TOO_NEW = _rule(
    id="cmake-too-new",
    severity="error",
    title="CMake[[ {cmake}]] no longer builds a project that is written for so old a CMake",
    cause="CMake 4 refuses a `cmake_minimum_required` below 3.5.",
    remedy=(RemedyTemplate("configure with -DCMAKE_POLICY_VERSION_MINIMUM=3.5, or use CMake 3"),),
    repair=("tool",),
    sources=("https://cmake.org/cmake/help/latest/release/4.0.html",),
    messages=(
        message(
            "Compatibility with CMake .. has been removed from CMake",
            on="  Compatibility with CMake < 3.5 has been removed from CMake.",
            not_on="  Compatibility with CMake < 3.5 will be removed from a future version of CMake.",
        ),
    ),
    fires_on=(log("  Compatibility with CMake < 3.5 has been removed from CMake."),),
    silent_on=(log("  Compatibility with CMake < 3.5 will be removed from a future version of CMake."),),
)

CMAKE_TOO_OLD = _rule(
    id="cmake-too-old",
    severity="error",
    title="CMake[[ {cmake}]] is too old for what the build asks of it",
    cause="`all` and `all-major` came in CMake 3.23, and `native` in 3.24. Older ones pass nvcc an empty architecture. "
    "`90a` came in 3.25, and `100f` in 3.31.8 and 4.0.2.",
    function=_cmake_too_old,
    supersedes=("arch-unsupported",),
    remedy=(
        RemedyTemplate("give numbers, such as 86; `gpudoctor run` spells the keywords out"),
        _UPGRADE_CMAKE,
    ),
    repair=("tool",),
    sources=("https://github.com/colmap/colmap/issues/1822",),
    messages=(
        message(
            "Unsupported gpu architecture 'compute_'",
            "Unsupported gpu architecture 'compute_native'",
            "Unsupported gpu architecture 'compute_all",
            "CMAKE_CUDA_ARCHITECTURES: .. is not one of the following",
            on="CMAKE_CUDA_ARCHITECTURES:\n\n    100f\n\n  is not one of the following:",
            not_on="-DCMAKE_CUDA_ARCHITECTURES=native",
        ),
        message(
            "CMake {first_cmake} or higher is required. You are running version",
            remedy=_UPGRADE_CMAKE,
            on="  CMake 3.24 or higher is required.  You are running version 3.16.3",
            not_on="Compatibility with CMake < 3.10 will be removed from a future version of CMake.",
        ),
        message(
            "No preprocessor test for 'NVIDIA'",
            hint=True,
            remedy=replace(_UPGRADE_CMAKE, text="CMake's own modules fail on this nvcc, so try a newer CMake"),
            on='CMake Error at CMakeCompilerIdDetection.cmake:127 (message):\n  No preprocessor test for "NVIDIA"',
            not_on="-- The CUDA compiler identification is NVIDIA 12.0.140",
        ),
        message(
            *(f"cmake-3.{minor}/Modules/ ... links to target 'CUDA::" for minor in range(10, 17)),
            "By not providing 'FindCUDAToolkit.cmake'",
            remedy=replace(_UPGRADE_CMAKE, text="upgrade CMake, since FindCUDAToolkit and its targets came with 3.17"),
            on=tuple(
                f'cmake-3.{minor}/Modules/FindCUDA.cmake: "k" links to target "CUDA::cufft"' for minor in range(10, 17)
            ),
            not_on='cmake-3.16/Modules/FindCUDA.cmake: "k" links to target "Boost::system"',
        ),
    ),
    fires_on=(
        asking("native", assumed="cmake=3.23"),
        asking("100f", assumed="cmake=4.0.1"),
        asking("90a", assumed="cmake=3.24.3"),
        log("nvcc fatal   : Unsupported gpu architecture 'compute_'"),
    ),
    silent_on=(asking("all-major", assumed="cmake=3.23"), asking("90a", "100f", assumed="cmake=3.31.8")),
)

CUDART_MISSING = _rule(
    id="cudart-missing",
    severity="error",
    title="The CUDA runtime library[[ (libcudart.so.{cudart})]] that the program was linked with is not found",
    cause="A program that links the runtime dynamically needs that same major version where it runs.",
    remedy=(
        RemedyTemplate("put that version's lib folder on LD_LIBRARY_PATH, or rebuild against the installed toolkit"),
    ),
    look_alikes=("cupy-mismatch",),
    is_found_by_inspect=True,
    sources=("https://docs.nvidia.com/cuda/cuda-installation-guide-linux/",),
    messages=(
        message(
            "Library cudart is not initialized",
            "libcudart.so not found",
            on="RuntimeError: Library cudart is not initialized",
            not_on="Library cudart is initialized",
        ),
        message(
            "libcudart.so.{cudart}: cannot open shared object file",
            "libcudart.so: cannot open shared object file",
            on="ImportError: libcudart.so.11.0: cannot open shared object file: No such file or directory",
            not_on="Could not load dynamic library 'x'; dlerror: libcudart.so.12: cannot open shared object file",
        ),
    ),
    fires_on=(log("./app: libcudart.so.12: cannot open shared object file"),),
    silent_on=(log("W Could not load dynamic library 'x'; dlerror: libcudart.so.12: cannot open shared object file"),),
)

MSVC_CUDA_INTEGRATION_MISSING = _rule(
    id="msvc-cuda-integration-missing",
    severity="error",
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
    messages=(
        message(
            "No CUDA toolset found",
            "MSB4019 ... BuildCustomizations\\CUDA",
            "The CUDA Toolkit .. directory '' does not",
            on=(
                r'error MSB4019: The imported project "C:\VS\v170\BuildCustomizations\CUDA 12.4.props" was not found',
                "error : The CUDA Toolkit v12.4 directory '' does not exist.",
            ),
            not_on=r"C:\VS\v170\BuildCustomizations\CUDA 12.4.targets(799,9): error MSB3721: exited with code 2",
        ),
    ),
)
