"""Architectures, and the GPUs that they cover."""

from collections.abc import Iterator

from gpudoctor.checks import tables
from gpudoctor.checks.examples import asking, log, watched
from gpudoctor.model.facts import USABLE, Coverage, Facts, Sample
from gpudoctor.model.options import Options
from gpudoctor.model.rule import RemedyTemplate, Rule, RuleMatch, seen
from gpudoctor.toolchain.archs import covers, dotted
from gpudoctor.toolchain.targets import requested, targets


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
        RemedyTemplate("take it[[ (sm_{sm})]] out of --arch, CUDAARCHS, TORCH_CUDA_ARCH_LIST or the project's list"),
        RemedyTemplate(
            "use a toolkit that has it (and a torch, which keeps its own list); for a newer GPU, an older "
            "architecture with PTX also works"
        ),
    ),
    sources=(
        "https://github.com/ggml-org/whisper.cpp/issues/3030",
        "https://github.com/lisa-analysis-tools/GBGPU/issues/7",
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
    remedy=(RemedyTemplate("name the target GPUs: --arch 86, CUDAARCHS=86 or TORCH_CUDA_ARCH_LIST=8.6"),),
    sources=("https://github.com/GiantAI/pixtrack/issues/12", "https://github.com/hirotomusiker/CLRerNet/issues/4"),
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
            "TORCH_CUDA_ARCH_LIST, or hide the old GPU"
        ),
    ),
    sources=("https://github.com/SHI-Labs/Neighborhood-Attention-Transformer/issues/48",),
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
    sources=("https://docs.nvidia.com/cuda/parallel-thread-execution/",),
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
        RemedyTemplate(
            "add the GPU's architecture[[ (--arch {sm})]], with a toolkit that has it; if a prebuilt torch lacks it, "
            "`gpudoctor check --python PYTHON` names the index and the version that have it"
        ),
        RemedyTemplate("if the build is for another machine, say so: --assume gpu=X.Y, or --ignore no-kernel-image"),
    ),
    sources=("https://github.com/pytorch/pytorch/issues/167244",),
    fires_on=(
        asking("80-real"),
        watched(compiles=1, coverage=(Coverage(90, 0, Sample(1, ("k.cu",))),)),
        log("cupy_backends.cuda.api.driver.CUDADriverError: CUDA_ERROR_NO_BINARY_FOR_GPU: no kernel image"),
    ),
    silent_on=(asking("80"),),
)
