"""CUDA's libraries: their files, and the packages that hold them. docs/project.md says where the facts come from."""

import re
from typing import NamedTuple

from gpudoctor.model.errors import UsageError, unknown
from gpudoctor.model.options import Options
from gpudoctor.toolchain.versions import parse_range


class CudaLibrary(NamedTuple):
    """One entry. Its id is what `requires` takes."""

    id: str
    title: str
    # The header that shows that it is installed, and a pattern for all that it has.
    header: str
    headers: str
    # The names after -l, the main one first.
    links: tuple[str, ...] = ()
    # A function that it exports, and a pattern for all of them.
    function: str = ""
    symbols: str = ""
    # The header and the macros that state its version. Without them, its file's name does.
    version: tuple[str, ...] = ()
    # What follows `.so.` in CUDA 11, 12 and 13. None for a library that has releases of its own.
    sonames: tuple[str, str, str] | None = None
    # What CMake calls it, where that is not one of `links`.
    cmake: tuple[str, ...] = ()
    # The stem of NVIDIA's apt and dnf packages, and of conda's; `{dev}` is "-dev" or "-devel".
    package: str = ""
    # Debian's and Ubuntu's own package.
    debian: str = "nvidia-cuda-dev"
    # Its extra of the cuda-toolkit wheel; or, for a library that has releases of its own, its wheel.
    wheel: str = ""
    # The libraries whose headers it includes.
    includes: tuple[str, ...] = ()
    # Its library only serves to link: the driver's stands in for it at run time.
    is_stub: bool = False
    # Shown in the report's row even when it is missing.
    is_common: bool = False

    def cuda_majors(self, soname: str) -> list[int]:
        """The major releases of CUDA in which this number follows `.so.`."""
        return [cuda for cuda in (11, 12, 13) if soname and self.soname(cuda) == soname]

    @property
    def is_in_toolkit(self) -> bool:
        """Whether it is released with the toolkit, and not by itself."""
        return self.id not in ("cudnn", "nccl", "tensorrt")

    def soname(self, cuda_major: int) -> str | None:
        """The number after `.so.` in that major release, if it is known."""
        return (self.sonames[cuda_major - 11] or None) if self.sonames and 11 <= cuda_major <= 13 else None


def _macros(header: str, prefix: str, last: str = "PATCH") -> tuple[str, ...]:
    return header, f"{prefix}MAJOR", f"{prefix}MINOR", f"{prefix}{last}"


_RUNTIME_HEADERS = (
    r"cuda(_(runtime(_api)?|device_runtime_api|fp(16|8|6|4)|bf16|(gl|egl|vdpau)_interop|occupancy|pipeline|awbarrier)"
    r"|Typedefs|GL|EGL)?\.h(pp)?|cuComplex\.h|cooperative_groups(\.h|/.*)|mma\.h|device_launch_parameters\.h|crt/.*"
    r"|(vector|driver|builtin|library|device|texture|surface)_types\.h|(vector|driver|device|math)_functions\.h"
    r"|math_constants\.h|channel_descriptor\.h|host_defines\.h|sm_[0-9]+_\w+\.h"
)
_NPP_PARTS = ("nppc", "nppial", "nppicc", "nppidei", "nppif", "nppig", "nppim", "nppist", "nppisu", "nppitc", "npps")
_BY_CUDA = ("11", "12", "13")

