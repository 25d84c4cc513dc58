"""Installed binaries and Python packages, as `inspect` and logs show them."""

from collections.abc import Iterator

from gpudoctor.checks import builds
from gpudoctor.checks.examples import log, machine, message
from gpudoctor.checks.values import fact_values
from gpudoctor.model.facts import Facts
from gpudoctor.model.options import Options
from gpudoctor.model.rule import RemedyTemplate, Rule, RuleMatch

_GPU_PACKAGES = ("torch", "triton", "nvidia-", "tensorflow", "tensorrt", "jaxlib", "onnxruntime", "xformers", "cupy")
_BUILD_IT_WITH_CUDA = (
    "install its build for CUDA; or build it again where nvcc is found, with FORCE_CUDA=1 if no GPU is visible there"
)


def _torch_for_the_cpu(facts: Facts, options: Options) -> Iterator[RuleMatch]:
    """`inspect` has the packages' own word for it."""
    python = facts.python
    is_checked = facts.toolkit.state != "unknown" and (python.named or python.active)
    if is_checked and facts.gpus and python.torch.endswith("+cpu"):
        remedy = builds.torch_for(fact_values(facts), python.torch)
        yield RuleMatch((f"torch is {python.torch}",), remedies=(remedy,) if remedy else ())


CPU_ONLY_PACKAGE = Rule(
    id="cpu-only-package",
    subject="binaries",
    title="A package is built for the CPU only, and will not use the GPU",
    cause="torch, jaxlib, onnxruntime and TensorFlow each have a build with no GPU code. Installing another package "
    "can put it in place of the one with CUDA.",
    function=_torch_for_the_cpu,
    supersedes=("extension-torch-mismatch",),
    remedy=(RemedyTemplate("install its build for CUDA; `gpudoctor inspect --python PYTHON` gives the command"),),
    sources=("https://pytorch.org/get-started/locally/",),
    messages=(
        message(
            "Torch not compiled with CUDA enabled",
            "PyTorch is not linked with support for cuda devices",
            "xFormers was built for ... +cpu)",
            "a CUDA-enabled jaxlib is not installed",
            "module 'torch._C' has no attribute '_cuda_setDevice'",
            "Cannot initialize CUDA without ATen_cuda library",
            "has no attribute 'GpuAllocatorConfig'",
            "Tensorflow is not built with GPU support",
            on="xFormers was built for:\n    PyTorch 2.6.0+cu124 with CUDA 1204 (you have 2.6.0+cpu)",
            not_on="Successfully installed torch-2.6.0+cpu",
        ),
        message(
            "'CUDAExecutionProvider' is not in available provider names",
            "invalid choice: 'cuda' (choose from",
            "CUDA execution provider is not enabled in this build",
            remedy=RemedyTemplate(
                "keep only the build for the GPU, as the two share a folder",
                pip="pip uninstall onnxruntime onnxruntime-gpu && pip install onnxruntime-gpu",
            ),
            on="UserWarning: Specified provider 'CUDAExecutionProvider' is not in available provider names.",
            not_on="Applied providers: ['CUDAExecutionProvider', 'CPUExecutionProvider']",
        ),
        message(
            "not compiled with GPU support",
            "not compiled with CUDA",
            "was not compiled with CUDA support",
            "not compiled with GPU offload support",
            "built without CUDA support",
            "compiled without cuBLAS",
            "compiled without CUDA",
            "not been built with CUDA",
            "recompile with CMake option -DUSE_CUDA",
            "recompile with CMake option -DUSE_GPU",
            "device 'GPU' is not supported on this system",
            "No CUDA extension has been built",
            "requires CUDA, which is not available",
            "GPU support is disabled. Compile",
            "Operator .. is not implemented for GPU",
            "Unknown backend GPU",
            "Unknown backend: 'gpu' requested",
            "Unknown backend cuda",
            "invalid value 'cuda' for '--device",
            "was not built with CUDA",
            "wasn't built with CUDA",
            "Tree Learner was not enabled in this build",
            "has no attribute 'StandardGpuResources'",
            "has no attribute 'GpuIndexFlat",
            "Device API cuda is not enabled",
            "Device API gpu is not enabled",
            "implementation for device cuda:0 not found",
            "installed CPU version Paddle",
            "you are using paddlepaddle cpu version",
            "Compile with USE_CUDA=1 to enable GPU usage",
            "Cannot use GPU in CPU-only Caffe",
            "Could not run 'torchvision:: .. with arguments from the 'CUDA' backend",
            "compiled with CPU_ONLY flag",
            "No CUDA support) ",
            remedy=_BUILD_IT_WITH_CUDA,
            on=(
                "NotImplementedError: Could not run 'torchvision::nms' with arguments from the 'CUDA' backend.",
                "MXNetError: Operator _zeros is not implemented for GPU.",
            ),
            not_on="-- Compiled with CUDA support",
        ),
        message(
            "bitsandbytes was compiled without GPU support",
            hint=True,
            remedy=RemedyTemplate("if torch sees the GPU, upgrade it", pip="pip install --upgrade bitsandbytes"),
            on="UserWarning: The installed version of bitsandbytes was compiled without GPU support.",
            not_on="CUDA SETUP: Loading binary libbitsandbytes_cuda121.so...",
        ),
        # On Windows, the torch that pip installs by default has no CUDA.
        message(
            "\\torch\\cuda\\__init__.py', line .. in _lazy_init",
            hint=True,
            if_cut_short=True,
            on=r'  File "C:\venv\Lib\site-packages\torch\cuda\__init__.py", line 310, in _lazy_init',
            not_on=r'File "C:\venv\torch\cuda\__init__.py", line 310, in _lazy_init' + "\nRuntimeError: bad fork",
        ),
    ),
    fires_on=(
        machine("torch=2.9.1+cpu"),
        log("AssertionError: Torch not compiled with CUDA enabled"),
    ),
    silent_on=(log("torch 2.9.1 was compiled with CUDA enabled"),),
)

