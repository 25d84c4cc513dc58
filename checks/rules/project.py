"""A project's own sources and build files, as `check PATH` finds them."""

from collections.abc import Iterator

from gpudoctor.checks.examples import failing_step, log, message, needing, project
from gpudoctor.model.facts import Facts, Sample
from gpudoctor.model.options import Options
from gpudoctor.model.project import CallCure, FailedStep
from gpudoctor.model.rule import RemedyTemplate, Rule, RuleMatch, seen

_NO_MEMBER = 'k.cu(1): error: class "cudaDeviceProp" has no member "clockRate"'
_UNDEFINED = 'k.cu(4): error: identifier "tile" is undefined'

SOURCE_PREDATES_TOOLKIT = Rule(
    id="source-predates-toolkit",
    severity="error",
    subject="project",
    title="The source uses what a release[[ of {product}]] has removed or changed",
    cause="Each major release drops what the one before had deprecated.",
    remedy=(
        RemedyTemplate("change those lines, or take a newer version of the project"),
        RemedyTemplate("build with a release of {product} before {changed_in}"),
    ),
    repair=("toolkit",),
    sources=("https://github.com/AmusementClub/vs-dfttest2/issues/10",),
    fires_on=(
        failing_step("compile", _NO_MEMBER),
        needing("library", "nvToolsExt"),
        log("info.cpp:9:20: error: 'struct cudaDeviceProp' has no member named 'computeMode'"),
        log('m.cu(7): error: no suitable constructor exists to convert from "int"\n  cudaMemAdvise(p, n, advice, 0);'),
    ),
    silent_on=(
        failing_step("compile", 'k.cu(1): error: class "Board" has no member "clockRate"'),
        failing_step("compile", _NO_MEMBER, toolkit={"version": "12.9.86"}),
        log(_UNDEFINED),
    ),
)

TOOLKIT_TOO_OLD_FOR_PROJECT = Rule(
    id="toolkit-too-old-for-project",
    severity="error",
    subject="project",
    title="The project needs a newer toolkit[[ than nvcc {nvcc}]]",
    cause="It asks for a later release, or includes a header that came with one.",
    remedy=(RemedyTemplate("install a newer toolkit[[ (CUDA {needed_cuda} or later)]], and name it with --nvcc"),),
    repair=("toolkit",),
    sources=("https://github.com/genmoai/mochi/issues/10",),
    messages=(
        message(
            "Could NOT find CUDAToolkit: Found unsuitable version .. at least '{needed_cuda}'",
            "Could NOT find CUDA: Found unsuitable version .. at least '{needed_cuda}'",
            on=tuple(
                f'Could NOT find {name}: Found unsuitable version "11.5", but required is at least "12.0"'
                for name in ("CUDAToolkit", "CUDA")
            ),
            not_on='-- Found CUDAToolkit: /opt/cuda (found suitable version "12.4", minimum required is "12.0")',
        ),
        message(
            "is only supported on CUDA {needed_cuda} and above",
            "Error: CUDA {needed_cuda} or higher is required",
            "requires CUDA {needed_cuda} or",
            "nvcc fatal : Unknown option '-generate-dependencies-with-compile'",
            "nvcc fatal : Unknown option '--threads'",
            "nvcc fatal : Unknown option '-threads'",
            "nvcc fatal : Unknown option 'forward-unknown-to-host-compiler'",
            "You are using ptxas .. which is older than",
            on=(
                "RuntimeError: Scan is only supported on CUDA 11.6 and above.",
                "RuntimeError: CUDA 12.0 or higher is required to build it.",
                "CMake Error: The solver requires CUDA 12.1 or later",
                "You are using ptxas 10.1.243, which is older than 11.1.",
            ),
            not_on="nvcc fatal   : Unknown option '-Wall'",
        ),
    ),
    fires_on=(
        needing("header", "cuda_fp8.h", toolkit={"version": "11.7.99"}),
        log('Could NOT find CUDAToolkit: Found unsuitable version "11.5.119", but required is at least "12.0"'),
    ),
    silent_on=(needing("header", "cuda_fp8.h", toolkit={"version": "11.8.89"}),),
)

