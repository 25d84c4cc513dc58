"""What CMake, make, pip and setup scripts print."""

from gpudoctor.checks.examples import message

_BUILD_MODULES = (
    "torch",
    "packaging",
    "setuptools",
    "pkg_resources",
    "numpy",
    "Cython",
    "pybind11",
    "psutil",
    "skbuild",
)
_BUILD_SCRIPTS = ("setup.py', line", "'<string>', line")
_GPU_PACKAGES = ("torch", "triton", "nvidia-", "tensorflow", "tensorrt", "jaxlib", "onnxruntime", "xformers", "cupy")

MESSAGES = {
    "sanitizer-missing": (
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
    "nvcc-missing": (
        message(
            "CUDA SDK Toolkit installation NOT detected",
            "CUDA SDK Toolkit not installed",
            hint=True,
            on="* Device #1: CUDA SDK Toolkit installation NOT detected.",
            not_on="* Device #1: CUDA SDK Toolkit 12.4 is used",
        ),
        message(
            "nvcc: command not found",
            "nvcc: not found",
            "nvcc: No such file or directory",
            "No such file or directory: .. nvcc'",
            "'nvcc' is not recognized as",
            "command not found: nvcc",
            "nvcc' failed: No such file",
            "nvcc': No such file",
            "Failed to execute `nvcc`",
            "`nvcc` failed ... NotFound",
            "['which', 'nvcc']' returned non-zero",
            "['nvcc', ... FileNotFoundError",
            "nvcc : The term 'nvcc' is not",
            on=(
                "FileNotFoundError: [Errno 2] No such file or directory: '/opt/cuda/bin/nvcc'",
                "`nvcc` failed. Ensure that CUDA is installed: Os { code: 2, kind: NotFound }",
                'run(["nvcc", "--version"])\nFileNotFoundError: [WinError 2] The system cannot find the file',
            ),
            not_on="nvcc fatal   : Could not open input file k.cu",
        ),
        message(
            "No CMAKE_CUDA_COMPILER could be found",
            "Failed to find nvcc",
            "Specify CUDA_TOOLKIT_ROOT_DIR",
            "Could not find nvcc",
            "Could not find `nvcc` executable",
            "CUDA_TOOLKIT_ROOT_DIR not found or specified",
            "(message): CUDA Toolkit not found",
            "(missing: CUDA_TOOLKIT_ROOT_DIR",
            "(missing: CUDA_NVCC_EXECUTABLE",
            "nvcc is not a full path",
            "Your installed Caffe2 version uses CUDA but I cannot find the CUDA libraries",
            on="CMake Error at CMakeLists.txt:2 (project):\n  No CMAKE_CUDA_COMPILER could be found.",
            not_on="-- Check for working CUDA compiler: /usr/local/cuda/bin/nvcc - skipped",
        ),
        message(
            "CUDA_HOME environment variable is not set",
            "CUDA_HOME does not exist",
            "Cannot find CUDA_HOME",
            "CUDA_HOME is not set",
            "nvcc was not found",
            "nvcc not in path",
            "nvcc binary could not be located",
            "+ '/bin/nvcc' ... 'NoneType' and 'str'",
            "nvcc compiler not found",
            "Can not find $env:CUDA_PATH",
            on="run([home + \"/bin/nvcc\"])\nTypeError: unsupported operand type(s) for +: 'NoneType' and 'str'",
            not_on="No CUDA runtime is found, using CUDA_HOME='/usr/local/cuda'",
        ),
    ),
    "cuda-home-invalid": (
        message(
            "directory: ':/ .. nvcc",
            "directory: '/ ... :/ .. bin/nvcc'",
            ":/bin/nvcc",
            "/bin/bin/nvcc",
            "nvcc/bin/nvcc",
            "\\bin\\bin\\nvcc",
            remedy="set CUDA_HOME to one folder, the one that holds bin/nvcc; it is no list, as PATH is",
            on=(
                "error: [Errno 2] No such file or directory: ':/opt/cuda-12/bin/nvcc'",
                "No such file or directory: '/opt/cuda-11:/opt/cuda-12/bin/nvcc'",
            ),
            not_on="PATH=/usr/bin:/usr/local/cuda/bin nvcc --version",
        ),
    ),
    "msvc-cuda-integration-missing": (
        message(
            "No CUDA toolset found",
            "MSB4019 ... BuildCustomizations\\CUDA",
            "The CUDA Toolkit .. directory '' does not",
            on=(
                r'error MSB4019: The imported project "C:\VS\v170\BuildCustomizations\CUDA 12.4.props" was not found',
                "error : The CUDA Toolkit v12.4 directory '' does not exist.",
            ),
            not_on=r"C:\VS\v170\BuildCustomizations\CUDA 12.4.targets(799,9): error MSB3721: exited with code 2",
        ),
    ),
    "arch-unsupported": (
        message(
            "Unknown CUDA arch ( .. or GPU not supported",
            "Unknown CUDA Architecture Name",
            on="ValueError: Unknown CUDA arch (8.9) or GPU not supported",
            not_on="-- Autodetected CUDA architecture(s): 8.9",
        ),
    ),
    "arch-undetectable": (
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
    ),
    "cmake-too-old": (
        message(
            "Unsupported gpu architecture 'compute_'",
            "Unsupported gpu architecture 'compute_native'",
            "Unsupported gpu architecture 'compute_all",
            "CMAKE_CUDA_ARCHITECTURES: .. is not one of the following",
            on="CMAKE_CUDA_ARCHITECTURES:\n\n    100f\n\n  is not one of the following:",
            not_on="-DCMAKE_CUDA_ARCHITECTURES=native",
        ),
        message(
            "CMake {first_cmake} or higher is required. You are running version",
            remedy="upgrade CMake: `pip install --upgrade cmake`",
            on="  CMake 3.24 or higher is required.  You are running version 3.16.3",
            not_on="Compatibility with CMake < 3.10 will be removed from a future version of CMake.",
        ),
        message(
            *(f"cmake-3.{minor}/Modules/ ... links to target 'CUDA::" for minor in range(10, 17)),
            "By not providing 'FindCUDAToolkit.cmake'",
            remedy="FindCUDAToolkit and its CUDA:: targets came with CMake 3.17: `pip install --upgrade cmake`",
            on=tuple(
                f'cmake-3.{minor}/Modules/FindCUDA.cmake: "k" links to target "CUDA::cufft"' for minor in range(10, 17)
            ),
            not_on='cmake-3.16/Modules/FindCUDA.cmake: "k" links to target "Boost::system"',
        ),
    ),
    "toolkit-too-old-for-project": (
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
    "torch-cuda-mismatch": (
        message(
            "detected CUDA version ({nvcc}) mismatches the version that was used to compile PyTorch ({torch_cuda})",
            "mismatches the version that was used to compile PyTorch",
            "does not match the version used to compile Pytorch binaries",
            "CUDA version {nvcc} does not match the version torch was compiled with {torch_cuda}",
            on=(
                "The detected CUDA version (12.4) mismatches the version that was used to compile\nPyTorch (11.8).",
                "Exception: Installed CUDA version 12.2 does not match the version torch was compiled with 11.8",
            ),
            not_on=(
                "The detected CUDA version (12.4) has a minor version mismatch with the version that was used",
                "CUDA version 12.2 does not match the version torch was compiled with 12.1 but since the APIs are",
            ),
        ),
    ),
    "python-build-env-incomplete": (
        message(
            "No module named 'torch' ... getting requirements to build",
            "No module named 'torch' ... [end of output]",
            on=(
                "No module named 'torch'\nERROR: Failed to build 'ops' when getting requirements to build wheel",
                "No module named 'torch'\n[end of output]",
            ),
            not_on="No module named 'torchvision'\nTraining stopped",
        ),
        message(
            *(f"{script} ... No module named '{name}'" for script in _BUILD_SCRIPTS for name in _BUILD_MODULES),
            "No module named 'wheel'",
            "invalid command 'bdist_wheel'",
            "Cannot import 'setuptools.build_meta'",
            "Unable to import torch ... pre-compil",
            on=(
                *(
                    f"File {s} 9, in <module>\nNo module named '{name}'"
                    for s in _BUILD_SCRIPTS
                    for name in _BUILD_MODULES
                ),
                "AssertionError: Unable to import torch, so there is no pre-compiling of ops",
            ),
            not_on="File \"train.py\", line 1, in <module>\nModuleNotFoundError: No module named 'numpy'",
        ),
        message(
            "Python.h: No such file",
            "'Python.h' file not found",
            "'Python.h': No such file",
            "'Python.h' not found",
            remedy="install this Python's headers: its -dev or -devel package; an embedded Python has none",
            on="module.c:1:10: fatal error: Python.h: No such file or directory",
            not_on="In file included from /usr/include/python3.11/Python.h:12",
        ),
        message(
            "Ninja is required to load C++ extensions",
            remedy="`pip install ninja`, and activate the environment",
            on="RuntimeError: Ninja is required to load C++ extensions",
            not_on="Attempted to use ninja as the BuildExtension backend but we could not find ninja.",
        ),
    ),
    "no-wheel-for-platform": (
        message(
            "\\site-packages\\ ... No module named 'triton'",
            hint=True,
            remedy="triton has no official build for Windows: `pip install triton-windows`, or use WSL 2",
            on=r'File "C:\venv\Lib\site-packages\ops.py", line 1' + "\nModuleNotFoundError: No module named 'triton'",
            not_on="Successfully installed triton-3.2.0",
        ),
        message(
            ".whl is not a supported wheel on this platform",
            "have a source distribution or wheel for the current platform",
            "has no wheels with a matching",
            "have no wheels with a matching",
            "only supports Linux platform",
            "Didn't find wheel for",
            "is only a placeholder package",
            on="ERROR: ops-1.0-cp39-cp39-linux_x86_64.whl is not a supported wheel on this platform.",
            not_on="Successfully built ops-1.0-cp39-cp39-linux_x86_64.whl",
        ),
        message(
            *(f"a version that satisfies the requirement {name}" for name in _GPU_PACKAGES),
            *(f"No matching distribution found for {name}" for name in _GPU_PACKAGES),
            *(f"there is no version of {name}" for name in _GPU_PACKAGES),
            remedy="the index has no such build for this system and Python: use a Python that it lists, or the "
            "index that its makers name (a version with +cu is only there); on Windows, use WSL 2",
            on="ERROR: Could not find a version that satisfies the requirement triton (from versions: none)",
            not_on="ERROR: Could not find a version that satisfies the requirement reqests==2.0 (from versions: 0.1)",
        ),
    ),
    "dependency-missing": (
        message(
            "CMake must be installed to build",
            "CMake is not installed on your system",
            remedy="`pip install cmake`",
            on="RuntimeError: CMake must be installed to build the following extensions: grid",
            not_on="-- CMake is installed in /usr",
        ),
        message(
            "CMake Error ... git submodule update --init",
            "CMake Error ... does not contain a CMakeLists.txt file",
            remedy="in a git clone, run `git submodule update --init --recursive`",
            on=(
                "CMake Error at CMakeLists.txt:4 (message):\n  glm is absent; run git submodule update --init",
                "CMake Error:\n  The source directory extern/fmt does not contain a CMakeLists.txt file.",
            ),
            not_on="+ git submodule update --init --recursive",
        ),
    ),
}
