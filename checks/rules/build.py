"""Trials that every toolchain gets, and faults of the build as a whole."""

from collections.abc import Iterator, Sequence

from gpudoctor.checks.examples import failed_trial, log, machine, message, operator_results
from gpudoctor.model.facts import CMake, Facts, Nvrtc, Python
from gpudoctor.model.options import Options
from gpudoctor.model.report import CaseResult
from gpudoctor.model.rule import RemedyTemplate, Rule, RuleMatch, Trial, seen

STDLIB_TRIAL = Trial(id="stdlib", source="stdlib.cu", uses_one_stream=True, action="launch", links_with_lto=False)

# Its headers came with C++11.
HEAVY_TRIAL = Trial(id="heavy", source="heavy.cu", action="compile", severity="warning", unless=({"std": "<11"},))

TRIAL_FAILED = Rule(
    id="trial-failed",
    severity="error",
    subject="toolkit",
    title="A small trial program fails, for a reason that no rule knows",
    cause="The trials are correct programs, built with the tools and flags that your build will have.",
    other_compiler=True,
    remedy=(
        RemedyTemplate("check --flags, CUDAFLAGS, CXXFLAGS and NVCC_APPEND_FLAGS against the compiler's words above"),
    ),
    repair=("host", "toolkit"),
    sources=("https://docs.nvidia.com/cuda/cuda-compiler-driver-nvcc/",),
    fires_on=(failed_trial("stdlib", "error: odd"),),
    silent_on=(failed_trial("stdlib", "", "built"),),
)


def _tool_timeout(facts: Facts, options: Options) -> Iterator[RuleMatch]:
    for tool in (facts.toolkit, facts.host, facts.driver):
        if tool.state == "timeout":
            yield seen(tool.detail)
    # A build can do without these.
    optionals: list[Nvrtc | CMake | Python] = [facts.nvrtc, facts.cmake, facts.python]
    for optional in optionals:
        if optional.state == "timeout":
            yield seen(optional.detail, severity="warning")


TOOL_TIMEOUT = Rule(
    id="tool-timeout",
    severity="error",
    subject="system",
    title="A tool did not answer in time",
    cause="A compiler or driver library that hangs here will hang the build. A slow network mount can look the same.",
    function=_tool_timeout,
    remedy=(RemedyTemplate("run the tool by hand to see where it waits, or allow more time with --timeout SECONDS"),),
    sources=("`gpudoctor manual check`",),
    fires_on=(machine(host={"state": "timeout"}, trials=()),),
    silent_on=(machine(cmake={"state": "absent"}),),
)


def _probe_failed(facts: Facts, options: Options) -> Iterator[RuleMatch]:
    tools: list[CMake | Python] = [facts.cmake, facts.python]
    for tool in tools:
        if tool.state == "failed":
            yield seen(tool.detail)


PROBE_FAILED = Rule(
    id="probe-failed",
    subject="system",
    title="A build tool or the Python environment could not be examined",
    cause="The rules about that tool were not applied.",
    function=_probe_failed,
    remedy=(RemedyTemplate("run the tool by hand, and repair or remove it"),),
    sources=("`gpudoctor manual check`",),
    fires_on=(machine(cmake={"state": "failed"}),),
    silent_on=(machine(cmake={"state": "absent"}),),
)