LIBRARIES = {
    library.id: library
    for library in (
        CudaLibrary(
            "cudart", "the CUDA runtime", "cuda_runtime_api.h", _RUNTIME_HEADERS, ("cudart", "cudadevrt"),
            "cudaGetDeviceCount", r"(__)?cuda[A-Z]\w+", sonames=_BY_CUDA, cmake=("toolkit",),
            package="cuda-cudart{dev}", wheel="cudart",
        ),
        CudaLibrary(
            "driver-stub", "the driver's link stub", "cuda.h", "", ("cuda",), "cuInit", r"cu(?!File)[A-Z]\w+",
            cmake=("cuda_driver",), package="cuda-driver{dev}", is_stub=True, is_common=True,
        ),
        CudaLibrary(
            "nvml", "NVML", "nvml.h", r"nvml\.h", ("nvidia-ml",), "nvmlShutdown", r"nvml[A-Z]\w+",
            package="cuda-nvml{dev}", debian="libnvidia-ml-dev", is_stub=True,
        ),
        CudaLibrary(
            "nvrtc", "NVRTC", "nvrtc.h", r"nvrtc\.h", ("nvrtc", "nvrtc-builtins"), "nvrtcVersion", r"nvrtc[A-Z]\w+",
            sonames=_BY_CUDA, package="cuda-nvrtc{dev}", wheel="nvrtc",
        ),
        CudaLibrary(
            "nvjitlink", "nvJitLink", "nvJitLink.h", r"nvJitLink\.h", ("nvJitLink",), "nvJitLinkDestroy",
            r"(__)?nvJitLink\w+", sonames=("", "12", "13"), package="libnvjitlink{dev}", wheel="nvjitlink",
        ),
        CudaLibrary(
            "nvvm", "NVVM", "nvvm.h", r"nvvm\.h", ("nvvm",), "nvvmVersion", r"nvvm[A-Z]\w+", sonames=("4", "4", "4"),
            package="cuda-nvvm", debian="nvidia-cuda-toolkit", wheel="nvvm",
        ),
        CudaLibrary(
            "cccl", "CCCL (Thrust, CUB, libcu++)", "thrust/version.h",
            r"(thrust|cub)/.*|cuda/(std/.*|[a-z_]+)|nv/target", cmake=("thrust", "cub"),
            package="cuda-cccl", debian="libthrust-dev", wheel="cccl",
        ),
        CudaLibrary(
            "cublas", "cuBLAS", "cublas_v2.h", r"(cublas(_v2|_api|Lt|Xt)?|nvblas)\.h", ("cublas", "cublasLt", "nvblas"),
            "cublasCreate_v2", r"cublas[A-Z]\w+", _macros("cublas_api.h", "CUBLAS_VER_"), _BY_CUDA,
            package="libcublas{dev}", wheel="cublas", is_common=True,
        ),
        CudaLibrary(
            "cusparse", "cuSPARSE", "cusparse.h", r"cusparse(_v2)?\.h", ("cusparse",), "cusparseCreate",
            r"cusparse(?!Lt)[A-Z]\w+", _macros("cusparse.h", "CUSPARSE_VER_"), ("11", "12", "12"),
            package="libcusparse{dev}", wheel="cusparse", is_common=True,
        ),
        CudaLibrary(
            "cusolver", "cuSOLVER", "cusolverDn.h", r"cusolver(Dn|Sp\w*|Rf|Mg|_common)\.h", ("cusolver", "cusolverMg"),
            "cusolverDnCreate", r"cusolver[A-Z]\w+", _macros("cusolver_common.h", "CUSOLVER_VER_"), ("11", "11", "12"),
            package="libcusolver{dev}", wheel="cusolver", includes=("cublas", "cusparse"), is_common=True,
        ),
        CudaLibrary(
            "cufft", "cuFFT", "cufft.h", r"(cufft(Xt|w)?|cudalibxt)\.h", ("cufft", "cufftw"), "cufftCreate",
            r"cufft[A-Z]\w+", _macros("cufft.h", "CUFFT_VER_"), ("10", "11", "12"),
            package="libcufft{dev}", wheel="cufft", is_common=True,
        ),
        CudaLibrary(
            "curand", "cuRAND", "curand.h",
            r"curand(_(kernel|uniform|poisson|globals|precalc|mrg32k3a|(log)?normal\w*|(discrete|mtgp32|philox)\w*))?\.h",
            ("curand",), "curandCreateGenerator", r"curand[A-Z]\w+", _macros("curand.h", "CURAND_VER_"),
            ("10", "10", "10"), package="libcurand{dev}", wheel="curand", is_common=True,
        ),
        CudaLibrary(
            "npp", "NPP", "npp.h", r"npp(core|defs|[is](_\w+)?)?\.h", _NPP_PARTS, "nppGetLibVersion",
            r"npp[is]?[A-Z]\w+", _macros("npp.h", "NPP_VER_"), _BY_CUDA, package="libnpp{dev}", wheel="npp",
        ),
        CudaLibrary(
            "nvjpeg", "nvJPEG", "nvjpeg.h", r"nvjpeg\.h", ("nvjpeg",), "nvjpegDestroy", r"nvjpeg[A-Z]\w+",
            _macros("nvjpeg.h", "NVJPEG_VER_"), _BY_CUDA, package="libnvjpeg{dev}", wheel="nvjpeg",
        ),
        CudaLibrary(
            "cufile", "cuFile", "cufile.h", r"cufile\.h", ("cufile",), "cuFileDriverOpen", r"cuFile\w+",
            sonames=("0", "0", "0"), package="libcufile{dev}", debian="libcufile-dev", wheel="cufile",
        ),
        CudaLibrary(
            "cupti", "CUPTI", "cupti.h", r"(cupti(_\w+)?|nvperf_\w+|generated_\w+_meta|cuda_stdint)\.h",
            ("cupti", "nvperf_host", "nvperf_target"), "cuptiGetVersion", r"cupti[A-Z]\w+|NVPW_\w+", sonames=_BY_CUDA,
            package="cuda-cupti{dev}", debian="libcupti-dev", wheel="cupti",
        ),
        CudaLibrary(
            "nvtx", "NVTX", "nvtx3/nvToolsExt.h", r"nvtx3/.*|nvToolsExt\w*\.h", cmake=("nvtx3", "nvToolsExt"),
            package="cuda-nvtx", wheel="nvtx",
        ),
        CudaLibrary(
            "profiler", "the profiler API", "cuda_profiler_api.h", r"cuda(_profiler_api|Profiler)\.h",
            package="cuda-profiler-api", wheel="profiler",
        ),
        CudaLibrary(
            "cudnn", "cuDNN", "cudnn.h", r"cudnn(_(version|backend|graph|(ops|cnn|adv)(_infer|_train)?)(_v[0-9])?)?\.h",
            ("cudnn",), "cudnnCreate", r"cudnn[A-Z]\w+", _macros("cudnn_version.h", "CUDNN_", "PATCHLEVEL"),
            package="libcudnn9{dev}-cuda-{major}", wheel="nvidia-cudnn-cu{major}", is_common=True,
        ),
        CudaLibrary(
            "nccl", "NCCL", "nccl.h", r"nccl(_device(\.h|/.*)|\.h)", ("nccl",), "ncclGetUniqueId", r"nccl[A-Z]\w+",
            _macros("nccl.h", "NCCL_"), package="libnccl{dev}", debian="libnccl-dev", wheel="nvidia-nccl-cu{major}",
            is_common=True,
        ),
        CudaLibrary(
            "tensorrt", "TensorRT", "NvInfer.h", r"Nv(Infer\w*|OnnxParser|OnnxConfig)\.h",
            ("nvinfer", "nvinfer_plugin", "nvonnxparser"), "getInferLibVersion", r"createInfer\w+_INTERNAL",
            package="tensorrt{dev}", debian="",
        ),
    )
}  # fmt: skip

