"""CUDA's libraries, and other things that a build needs."""

from collections.abc import Iterator

from gpudoctor.checks import catalogue
from gpudoctor.checks.examples import log, machine, needing, requiring
from gpudoctor.model.facts import Facts, Library
from gpudoctor.model.options import Options
from gpudoctor.model.rule import RemedyTemplate, Rule, RuleMatch
from gpudoctor.toolchain.versions import within

_GUIDE = "https://docs.nvidia.com/cuda/cuda-installation-guide-linux/"
_NCCL = {"nccl": Library("2.19.3", "/usr/include", "/usr/lib/libnccl.so", ("nccl",))}
_CUBLAS = {"cublas": Library("13.1.0", "/cuda/include", "/cuda/lib/libcublas.so", ("cublas",))}


def _cuda_library_missing(facts: Facts, options: Options) -> Iterator[RuleMatch]:
    if facts.libraries is None:
        return
    found = {name for name, library in facts.libraries.items() if library.on_path or library.links}
    for name in catalogue.required(options):
        if options.requires and name not in found:
            yield RuleMatch((f"{options.requires.source} requires {name}",), "error", libraries=(name,))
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
    sources=(_GUIDE,),
    shown_in_rows=True,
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
            evidence = f"{options.requires.source} requires {name}{versions}, and {found}"
            yield RuleMatch((evidence,), libraries=(name,))


CUDA_LIBRARY_VERSION_MISMATCH = Rule(
    id="cuda-library-version-mismatch",
    severity="error",
    subject="libraries",
    title="A CUDA library[[ ({libraries})]] is not of the version that is needed",
    cause="The first copy on the search path is the one that counts.",
    function=_version_mismatch,
    remedy=(RemedyTemplate("remove this copy, or put the right one before it on the search path"),),
    sources=(_GUIDE,),
    fires_on=(requiring("nccl>=2.20", libraries=_NCCL),),
    silent_on=(requiring("nccl>=2.19,<3", libraries=_NCCL),),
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
    remedy=(RemedyTemplate("name the library[[ (-l{link})]] in the link, after the objects that use it"),),
    sources=("https://docs.nvidia.com/cuda/cuda-compiler-driver-nvcc/",),
    fires_on=(log("gemm.cu:(.text+0x1f): undefined reference to `cublasCreate_v2'"),),
    silent_on=(log("main.cpp:(.text+0x1f): undefined reference to `cubic_spline'"),),
)

DEPENDENCY_MISSING = Rule(
    id="dependency-missing",
    severity="error",
    subject="project",
    title="The project needs something[[ ({missing})]] that is not here, and is not part of CUDA",
    cause="It is a header, library, package or program of someone else's, or a submodule that was not checked out.",
    remedy=(
        RemedyTemplate(
            "install it as the project's instructions say; in a git clone, try `git submodule update --init "
            "--recursive`"
        ),
    ),
    sources=("`gpudoctor manual project`",),
    fires_on=(needing("header", "glm/glm.hpp"), needing("library", "boost_system"), needing("program", "meson")),
    silent_on=(needing("header", "cudnn.h"), needing("program", "/usr/local/cuda/bin/nvcc")),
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
    fires_on=(log("/usr/bin/ld: /opt/lib/libnccl.so: undefined reference to `__cxa_call_terminate@CXXABI_1.3.15'"),),
    silent_on=(log("/usr/bin/ld: /opt/lib/libtiff.so: undefined reference to `deflate@ZLIB_1.2.9'"),),
)
