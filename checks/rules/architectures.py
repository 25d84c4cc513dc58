"""Architectures, and the GPUs that they cover."""

from collections.abc import Iterator

from gpudoctor.checks import compression, tables
from gpudoctor.checks.examples import asking, log, machine, message, watched
from gpudoctor.model.facts import USABLE, Coverage, Facts, Sample
from gpudoctor.model.options import Options
from gpudoctor.model.rule import Example, RemedyTemplate, Rule, RuleMatch, seen
from gpudoctor.toolchain.archs import covers, dotted
from gpudoctor.toolchain.requested import nvcc_flags
from gpudoctor.toolchain.targets import final_archs, requested, targets
from gpudoctor.toolchain.versions import major, release

_COMPRESS_MODE = "https://docs.nvidia.com/cuda/cuda-compiler-driver-nvcc/index.html"


def _arch_unsupported(facts: Facts, options: Options) -> Iterator[RuleMatch]:
    toolkit = facts.toolkit
    lacking = [arch.name for arch in requested(facts) if toolkit.archs and arch.name not in toolkit.archs]
    evidence = []
    for name in lacking:
        span = tables.toolkits_with(name)
        where = f"which is in CUDA {span}" if span else "which no known toolkit has"
        evidence.append(f"{facts.request.archs_from} asks for sm_{name}, {where}")
    if lacking:
        own = " ".join(name for name in toolkit.archs if name.isdigit())
        yield seen(*evidence, f"nvcc {toolkit.version} has {own}", sm=", sm_".join(lacking))


ARCH_UNSUPPORTED = Rule(
    id="arch-unsupported",
    severity="error",
    subject="arch",
    title="The toolchain[[ (nvcc {nvcc})]] cannot build for the architecture[[ sm_{sm}]]",
    cause="Each toolkit adds new GPUs and drops old ones: CUDA 12 dropped those below sm_50, and CUDA 13 those "
    "below sm_75.",
    function=_arch_unsupported,
    remedy=(
        RemedyTemplate("take it[[ (sm_{sm})]] out of the architectures that the build asks for"),
        RemedyTemplate(
            "use a toolkit that has it[[ (torch {torch} keeps a list of its own)]]; for a newer GPU, an older "
            "architecture with PTX also works"
        ),
    ),
    repair=("arch",),
    sources=(
        "https://github.com/ggml-org/whisper.cpp/issues/3030",
        "https://github.com/lisa-analysis-tools/GBGPU/issues/7",
    ),
    messages=(
        message(
            "Unknown CUDA arch ( .. or GPU not supported",
            "Unknown CUDA Architecture Name",
            on="ValueError: Unknown CUDA arch (8.9) or GPU not supported",
            not_on="-- Autodetected CUDA architecture(s): 8.9",
        ),
        message(
            "Unsupported gpu architecture 'compute_{sm}",
            "Unsupported gpu architecture 'sm_{sm}",
            "Unsupported gpu architecture '",
            "Unsupported CUDA gpu architecture",
            on=("nvcc fatal   : Unsupported gpu architecture 'compute_35'", "Unsupported gpu architecture 'sm_61'"),
            not_on="nvcc warning : Support for offline compilation for architectures prior to 75 will be removed",
        ),
        message(
            "Value 'sm_{sm}' is not defined for option 'gpu-architecture'",
            "Value 'compute_{sm}' is not defined for option 'gpu-architecture'",
            "is not defined for option 'gpu-code'",
            on=(
                "nvcc fatal   : Value 'sm_30' is not defined for option 'gpu-architecture'",
                "nvcc fatal   : Value 'compute_20' is not defined for option 'gpu-architecture'",
            ),
            not_on="nvcc fatal   : Value 'fast' is not defined for option 'optimize'",
        ),
        # Some programs try a keyword that old toolkits lack, and go on without it.
        message(
            "is not defined for option 'gpu-architecture'",
            hint=True,
            on="nvcc fatal   : Value 'native' is not defined for option 'gpu-architecture'",
            not_on="nvcc --gpu-architecture=native -c k.cu",
        ),
    ),
    fires_on=(asking("70"), log("nvcc fatal   : Unsupported gpu architecture 'sm_61'")),
    silent_on=(asking("70", assumed="nvcc=12.9"),),
)


def _arch_undetectable(facts: Facts, options: Options) -> Iterator[RuleMatch]:
    if "native" in facts.request.archs and not facts.gpus and facts.toolkit.state in USABLE:
        yield seen(f"{facts.request.archs_from} asks for 'native', and no GPU is visible")
    if facts.project and facts.project.native.count and not facts.can_launch:
        evidence = f"{facts.project.native.first[0]} is built with -arch=native, which then means nvcc's default"
        yield seen(evidence, severity="warning")