EXTENSION_TORCH_MISMATCH = Rule(
    id="extension-torch-mismatch",
    severity="error",
    subject="binaries",
    title="A compiled extension was built for another torch",
    cause="torch's C++ interface changes with each minor release, and its CPU build lacks the libraries for CUDA.",
    remedy=(
        RemedyTemplate(
            "install the extension's build for this torch, or rebuild it with pip's --no-build-isolation; "
            "`gpudoctor inspect --python PYTHON` names each one, and gives the command"
        ),
    ),
    look_alikes=("cxx11-abi-mismatch", "cudart-missing", "cuda-library-version-mismatch"),
    sources=("https://docs.pytorch.org/docs/stable/notes/libtorch_stable_abi.html",),
    messages=(
        message(
            "operator torchvision::nms does not exist",
            "Couldn't load custom C++ ops",
            "No such operator torchvision::",
            "Detected that PyTorch and .. were compiled with different CUDA",
            "module 'torchvision' has no attribute 'extension'",
            on="Detected that PyTorch and TorchAudio were compiled with different CUDA versions.",
            not_on="RuntimeError: operator mine::nms does not exist",
        ),
        message(
            "xFormers was built for",
            hint=True,
            on="xFormers was built for:\n PyTorch 2.3.0+cu121 (you have 2.5.1)",
            not_on="xformers version: 0.0.28",
        ),
    ),
    fires_on=(log("RuntimeError: operator torchvision::nms does not exist"),),
    silent_on=(log("RuntimeError: operator mine::nms does not exist"),),
)

