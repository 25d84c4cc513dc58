"""What torch and its kin do at run time that their binaries do not show."""

import re
import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from packaging.requirements import Requirement

_TORCH_LIBRARY = re.compile(r"(lib)?(torch(_(cpu|cuda|python|global_deps)(_(cu|cpp|linalg))?)?|c10(_cuda)?|shm)\.so")
# c10, at, torch and caffe2, as functions, methods, variables and the data of classes.
_TORCH_SYMBOL = re.compile(
    r"_Z(T[VISHW]|GV)?NK?(3c10|2at|5torch|6caffe2|4c10d)|_Z[0-9]+THP|THP[A-Z]|THC[A-Z]|aoti_torch_|torch_"
)
# Functions that nearly every extension calls, and whose arguments have not changed since torch 1.8.
_LASTING_SYMBOL = re.compile(
    r"_ZN3c10(5ErrorC[12]ENS_14SourceLocation|6detail(14torchCheckFail|23torchInternalAssertFail)|6Symbol14fromQual)"
    r"|_ZN5torch(3jit1[17]parseSchema|7LibraryC[12])|_ZN[K]?(3c10|5torch|2at).*B5cxx11"
)
# How projects name the module or library that holds their kernels.
_EXTENSION = re.compile(
    r"_[A-Za-z]\w*|csrc|cuda_ext\w*|\w+_C|\w+CUDA\w*|CUDA[a-z]\w+|\w+_(cuda(_(ext|backend))?|cuda[0-9]+|kernels?|ext|ops|[cg]pu)"
    # Well-known ones, which people build by hand.
    r"|bitsandbytes_\w+|MultiScaleDeformableAttention|diff_\w+_rasterization|simple_knn"
)
# As they are imported. Where one of these is not found, it is not a module of the project's own.
_GPU_PACKAGES = re.compile(
    r"torch(vision|audio|2trt|_\w+)?|tensorflow|tensorrt(_llm)?|jax(lib)?|cupy|pycuda|numba|triton|onnxruntime|paddle"
    r"|mxnet|faiss|cudf|cuml|dgl|xformers|bitsandbytes|flash_attn|deepspeed|apex|vllm|mamba_ssm|transformer_engine"
    r"|mmcv|detectron2|pytorch3d|spconv|tinycudann|nvdiffrast|kaolin|MinkowskiEngine"
)
_GPU_DISTRIBUTIONS = re.compile(
    r"(nvidia|cuda|cupy|jax|onnxruntime|tensorflow|tensorrt|numba-cuda|triton|pytorch-triton)(-.*)?|torch(vision|audio)?"
    r"|jaxlib|xformers|bitsandbytes|flash-attn|ctranslate2|vllm"
)
# They refuse to be imported beside a torch of another major release of CUDA.
TORCHS_COMPANIONS = ("torchvision", "torchaudio")
# Libraries that a package has plug-ins for, and works without.
_OPTIONAL = {"cupy": ("cudnn", "nccl", "cutensor", "cutensorMg", "cusparseLt")}
# Packages that open CUDA's libraries by name when they first use the GPU, and then fail or fall back to the CPU.
_OPENED_BY_NAME = {
    r"jax-cuda[0-9]+-plugin": ("cudart", "cublas", "cudnn", "cufft", "cusolver", "cusparse"),
    r"tensorflow|tf-nightly": ("cudart", "cublas", "cudnn", "cufft", "cusolver", "cusparse"),
    r"ctranslate2": ("cublas",),
    r"onnxruntime-gpu": ("cudnn",),
    r"cupy-cuda1[2-9]x": ("cublas", "curand", "cusolver", "cusparse"),
}


def is_torch_library(name: str) -> bool:
    """Whether a file of this name comes with torch."""
    return _TORCH_LIBRARY.fullmatch(name) is not None


def needs_torch(needed: Iterable[str]) -> bool:
    """Whether a binary that needs these libraries is an extension of torch."""
    return any(map(is_torch_library, needed))


def is_torch_symbol(name: str) -> bool:
    """Whether some release of torch defines a symbol, as far as its name shows."""
    return _TORCH_SYMBOL.match(name) is not None


def is_lasting(symbol: str) -> bool:
    """Whether every torch has a symbol, so that only its string ABI can be why it is not found."""
    return _LASTING_SYMBOL.match(symbol) is not None


def is_extension(module: str) -> bool:
    """Whether a module is a compiled extension, as far as its name shows."""
    is_pythons = module in sys.stdlib_module_names or module.startswith("_distutils")
    return not is_pythons and _EXTENSION.fullmatch(module.rpartition(".")[2]) is not None