SOURCE_DOES_NOT_COMPILE = Rule(
    id="source-does-not-compile",
    severity="error",
    subject="project",
    title="A source of the project does not compile, for a reason that no rule knows",
    cause="It was compiled, or preprocessed, with the project's own compiler and flags.",
    remedy=(RemedyTemplate("read the compiler's words above; -vv shows the command"),),
    sources=("`gpudoctor manual project`",),
    fires_on=(failing_step("compile", _UNDEFINED),),
    silent_on=(failing_step("compile", _NO_MEMBER), failing_step("compile", _UNDEFINED, with_stand_ins=True)),
)

CALL_NEEDS_OTHER_FLAGS = Rule(
    id="call-needs-other-flags",
    severity="error",
    subject="project",
    title="A compiler call of the project fails with this toolchain, unless its flags are changed",
    cause="The call was made again with each likely change, until its error went.",
    remedy=(RemedyTemplate("change the project's flags"),),
    repair=("call",),
    sources=("`gpudoctor manual project`",),
    fires_on=(failing_step("compile", _UNDEFINED, cure=CallCure(("-include", "tiles.h"))),),
    silent_on=(failing_step("compile", _UNDEFINED),),
)

PROJECT_NOT_CONFIGURED = Rule(
    id="project-not-configured",
    severity="error",
    subject="project",
    title="Configuring the project fails, for a reason that no rule knows",
    cause="Its build scripts were run on a copy, and stopped. What lies behind that point was not examined.",
    remedy=(RemedyTemplate("read the tool's words above; give it any options that it needs after --"),),
    sources=("`gpudoctor manual project`",),
    fires_on=(failing_step("configure", "CMake Error at CMakeLists.txt:3 (message):\n  Choose a MODEL"),),
    silent_on=(failing_step("configure", "CMake Error at F.cmake:3 (message):\n  Could NOT find Boost"),),
)


WRITE_REFUSED = Rule(
    id="write-refused",
    severity="error",
    subject="project",
    title="The project could not be examined, since its build writes outside its own folder",
    cause="Its scripts run where they can change none of your files. That is no fault of the toolchain.",
    remedy=(
        RemedyTemplate("give the build an option that keeps it in its folder, or check a build folder of its own"),
        RemedyTemplate("if the write does no harm, allow it with --unconfined"),
    ),
    sources=("`gpudoctor manual project`",),
    fires_on=(project(failures=(FailedStep("configure", "make", "cp: x: Permission denied", refused=("/opt/x",)),)),),
    silent_on=(failing_step("configure", "cp: x: Permission denied"),),
)


def _partly_examined(facts: Facts, options: Options) -> Iterator[RuleMatch]:
    if facts.project and facts.project.gaps.count:
        yield seen(*facts.project.gaps.lines)


PROJECT_PARTLY_EXAMINED = Rule(
    id="project-partly-examined",
    severity="info",
    subject="project",
    title="Part of the project could not be examined without building it",
    cause="A generated source, or what a script compiles, is known only if the build gets that far with stand-ins.",
    function=_partly_examined,
    remedy=(RemedyTemplate("`gpudoctor run -- BUILD` explains a failure in those parts as it happens"),),
    sources=("`gpudoctor manual project`",),
    fires_on=(project(gaps=Sample(1, ("gen.cu does not exist yet",))),),
    silent_on=(project(),),
)


def _without_cuda(facts: Facts, options: Options) -> Iterator[RuleMatch]:
    built = facts.project
    if built and built.sources and not (built.cuda_sources or built.failures or built.gaps.count):
        yield seen(f"nvcc compiles none of its {built.sources} sources")


PROJECT_WITHOUT_CUDA = Rule(
    id="project-without-cuda",
    severity="info",
    subject="project",
    title="As it is configured, the project compiles no CUDA file",
    cause="Many projects build their CUDA part only when asked, or leave it out if they find no toolkit or no GPU.",
    function=_without_cuda,
    remedy=(RemedyTemplate("if it should, give the option that turns CUDA on after --, such as -DGGML_CUDA=ON"),),
    sources=("`gpudoctor manual project`",),
    fires_on=(project(cuda_sources=0),),
    silent_on=(project(),),
)