EXTENSION_NOT_BUILT = Rule(
    id="extension-not-built",
    severity="error",
    subject="binaries",
    title="A package's compiled CUDA extension is not there",
    cause="Many packages install without their kernels if they find no nvcc or no GPU. A source folder in the working "
    "directory also hides the installed package.",
    remedy=(
        RemedyTemplate(
            "build it again where `gpudoctor check --python PYTHON` passes, and read its output: give pip -v "
            "--no-build-isolation --no-cache-dir --force-reinstall --no-deps, and the folder or URL that it came from. "
            "Give its name only if it came from an index"
        ),
        RemedyTemplate("if it is installed already, start Python outside the package's source folder"),
    ),
    look_alikes=("extension-torch-mismatch", "cxx11-abi-mismatch"),
    sources=("https://docs.pytorch.org/docs/stable/cpp_extension.html",),
    messages=(
        message(
            "Failed to load custom C++ ops",
            "Please compile .. CUDA op",
            "Could not find the bitsandbytes CUDA binary",
            "Configured CUDA binary not found",
            "Required library version not found: libbitsandbytes",
            "CUDA Setup failed despite",
            "Shared library with base name .. not found",
            "CUDA extension not installed",
            "kernels could not be loaded",
            "apex was installed without --c",
            "requires cuda extensions",
            on=(
                "Please compile the sampler's CUDA op first",
                "FileNotFoundError: Shared library with base name 'solver' not found",
            ),
            not_on="Loading extension module fused_adam...",
        ),
    ),
    fires_on=(
        log("ImportError: cannot import name '_C' from 'splat'"),
        log("ImportError: No module named 'scan_cuda'"),
    ),
    silent_on=(log("ModuleNotFoundError: No module named 'yaml'"), log("NameError: name 'cuda' is not defined")),
)

BINARY_MISMATCH = Rule(
    id="binary-mismatch",
    severity="error",
    subject="binaries",
    title="A compiled module was built for another release of a library that it uses",
    cause="Upgrading one of a pair of packages, or building over stale objects, leaves parts that do not fit.",
    remedy=(
        RemedyTemplate(
            "install both again in one command, so that their versions agree; if you built it, delete its build "
            "folder first. `gpudoctor inspect PATH` shows which copy the loader takes"
        ),
    ),
    sources=("https://numpy.org/doc/stable/dev/depending_on_numpy.html",),
    messages=(
        message(
            "has compiled its custom ops against TensorFlow",
            "cannot import name .. from 'triton.",
            hint=True,
            on="ImportError: cannot import name 'KernelKey' from 'triton.compiler'",
            not_on="ImportError: cannot import name 'Key' from 'tritone'",
        ),
        message(
            "numpy.core.multiarray failed to import",
            "numpy.dtype size changed",
            "numpy.ndarray size changed",
            "compiled using NumPy 1.x cannot be run in",
            "module compiled against API version",
            "_ARRAY_API not found",
            remedy=RemedyTemplate(
                "build or install it again for this NumPy; or, if it was built for NumPy 1, go back to that",
                pip="pip install 'numpy<2'",
            ),
            on="ValueError: numpy.dtype size changed, may indicate binary incompatibility.",
            not_on="ValueError: cannot reshape array of size 8",
        ),
        message(
            "jaxlib is version .. but this version of jax requires",
            "jaxlib version .. is newer than and incompatible with",
            "is not compatible with the installed jaxlib version",
            "Mismatched PJRT plugin PJRT API version",
            remedy=RemedyTemplate("upgrade jax, jaxlib and the plug-in together", installs="framework=jax"),
            on=(
                "RuntimeError: jaxlib is version 0.4.1, but this version of jax requires version >= 0.4.27.",
                "RuntimeError: jaxlib version 0.5.0 is newer than and incompatible with jax version 0.4.30.",
            ),
            not_on="jaxlib: 0.4.30",
        ),
    ),
    fires_on=(log("ImportError: /venv/grid/_grid.so: undefined symbol: grid_refine"),),
    silent_on=(log("main.cpp:(.text+0x1f): undefined reference to `grid_refine'"),),
)