ARCH_UNDETECTABLE = Rule(
    id="arch-undetectable",
    severity="error",
    subject="arch",
    title="The architecture is to be detected, but no GPU is visible",
    cause="With no GPU, as in docker build, CMake and torch fail, and nvcc silently builds for its default "
    "architecture.",
    function=_arch_undetectable,
    remedy=(RemedyTemplate("name the target GPUs: --arch 86, or the build's own list of architectures"),),
    repair=("arch",),
    sources=("https://github.com/GiantAI/pixtrack/issues/12", "https://github.com/hirotomusiker/CLRerNet/issues/4"),
    messages=(
        message(
            "is set to 'native', but no .. GPU was detected",
            "arch_list[-1] += '+PTX' ... IndexError",
            "in _get_cuda_arch_flags ... IndexError: list index out of range",
            "Unknown compute capability. Specify",
            on=(
                'CUDA_ARCHITECTURES is set to "native", but no NVIDIA GPU was detected.',
                "in _get_cuda_arch_flags\n    arch_list[-1] += '+PTX'\nIndexError: list index out of range",
            ),
            not_on="in collate\n    batch[-1]\nIndexError: list index out of range",
        ),
        message(
            "Failed to detect a default CUDA architecture",
            "CUDA_ARCHITECTURES is empty for target",
            "CMAKE_CUDA_ARCHITECTURES must be non-empty if set",
            hint=True,
            on='CMake Error in CMakeLists.txt:\n  CUDA_ARCHITECTURES is empty for target "k".',
            not_on="-- Using CUDA architectures: 86",
        ),
        message(
            "Cannot find valid GPU for '-arch=native'",
            hint=True,
            on="nvcc warning : Cannot find valid GPU for '-arch=native', default arch is used",
            not_on="nvcc -arch=native -c k.cu",
        ),
    ),
    fires_on=(asking("native", gpus=()), log('CUDA_ARCHITECTURES is set to "native", but no NVIDIA GPU was detected.')),
    silent_on=(asking("native"),),
)


def _arch_too_old_for_half(facts: Facts, options: Options) -> Iterator[RuleMatch]:
    for arch in requested(facts):
        if arch.number < 53 and arch.name in facts.toolkit.archs:
            yield seen(f"{facts.request.archs_from} asks for sm_{arch.name}", severity="info")


ARCH_TOO_OLD_FOR_HALF = Rule(
    id="arch-too-old-for-half",
    severity="error",
    subject="arch",
    title="An architecture in the list has no half-precision arithmetic",
    cause="__hadd, __hfma2 and their kin need sm_53. torch builds for every visible GPU, an old second card included.",
    function=_arch_too_old_for_half,
    supersedes=("arch-too-old-for-feature",),
    remedy=(
        RemedyTemplate(
            "if the code uses half arithmetic, build for sm_53 or later only: set --arch or "
            "the build's own list, or hide the old GPU"
        ),
    ),
    repair=("arch",),
    sources=("https://github.com/SHI-Labs/Neighborhood-Attention-Transformer/issues/48",),
    messages=(
        message(
            *(f"identifier '__h{name} .. is undefined" for name in ("fma", "add2", "mul", "sub", "div", "neg")),
            "Feature 'f16 arithemetic and compare instructions' requires .target sm_53",
            on="\n".join(
                f'identifier "__h{name}2" is undefined' for name in ("fma", "add", "mul", "sub", "div", "neg")
            ),
            not_on='k.cu(3): error: identifier "__helper" is undefined',
        ),
    ),
    fires_on=(asking("52", assumed="nvcc=12.9"), log('attention.cu(7): error: identifier "__hmul2" is undefined')),
    silent_on=(asking("53", assumed="nvcc=12.9"),),
)

