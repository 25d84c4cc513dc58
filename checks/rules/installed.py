"""Installed binaries and Python packages, as `inspect` and logs show them."""

from gpudoctor.checks.examples import log
from gpudoctor.model.rule import RemedyTemplate, Rule

CPU_ONLY_PACKAGE = Rule(
    id="cpu-only-package",
    subject="binaries",
    title="A package is built for the CPU only, and will not use the GPU",
    cause="torch, jaxlib, onnxruntime and TensorFlow each have a build with no GPU code. Installing another package "
    "can put it in place of the one with CUDA.",
    supersedes=("extension-torch-mismatch",),
    remedy=(RemedyTemplate("install its build for CUDA; `gpudoctor inspect --python PYTHON` gives the command"),),
    sources=("https://pytorch.org/get-started/locally/",),
    fires_on=(log("AssertionError: Torch not compiled with CUDA enabled"),),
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
            "install the extension's build for this torch, or rebuild it with `pip install --no-build-isolation "
            "--no-cache-dir --force-reinstall --no-deps`; `gpudoctor inspect --python PYTHON` names each one"
        ),
    ),
    sources=("https://docs.pytorch.org/docs/stable/notes/libtorch_stable_abi.html",),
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
            "build it again where `gpudoctor check --python PYTHON` passes, and read its output: `gpudoctor run -- pip "
            "install -v --no-build-isolation --no-cache-dir --force-reinstall --no-deps PACKAGE`"
        ),
        RemedyTemplate("if it is installed already, start Python outside the package's source folder"),
    ),
    sources=("https://docs.pytorch.org/docs/stable/cpp_extension.html",),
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
    fires_on=(log("ImportError: /lib64/libm.so.6: version `GLIBC_2.29' not found (required by ops.so)"),),
    silent_on=(log("ldd (GNU libc) 2.29, with GLIBC_2.29"),),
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
    fires_on=(log("ImportError: /venv/nvidia/cublas/lib/libcublas.so.12: file too short"),),
    silent_on=(log("weights.bin: file too short"),),
)
