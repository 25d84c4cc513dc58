"""CUDA's libraries, and other things that a build needs."""

from collections.abc import Iterator

from gpudoctor.checks import catalogue, tables
from gpudoctor.checks.examples import log, machine, message, needing, requiring
from gpudoctor.model.facts import Facts, Library
from gpudoctor.model.options import Options
from gpudoctor.model.rule import RemedyTemplate, Rule, RuleMatch
from gpudoctor.toolchain.versions import release, within

_GUIDE = "https://docs.nvidia.com/cuda/cuda-installation-guide-linux/"
_LINK_THE_STUB = (
    "a link needs no driver: give it the toolkit's stub, with -L for its lib64/stubs folder and -lcuda (or "
    "-lnvidia-ml), or add -Wl,--allow-shlib-undefined"
)
_CURL_FAILURES = {6: "Could not resolve", 22: "The requested URL", 60: "SSL certificate"}
_NCCL = {"nccl": Library("2.19.3", "/usr/include", "/usr/lib/libnccl.so", ("nccl",))}
_CUBLAS = {"cublas": Library("13.1.0", "/cuda/include", "/cuda/lib/libcublas.so", ("cublas",))}


def _cuda_library_missing(facts: Facts, options: Options) -> Iterator[RuleMatch]:
    if facts.libraries is None:
        return
    found = {name for name, library in facts.libraries.items() if library.on_path or library.links}
    for name in catalogue.required(options):
        if options.requires and name not in found:
            yield RuleMatch((f"{options.requires.source} asks for {name}",), "error", libraries=(name,))
    common = tuple(name for name, entry in catalogue.LIBRARIES.items() if entry.is_common and name not in found)
    if common and not facts.project:
        yield RuleMatch((), "info", libraries=common)


CUDA_LIBRARY_MISSING = Rule(
    id="cuda-library-missing",
    severity="error",
    subject="libraries",
    title="The build will not find a CUDA library[[: {libraries}]]",
    cause="nvcc can be installed without CUDA's libraries, and cuDNN and NCCL are never part of the toolkit. Linking "
    "with -lcuda needs the toolkit's stub, not a driver.",
    function=_cuda_library_missing,
    remedy=(RemedyTemplate("if the project can do without it, turn that part of the build off"),),
    look_alikes=("cudart-missing", "cuda-library-version-mismatch", "cupy-mismatch"),
    is_found_by_inspect=True,
    repair=("library",),
    sources=(_GUIDE,),
    shown_in_rows=True,
    messages=(
        message(
            "CUDA_PATH is set but CUDA wasn't able to be loaded",
            "Failed to create CUDAExecutionProvider",
            "error 126 ... onnxruntime_providers_cuda",
            "ExecutionProvider_Cuda: Failed to load shared library",
            "error 126 ... onnxruntime_providers_tensorrt",
            hint=True,
            remedy="install the CUDA and cuDNN that this onnxruntime is built for, and put their folders on "
            "LD_LIBRARY_PATH; `gpudoctor inspect --python PYTHON` names the file",
            on=tuple(f"LoadLibrary failed with error 126: onnxruntime_providers_{x}.dll" for x in ("cuda", "tensorrt")),
            not_on="Loaded onnxruntime_providers_cuda.dll",
        ),
        message(
            "Cannot dlopen some GPU libraries",
            "The cu .. library was not found",
            "Unable to load cu .. Is it installed",
            "Cannot load cudnn shared library",
            "Cannot load symbol cudnn",
            remedy="install the framework with the extra that brings CUDA's libraries; "
            "`gpudoctor inspect --python PYTHON` names the file, and gives the command",
            on=(
                "RuntimeError: The cuFFT library was not found.",
                "RuntimeError: Unable to load cuSOLVER. Is it installed?",
            ),
            not_on="TF-TRT Warning: Could not find TensorRT",
        ),
        message(
            "Can't find libdevice directory",
            "libdevice not found at",
            remedy=RemedyTemplate("give the toolkit's folder[[ ({root})]] in XLA_FLAGS, as --xla_gpu_cuda_data_dir="),
            on="error: libdevice not found at ./libdevice.10.bc",
            not_on="Linking with libdevice from: /opt/cuda/nvvm/libdevice",
        ),
    ),
    fires_on=(
        requiring("cublas", libraries=_NCCL),
        needing("header", "nccl.h", libraries=_CUBLAS),
        needing("library", "cuda", libraries=_CUBLAS),
        log("n.cu:1:10: fatal error: cusolverDn.h: No such file or directory"),
        log("/usr/bin/ld: cannot find -lcuda: No such file or directory"),
    ),
    silent_on=(machine(), needing("header", "nccl_helpers.h", libraries=_CUBLAS), log("Found cublas_v2.h")),
)


