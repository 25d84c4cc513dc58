"""Messages that several faults print: those faults, the likeliest first, and the command that tells each."""

import re
from collections.abc import Iterable

from gpudoctor.checks import tables
from gpudoctor.checks.logs import INSPECT_PYTHON
from gpudoctor.model.log import Cause, Symptom

_CHECK = "gpudoctor check"
_REPORTS_IT = "reports this rule"

_NO_DRIVER = Cause("driver-missing", "No driver is installed, or it is not loaded", "nvidia-smi", "fails", "check")
_OLD_DRIVER = Cause(
    "driver-too-old",
    "The driver is older than the CUDA that the program was built with",
    "nvidia-smi",
    "shows a lower CUDA Version than the program's",
    unless={"driver_cuda": f">={tables.newest_cuda()}"},
)
_BARE_CONTAINER = Cause(
    "container-no-gpu",
    "The program runs in a container that was started without --gpus",
    "nvidia-smi -L",
    "lists GPUs on the host, and fails in the container",
    unless={"platform": "native"},
)
_STUB = Cause(
    "driver-stub",
    "The toolkit's stub is loaded in place of the driver",
    "printenv LD_LIBRARY_PATH",
    "has a stubs folder",
    "check",
)
_HIDDEN = Cause(
    "gpu-hidden", "The GPUs are hidden from the program", "printenv CUDA_VISIBLE_DEVICES",
    "prints an empty line, -1, or an index that nvidia-smi does not list", "check",
)  # fmt: skip
_BROKEN_DRIVER = Cause(
    "driver-broken",
    "The driver is in a bad state, as after a suspend or an upgrade",
    _CHECK,
    "cannot start CUDA either",
    "check",
)
_CPU_BUILD = Cause(
    "cpu-only-package", "The Python package is a build for the CPU only", INSPECT_PYTHON, _REPORTS_IT, "inspect"
)
_NO_TOOLKIT = Cause("nvcc-missing", "No toolkit is installed, or only its runtime is", _CHECK, "finds no nvcc", "check")
_KERNEL_BUG = Cause(
    "", "A kernel of the program's has a bug", "compute-sanitizer PROGRAM", "names the kernel and the access"
)
_FULL_GPU = Cause("gpu-busy", "Other processes hold the GPU's memory", "nvidia-smi", "lists them")
_MIXED_LIBRARIES = Cause(
    "cuda-library-version-mismatch", "CUDA libraries of different releases are loaded together", INSPECT_PYTHON,
    "names the copy that does not fit",
)  # fmt: skip
_MISSING_LIBRARY = Cause(
    "cuda-library-missing", "A CUDA library that it loads is not found", INSPECT_PYTHON, "names the file"
)
_OTHER_TORCH = Cause(
    "extension-torch-mismatch", "The extension was built for another torch", INSPECT_PYTHON, _REPORTS_IT, "inspect"
)
_OTHER_LIBTORCH = Cause(
    "", "Another copy of libtorch is loaded in place of the package's", "printenv LD_LIBRARY_PATH", "leads to one"
)
_NO_CODE = Cause(
    "no-kernel-image", "The program or extension has no code for this GPU", "gpudoctor inspect PROGRAM", _REPORTS_IT
)
_OTHER_ABI = Cause(
    "cxx11-abi-mismatch", "It was built for the other ABI of C++ strings", INSPECT_PYTHON, _REPORTS_IT, "inspect"
)
_NOT_BUILT = Cause(
    "extension-not-built",
    "The package was installed without its kernels",
    "pip show --files PACKAGE",
    "lists no .so file",
)