COMPILER_OUT_OF_MEMORY = Rule(
    id="compiler-out-of-memory",
    severity="error",
    subject="system",
    title="The compiler was killed, most likely for lack of memory",
    cause="One nvcc thread can take 3 to 5 GB, and threads multiply with jobs.",
    remedy=(RemedyTemplate("lower the job count (make -j, MAX_JOBS) and nvcc's --threads, or add memory or swap"),),
    sources=(
        "https://github.com/microsoft/onnxruntime/issues/18579",
        "https://github.com/Dao-AILab/flash-attention/issues/2079",
    ),
    messages=(
        message(
            "nvcc error .. died due to signal 9",
            "Killed signal terminated program cc1plus",
            "internal compiler error: Killed (program cc1plus)",
            "signal Processus arrêté a terminé le programme cc1plus",
            "Signal Getötet hat Programm cc1plus beendet",
            on="nvcc error   : 'cicc' died due to signal 9 (Kill signal)",
            not_on="worker 3 died due to signal 9",
        ),
        message(
            "cc1plus: out of memory allocating",
            "virtual memory exhausted: Cannot allocate memory",
            "Catastrophic error: out of memory",
            "LLVM ERROR: out of memory",
            "ptxas fatal : Memory allocation failure",
            "compiler is out of heap space",
            on="cc1plus: out of memory allocating 65536 bytes after a total of 3000000 bytes",
            not_on="torch.OutOfMemoryError: CUDA out of memory",
        ),
        message(
            "FAILED: [code=137]",
            ".o] Error 137",
            ".o] Killed",
            ".cu.o ... Killed [",
            ".o Killed FAILED:",
            ".cu.o ... Killed ninja:",
            hint=True,
            on=(
                "make[2]: *** [gemm.cu.o] Error 137",
                "nvcc -c a.cu -o a.cu.o\nKilled\n[2/9] Building",
                "nvcc -c a.cu -o a.cu.o\nKilled\nninja: build stopped",
            ),
            not_on="FAILED: [code=1] gemm.cu.o",
        ),
    ),
    fires_on=(log("g++: fatal error: Killed signal terminated program cc1plus"),),
    silent_on=(log("worker 3 was killed by signal 9"),),
)


def _temporary_folder_full(facts: Facts, options: Options) -> Iterator[RuleMatch]:
    if folder := facts.system.full_temporary_folder:
        yield seen(f"{folder} has next to no room", severity="warning", title="The temporary folder is full")


DISK_FULL = Rule(
    id="disk-full",
    severity="error",
    subject="system",
    title="The temporary folder, or the build's own, is full",
    cause="Compilers keep each step's output in TMPDIR, and nvcc then blames the host compiler.",
    function=_temporary_folder_full,
    supersedes=("host-compiler-broken",),
    remedy=(RemedyTemplate("make room there, or set TMPDIR to a folder that has some"),),
    sources=("https://gcc.gnu.org/onlinedocs/gcc/Environment-Variables.html",),
    messages=(
        message(
            "No space left on device",
            "Disk quota exceeded",
            on="a.cpp:2:25: fatal error: error writing to /tmp/cc1.s: No space left on device",
            not_on="CUDA error: out of memory on device 0",
        ),
    ),
    fires_on=(machine(system={"full_temporary_folder": "/tmp"}),),
    silent_on=(machine(),),
)

COMPILER_CRASHED = Rule(
    id="compiler-crashed",
    severity="error",
    subject="toolkit",
    title="A stage of the compiler crashed",
    cause="That is a bug of the compiler's, whatever the source says. Headers that are newer than nvcc bring many out.",
    remedy=(
        RemedyTemplate("use another release of the toolkit, or a host compiler that is as old as this one"),
        RemedyTemplate("if the source has deeply nested templates, raise the stack's limit: `ulimit -s unlimited`"),
    ),
    repair=("toolkit",),
    sources=("https://docs.nvidia.com/cuda/cuda-toolkit-release-notes/",),
    messages=(
        message(
            *(f"nvcc error .. died due to signal {number}" for number in (11, 6, 4, 7, 8)),
            "nvcc error .. died with status 0xC",
            "ptxas exited with non-zero error code 139",
            "ptxas exited with non-zero error code 132",
            "ptxas exited with non-zero error code 134",
            on=(
                "\n".join(f"nvcc error   : 'cicc' died due to signal {number}" for number in (11, 6, 4, 7, 8)),
                "nvcc error   : 'cudafe++' died with status 0xC0000005 (ACCESS_VIOLATION)",
            ),
            not_on="worker 3 died due to signal 11",
        ),
        message(
            "Internal Compiler Error (codegen)",
            "internal compiler error: Segmentation fault",
            "internal compiler error: in ",
            "internal error: assertion failed",
            "error C1001:",
            ".o] Error 139",
            ".o] Segmentation fault",
            "Internal error: Aborting",
            on="make: *** [scan.o] Error 139",
            not_on="make: *** [test] Error 139",
        ),
    ),
)

