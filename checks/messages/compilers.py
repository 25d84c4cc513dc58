"""What nvcc, the host compiler and the linker print."""

from gpudoctor.checks.examples import message

_VISUAL_STUDIO = (
    'install Visual Studio\'s "Desktop development with C++" (the Build Tools will do), and build in its x64 Native '
    "Tools prompt; on Windows, nvcc works with no other compiler"
)
_OLDER_MSVC = (
    "install a newer toolkit (MSVC 19.40 needs CUDA 12.4), or an older MSVC toolset, and choose it with "
    "`vcvars64.bat -vcvars_ver=14.29`"
)

MESSAGES = {
    "arch-unsupported": (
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
    "arch-undetectable": (
        message(
            "Cannot find valid GPU for '-arch=native'",
            hint=True,
            on="nvcc warning : Cannot find valid GPU for '-arch=native', default arch is used",
            not_on="nvcc -arch=native -c k.cu",
        ),
    ),
    "arch-too-old-for-half": (
        message(
            *(f"identifier '__h{name} .. is undefined" for name in ("fma", "add2", "mul", "sub", "div", "neg")),
            "Feature 'f16 arithemetic and compare instructions' requires .target sm_53",
            on="\n".join(
                f'identifier "__h{name}2" is undefined' for name in ("fma", "add", "mul", "sub", "div", "neg")
            ),
            not_on='k.cu(3): error: identifier "__helper" is undefined',
        ),
    ),
    "arch-too-old-for-feature": (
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
    ),
    "compiler-out-of-memory": (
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
    "compiler-crashed": (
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
    "objects-not-pic": (
        message(
            "recompile with -fPIC",
            "recompile with -fPIE",
            on="ld: k.o: relocation R_X86_64_32 can not be used when making a shared object; recompile with -fPIC",
            not_on="g++ -fPIC -c k.cpp",
        ),
    ),
    "glibc-header-clash": (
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
    "libstdcxx-header-clash": (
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
    "intrinsics-header-clash": (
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
    "gcc11-std-function": (
        message(
            "std_function.h .. parameter packs not expanded",
            "std_function.h:435:145",
            "std_function.h:530:146",
            on="bits/std_function.h:439:140: error: parameter packs not expanded with '...':",
            not_on=("mine.h:9:3: error: parameter packs not expanded", "std_function.h:435:145: note: candidate"),
        ),
    ),
    "gcc10-chrono-crash": (
        message(
            "chrono: .. internal compiler error",
            "/chrono:428:27",
            on="c++/10/chrono:473:154: internal compiler error: Segmentation fault",
            not_on="c++/10/chrono:473:15: error: no match for 'operator-'",
        ),
    ),
    "pybind11-cast-template": (
        message(
            "cast.h .. expected template-name before",
            "/cast.h:45:120",
            "/cast.h:42:120",
            on="pybind11/cast.h:47:124: error: expected template-name before '<' token",
            not_on="mine.h:4:1: error: expected template-name before '<' token",
        ),
    ),
    "host-compiler-missing": (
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
            "Failed to find C compiler",
            "No working C++ compiler found",
            "Could not find compiler set in environment",
            on="error: command 'x86_64-linux-gnu-gcc' failed: No such file or directory",
            not_on="gcc: error: main.c: No such file or directory",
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
    "host-compiler-incomplete": (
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
    "host-compiler-broken": (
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
    "host-compiler-unsupported": (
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
    "host-compiler-too-old": (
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
    "std-unsupported": (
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
    "toolkit-incomplete": (
        message(
            "<command-line> .. cuda_runtime.h: No such file",
            "cc1plus: fatal error: cuda_runtime.h: No such file",
            "<built-in> .. 'cuda_runtime.h' file not found",
            "crt/host_config.h: No such file",
            "crt/host_defines.h: No such file",
            "nv/target: No such file",
            on=(
                "<command-line>: fatal error: cuda_runtime.h: No such file or directory",
                "<built-in>:1:10: fatal error: 'cuda_runtime.h' file not found",
            ),
            not_on="app.cpp:3:10: fatal error: my_runtime.h: No such file or directory",
        ),
        message(
            "cicc: not found",
            "cicc: command not found",
            "cicc: No such file or directory",
            "cudafe++: not found",
            "ptxas: not found",
            "Couldn't invoke ptxas",
            "Couldn't find a suitable version of ptxas",
            "Failed to launch ptxas",
            "Cannot find ptxas",
            on="sh: 1: cudafe++: not found",
            not_on="ptxas info    : Used 32 registers",
        ),
    ),
    "toolkit-mixed": (
        message(
            "Unsupported .version {ptx}; current version is",
            "is not defined for option 'gpu-name'",
            "CUDA compiler and CUDA toolkit headers are incompatible",
            "nvlink fatal ... newer than toolkit",
            "'__cudaLaunch' passed 2 arguments, but takes just 1",
            on=(
                "ptxas k.ptx, line 9; fatal   : Unsupported .version 8.5; current version is '8.2'",
                "nvlink fatal   : Input file 'k.o' newer than toolkit (128 vs 124)",
            ),
            not_on=".version 8.5",
        ),
        message(
            "builtins: link error: Invalid value",
            "FindCUDA says CUDA version is ... but the CUDA headers say",
            "Found two conflicting CUDA installs",
            on="FindCUDA says CUDA version is 11.5 (from nvcc), but the CUDA headers say the version is 12.1.",
            not_on="-- Caffe2: Header version is: 12.1",
        ),
    ),
    "toolkit-lib-unsearched": (
        message(
            "cannot find -lcudadevrt",
            "cannot find -lcudart",
            on="/usr/bin/ld: cannot find -lcudart_static: No such file or directory",
            not_on="g++ main.o -lcudart -o main",
        ),
    ),
    "lto-library-missing": (
        message(
            "nvlink fatal : elfLink linker library load error",
            on="nvlink fatal   : elfLink linker library load error",
            not_on="nvlink error   : Undefined reference to '_Z1fv' in 'k.o'",
        ),
    ),
    "library-needs-newer-system": (
        message(
            *(f".so .. : undefined reference to ... @{runtime}_" for runtime in ("GLIBC", "GLIBCXX", "CXXABI")),
            on=tuple(f"ld: libx.so: undefined reference to `f@{name}_2.1'" for name in ("GLIBC", "GLIBCXX", "CXXABI")),
            not_on="ld: libtiff.so: undefined reference to `deflate@ZLIB_1.2.9'",
        ),
    ),
    "cxx11-abi-mismatch": (
        # Only the old ABI's string is ever printed as plain std::string.
        message(
            "undefined reference to ' .. (std::string",
            "undefined reference to ' .. , std::string const&",
            hint=True,
            remedy="build every part with the same -D_GLIBCXX_USE_CXX11_ABI; libtorch comes in a build for each",
            on=(
                "ld: libsim.so: undefined reference to `Mesh::load(std::string const&)'",
                "ld: libsim.so: undefined reference to `Mesh::save(int, std::string const&)'",
            ),
            not_on="main.cpp:(.text+0x9): undefined reference to `Mesh::load(std::__cxx11::basic_string<char> const&)'",
        ),
    ),
}