def _version_mismatch(facts: Facts, options: Options) -> Iterator[RuleMatch]:
    for name, versions in catalogue.required(options).items():
        library = (facts.libraries or {}).get(name)
        if options.requires and library and versions and not within(library.version, versions):
            found = f"{library.version or 'one of no known version'} is in {library.include or library.file}"
            evidence = f"{options.requires.source} asks for {name}{versions}, and {found}"
            yield RuleMatch((evidence,), libraries=(name,))
    cudnn, last = (facts.libraries or {}).get("cudnn"), tables.last_cudnn_for([gpu.capability for gpu in facts.gpus])
    if cudnn and last and release(cudnn.version) > release(last):
        evidence = f"cuDNN {cudnn.version} has no GPU below 7.5; {last} is the last that does"
        yield RuleMatch(
            (evidence,), "error" if "cudnn" in catalogue.required(options) else "warning", libraries=("cudnn",)
        )


CUDA_LIBRARY_VERSION_MISMATCH = Rule(
    id="cuda-library-version-mismatch",
    severity="error",
    subject="libraries",
    title="A CUDA library[[ ({libraries})]] is not of the version that is needed",
    cause="The first copy on the search path is the one that counts.",
    function=_version_mismatch,
    remedy=(RemedyTemplate("remove this copy, or put the right one before it on the search path"),),
    is_found_by_inspect=True,
    look_alikes=("pin-broken", "wheel-files-lost"),
    repair=("library",),
    sources=(_GUIDE,),
    messages=(
        message(
            "but JAX was built against version",
            "Loaded runtime CuDNN library: .. but source was compiled with",
            "cuDNN version incompatibility",
            "Outdated cu .. installation found",
            "cuDNN version mismatch",
            "CUDNN_STATUS_SUBLIBRARY_VERSION_MISMATCH",
            "CUDNN_STATUS_VERSION_MISMATCH",
            "CUDNN_STATUS_SUBLIBRARY_LOADING_FAILED",
            "version 'libcu .. not found (required by",
            "version of CUB in your include path is not compatible",
            "Mismatched NCCL version detected",
            "The engine plan file is not compatible with this version of TensorRT",
            on=(
                "Loaded runtime CuDNN library: 8.1.0 but source was compiled with: 8.6.0.",
                "Outdated cuBLAS installation found.",
                "libcublas.so.11: version `libcublasLt.so.11' not found (required by app)",
            ),
            not_on="Loaded cuDNN version 8907",
        ),
        message(
            "DNN library initialization failed",
            hint=True,
            on="XlaRuntimeError: FAILED_PRECONDITION: DNN library initialization failed.",
            not_on="DNN library initialization took 2 s",
        ),
    ),
    fires_on=(requiring("nccl>=2.20", libraries=_NCCL), machine("gpu=7.0", libraries={"cudnn": Library("9.11.0")})),
    silent_on=(requiring("nccl>=2.19,<3", libraries=_NCCL), machine("gpu=7.0", libraries={"cudnn": Library("9.10.2")})),
)

CUDA_HEADERS_UNSEARCHED = Rule(
    id="cuda-headers-unsearched",
    severity="error",
    subject="project",
    title="A compiler is not told where CUDA's headers are",
    cause="Only nvcc knows its toolkit's include folder. From CUDA 13, Thrust and CUB lie beneath it, in cccl.",
    remedy=(
        RemedyTemplate(
            "add the folder[[ ({folder})]] to the project's include path or to CPATH; in CMake, link the target "
            "to CUDA::cudart"
        ),
    ),
    look_alikes=("nvcc-missing", "toolkit-incomplete"),
    repair=("search",),
    sources=("https://github.com/colmap/colmap/issues/2065",),
    fires_on=(
        needing("header", "cublas_v2.h", libraries=_CUBLAS),
        log("app.cpp:3:10: fatal error: cuda_runtime.h: No such file or directory"),
    ),
    silent_on=(needing("header", "cublas_v2.h", libraries=_NCCL),),
)

