"""The host compiler, the C++ standard and flags."""

from collections.abc import Iterator

from gpudoctor.checks import tables
from gpudoctor.checks.examples import (
    log,
    machine,
    message,
    selecting,
)
from gpudoctor.checks.faults.integrity import FOR_TRITON
from gpudoctor.checks.rules.toolkit import severity_for
from gpudoctor.model.facts import USABLE, Facts
from gpudoctor.model.options import Options
from gpudoctor.model.report import Severity
from gpudoctor.model.rule import RemedyTemplate, Rule, RuleMatch, Trial, seen
from gpudoctor.toolchain.call import HOST_FAST_MATH, CompilerCall
from gpudoctor.toolchain.requested import host_flags, nvcc_flags
from gpudoctor.toolchain.versions import major, numbers

_VISUAL_STUDIO = (
    'install Visual Studio\'s "Desktop development with C++" (the Build Tools will do), and build in its x64 Native '
    "Tools prompt; on Windows, nvcc works with no other compiler"
)
_OLDER_MSVC = (
    "install a newer toolkit (MSVC 19.40 needs CUDA 12.4), or an older MSVC toolset, and choose it with "
    "`vcvars64.bat -vcvars_ver=14.29`"
)
_DEVICE_FAST_MATH = (("-use_fast_math", None), ("-ftz", "true"), ("-prec-div", "false"), ("-prec-sqrt", "false"))


def _lacks(std: int, tool: str, version: str) -> bool:
    first = tables.first_with_standard(std, tool)
    return bool(first and version and numbers(version) < numbers(first)[: len(numbers(version))])


IEEE_TRIAL = Trial(id="ieee", source="ieee.cpp")


def _host_compiler_missing(facts: Facts, options: Options) -> Iterator[RuleMatch]:
    if facts.host.state == "absent":
        yield seen(facts.host.detail)


HOST_COMPILER_MISSING = Rule(
    id="host-compiler-missing",
    severity="error",
    title="The host compiler was not found",
    cause="nvcc hands all host code to gcc or clang. By default it runs `gcc` from PATH.",
    function=_host_compiler_missing,
    supersedes=("host-compiler-broken",),
    other_compiler=True,
    remedy=(
        RemedyTemplate(
            "the build names {missing} itself: change that, or let `gpudoctor run --host-compiler g++` replace "
            "nvcc's -ccbin"
        ),
        RemedyTemplate("name {host}, which is here, with --host-compiler or CUDAHOSTCXX", when={"has_host": "yes"}),
        RemedyTemplate(
            "name one with --host-compiler, or install one",
            when={"has_host": "no"},
            apt="apt install g++",
            dnf="dnf install gcc-c++",
            pacman="pacman -S gcc",
            conda="conda install -c conda-forge gxx={conda_gcc}",
        ),
    ),
    repair=("host",),
    sources=("https://docs.nvidia.com/cuda/cuda-compiler-driver-nvcc/",),
    messages=(
        message(
            "gcc: No such file or directory",
            "g++: No such file or directory",
            "No such file or directory nvcc fatal : Failed to preprocess host compiler properties",
            "No CMAKE_CXX_COMPILER could be found",
            "No CMAKE_C_COMPILER could be found",
            "gcc' failed: No such file or directory",
            "g++' failed: No such file or directory",
            "gcc': No such file or directory",
            "g++': No such file or directory",
            "g++: not found",
            "gcc: not found",
            "g++: command not found",
            "gcc: command not found",
            "'['which', 'c++']' returned non-zero",
            "No working C++ compiler found",
            "Could not find compiler set in environment",
            on="error: command 'x86_64-linux-gnu-gcc' failed: No such file or directory",
            not_on="gcc: error: main.c: No such file or directory",
        ),
        message(
            "Failed to find C compiler",
            remedy=FOR_TRITON,
            on="RuntimeError: Failed to find C compiler. Please specify via CC environment variable.",
            not_on="-- Check for working C compiler: /usr/bin/cc - skipped",
        ),
        message(
            "Cannot find compiler 'cl.exe' in PATH",
            "Error checking compiler version for cl: [WinError 2]",
            "'['where', 'cl']' returned non-zero",
            "Microsoft Visual C++ 14.0 or greater is required",
            "Microsoft Visual C++ 14.0 is required",
            "Could not locate a supported Microsoft Visual C++ installation",
            "Could not find MSVC/GCC/CLANG installation",
            "Unable to find vcvarsall.bat",
            "'cl.exe' failed: None",
            "'cl' is not recognized as",
            "'cl.exe' is not recognized as",
            "Running 'nmake' '-?' failed",
            "could not find any instance of Visual Studio",
            "NMake Makefiles does not support platform specification",
            "Compiler: cl is not found",
            "Unable to find a compatible Visual Studio installation",
            remedy=_VISUAL_STUDIO,
            on="nvcc fatal   : Cannot find compiler 'cl.exe' in PATH",
            not_on="-- Check for working CXX compiler: C:/VS/bin/Hostx64/x64/cl.exe - skipped",
        ),
    ),
    fires_on=(machine(host={"state": "absent"}),),
    silent_on=(machine(host={"state": "failed"}),),
)