OBJECTS_NOT_PIC = Rule(
    id="objects-not-pic",
    severity="error",
    subject="project",
    title="An object that is not position-independent is linked where one must be",
    cause="A shared library can hold only such code, and so can a program that gcc links as PIE.",
    remedy=(
        RemedyTemplate(
            "build the object or static library that the linker names again, with -fPIC (for nvcc, -Xcompiler -fPIC; "
            "in CMake, -DCMAKE_POSITION_INDEPENDENT_CODE=ON)"
        ),
    ),
    sources=("https://gcc.gnu.org/onlinedocs/gcc/Code-Gen-Options.html",),
    messages=(
        message(
            "recompile with -fPIC",
            "recompile with -fPIE",
            on="ld: k.o: relocation R_X86_64_32 can not be used when making a shared object; recompile with -fPIC",
            not_on="g++ -fPIC -c k.cpp",
        ),
    ),
)

NOEXEC_DIRECTORY = Rule(
    id="noexec-directory",
    severity="error",
    subject="system",
    title="A library was built in a folder that forbids running code",
    cause="A file system mounted noexec, often /tmp or a container's tmpfs, lets a library be written but not loaded.",
    remedy=(
        RemedyTemplate(
            "mount the folder with exec, or move the build or JIT cache (TMPDIR, TORCH_EXTENSIONS_DIR, "
            "TRITON_CACHE_DIR)"
        ),
    ),
    sources=("https://github.com/pytorch/pytorch/issues/123054",),
    messages=(
        message(
            "failed to map segment from shared object",
            on="ImportError: /tmp/cache/k.so: failed to map segment from shared object",
            not_on="mapped 3 segments from shared object",
        ),
    ),
    fires_on=(log("OSError: /scratch/k.so: failed to map segment from shared object"),),
    silent_on=(log("mapped 3 segments from shared object"),),
)


def _release_test_failed(cases: Sequence[CaseResult]) -> Iterator[RuleMatch]:
    failures = [case for case in cases if case.release_only]
    evidence = [f"{case.id} in Release: {case.detail.splitlines()[0]}" for case in failures[:3]]
    if len(failures) > 3:
        evidence.append(f"and {len(failures) - 3} more")
    if failures:
        on_device = any(case.side == "device" for case in failures)
        yield RuleMatch(tuple(evidence), forbids_release=True, side="device" if on_device else "host")


RELEASE_TEST_FAILED = Rule(
    id="release-test-failed",
    subject="tests",
    title="Bundled operator tests fail in Release and pass in Debug",
    cause="The toolchain optimises correct code wrongly, in a way that no rule knows. Only this run of `test` "
    "falls back.",
    cases_function=_release_test_failed,
    forbids_release=True,
    remedy=(RemedyTemplate("find the flag that matters with `gpudoctor bisect`"),),
    sources=("`gpudoctor manual operators`",),
    fires_on=(operator_results("failed", release_only=True),),
    silent_on=(operator_results("failed"),),
)


def _no_test_ran(cases: Sequence[CaseResult]) -> Iterator[RuleMatch]:
    if cases and all(case.status == "skipped" for case in cases):
        yield seen(*dict.fromkeys(case.detail for case in cases))


NO_TEST_RAN = Rule(
    id="no-test-ran",
    severity="error",
    subject="tests",
    title="Every selected test was skipped",
    cause="A run that tested nothing must not look like a pass.",
    cases_function=_no_test_ran,
    remedy=(RemedyTemplate("select tests that this machine can run, or use --build-only"),),
    sources=("`gpudoctor manual operators`",),
    fires_on=(operator_results("skipped", "skipped"),),
    silent_on=(operator_results("skipped", "passed"),),
)

SANITIZER_MISSING = Rule(
    id="sanitizer-missing",
    severity="error",
    subject="tests",
    title="A sanitizer is not installed",
    cause="compute-sanitizer is a package of its own, and so are the libraries of ASan and UBSan.",
    remedy=(
        RemedyTemplate("for the GPU, install cuda-sanitizer-X-Y with apt or dnf, or cuda-sanitizer-api with conda"),
        RemedyTemplate("for the CPU, install gcc's libasan and libubsan, or clang's compiler-rt"),
    ),
    sources=("https://docs.nvidia.com/compute-sanitizer/",),
    messages=(
        message(
            "compute-sanitizer: command not found",
            "compute-sanitizer: not found",
            "cannot find libasan_preinit.o",
            "cannot find -lasan",
            "cannot find -lubsan",
            on=("bash: compute-sanitizer: command not found", "/usr/bin/ld: cannot find -lasan"),
            not_on="compute-sanitizer --tool memcheck ./app",
        ),
    ),
)