CUDA_LIBRARY_UNLINKED = Rule(
    id="cuda-library-unlinked",
    severity="error",
    subject="project",
    title="The program calls a CUDA library[[ ({library})]] that it is not linked with",
    cause="nvcc links only the runtime by itself. A library that is older than its header looks the same.",
    remedy=(
        RemedyTemplate("if the link does not name the library[[ (-l{link})]], add it after the objects that use it"),
        RemedyTemplate(
            "if it does, it takes an older copy: make the first -L, and LIBRARY_PATH, lead to the libraries of the "
            "toolkit that compiled the objects[[ (CUDA {cuda}, in {root})]]"
        ),
    ),
    repair=("call",),
    sources=("https://docs.nvidia.com/cuda/cuda-compiler-driver-nvcc/",),
    messages=(
        message(
            "warning: libcuda.so.1, needed by ... undefined reference to 'cu",
            "warning: libnvidia-ml.so.1, needed by ... undefined reference to 'nvml",
            remedy=_LINK_THE_STUB,
            on=tuple(
                f"ld: warning: lib{name}.so.1, needed by libpool.so, not found\nld: undefined reference to `{function}'"
                for name, function in (("cuda", "cuMemCreate"), ("nvidia-ml", "nvmlInit_v2"))
            ),
            not_on="ld: warning: libcuda.so.1, needed by libpool.so, not found (try using -rpath or -rpath-link)",
        ),
        message(
            "undefined reference to '__cudaRegisterLinkedBinary",
            remedy="code that is compiled with -dc or -rdc=true needs a device link: link with nvcc, or add the object "
            "that `nvcc -dlink` makes; in CMake, set CUDA_RESOLVE_DEVICE_SYMBOLS",
            on="k.cudafe1.cpp:(.text+0x9): undefined reference to `__cudaRegisterLinkedBinary_5d2f_4_k_cu'",
            not_on="nm: U __cudaRegisterLinkedBinary_5d2f_4_k_cu",
        ),
    ),
    fires_on=(log("gemm.cu:(.text+0x1f): undefined reference to `cublasCreate_v2'"),),
    silent_on=(log("main.cpp:(.text+0x1f): undefined reference to `cubic_spline'"),),
)

DEPENDENCY_MISSING = Rule(
    id="dependency-missing",
    severity="error",
    subject="project",
    title="The project needs something[[ ({missing})]] that is not here, and is not part of CUDA",
    cause="It is a header, library, package or program of someone else's.",
    remedy=(RemedyTemplate("install it as the project's instructions say; if it is installed, tell the build where"),),
    repair=("tool",),
    sources=("`gpudoctor manual project`",),
    messages=(
        message(
            "CMake must be installed to build",
            "CMake is not installed on your system",
            remedy=RemedyTemplate("install it", installs="dependency=cmake"),
            on="RuntimeError: CMake must be installed to build the following extensions: grid",
            not_on="-- CMake is installed in /usr",
        ),
        message(
            "CMake Error ... git submodule update --init",
            "CMake Error ... does not contain a CMakeLists.txt file",
            remedy=RemedyTemplate(
                "in a git clone, fetch its submodules", command="git submodule update --init --recursive"
            ),
            on=(
                "CMake Error at CMakeLists.txt:4 (message):\n  glm is absent; run git submodule update --init",
                "CMake Error:\n  The source directory extern/fmt does not contain a CMakeLists.txt file.",
            ),
            not_on="+ git submodule update --init --recursive",
        ),
    ),
    fires_on=(needing("header", "glm/glm.hpp"), needing("library", "boost_system"), needing("program", "meson")),
    silent_on=(needing("header", "cudnn.h"), needing("program", "/usr/local/cuda/bin/nvcc")),
)

DOWNLOAD_FAILED = Rule(
    id="download-failed",
    severity="error",
    subject="project",
    title="The build could not download something[[ ({missing})]]",
    cause="It fetches its dependencies as it goes. The network, a proxy or a certificate stopped that, or the address "
    "has gone.",
    supersedes=("no-wheel-for-platform",),
    remedy=(
        RemedyTemplate("if this machine reaches the network through a proxy, set https_proxy"),
        RemedyTemplate("to build offline, download it elsewhere, and put it where the script would have"),
    ),
    sources=("https://cmake.org/cmake/help/latest/module/FetchContent.html",),
    messages=(
        message(
            "Each download failed!",
            "Failed to clone repository:",
            "file DOWNLOAD cannot compute hash on failed download",
            "file DOWNLOAD HASH mismatch ... status: [6;",
            on=("  Each download failed!", 'file DOWNLOAD HASH mismatch\n  status: [6;"Couldn\'t resolve host name"]'),
            not_on="-- Downloading... done",
        ),
        message(
            "ERROR: could not get ... is the internet available?",
            "WrapDB connection failed",
            "Automatic wrap-based subproject downloading is disabled",
            "ERROR: Git command failed: ... 'clone'",
            remedy="to build offline, run `meson subprojects download` where there is a network, and bring the "
            "subprojects folder; or install the dependency, and configure with --wrap-mode=nofallback",
            on=(
                "meson.build:3:0: ERROR: could not get https://example.test/fmt.zip; is the internet available?",
                "meson.build:3:0: ERROR: Git command failed: ['/usr/bin/git', 'clone', 'https://example.test/fmt']",
            ),
            not_on="Downloading fmt source from https://example.test/fmt.zip",
        ),
        message(
            "error: failed to get ` .. as a dependency of package ... download",
            "error: failed to get ` .. as a dependency of package ... failed to fetch",
            "error: failed to get ` .. as a dependency of package ... failed to clone",
            "error: failed to download from `",
            remedy="to build offline, run `cargo vendor` where there is a network, bring its folder and the settings "
            "that it prints, and build with --offline",
            on=tuple(
                f"error: failed to get `cc` as a dependency of package `k v0.1.0`\nCaused by:\n  {reason}"
                for reason in ("download of config.json failed", "failed to fetch", "failed to clone into: /git/db")
            ),
            not_on="  Downloaded cc v1.0.83",
        ),
        # A script may try another address after these.
        message(
            "fatal: unable to access 'http",
            "fatal: clone of ... into submodule path",
            *(f"curl: ({status}) " + words for status, words in _CURL_FAILURES.items()),
            "wget: unable to resolve host address",
            "Retrying (Retry(total=0 ... /simple/",
            hint=True,
            on=(
                "fatal: clone of 'https://example.test/cub' into submodule path '/src/cub' failed",
                "WARNING: Retrying (Retry(total=0, connect=None)) after connection broken: /simple/ninja/",
            ),
            not_on="curl: (7) Failed to connect to localhost port 8000",
        ),
    ),
    fires_on=(
        log("CMake Error at x/tmp/cub-populate-gitclone.cmake:39 (message):\n  Failed to clone repository: 'x'"),
    ),
    silent_on=(log("[ 22%] Performing download step (git clone) for 'cub-populate'"),),
)