# The toolkit that first had a header.
FIRST_RELEASE = {
    "cuda_bf16.h": "11.0",
    "cuda_fp8.h": "11.8",
    "nvJitLink.h": "12.0",
    "cuda_fp6.h": "12.8",
    "cuda_fp4.h": "12.8",
}
# NVIDIA's libraries that no build is checked for, and that matter only at run time: the stem of each one's wheel.
OTHER_LIBRARIES = {
    "cusparseLt": "nvidia-cusparselt",
    "nvshmem_host": "nvidia-nvshmem",
    "cutensor": "cutensor",
    "cutensorMg": "cutensor",
    "cudss": "nvidia-cudss",
}
# These come with the driver, as libcuda.so.1 and NVML do.
DRIVER_LIBRARIES = ("cuda", "nvidia-ml", "nvcuvid", "nvidia-encode", "nvidia-ptxjitcompiler", "nvoptix")
_REQUIREMENT = r"([A-Za-z][\w-]*)\s*((?:[<>=!~]+\s*[0-9.*]*\s*,?\s*)*)[\s,;]*"


def with_header(name: str) -> CudaLibrary | None:
    """The library that has this header, named as in an #include."""
    return next((library for library in LIBRARIES.values() if re.fullmatch(library.headers, name)), None)


def with_link_name(name: str) -> CudaLibrary | None:
    """The library that -lNAME asks for. A static twin or a whole file name will do."""
    stem = re.sub(r"^lib|(_static\w*)?(\.a|\.so[.0-9]*)?$", "", name)
    # NVTX had a library until 12.8.
    return LIBRARIES["nvtx"] if stem == "nvToolsExt" else next((e for e in LIBRARIES.values() if stem in e.links), None)