GLIBC_TOO_OLD = Rule(
    id="glibc-too-old",
    severity="error",
    subject="binaries",
    title="A binary needs a newer glibc[[ ({needed_glibc})]] than the system has",
    cause="A binary runs only on a glibc at least as new as the one that it was linked with.",
    remedy=(
        RemedyTemplate("build it on the system that will run it, or on an older one; or take a build for an older one"),
        RemedyTemplate("run it in a container of a newer distribution; glibc itself cannot be upgraded safely"),
    ),
    sources=("https://peps.python.org/pep-0600/",),
    messages=(
        message(
            "version 'GLIBC_{needed_glibc}' not found",
            "version GLIBC_{needed_glibc} not found",
            on=("libc.so.6: version `GLIBC_2.32' not found (required by ops.so)", "version GLIBC_2.32 not found"),
            not_on="ldd (GNU libc) 2.32, with GLIBC_2.32",
        ),
        message(
            "version 'GLIBC_ABI_DT_RELR' not found",
            remedy="it needs glibc 2.36: link it without `-z pack-relative-relocs`, or run it on a newer system",
            on="libc.so.6: version `GLIBC_ABI_DT_RELR' not found (required by ops.so)",
            not_on="Name: GLIBC_ABI_DT_RELR  Flags: none  Version: 4",
        ),
    ),
    fires_on=(log("ImportError: /lib64/libm.so.6: version `GLIBC_2.29' not found (required by ops.so)"),),
    silent_on=(log("ldd (GNU libc) 2.29, with GLIBC_2.29"),),
)

EXECUTABLE_STACK = Rule(
    id="executable-stack",
    severity="error",
    subject="binaries",
    title="A library asks for an executable stack, and the loader refuses to open it",
    cause="From glibc 2.41, dlopen no longer makes the stack executable. Most libraries ask for that by accident, "
    "through an assembly file that has no .note.GNU-stack section.",
    remedy=(
        RemedyTemplate("take a later release of the library, or link it with `-Wl,-z,noexecstack`"),
        RemedyTemplate("clear the flag with patchelf 0.18 or later: `gpudoctor inspect PATH` gives the command"),
    ),
    sources=(
        "https://lists.gnu.org/archive/html/info-gnu/2025-01/msg00014.html",
        "https://github.com/OpenNMT/CTranslate2/issues/1849",
    ),
    messages=(
        message(
            "cannot enable executable stack as shared object requires",
            on="ImportError: libops.so.4: cannot enable executable stack as shared object requires: Invalid argument",
            not_on="ld: warning: k.o: missing .note.GNU-stack section implies executable stack",
        ),
    ),
    fires_on=(log("OSError: libk.so: cannot enable executable stack as shared object requires: Invalid argument"),),
    silent_on=(log("ld: warning: k.o: requires executable stack (because the .note.GNU-stack section is executable)"),),
)