def _host_compiler_incomplete(facts: Facts, options: Options) -> Iterator[RuleMatch]:
    if facts.host.state == "failed" and "cc1plus" in facts.host.detail:
        yield seen(facts.host.detail)


HOST_COMPILER_INCOMPLETE = Rule(
    id="host-compiler-incomplete",
    severity="error",
    title="The gcc that nvcc runs has no C++ back end",
    cause="nvcc runs `gcc`, not `g++`. If only another version's g++ is installed, this gcc has no cc1plus.",
    function=_host_compiler_incomplete,
    supersedes=("host-compiler-broken", "host-compiler-missing"),
    other_compiler=True,
    remedy=(
        RemedyTemplate(
            "install the g++ of the same version as `gcc`",
            apt="apt install g++-$(gcc -dumpversion)",
            dnf="dnf install gcc-c++",
            pacman="pacman -S gcc",
            conda="conda install -c conda-forge gxx={conda_gcc}",
        ),
    ),
    repair=("host",),
    sources=("https://github.com/ggml-org/llama.cpp/issues/3032",),
    messages=(
        message(
            "'cc1plus': execvp",
            "'cc1plus': posix_spawnp",
            "'cc1plus'：execvp",
            "'cc1plus' .. execvp",
            "cannot execute 'cc1plus'",
            on="gcc: error trying to exec 'cc1plus': execvp: No such file or directory",
            not_on="cc1plus: all warnings being treated as errors",
        ),
    ),
    fires_on=(
        machine(host={"state": "failed", "detail": "no cc1plus"}),
        log("gcc: erreur fatale: impossible d'exécuter « cc1plus »: execvp: Aucun fichier ou dossier de ce type"),
    ),
    silent_on=(machine(host={"state": "failed"}),),
)


def _host_compiler_broken(facts: Facts, options: Options) -> Iterator[RuleMatch]:
    if facts.host.state == "failed":
        yield seen(facts.host.detail)


HOST_COMPILER_BROKEN = Rule(
    id="host-compiler-broken",
    severity="error",
    title="The host compiler is there, but does not work",
    cause="It could not preprocess a few lines of C++, or it is neither gcc nor clang.",
    function=_host_compiler_broken,
    other_compiler=True,
    remedy=(RemedyTemplate("reinstall it, or name another with --host-compiler"),),
    repair=("host",),
    sources=("https://docs.nvidia.com/cuda/cuda-installation-guide-linux/",),
    messages=(
        message(
            "The C compiler ... is not able to compile a simple test",
            "The C++ compiler ... is not able to compile a simple test",
            hint=True,
            on=tuple(
                f'The {language} compiler\n  "/usr/bin/cc"\nis not able to compile a simple test program.'
                for language in ("C", "C++")
            ),
            not_on="-- The C compiler identification is GNU 12.2.0",
        ),
        message(
            "Failed to preprocess host compiler properties",
            hint=True,
            on="nvcc fatal   : Failed to preprocess host compiler properties.",
            not_on="-- Detecting CUDA compiler ABI info - done",
        ),
    ),
    fires_on=(machine(host={"state": "failed"}),),
    silent_on=(machine(host={"state": "failed", "detail": "no cc1plus"}),),
)


def _host_compiler_unsupported(facts: Facts, options: Options) -> Iterator[RuleMatch]:
    host, toolkit = facts.host, facts.toolkit
    ceiling = toolkit.max_gcc if host.family == "gcc" else toolkit.max_clang
    if host.state in USABLE and ceiling and major(host.version) > ceiling:
        builds = any(outcome.trial == "stdlib" and outcome.status != "build-failed" for outcome in facts.trials)
        yield seen(
            f"nvcc {toolkit.version} takes {host.family} up to {ceiling}",
            "the check is switched off, and common headers still build" if builds else "",
            severity="warning" if builds else "error",
        )