def is_gpu_package(module: str) -> bool:
    """Whether a module is the top of a well-known package."""
    return _GPU_PACKAGES.fullmatch(module) is not None


def is_for_gpus(package: str) -> bool:
    """Whether a distribution, by its normalised name, is a framework or one of NVIDIA's."""
    return _GPU_DISTRIBUTIONS.fullmatch(package) is not None


def is_framework(package: str) -> bool:
    """Whether it is one of those, and not a library that only serves them."""
    return is_for_gpus(package) and not package.startswith(("nvidia-", "cuda-"))


def packages_behind(name: str, installed: Iterable[str]) -> list[str]:
    """Those that a user means by a name, such as cupy-cuda13x by cupy."""
    return [each for each in installed if re.fullmatch(rf"{re.escape(name)}(lib|-gpu|-cuda[0-9][\w-]*)?", each)]


def extras_in_use(installed: Iterable[str]) -> list[tuple[str, str]]:
    """The packages and extras that others give away. JAX refuses a plug-in of another version than its extra pins."""
    plugins = (re.fullmatch(r"jax-(cuda[0-9]+)-plugin", name) for name in installed)
    return [("jax", f"{plugin[1]}-local") for plugin in plugins if plugin]


def preloads_any_wheel(package: str) -> bool:
    """Whether it loads NVIDIA's wheels that it does not ask for, as onnxruntime's preload_dlls() does."""
    return package == "onnxruntime-gpu"


def parts_of_cudnn(file: str) -> tuple[str, ...]:
    """What cuDNN's first library opens for a convolution. It aborts the process if it cannot."""
    front = re.fullmatch(r"libcudnn(?:-[0-9a-f]{8})?\.so\.([89])[.0-9]*", file)
    parts = {"8": ("ops_infer", "cnn_infer"), "9": ("graph", "ops", "cnn")}
    return tuple(f"libcudnn_{part}.so.{front[1]}" for part in parts[front[1]]) if front else ()


def bitsandbytes_file(files: Sequence[str], torch_cuda: str, override: str, *, falls_back: bool) -> str:
    """The name of the library that it opens, whether or not it is among its `files`."""
    wanted = override or torch_cuda.replace(".", "")
    tags = sorted(match[1] for file in files if (match := re.fullmatch(r"libbitsandbytes_cuda([0-9]+)\.so", file)))
    same_major = [tag for tag in tags if tag[:2] == wanted[:2]] if falls_back and not override else []
    tag = [*same_major[:1], *(each for each in same_major if each <= wanted)][-1:] or [wanted]
    return f"libbitsandbytes_cuda{tag[0]}.so"


def are_twins(path: str, other: str) -> bool:
    """Whether two files of a package are builds of one library, such as one for each release of CUDA."""
    return len({re.sub(r"[0-9]+|_nocublaslt", "", each) for each in (path, other)}) == 1


def is_optional(package: str, stem: str) -> bool:
    """Whether a package is whole without a library, named as `catalogue.stem_of_file` names it."""
    is_tensorrt = stem.startswith(("nvinfer", "nvonnxparser")) and "tensorrt" not in package
    return is_tensorrt or stem in _OPTIONAL.get(package.partition("-")[0], ())


def opened_by_name(package: str) -> tuple[str, ...]:
    """The ids of the catalogue's libraries that a package needs for the GPU, and is not linked with."""
    return next((ids for pattern, ids in _OPENED_BY_NAME.items() if re.fullmatch(pattern, package)), ())


def cuda_major_of(requirements: Sequence[str]) -> int:
    """The release of CUDA whose wheels a package asks for, in any of its extras; 0 if that is none, or several."""
    majors = {match[1] for text in requirements if (match := re.match(r"nvidia[\w-]+[-_]cu([0-9]{2})\b", text))}
    return int(majors.pop()) if len(majors) == 1 else 0


def wheel_requirement(stem: str, requirements: Sequence[str]) -> "Requirement | None":
    """What a package asks of the wheel that has a library, without the marker that says when."""
    # Importing it would take a twentieth of a warm `check`, which never comes here.
    from packaging.requirements import InvalidRequirement, Requirement

    for text in requirements:
        if re.match(rf"(?i)(nvidia[-_](cuda[-_])?)?{re.escape(stem)}([-_]cu[0-9]+)?(?![\w-])", text):
            try:
                return Requirement(text.partition(";")[0])
            except InvalidRequirement:
                continue
    return None
