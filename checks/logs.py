"""What a log says besides its faults, and what to do about an error that no rule knows."""

import re

STATED_VERSIONS = (
    "The CUDA compiler identification is NVIDIA {nvcc}",
    "Cuda compilation tools, release .. , V{nvcc}",
    "Found CUDAToolkit: ... version '{toolkit}'",
    "Found CUDA: ... version '{toolkit}'",
    "The CXX compiler identification is GNU {gcc}",
    "The CXX compiler identification is Clang {clang}",
    "Driver Version: {driver} CUDA Version: {driver_cuda}",
)
# Weaker signs, such as paths, with the fact that each gives. They count only where all for one fact agree.
SIGNS = {
    "toolkit": r"(?i)[/\\]cuda(?:-|[/\\]v)([0-9]{1,2}\.[0-9])\b",
    "torch_tag": r"(?i)\b(?:py)?torch(?: version)?[-=: ]{1,3}[0-9.]+\+cu([0-9]{3})\b",
    # An environment with an interpreter of its own: not the system's, a user's, or the one that pip builds in.
    "environment": r"(?<![\w./~-])(/(?!usr/|tmp/)(?:(?!\.local/|pip-build-env)[\w.+-]+/){1,12})"
    r"lib(?:64)?/python3[.0-9t]*/site-packages/",
}
# Each system by its `os` values: first as it names itself, with its release, and then by its paths alone.
SYSTEMS = (
    (r"\bUbuntu[ :]([0-9]{2}\.[0-9]{2})\b", ("ubuntu", "debian")),
    (r"ubuntu[0-9.]*~([0-9]{2}\.[0-9]{2})\b", ("ubuntu", "debian")),
    (r"\bDebian GNU/Linux ([0-9]+)", ("debian",)),
    (
        r"\b(?:Rocky Linux|AlmaLinux|CentOS(?: Linux| Stream)?|Red Hat Enterprise Linux)(?: release)? ([0-9]+)",
        ("rhel",),
    ),
    (r"\bFedora(?: Linux| release)? ([0-9]{2})\b", ("fedora",)),
    (r"\b(?:Arch Linux|Manjaro|EndeavourOS)\b()", ("arch",)),
    (r"/opt/rh/gcc-toolset()", ("rhel",)),
    (r"-redhat-linux/()", ("fedora",)),
    (r"(?:/lib|/include|/gcc)/(?:x86_64|aarch64)-linux-gnu/|/dist-packages/()", ("debian",)),
)
IN_CONDA = r"/(?:(?:ana|mini)?conda3?|(?:mini|mamba)forge3?|micromamba)/|-conda-linux-gnu"
INSPECT_PYTHON = "gpudoctor inspect --python PYTHON"
# For an error that no rule knows: what it looks like, the command to run next, and what that tells.
NEXT_STEPS = (
    (
        r"ImportError|ModuleNotFound|OSError|(?i:\.dll\b|shared (?:object|librar)|undefined symbol)",
        INSPECT_PYTHON,
        "tells whether what is installed will load; for a program, `gpudoctor inspect PATH` does",
    ),
    (
        r"CMake Error|meson\.build|nvcc|ptxas|undefined reference|\bld: |\.(?:cuh?|cc|cxx|[ch](?:pp)?)[:(][0-9]",
        "gpudoctor check PATH",
        "tries the project's own compiler calls, and tells a fault of the toolchain from one of the source",
    ),
    ("", "gpudoctor check", "tells whether the toolchain, the driver and the GPU work"),
)
OF_THE_GPU = re.compile(
    r"(?i)cu(da|dnn|blas|py)|gpu|\bnv|nccl|torch|xformers|triton|xla|kernel|device|driver|\.(so|dll|o|cu|h)\b|ninja|cmake"
    r"|compil|build|import|module|winerror|nonetype|fatal|attention|operator|backend|library|bitsandbytes|bit_"
)
