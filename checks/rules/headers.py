"""Pairs that NVIDIA's table allows, and that still fail on some header.

Distributions patch these headers, so versions count only where nothing can be tried.
"""

from gpudoctor.checks.examples import log, machine, message
from gpudoctor.model.rule import Cure, RemedyTemplate, Rule

GLIBC_HEADER_CLASH = Rule(
    id="glibc-header-clash",
    severity="error",
    title="nvcc[[ {nvcc}]] cannot parse the headers of glibc[[ {glibc}]]",
    cause="Newer glibc declares maths functions (sinpi, cospi, rsqrt) or attributes in ways that clash with an "
    "older toolkit.",
    untried=(
        {"glibc": ">=2.41", "nvcc": "<13"},
        {"glibc": ">=2.42", "nvcc": "<13.2"},
        {"glibc": ">=2.34", "gcc": ">=11", "nvcc": ">=11.4,<11.6"},
    ),
    cure=(Cure(nvcc_flags=("-isystem", "{include}")),),
    other_compiler=True,
    remedy=(
        RemedyTemplate(
            "move to a newer toolkit: glibc 2.34 needs CUDA 11.6, glibc 2.41 needs 13.0, and glibc 2.42 needs 13.2"
        ),
        RemedyTemplate(
            "build against older glibc headers",
            conda="conda install -c conda-forge gxx={conda_gcc} sysroot_linux-64=2.28",
        ),
    ),
    repair=("toolkit",),
    sources=(
        "https://github.com/opencv/opencv/issues/27111",
        "https://github.com/Xpra-org/xpra/issues/3293",
        "https://github.com/llvm/llvm-project/issues/185701",
    ),
    messages=(
        message(
            "string.h: ... __mempcpy_inline ... 'memcpy' was not declared",
            remedy="add -D_FORCE_INLINES to nvcc's flags, or move to CUDA 8 or later",
            on="string.h: In function 'void* __mempcpy_inline(void*)':\nerror: 'memcpy' was not declared in this scope",
            not_on="copy.cpp:4:3: error: 'memcpy' was not declared in this scope",
        ),
        message(
            *(f"incompatible with that of previous function '{name}" for name in ("cospi", "sinpi", "rsqrt")),
            "mathcalls.h .. exception specification",
            "attribute '__malloc__' does not take arguments",
            "math-vector.h .. identifier '__",
            "floatn.h .. invalid argument to attribute '__mode__'",
            "floatn.h .. identifier '__float128' is undefined",
            "identifier '_Float32' is undefined",
            "identifier '_Float128' is undefined",
            on=(
                "bits/mathcalls.h(83): error: exception specification is incompatible with that of a declaration",
                'bits/math-vector.h(96): error: identifier "__Float32x4_t" is undefined',
                'bits/floatn.h(61): error: invalid argument to attribute "__mode__"',
                'bits/floatn.h(73): error: identifier "__float128" is undefined',
            ),
            not_on='mine.h(4): error: exception specification is incompatible with that of previous function "area"',
        ),
    ),
    fires_on=(
        machine("nvcc=12.8 glibc=2.41"),
        log(
            "bits/mathcalls.h(206): error: exception specification is incompatible with that of previous "
            'function "rsqrtf"'
        ),
    ),
    silent_on=(machine(toolkit={"version": "12.8.93"}, host={"glibc": "2.41"}),),
)