def stem_of_file(name: str) -> str:
    """`cublasLt` for libcublasLt.so.12, and for auditwheel's libcublasLt-1a2b3c4d.so.12."""
    match = re.fullmatch(r"(?:lib)?(.+?)(?:[-.][0-9a-f]{8})*\.so\b.*", name)
    return match[1] if match else name


def number_of_file(name: str) -> str:
    """`12` for libcublas.so.12.4; or nothing."""
    match = re.search(r"\.so\.([0-9]+)", name)
    return match[1] if match else ""


def with_file_name(name: str) -> CudaLibrary | None:
    """The library that a loader is asked for by this name."""
    stem = stem_of_file(name)
    # These two come in many files.
    family = next((family for family in ("cudnn", "nvinfer") if stem.startswith(family)), stem)
    return with_link_name(family) if stem != name else None


def is_nvidias(name: str) -> bool:
    """Whether a file of this name is one of CUDA's libraries."""
    return stem_of_file(name) in OTHER_LIBRARIES or with_file_name(name) is not None


def with_cmake_name(name: str) -> CudaLibrary | None:
    """The library behind a CMake target, package or variable, in any case: `cublas_static`, `CUDNN`, `TensorRT`."""
    stem = name.lower().removesuffix("_static")
    for library in LIBRARIES.values():
        if stem in (each.lower() for each in (library.id, *library.links, *library.cmake)):
            return library
    return None


def with_symbol(name: str) -> CudaLibrary | None:
    """The library that exports a function of this name."""
    return next((library for library in LIBRARIES.values() if re.fullmatch(library.symbols, name)), None)


def required(options: Options) -> dict[str, str]:
    """From "cublas nccl>=2.20" to each id's range of versions, which may be empty. Anything else raises UsageError."""
    if not options.requires:
        return {}
    try:
        return _parse_requirements(options.requires.value)
    except UsageError as error:
        raise UsageError(f"{options.requires.source}: {error}") from error


def _parse_requirements(text: str) -> dict[str, str]:
    if rest := re.sub(_REQUIREMENT, "", text).strip():
        raise UsageError(f"'{rest}' is not a library such as cublas, or one with versions such as nccl>=2.20")
    ranges: dict[str, str] = {}
    for name, versions in re.findall(_REQUIREMENT, text):
        library = with_cmake_name(name)
        if library is None:
            raise unknown("CUDA library", name, LIBRARIES)
        ranges[library.id] = ",".join(filter(None, [ranges.get(library.id), "".join(versions.split()).strip(",")]))
        parse_range(ranges[library.id])
    return ranges