NO_WHEEL_FOR_PLATFORM = Rule(
    id="no-wheel-for-platform",
    severity="error",
    subject="binaries",
    title="There is no build of a package for this system, processor or Python",
    cause="GPU packages are published for few platforms: often only Linux on x86_64, and not for the newest Python.",
    remedy=(
        RemedyTemplate("compare the package's files with `pip debug --verbose`; use a Python that it has a wheel for"),
        RemedyTemplate("on Windows, install it inside WSL 2"),
    ),
    sources=("https://packaging.python.org/en/latest/specifications/platform-compatibility-tags/",),
    messages=(
        message(
            "\\site-packages\\ ... No module named 'triton'",
            hint=True,
            remedy=RemedyTemplate("use WSL 2, or the unofficial build for Windows", pip="pip install triton-windows"),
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
    fires_on=(log("ERROR: ops-1.0-cp39-cp39-linux_x86_64.whl is not a supported wheel on this platform."),),
    silent_on=(log("Successfully built ops-1.0-cp39-cp39-linux_x86_64.whl"),),
)

BINARY_DAMAGED = Rule(
    id="binary-damaged",
    severity="error",
    subject="binaries",
    title="A library is truncated, or is not a binary at all",
    cause="A download or a copy was cut short, the disk was full, or a link was saved as a plain file.",
    remedy=(RemedyTemplate("install or build it again, with `--force-reinstall --no-cache-dir` if pip installed it"),),
    sources=("https://man7.org/linux/man-pages/man8/ld.so.8.html",),
    messages=(
        message(
            ".so .. : file too short",
            ".so .. : invalid ELF header",
            ".so .. : cannot read file data",
            "ELF load command address/offset not",
            "ELF file's phentsize not",
            "unexpected reloc type",
            on=tuple(
                f"OSError: libk.so.1: {x}" for x in ("file too short", "invalid ELF header", "cannot read file data")
            ),
            not_on="weights.bin: file too short",
        ),
    ),
    fires_on=(log("ImportError: /venv/nvidia/cublas/lib/libcublas.so.12: file too short"),),
    silent_on=(log("weights.bin: file too short"),),
)

PIN_BROKEN = Rule(
    id="pin-broken",
    subject="binaries",
    title="A GPU package is not of the version that another asks for",
    cause="pip changes a package for the one that it is installing, and only warns of those that it breaks.",
    remedy=(RemedyTemplate("install the version that is asked for; `gpudoctor repair --python PYTHON` makes a plan"),),
    is_found_by_inspect=True,
    sources=("https://pip.pypa.io/en/stable/cli/pip_check/",),
    messages=(
        message(
            *(f"requires {name} .. but you have {name}" for name in ("nvidia-", "torch", "triton")),
            hint=True,
            on=tuple(
                f"a 1.0 requires {name}==2.1, but you have {name} 2.0" for name in ("nvidia-nccl", "torch", "triton")
            ),
            not_on="a 1.0 requires numpy<2, but you have numpy 2.1",
        ),
    ),
    fires_on=(log("xformers 0.0.28 requires torch==2.5.1, but you have torch 2.6.0 which is incompatible."),),
    silent_on=(log("a 1.0 requires numpy<2, but you have numpy 2.1"),),
)

WHEEL_FILES_LOST = Rule(
    id="wheel-files-lost",
    severity="error",
    subject="binaries",
    title="A package is listed as installed, and its files are gone or are another's",
    cause="Some wheels have the same paths, as those for CUDA 12 and 13 do. Installing one overwrites the other, and "
    "removing either takes the files of both.",
    remedy=(RemedyTemplate("remove both, and install the one that is needed again"),),
    is_found_by_inspect=True,
    sources=("https://packaging.python.org/en/latest/specifications/recording-installed-packages/",),
    messages=(
        message(
            "module 'onnxruntime' has no attribute 'InferenceSession'",
            "module 'onnxruntime' has no attribute 'SessionOptions'",
            hint=True,
            on="AttributeError: module 'onnxruntime' has no attribute 'InferenceSession'",
            not_on="AttributeError: module 'mine' has no attribute 'InferenceSession'",
        ),
    ),
    fires_on=(log("AttributeError: module 'onnxruntime' has no attribute 'InferenceSession'"),),
    silent_on=(log("AttributeError: module 'mine' has no attribute 'InferenceSession'"),),
)

FRAMEWORK_FAILED = Rule(
    id="framework-failed",
    severity="error",
    subject="binaries",
    title="A framework fails at a small job, for a reason that no rule knows",
    cause="`inspect --run` imports each framework in a process of its own, and with a GPU checks what it computes.",
    remedy=(RemedyTemplate("read its words above; any other finding about that package is the likely cause"),),
    sources=("`gpudoctor manual python`",),
    messages=(
        message(
            "gpudoctor's job gave a wrong answer",
            on="AssertionError: gpudoctor's job gave a wrong answer: 3 for 4",
            not_on="AssertionError: wrong answer",
        ),
    ),
    fires_on=(log("AssertionError: gpudoctor's job gave a wrong answer: 3 for 4"),),
    silent_on=(log("AssertionError: wrong answer"),),
)