LIBSTDCXX_HEADER_CLASH = Rule(
    id="libstdcxx-header-clash",
    severity="error",
    title="The host compiler[[ ({host})]] and nvcc[[ {nvcc}]] cannot use the headers of libstdc++[[ {libstdcxx}]]",
    cause="clang takes the newest libstdc++ it finds, which can be newer than it or nvcc understands.",
    untried=({"clang": ">=21", "libstdcxx": ">=16", "nvcc": "<13.3"},),
    trial_log=("include/c++/ .. ): error",),
    other_compiler=True,
    remedy=(
        RemedyTemplate(
            "give nvcc and the host compiler the same -std, if the build gives them two",
            when={"one_std": "no"},
        ),
        RemedyTemplate(
            "give {host} an older libstdc++ (--gcc-install-dir), or use gcc",
            when={"family": "clang", "one_std": "yes"},
            installs="libstdc++<={older_libstdcxx}",
        ),
        RemedyTemplate(
            "use a newer toolkit, or an older gcc[[ than {gcc}]]",
            when={"family": "gcc", "one_std": "yes"},
            installs="gcc<={older_gcc}",
        ),
    ),
    repair=("host",),
    sources=("https://clang.llvm.org/docs/Toolchain.html",),
    messages=(
        message(
            "/c++/ .. ): error: identifier '_",
            "/c++/ .. ): error: expected ",
            "/c++/ .. ): error: pack expansion does not",
            "_M_set_sharable() ... without object",
            hint=True,
            on=(
                '/usr/include/c++/9/tuple(560): error: identifier "__assignable" is undefined',
                '/usr/include/c++/9/array(88): error: expected a ";"',
                "/usr/include/c++/9/tuple(90): error: pack expansion does not make use of any argument packs",
                "error: cannot call member function '_Rep::_M_set_sharable() [with C = char16_t]' without object",
            ),
            not_on="/usr/include/c++/9/vector(560): error: no operator matches these operands",
        ),
        message(
            "bits/utility.h .. missing initializer for constexpr variable",
            "bits/stl_iterator.h .. member access into incomplete type 'const __normal_iterator",
            "/type_traits .. error: identifier '__is_",
            "/type_traits .. error: identifier '__builtin_",
            "/c++config.h .. error: user-defined literal operator not found",
            "/type_traits .. error: type name is not allowed",
            "error: use of built-in trait .. in function signature",
            on=(
                "c++/16/bits/utility.h(540): error: missing initializer for constexpr variable",
                "bits/stl_iterator.h:9:2: error: member access into incomplete type 'const __normal_iterator<I, C>'",
                "forward.h:9:1: error: use of built-in trait '__remove_cv(T)' in function signature",
                'c++/15/type_traits(555): error: identifier "__is_pointer" is undefined',
                'c++/15/type_traits(4000): error: identifier "__builtin_is_virtual_base_of" is undefined',
                "bits/c++config.h(830): error: user-defined literal operator not found",
                "c++/14/type_traits(1610): error: type name is not allowed",
            ),
            not_on="mine.cu(4): error: missing initializer for constexpr variable",
        ),
    ),
    fires_on=(log("/gcc/include/c++/bits/utility.h(540): error: missing initializer for constexpr variable"),),
    silent_on=(log("mine.cu(4): error: missing initializer for constexpr variable"),),
)

INTRINSICS_HEADER_CLASH = Rule(
    id="intrinsics-header-clash",
    title="nvcc[[ {nvcc}]] cannot parse the host compiler's <immintrin.h>[[ ({host})]]",
    cause="The header uses builtins that this nvcc does not know. Only CUDA sources that include it are affected.",
    untried=({"gcc": ">=13.3,<14", "nvcc": ">=12.4,<12.6"}, {"gcc": ">=12.4,<13", "nvcc": ">=12,<12.7"}),
    cure=(Cure(nvcc_flags=("-D_AMXTILEINTRIN_H_INCLUDED",)),),
    other_compiler=True,
    remedy=(RemedyTemplate("keep <immintrin.h> out of the files that nvcc compiles, or move to a newer toolkit"),),
    repair=("host",),
    sources=("https://github.com/dealii/dealii/pull/17420", "https://github.com/ggml-org/llama.cpp/issues/9473"),
    messages=(
        message(
            "identifier '__builtin_ia32_ .. is undefined",
            "intrin.h( .. error: .. vector_size attribute",
            "intrin.h( .. error: argument of type",
            on=(
                'amxtileintrin.h(42): error: identifier "__builtin_ia32_ldtilecfg" is undefined',
                "avx512fp16intrin.h(38): error: the vector_size attribute requires an arithmetic or enum type",
                'avx512fintrin.h(9220): error: argument of type "const void *" is incompatible',
            ),
            not_on='mine.cu(4): error: argument of type "int" is incompatible with parameter of type "float *"',
        ),
    ),
    fires_on=(
        machine("nvcc=12.6 gcc=12.4"),
        log('avx512bf16intrin.h(61): error: identifier "__builtin_ia32_cvtneps2bf16_v16sf" is undefined'),
    ),
    silent_on=(machine("nvcc=12.6 gcc=12.2"),),
)

