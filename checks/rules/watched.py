"""What deserves a look in a build that `run` watched."""

import re
from collections.abc import Iterator

from gpudoctor.checks.examples import watched
from gpudoctor.model.facts import Coverage, Facts, FailedCall, Sample
from gpudoctor.model.options import Options
from gpudoctor.model.rule import RemedyTemplate, Rule, RuleMatch, seen
from gpudoctor.model.text import shorten
from gpudoctor.toolchain.archs import dotted

_NEEDS_OPTIMISATION = r"undefined (reference to|symbol)|impossible constraint|must be an? .{0,12}immediate"
_ONE_FILE = Sample(1, ("k.cu",))


def _build_not_watched(facts: Facts, options: Options) -> Iterator[RuleMatch]:
    if facts.build and facts.build.unwatched:
        yield seen(facts.build.unwatched)


BUILD_NOT_WATCHED = Rule(
    id="build-not-watched",
    subject="system",
    title="The build was not watched, and got the plan through environment variables only",
    cause="Those reach only the builds that read them, and a project's own flags can beat them.",
    function=_build_not_watched,
    remedy=(RemedyTemplate("see in the build's own output that its compiler calls have the plan's flags"),),
    sources=("`gpudoctor manual hook`",),
    fires_on=(watched(unwatched="--no-watch was given"),),
    silent_on=(watched(compiles=1),),
)


def _no_call_seen(facts: Facts, options: Options) -> Iterator[RuleMatch]:
    build = facts.build
    if build and build.unexamined and not build.compiles:
        lines = (f"the command calls {tool}, whose targets are not known" for tool in build.unexamined)
        yield seen(*lines, severity="warning" if build.must_hold else "info")


NO_CALL_SEEN = Rule(
    id="no-call-seen",
    subject="system",
    title="No compiler call was seen: all was up to date, or the build compiles out of sight",
    cause="The plan reaches code only as it is compiled, and not in a container or a daemon.",
    function=_no_call_seen,
    remedy=(
        RemedyTemplate("if the objects were built without `gpudoctor run`, clean them, and build again"),
        RemedyTemplate("if the build compiles in a container, call `gpudoctor run` inside it"),
    ),
    sources=("`gpudoctor manual hook`",),
    fires_on=(watched(unexamined=("cargo",)),),
    silent_on=(watched(), watched(compiles=1, unexamined=("cargo",))),
)


def _old_objects_linked(facts: Facts, options: Options) -> Iterator[RuleMatch]:
    if facts.build and facts.build.old_objects.count:
        yield seen(*facts.build.old_objects.lines)


OLD_OBJECTS_LINKED = Rule(
    id="old-objects-linked",
    severity="info",
    subject="system",
    title="Objects from an earlier build were linked; they obey the plan only if that build did",
    cause="An object that is up to date shows no call, and without -g it does not say how it was compiled.",
    function=_old_objects_linked,
    remedy=(RemedyTemplate("if they were built without `gpudoctor run`, clean them, and build again"),),
    sources=("`gpudoctor manual hook`",),
    fires_on=(watched(links=1, old_objects=Sample(1, ("a.o",))),),
    silent_on=(watched(links=1),),
)


def _plan_escaped(facts: Facts, options: Options) -> Iterator[RuleMatch]:
    if facts.build and facts.build.escaped.count:
        yield seen(*facts.build.escaped.lines, severity="error" if facts.build.must_hold else "warning")


PLAN_ESCAPED = Rule(
    id="plan-escaped",
    severity="error",
    subject="system",
    title="Some code was not compiled as the plan needs",
    cause="Without the fix, or outside the forced Debug, it may compute wrong results.",
    function=_plan_escaped,
    remedy=(RemedyTemplate("clean the build, and run all of it under `gpudoctor run`"),),
    sources=("`gpudoctor manual hook`",),
    fires_on=(watched(links=1, escaped=Sample(1, ("a.o was built with -O2",))),),
    silent_on=(watched(links=1, old_objects=Sample(1, ("a.o",))),),
)