HOST_COMPILER_UNSUPPORTED = Rule(
    id="host-compiler-unsupported",
    severity="error",
    title="The host compiler[[ ({host})]] is too new for nvcc[[ {nvcc}]]",
    cause="Each toolkit parses the headers of only the compilers it knew. -allow-unsupported-compiler rarely helps.",
    function=_host_compiler_unsupported,
    supersedes=("trial-failed", "libstdcxx-header-clash", "intrinsics-header-clash"),
    other_compiler=True,
    remedy=(
        RemedyTemplate(
            "install gcc {max_gcc} or older, and name it with --host-compiler or CUDAHOSTCXX",
            installs="gcc<={max_gcc}",
        ),
        RemedyTemplate(
            "use clang {max_clang} or older",
            when={"family": "clang"},
            installs="clang<={max_clang}",
        ),
        RemedyTemplate("move to a newer toolkit[[, or stay below clang {clang_limit}]]"),
    ),
    repair=("host",),
    sources=(
        "https://docs.nvidia.com/cuda/cuda-installation-guide-linux/",
        "https://github.com/NVlabs/instant-ngp/issues/1562",
    ),
    messages=(
        message(
            "unsupported GNU version! gcc versions later than {max_gcc}",
            "unsupported GNU version! gcc",
            "unsupported clang version! clang version must be less than {clang_limit}",
            "unsupported clang version!",
            "is greater than the maximum required version by CUDA {nvcc}",
            "No supported gcc/g++ host compiler found",
            "of the host compiler ('Apple clang') is not supported",
            on=(
                "error: #error -- unsupported GNU version! gcc versions later than 12 are not supported!",
                "error: -- unsupported clang version! clang version must be less than 17 and greater than 3.2",
                "RuntimeError: g++ (13.2.0) is greater than the maximum required version by CUDA 12.1.",
            ),
            not_on="UserWarning: There are no g++ version bounds defined for CUDA version 12.4",
        ),
        message(
            "unsupported Microsoft Visual Studio version",
            "STL1002: Unexpected compiler version",
            "nvcc cannot find a supported version of Microsoft Visual Studio",
            "Host compiler targets unsupported OS",
            "\\MSVC\\ .. \\include\\ .. ): error : expected",
            "\\MSVC\\ .. \\include\\ .. ): error: expected",
            remedy=_OLDER_MSVC,
            on=(
                r'C:\VS\VC\Tools\MSVC\14.30.1\include\xmemory(66): error : expected a ";"',
                r'C:\VS\VC\Tools\MSVC\14.30.1\include\vector(80): error: expected a "("',
            ),
            not_on=r'C:\work\include\grid.h(66): error : expected a ";"',
        ),
    ),
    fires_on=(
        machine("gcc=13.2 nvcc=12.3"),
        log(
            "crt/host_config.h:141:2: error: #error -- unsupported GNU version! gcc versions later than 13 "
            "are not supported!"
        ),
    ),
    silent_on=(machine("gcc=13.2 nvcc=12.4"),),
)

HOST_COMPILER_TOO_OLD = Rule(
    id="host-compiler-too-old",
    title="The host compiler[[ ({host})]] is older than nvcc[[ {nvcc}]] supports",
    cause="nvcc does not enforce its minimum, but its libraries rely on it.",
    when=(
        {"gcc": "<5", "nvcc": ">=11"},
        {"gcc": "<6", "nvcc": ">=11.4"},
        {"clang": "<6", "nvcc": ">=11"},
        {"clang": "<7", "nvcc": ">=12.2"},
    ),
    remedy=(
        RemedyTemplate(
            "install a newer one",
            installs="gcc<={max_gcc}",
        ),
    ),
    repair=("host",),
    sources=("https://docs.nvidia.com/cuda/cuda-installation-guide-linux/",),
    messages=(
        message(
            "too old version of GCC",
            "is less than the minimum required version by CUDA",
            "or later compatible compiler is required to use",
            "You need C++14 to compile PyTorch",
            remedy="use a newer gcc; or, if the build names an older -std than torch needs, raise that",
            on="error: #error C++17 or later compatible compiler is required to use ATen.",
            not_on="-- The CXX compiler identification is GNU 5.4.0",
        ),
    ),
    fires_on=(machine("gcc=5.4 nvcc=11.4"),),
    silent_on=(machine("gcc=5.4 nvcc=11.3"),),
)