ARCH_TOO_OLD_FOR_FEATURE = Rule(
    id="arch-too-old-for-feature",
    severity="error",
    subject="arch",
    title="The code uses an instruction that needs a newer architecture[[ (sm_{sm})]]",
    cause="Every architecture in the list must have it, and nvcc's default is an old one.",
    remedy=(
        RemedyTemplate(
            "build only for architectures that have it[[ (--arch {sm})]], or guard the code with __CUDA_ARCH__"
        ),
    ),
    repair=("arch",),
    sources=("https://docs.nvidia.com/cuda/parallel-thread-execution/",),
    messages=(
        message(
            "requires .target sm_{sm} or higher",
            "' not supported on .target 'sm_",
            "'cooperative_groups' has no member 'labeled_partition'",
            on="ptxas k.ptx, line 40; error   : Feature '.bf16' requires .target sm_80 or higher",
            not_on=".target sm_80",
        ),
        message(
            "are only supported for sm_{sm} and up",
            "is only supported for sm_{sm} and up",
            on=(
                'barrier:14:4: error: #error "CUDA synchronization primitives are only supported for sm_70 and up."',
                "error: #error This header is only supported for sm_80 and up",
            ),
            not_on="-- sm_70 and up are supported",
        ),
        message(
            "no instance of overloaded function 'atomicAdd' matches",
            hint=True,
            remedy="atomicAdd needs sm_60 for double, sm_70 for half and sm_80 for bfloat16: build only for those",
            on='error: no instance of overloaded function "atomicAdd" matches the argument list',
            not_on='k.cu(3): error: no instance of overloaded function "addAll" matches the argument list',
        ),
        message(
            "only supports Ampere GPUs or newer",
            "Expected is_sm .. to be true, but got false",
            "is only supported on GPUs with compute capability",
            "fp8e4nv not supported in this arch",
            "fp8e4nv data type is not supported on CUDA arch",
            "too old to be supported by the triton GPU compiler",
            "is not supported for the current GPU. Minimum capability",
            remedy="this GPU lacks the feature: choose a data type or a kernel that it has, or a newer GPU",
            on=(
                "RuntimeError: FlashAttention only supports Ampere GPUs or newer.",
                "RuntimeError: Expected is_sm80 || is_sm90 to be true, but got false.",
            ),
            not_on="Using FlashAttention on an Ampere GPU",
        ),
    ),
    fires_on=(log("error : Feature 'cp.async' requires .target sm_80 or higher"),),
    silent_on=(log(".target sm_80"),),
)


def _no_kernel_image(facts: Facts, options: Options) -> Iterator[RuleMatch]:
    # Once a build's real calls are known, they count, and not the plan's architectures.
    for coverage in facts.coverage or ():
        if coverage.missing.count and not coverage.covering:
            headline = f"no CUDA file of the build has code for compute capability {dotted(coverage.gpu)}:"
            yield seen(headline, *coverage.missing.lines, sm=str(coverage.gpu))
    built = targets(facts) if facts.coverage is None else ()
    uncovered = [gpu for gpu in facts.gpus if built and not covers(built, gpu.capability, facts.toolkit.version)]
    # One GPU left out among several is often only there for the display.
    fatal = len(uncovered) == len(facts.gpus) or "gpu" in facts.assumed
    for gpu in uncovered:
        yield seen(
            f"{gpu.name} has compute capability {dotted(gpu.capability)}",
            f"the build is for {' '.join(arch.cmake for arch in built)}"
            + ("" if facts.request.archs else f", as nvcc {facts.toolkit.version} has nothing older"),
            severity="error" if fatal else "warning",
            sm=str(gpu.capability),
        )


NO_KERNEL_IMAGE = Rule(
    id="no-kernel-image",
    severity="error",
    subject="gpu",
    title="The build has no code that the GPU[[ (sm_{sm})]] can run",
    cause="Machine code runs within one major compute capability, from its own minor upwards. PTX serves any "
    "later GPU.",
    function=_no_kernel_image,
    remedy=(
        RemedyTemplate("add the GPU's architecture[[ (--arch {sm})]], with a toolkit that has it"),
        RemedyTemplate("if the build is for another machine, say so: --assume gpu=X.Y, or --ignore no-kernel-image"),
    ),
    supersedes=("kernel-image-invalid",),
    statuses=(48, 98, 209),
    look_alikes=("torch-gpu-unsupported",),
    is_found_by_inspect=True,
    repair=("arch",),
    sources=("https://github.com/pytorch/pytorch/issues/167244",),
    messages=(
        message(
            "with CUDA capability sm_{sm} is not compatible with the current PyTorch",
            "no kernel image is available",
            "cudaErrorNoKernelImageForDevice",
            "CUDA_ERROR_NO_BINARY_FOR_GPU",
            "has no device code compatible with CUDA arch",
            "PyTorch no longer supports this GPU because it is too old",
            "The current PyTorch install supports CUDA capabilities",
            "Minimum and Maximum cuda capability supported by this version of PyTorch",
            "FATAL: kernel ... but was built for sm",
            "FATAL: this function is for ... but was built for sm",
            "Mismatched GPU Architecture",
            "No CUDA device with compute capability of",
            "is not compiled with Compute Capability",
            on=(
                "NVIDIA B200 with CUDA capability sm_100 is not compatible with the current PyTorch installation.",
                "FATAL: kernel `attention_f16` is for sm80-sm100, but was built for sm50",
                "FATAL: this function is for sm80, but was built for sm750",
            ),
            not_on="torch.cuda.get_arch_list(): ['sm_80', 'sm_90']",
        ),
        message(
            "invalid device function",
            "invalid device symbol",
            "cudaErrorInvalidDeviceFunction",
            "cudaErrorInvalidSymbol",
            hint=True,
            on="cudaMemcpyToSymbol failed: invalid device symbol",
            not_on="RuntimeError: CUDA error: invalid device ordinal",
        ),
    ),
    fires_on=(
        asking("80-real"),
        watched(compiles=1, coverage=(Coverage(90, 0, Sample(1, ("k.cu",))),)),
        log("cupy_backends.cuda.api.driver.CUDADriverError: CUDA_ERROR_NO_BINARY_FOR_GPU: no kernel image"),
    ),
    silent_on=(asking("80"),),
)