SYMPTOMS = (
    Symptom(
        "driver-too-old",
        r"insufficient|\b35\b",
        "The CUDA runtime finds no driver that it can use",
        (_OLD_DRIVER, _NO_DRIVER, _BARE_CONTAINER, _STUB),
        unless={"driver_age": "behind"},
    ),
    Symptom(
        "driver-missing",
        r"libcuda\.so\.1|libnvidia-ml\.so\.1: cannot open shared|Found no NVIDIA driver",
        "The program does not find the driver's library",
        (_NO_DRIVER, _BARE_CONTAINER),
    ),
    Symptom(
        "gpu-missing",
        r"no CUDA-capable|NO_?DEVICE|No CUDA GPUs|\b(38|100)\b",
        "CUDA gives the program no GPU",
        (
            _HIDDEN,
            _BARE_CONTAINER,
            Cause(
                "gpu-missing",
                "The driver has no GPU, or its module is not loaded",
                "nvidia-smi -L",
                "lists none",
                "check",
            ),
        ),
    ),
    Symptom(
        "driver-broken",
        r"^(?!.*(?:cuInit|initiali[sz]|CUDA unknown error)).*(?:unknown|\b(?:30|999)\b)",
        "CUDA gives an error with no name",
        (_BROKEN_DRIVER, _KERNEL_BUG),
    ),
    Symptom(
        "kernel-image-invalid",
        r"kernel image is invalid",
        "The driver refuses the program's GPU code",
        (
            _OLD_DRIVER._replace(rule="kernel-image-invalid", summary="The driver is too old for that code's form"),
            _NO_CODE,
        ),
    ),
    Symptom(
        "no-kernel-image",
        r"invalid ?(device function|device symbol|symbol)|InvalidDeviceFunction|\b98\b",
        "CUDA does not know a kernel or a symbol of the program's",
        (
            _NO_CODE,
            _MIXED_LIBRARIES._replace(summary="The program and its extension use different CUDA runtimes"),
            Cause("", "The program passes a wrong address or name", "gpudoctor inspect PROGRAM", "finds nothing"),
        ),
    ),
    Symptom(
        "no-kernel-image",
        r"no kernel image is available|NoKernelImage|NO_BINARY_FOR_GPU|\b(48|209)\b",
        "Some part of the program has no code for the GPU",
        (
            _NO_CODE._replace(summary="What you built, or a prebuilt extension, has no code for this GPU"),
            Cause(
                "torch-gpu-unsupported",
                "If the program uses torch, its wheel has none",
                INSPECT_PYTHON,
                "names torch",
                "inspect",
            ),
        ),
    ),
    Symptom(
        "binary-mismatch",
        r"undefined symbol|Symbol not found",
        "A module needs a symbol that nothing defines",
        (
            Cause(
                "binary-mismatch",
                "It was built for another release of a library",
                "gpudoctor inspect FILE",
                "names that library",
            ),
            _NOT_BUILT._replace(
                summary="Its build left out a source, such as the CUDA ones",
                command="c++filt SYMBOL",
                shows="prints a name of the module's own",
            ),
        ),
    ),
    Symptom(
        "extension-torch-mismatch",
        r"DLL load failed(?!.*procedure)|Could not find module",
        "An extension does not load, and the log does not say what it lacks",
        (
            _OTHER_TORCH._replace(command="dumpbin /dependents FILE", shows="lists only DLLs that are there"),
            _MISSING_LIBRARY._replace(command="dumpbin /dependents FILE", shows="lists a DLL of CUDA's that is not"),
        ),
    ),
    Symptom(
        "extension-not-built",
        r"NameError|Failed to load custom|could not be loaded|extension not installed|CUDA Setup failed",
        "A package could not import its CUDA extension, and has hidden the reason",
        (_NOT_BUILT, _OTHER_TORCH, _MISSING_LIBRARY._replace(settled_by="inspect")),
    ),
    Symptom(
        "nvcc-missing",
        r"CUDA_HOME environment variable is not set",
        "torch finds no toolkit to build with",
        (
            Cause("nvcc-missing", "There is no toolkit, or CUDA_HOME does not name it", _CHECK, "says which"),
            _CPU_BUILD._replace(summary="torch is a build for the CPU, which ignores CUDA_HOME"),
        ),
    ),
    Symptom(
        "cuda-headers-unsearched",
        r"cuda(_runtime(_api)?)?\.h",
        "A compiler does not find CUDA's headers",
        (
            Cause("cuda-headers-unsearched", "The compiler is not told where the toolkit is", _CHECK, "passes"),
            _NO_TOOLKIT,
            Cause("toolkit-incomplete", "The toolkit lacks its headers", _CHECK, _REPORTS_IT, "check"),
        ),
    ),
    Symptom(
        "cuda-library-missing",
        r"Failed to create CUDAExecutionProvider|wasn't able to be loaded",
        "onnxruntime cannot start its CUDA provider",
        (_MISSING_LIBRARY, _MIXED_LIBRARIES, _NO_DRIVER),
    ),
    Symptom(
        "cuda-library-version-mismatch",
        r"DNN library initialization failed",
        "cuDNN does not start",
        (_MIXED_LIBRARIES, _FULL_GPU, _MISSING_LIBRARY),
    ),
    Symptom(
        "arch-undetectable",
        r"Failed to detect a default",
        "CMake's first call of nvcc has failed",
        (
            Cause("host-compiler-unsupported", "nvcc does not work with the host compiler", _CHECK, "fails", "check"),
            Cause("toolkit-mixed", "nvcc is mixed with parts of another toolkit", _CHECK, _REPORTS_IT, "check"),
            Cause("arch-undetectable", "CMake is given no nvcc or architecture that works", _CHECK, "passes"),
        ),
    ),
    Symptom(
        "arch-too-old-for-half",
        r"more than one conversion",
        "Half-precision values have no operators here",
        (
            Cause(
                "arch-too-old-for-half",
                "The file is built for an architecture below sm_53",
                "gpudoctor check PATH",
                _REPORTS_IT,
            ),
            Cause(
                "",
                "The build turns them off, as torch's does",
                "grep __CUDA_NO_HALF_OPERATORS__ LOG",
                "finds it in nvcc's call",
            ),
        ),
    ),
    Symptom(
        "noexec-directory",
        r"failed to map segment",
        "The loader cannot map a library",
        (
            Cause("noexec-directory", "Its folder forbids running code", "findmnt --target FILE", "shows noexec"),
            Cause("", "The process is out of memory or of address space", "prlimit --as", "shows a limit"),
        ),
    ),
    Symptom(
        "extension-torch-mismatch",
        r"lib(c10|torch|torch_cpu|torch_python)\.so: cannot open",
        "An extension does not find torch's libraries",
        (
            Cause("", "It was imported before torch, which loads them", "python -c 'import torch, MODULE'", "works"),
            _OTHER_TORCH,
        ),
    ),
    Symptom(
        "extension-torch-mismatch",
        r"undefined symbol",
        "An extension needs a symbol that the loaded torch lacks",
        (_OTHER_TORCH, _OTHER_ABI, _OTHER_LIBTORCH),
    ),
    Symptom(
        "cxx11-abi-mismatch",
        r"undefined symbol",
        "An extension needs a symbol that the loaded torch lacks",
        (_OTHER_ABI, _OTHER_TORCH, _OTHER_LIBTORCH),
    ),
    Symptom(
        "cuda-library-unlinked",
        r"undefined reference to .(?!__cudaRegister)",
        "The link finds no definition of one of CUDA's functions",
        (
            Cause(
                "cuda-library-unlinked", "The link does not name the library", "make VERBOSE=1", "shows no -l for it"
            ),
            _MIXED_LIBRARIES._replace(
                summary="It takes an older copy than the headers'", command=_CHECK, shows="finds several toolkits"
            ),
            Cause(
                "toolkit-lib-unsearched",
                "A shared library needs it, and its folder is not in LD_LIBRARY_PATH",
                "ldd LIBRARY",
                "says `not found`",
            ),
        ),
    ),
    Symptom(
        "no-wheel-for-platform",
        r"satisfies the requirement|No matching distribution|there is no version of",
        "The installer finds no such release",
        (
            Cause(
                "",
                "It is only in its makers' own index, which the installer was not given or cannot reach",
                "pip index versions PACKAGE",
                "lists other releases, or none with the +cu that was asked for",
            ),
            Cause(
                "no-wheel-for-platform",
                "It is not built for this system, processor or Python",
                "pip debug --verbose",
                "lists no tag that its files have",
            ),
        ),
    ),
    Symptom(
        "disk-full",
        r"^(?!.*(?:/tmp|quota)).*No space left",
        "A file system is full",
        (
            Cause("disk-full", "The temporary folder, or the build's own, is full", "df -h /tmp .", "shows 100%"),
            Cause("", "Shared memory is, of which a container gets 64 MB", "df -h /dev/shm", "shows a small one"),
        ),
    ),
    # No rule is filed for these, since the toolchain is seldom at fault.
    Symptom(
        "",
        r"illegal (memory|instruction|address)|misaligned address|device-side assert|launch failure",
        "",
        (_KERNEL_BUG, Cause("", "The toolchain or the GPU gets correct kernels wrong", "gpudoctor test", "fails")),
    ),
    Symptom(
        "",
        r"(cuda|gpu)\b.{0,40}out of memory|OutOfMemory",
        "",
        (
            Cause("", "The program needs more memory than the GPU has", "nvidia-smi", "lists no other process"),
            _FULL_GPU,
        ),
    ),
    Symptom(
        "",
        r"is_available\(\) is False|not able to use GPU|no gpu (is |was )?(found|detected|available)"
        r"|CUDA (is )?(not |un)available",
        "",
        (_CPU_BUILD, _NO_DRIVER, _OLD_DRIVER, _BARE_CONTAINER, _HIDDEN),
    ),
    Symptom(
        "",
        r"cuSolver internal error|CU(BLAS|DNN|SOLVER|SPARSE)_STATUS_(NOT_INITIALIZED|INTERNAL_ERROR|ALLOC_FAILED)",
        "",
        (
            _FULL_GPU._replace(summary="The GPU has no memory left for the library", shows="shows it full"),
            _MIXED_LIBRARIES,
            _OLD_DRIVER,
        ),
    ),
)


def symptom_in(rule: str, lines: Iterable[str]) -> Symptom | None:
    """The one that these lines of a log are. `rule` is that of their finding, or nothing."""
    text = " ".join(lines)
    return next((each for each in SYMPTOMS if each.rule == rule and re.search(each.pattern, text, re.IGNORECASE)), None)