def _host_selectors_disagree(facts: Facts, options: Options) -> Iterator[RuleMatch]:
    host = facts.host
    imposed = host.origin == "imposed"
    for selector in host.selectors:
        if selector.version == host.name:
            continue
        severity: Severity = "info" if options.host_compiler else "warning"
        title = ""
        if imposed and selector.origin == "named":
            severity = "error"
        elif selector.name == "CC":
            # Other builds use it for C alone, which may well have a compiler of its own.
            severity = "warning" if facts.python.torch_cuda or not selector.version else "info"
            title = f"CC ({selector.value}) is not the host compiler that was examined; torch gives it to nvcc"
        yield seen(
            f"{host.found_by} gives {host.name} ({host.path})",
            f"{selector.name} gives {selector.version or 'no working compiler'} ({selector.value})",
            severity=severity,
            title=title,
        )


HOST_SELECTORS_DISAGREE = Rule(
    id="host-selectors-disagree",
    title="Different parts of the build would pick different host compilers",
    cause="nvcc ignores CXX and CUDAHOSTCXX, torch gives it CC, and its last -ccbin wins. Only the first compiler "
    "shown was examined.",
    function=_host_selectors_disagree,
    remedy=(
        RemedyTemplate("make them name one compiler, or build through `gpudoctor run --host-compiler`, which does"),
    ),
    sources=("https://docs.nvidia.com/cuda/cuda-compiler-driver-nvcc/",),
    fires_on=(machine(host=selecting("CXX", "gcc 9.5.0")), machine(host=selecting("CC", ""))),
    silent_on=(machine(host=selecting("CXX", "gcc 14.3.0")),),
)


def _std_unsupported(facts: Facts, options: Options) -> Iterator[RuleMatch]:
    std, toolkit, host = facts.request.std, facts.toolkit, facts.host
    if std is None:
        return
    if toolkit.standards and std not in toolkit.standards:
        yield seen(f"nvcc {toolkit.version} has C++{', '.join(f'{year:02}' for year in toolkit.standards)}")
        return
    if any("not supported with the configured host compiler" in outcome.output for outcome in facts.trials):
        yield seen(f"nvcc ignores -std=c++{std} with {host.name}, and still exits 0")
    elif not facts.trials and _lacks(std, host.family, host.version):
        yield seen(f"C++{std} needs {host.family} {tables.first_with_standard(std, host.family)} or later")
    cmake = facts.cmake
    if _lacks(std, "cmake", cmake.version):
        yield seen(
            f"CMake {cmake.version} cannot ask nvcc for C++{std} through CUDA_STANDARD",
            severity=severity_for(cmake),
            title=f"CMake {cmake.version} cannot ask nvcc for C++{std}",
            first_cmake=tables.first_with_standard(std, "cmake") or "",
        )