def _compressed_code(facts: Facts, options: Options) -> Iterator[RuleMatch]:
    nvcc, driver = facts.toolkit.version, facts.driver
    # An older toolkit has no such mode, and one of a later major release needs a newer driver in any case.
    is_in_question = release(nvcc) >= release(compression.FIRST_CUDA) and major(nvcc) == major(driver.cuda)
    if not is_in_question or not compression.is_beyond(driver.cuda):
        return
    has_ptx = any(arch.ptx for arch in final_archs(facts))
    for request in (facts.request, *(each.request for each in (facts.project.configurations if facts.project else ()))):
        if mode := compression.zstd_mode(nvcc_flags(request), has_ptx=has_ptx):
            yield seen(f"nvcc is given --compress-mode={mode}, and driver {driver.version} supports CUDA {driver.cuda}")


def _compressing(assumed: str, *flags: str) -> Example:
    return machine(f"gcc=13.3 gpu=8.6 {assumed}", request={"flags": flags})


COMPRESSED_CODE_NEWER_THAN_DRIVER = Rule(
    id="compressed-code-newer-than-driver",
    severity="error",
    subject="arch",
    title="The driver[[ ({driver})]] cannot unpack the compressed GPU code",
    cause="nvcc's --compress-mode=size and balance use Zstandard, which drivers have from 550 (CUDA 12.4). An older "
    "one calls the kernel image invalid.",
    function=_compressed_code,
    supersedes=("ptx-newer-than-driver",),
    remedy=(
        RemedyTemplate("take --compress-mode out of nvcc's flags, or set it to speed"),
        RemedyTemplate(f"upgrade the driver to {tables.paired_driver(compression.FIRST_CUDA)} or later"),
    ),
    repair=("toolkit",),
    sources=(_COMPRESS_MODE, "https://github.com/pytorch/pytorch/pull/161316"),
    fires_on=(
        _compressing("nvcc=12.8 driver=535", "--compress-mode=size"),
        _compressing("nvcc=12.8 driver=535", "-Xfatbin", "-compress-mode=balance"),
    ),
    silent_on=(
        _compressing("nvcc=12.8 driver=550", "--compress-mode=size"),
        _compressing("nvcc=12.8 driver=535", "--compress-mode=speed"),
    ),
)

KERNEL_IMAGE_INVALID = Rule(
    id="kernel-image-invalid",
    severity="error",
    subject="binaries",
    title="The driver cannot read the GPU code that it was given",
    cause="The code is compressed in a way that needs driver 550, or is from a newer CUDA than the driver's, or is for "
    "another GPU. The message does not say which.",
    remedy=(
        RemedyTemplate(
            "on that machine, `gpudoctor inspect PATH` tells whether the code is compressed for driver 550, is from a "
            "newer CUDA than the driver's, or is for another GPU; for a Python environment, give --python"
        ),
        RemedyTemplate(
            "for code that is compiled as the program runs, as Triton's is, compare its ptxas with the CUDA version "
            "that `nvidia-smi` shows"
        ),
    ),
    look_alikes=("compressed-code-newer-than-driver", "driver-too-old", "no-kernel-image"),
    sources=(_COMPRESS_MODE, "https://github.com/ollama/ollama/pull/12258"),
    messages=(
        message(
            "device kernel image is invalid",
            "cudaErrorInvalidKernelImage",
            "CUDA_ERROR_INVALID_IMAGE",
            hint=True,
            on="CUDA error: device kernel image is invalid",
            not_on="ValueError: the image is invalid",
        ),
    ),
    fires_on=(log("RuntimeError: Triton Error [CUDA]: device kernel image is invalid"),),
    silent_on=(log("ValueError: the image is invalid"),),
)