CXX_RUNTIME_UNLINKED = Rule(
    id="cxx-runtime-unlinked",
    severity="error",
    subject="project",
    title="C++ code is linked without the C++ runtime",
    cause="The code that nvcc makes for a kernel is C++, and gcc, gfortran and ld do not add its library as g++ does.",
    remedy=(RemedyTemplate("add -lstdc++ at the end of the link, or link with g++ or nvcc"),),
    repair=("call",),
    sources=("https://gcc.gnu.org/onlinedocs/gcc/Invoking-G_002b_002b.html",),
    messages=(
        message(
            "undefined reference to '__gxx_personality_v0'",
            "undefined reference to '__cxa_guard_acquire'",
            "undefined reference to 'operator new(unsigned long)'",
            "undefined reference to 'std::ios_base::Init::Init()'",
            on="k.cudafe1.cpp:(.text+0x5c): undefined reference to `__cxa_guard_acquire'",
            not_on="main.c:(.text+0x5): undefined reference to `guard_acquire'",
        ),
    ),
)

TEMPLATE_KERNEL_HIDDEN = Rule(
    id="template-kernel-hidden",
    severity="error",
    subject="project",
    title="A template kernel is launched from another file than the one that defines it",
    cause="From CUDA 13, nvcc keeps such a kernel's host stub to its own file, unless it compiles with -rdc=true.",
    remedy=(
        RemedyTemplate("add -static-global-template-stub=false to nvcc's flags, or compile with -rdc=true"),
        RemedyTemplate("launch it from a host function in the file that defines it"),
    ),
    repair=("call",),
    sources=("https://docs.nvidia.com/cuda/cuda-compiler-driver-nvcc/",),
    messages=(
        message(
            ".cudafe1. ... undefined reference to 'void ... hidden symbol ' ... isn't defined",
            on="main.cudafe1.cpp:(.text+0x9e): undefined reference to `void scale<float>(float*)'\n"
            "ld: a.out: hidden symbol `_Z5scaleIfEvPT_' isn't defined",
            not_on="ld: a.out: hidden symbol `__dso_handle' isn't defined",
        ),
    ),
)

LIBRARY_NEEDS_NEWER_SYSTEM = Rule(
    id="library-needs-newer-system",
    severity="error",
    subject="project",
    title="A library was built for a newer libstdc++ or glibc than the link has",
    cause="conda's libraries, and those of a later distribution, use symbols that this compiler's own runtime lacks.",
    remedy=(
        RemedyTemplate(
            "link with the compiler of the place that the library came from, such as conda's gxx; or install a "
            "copy that was built for this system, as NVIDIA's packages and wheels are"
        ),
    ),
    sources=("https://gcc.gnu.org/onlinedocs/libstdc++/manual/abi.html",),
    messages=(
        message(
            *(f".so .. : undefined reference to ... @{runtime}_" for runtime in ("GLIBC", "GLIBCXX", "CXXABI")),
            on=tuple(f"ld: libx.so: undefined reference to `f@{name}_2.1'" for name in ("GLIBC", "GLIBCXX", "CXXABI")),
            not_on="ld: libtiff.so: undefined reference to `deflate@ZLIB_1.2.9'",
        ),
    ),
    fires_on=(log("/usr/bin/ld: /opt/lib/libnccl.so: undefined reference to `__cxa_call_terminate@CXXABI_1.3.15'"),),
    silent_on=(log("/usr/bin/ld: /opt/lib/libtiff.so: undefined reference to `deflate@ZLIB_1.2.9'"),),
)