STD_UNSUPPORTED = Rule(
    id="std-unsupported",
    severity="error",
    title="The C++ standard[[ (C++{std})]] is not available from nvcc, the host compiler or CMake",
    cause="All three must know it. If the host compiler does not, nvcc drops the flag with a warning and exits 0.",
    function=_std_unsupported,
    other_compiler=True,
    remedy=(
        RemedyTemplate(
            "ask for a standard that all three have, or upgrade: C++17 needs nvcc 11, gcc 7 and CMake 3.18; "
            "C++20 needs nvcc 12, gcc 10 and CMake 3.25.2"
        ),
        RemedyTemplate(
            "upgrade CMake to {first_cmake} or later",
            conda="conda install -c conda-forge 'cmake>={first_cmake}'",
            pip="pip install 'cmake>={first_cmake}'",
        ),
    ),
    repair=("host", "toolkit"),
    sources=("https://github.com/cgtuebingen/ggnn/issues/14", "https://github.com/spcl/dace/issues/2141"),
    messages=(
        message(
            "requires the language dialect 'CUDA{std}",
            "Value 'c++{std}' is not defined for option 'std'",
            "unrecognized command line option '-std=c++{std}'",
            "unrecognized command-line option '-std=c++{std}'",
            "invalid value 'c++{std}' in '-std=",
            "CUDA_STANDARD is set to invalid value",
            on=(
                'Target "k" requires the language dialect "CUDA20"',
                "nvcc fatal   : Value 'c++17' is not defined for option 'std'",
                "g++: error: unrecognized command line option '-std=c++17'",
                "g++: error: unrecognized command-line option '-std=c++23'",
                "error: invalid value 'c++20' in '-std=c++20'",
            ),
            not_on="g++: error: unrecognized command-line option '-stdlib=libc++'",
        ),
        message(
            "CUB requires at least C++",
            "Thrust requires at least C++ ... #error",
            "error .. Thrust requires at least C++",
            "error .. libcu++ requires at least C++",
            "You need C++17 to compile PyTorch",
            on=(
                "error: #error Thrust requires at least C++17.\n#error here",
                "error: #error libcu++ requires at least C++ 17.",
            ),
            not_on="cpp_dialect.h:131:13: warning: CUB requires at least C++14. C++11 is deprecated but supported",
        ),
        message(
            "-std=c++{std} flag is not supported with the configured host compiler",
            hint=True,
            on="nvcc warning : The -std=c++20 flag is not supported with the configured host compiler.",
            not_on="nvcc -std=c++20 -c k.cu",
        ),
    ),
    fires_on=(
        machine("cmake=3.25.1", request={"std": 20}),
        log('Target "solver" requires the language dialect "CUDA17" (with compiler extensions)'),
    ),
    silent_on=(machine("cmake=3.25.2", request={"std": 20}),),
)


def _fast_math(facts: Facts, options: Options) -> Iterator[RuleMatch]:
    request = facts.request
    for option in nvcc_flags(request).own_options():
        if (option.name, option.value) in _DEVICE_FAST_MATH:
            yield seen(f"{'='.join(option.words)} makes device arithmetic approximate, or flushes denormals")
    # A trial that passed outweighs the flags, one of which may undo another. None is built with CC.
    calls = {"the C compiler in CC": CompilerCall.of_flags("gcc", request.cc_arguments, request.response_files.get)}
    if not any(outcome.trial == "ieee" and not outcome.failed for outcome in facts.trials):
        calls["the host compiler"] = host_flags(request)
    for compiler, call in calls.items():
        yield from (seen(f"{compiler} gets {flag}") for flag in HOST_FAST_MATH if call.has(flag))


FAST_MATH = Rule(
    id="fast-math",
    title="The flags break IEEE arithmetic",
    cause="Fast-math lets the compiler assume away NaN, flush denormals and reorder sums, so results can differ "
    "from a plain build's.",
    function=_fast_math,
    trial="ieee",
    forbids_release=False,
    remedy=(RemedyTemplate("keep the flag to the files that tolerate it; if it is meant, --ignore fast-math"),),
    sources=(
        "https://gcc.gnu.org/onlinedocs/gcc/Optimize-Options.html",
        "https://docs.nvidia.com/cuda/cuda-compiler-driver-nvcc/",
    ),
    fires_on=(machine(request={"flags": ("--ftz", "true")}),),
    silent_on=(machine(request={"flags": ("--ftz=false",)}),),
)

LIBSTDCXX_TOO_OLD = Rule(
    id="libstdcxx-too-old",
    severity="error",
    title="The libstdc++ that is loaded is older than the compiler's[[, and lacks GLIBCXX_{glibcxx}]]",
    cause="A program needs a libstdc++ at least as new as the gcc that built it. conda environments bring their own.",
    other_compiler=True,
    remedy=(
        RemedyTemplate(
            "put the compiler's libstdc++ first on LD_LIBRARY_PATH, build with an older compiler, or update the "
            "environment's",
            conda="conda install -c conda-forge libstdcxx",
        ),
    ),
    is_found_by_inspect=True,
    repair=("host",),
    sources=("https://github.com/FFTAI/Wiki-GRx-Gym/issues/6",),
    messages=(
        message(
            "version 'GLIBCXX_{glibcxx}' not found",
            "version 'CXXABI_{cxxabi}' not found",
            on=("libstdc++.so.6: version `GLIBCXX_3.4.32' not found", "version `CXXABI_1.3.15' not found"),
            not_on="libstdc++.so.6 has GLIBCXX_3.4.32",
        ),
    ),
    fires_on=(log("./app: libstdc++.so.6: version `GLIBCXX_3.4.30' not found"),),
    silent_on=(log("version `ZLIB_1.2.9' not found"),),
)