def _code_needs_optimisation(facts: Facts, options: Options) -> Iterator[RuleMatch]:
    if facts.build and "-O0" in facts.build.must_hold:
        lines = (line for failure in facts.build.failures for line in failure.errors.splitlines())
        if line := next((line for line in lines if re.search(_NEEDS_OPTIMISATION, line)), None):
            yield seen(shorten(line.strip()))


CODE_NEEDS_OPTIMISATION = Rule(
    id="code-needs-optimisation",
    subject="system",
    title="The build failed in a way that -O0 can cause; if it works without gpudoctor, that is the reason",
    cause="Some code builds only when it is optimised: a C `inline` function or a static member with no definition, "
    "a call that only dead code makes, or an `asm` operand that has to be a constant.",
    function=_code_needs_optimisation,
    remedy=(
        RemedyTemplate("keep the project's own level with --fix, if the plan has a fix"),
        RemedyTemplate("make the function `static inline`, or define the symbol"),
    ),
    sources=("https://gcc.gnu.org/onlinedocs/gcc/Inline.html",),
    fires_on=(watched(links=1, must_hold=("-O0",), failures=(FailedCall("a", "a.c:3: undefined reference to `f'"),)),),
    silent_on=(
        watched(links=1, failures=(FailedCall("a", "a.c:3: undefined reference to `f'"),)),
        watched(links=1, must_hold=("-O0",), failures=(FailedCall("a", "a.c:3: error: expected ';'"),)),
    ),
)


def _compiler_not_checked(facts: Facts, options: Options) -> Iterator[RuleMatch]:
    if facts.build and facts.build.unchecked:
        yield seen(*facts.build.unchecked)


COMPILER_NOT_CHECKED = Rule(
    id="compiler-not-checked",
    title="The build calls a compiler that the trials do not work with",
    cause="Nothing is known of its optimiser, so its calls get the build type, and no fix.",
    function=_compiler_not_checked,
    remedy=(RemedyTemplate("see why with `gpudoctor check --host-compiler PATH` or `--nvcc PATH`"),),
    sources=("`gpudoctor manual hook`",),
    fires_on=(watched(compiles=1, unchecked=("arm-none-eabi-gcc: it cannot link",)),),
    silent_on=(watched(compiles=1, checked=("clang 18.1.8",)),),
)


def _device_debug_in_release(facts: Facts, options: Options) -> Iterator[RuleMatch]:
    if facts.build and facts.build.device_debug.count:
        yield seen(*facts.build.device_debug.lines)


DEVICE_DEBUG_IN_RELEASE = Rule(
    id="device-debug-in-release",
    subject="toolkit",
    title="Device code was built with -G, although the plan is Release",
    cause="-G turns off the optimisation of kernels, whatever -O says.",
    function=_device_debug_in_release,
    remedy=(RemedyTemplate("if it is not meant, take -G out of the project's flags; -lineinfo is enough to profile"),),
    sources=("https://docs.nvidia.com/cuda/cuda-compiler-driver-nvcc/",),
    fires_on=(watched(compiles=1, device_debug=_ONE_FILE),),
    silent_on=(watched(compiles=1),),
)


def _files_miss_gpu(facts: Facts, options: Options) -> Iterator[RuleMatch]:
    for coverage in facts.coverage or ():
        if coverage.covering and coverage.missing.count:
            total = coverage.covering + coverage.missing.count
            title = f"{coverage.missing.count} of {total} CUDA files have no code for a {dotted(coverage.gpu)} GPU"
            yield seen(*coverage.missing.lines, title=title, sm=str(coverage.gpu))


FILES_MISS_GPU = Rule(
    id="files-miss-gpu",
    severity="info",
    subject="gpu",
    title="Some CUDA files have no code for the GPU",
    cause="Projects build some files for one kind of GPU on purpose. A launch from one of them fails on the others.",
    function=_files_miss_gpu,
    remedy=(RemedyTemplate("if it is not meant, add the GPU's architecture[[ (--arch {sm})]]"),),
    sources=("`gpudoctor manual hook`",),
    fires_on=(watched(compiles=2, coverage=(Coverage(90, 1, _ONE_FILE),)),),
    silent_on=(watched(compiles=2, coverage=(Coverage(90, 2),)), watched(coverage=(Coverage(90, 0, _ONE_FILE),))),
)