GCC11_STD_FUNCTION = Rule(
    id="gcc11-std-function",
    severity="error",
    title="nvcc[[ {nvcc}]] mishandles std::function in gcc 11's headers",
    cause="The pair passes nvcc's version check, but any source that includes <functional> fails.",
    untried=({"gcc": ">=11.3,<12", "nvcc": ">=11.4,<=11.6.55"},),
    other_compiler=True,
    remedy=(
        RemedyTemplate(
            "move to a newer toolkit, or use gcc 10",
            installs="gcc<=10",
        ),
    ),
    repair=("host",),
    sources=("https://github.com/NVIDIA/CUDALibrarySamples/issues/108",),
    messages=(
        message(
            "std_function.h .. parameter packs not expanded",
            "std_function.h:435:145",
            "std_function.h:530:146",
            on="bits/std_function.h:439:140: error: parameter packs not expanded with '...':",
            not_on=("mine.h:9:3: error: parameter packs not expanded", "std_function.h:435:145: note: candidate"),
        ),
    ),
    fires_on=(
        machine("nvcc=11.5 gcc=11.4"),
        log("/usr/include/c++/11/bits/std_function.h:435:145: Fehler: Parameterbündel nicht mit »...« erweitert:"),
    ),
    silent_on=(machine("nvcc=11.8 gcc=11.4"),),
)

GCC10_CHRONO_CRASH = Rule(
    id="gcc10-chrono-crash",
    title="gcc 10.3 crashes on <chrono> after nvcc has rewritten it",
    cause="GCC bug 100102. Only CUDA sources that include <chrono> are affected.",
    untried=({"gcc": "==10.3.*", "nvcc": ">=11.1,<11.5"},),
    supersedes=("compiler-crashed",),
    other_compiler=True,
    remedy=(
        RemedyTemplate(
            "use gcc 10.2, 10.4 or another major version",
            installs="gcc<=9",
        ),
    ),
    repair=("host",),
    sources=("https://github.com/opencv/opencv/issues/20944", "https://github.com/kokkos/kokkos/issues/4334"),
    messages=(
        message(
            "chrono: .. internal compiler error",
            "/chrono:428:27",
            on="c++/10/chrono:473:154: internal compiler error: Segmentation fault",
            not_on="c++/10/chrono:473:15: error: no match for 'operator-'",
        ),
    ),
    fires_on=(
        machine("nvcc=11.3 gcc=10.3"),
        log("/opt/gcc/include/c++/10.3.0/chrono:430:12: internal compiler error: Segmentation fault"),
    ),
    silent_on=(machine("nvcc=11.3 gcc=10.4"),),
)

PYBIND11_CAST_TEMPLATE = Rule(
    id="pybind11-cast-template",
    severity="error",
    title="nvcc[[ {nvcc}]] misreads an expression in pybind11's cast.h",
    cause="A front-end bug of nvcc 12.1 and 12.2, seen with gcc 12.",
    remedy=(
        RemedyTemplate(
            "use gcc 11, a newer toolkit, or a pybind11 that has PR 4893", pip="pip install --upgrade pybind11"
        ),
    ),
    sources=("https://github.com/pybind/pybind11/issues/4606",),
    messages=(
        message(
            "cast.h .. expected template-name before",
            "/cast.h:45:120",
            "/cast.h:42:120",
            on="pybind11/cast.h:47:124: error: expected template-name before '<' token",
            not_on="mine.h:4:1: error: expected template-name before '<' token",
        ),
    ),
    fires_on=(log("pybind11/cast.h:42:118: error: expected template-name before '<' token"),),
    silent_on=(log("a.h:4:1: error: expected template-name before '<' token"),),
)
