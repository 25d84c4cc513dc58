"""The operating system, and the environment variables that steer a CUDA build."""

import os
import re
from collections.abc import Mapping

import distro

from gpudoctor.model.facts import System
from gpudoctor.system.files import read_if_present
from gpudoctor.system.limits import lacks_room

# Reports are pasted in public, so nothing outside this list is recorded.
RECORDED_VARIABLES = (
    *("CC", "CXX", "CXXFLAGS", "CUDACXX", "CUDAHOSTCXX", "CUDAFLAGS", "CUDAARCHS", "CUDA_HOME", "CUDA_PATH"),
    *("CUDA_VISIBLE_DEVICES", "NVIDIA_VISIBLE_DEVICES", "NVIDIA_DRIVER_CAPABILITIES", "TORCH_CUDA_ARCH_LIST"),
    *("NVCC_CCBIN", "NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS", "CMAKE_BUILD_TYPE", "LD_LIBRARY_PATH"),
    *("CPATH", "CPLUS_INCLUDE_PATH", "LIBRARY_PATH", "CONDA_PREFIX", "GLIBC_TUNABLES"),
)


def recorded_environment(environ: Mapping[str, str]) -> dict[str, str]:
    """The variables that a report may hold."""
    return {name: environ[name] for name in RECORDED_VARIABLES if name in environ}


def probe_system(environ: Mapping[str, str]) -> System:
    """The distribution, the processor, and whether this is a container."""
    linux = distro.LinuxDistribution(include_lsb=False, include_uname=False)
    kernel, temporary = os.uname(), environ.get("TMPDIR") or "/tmp"
    try:
        glibc = (os.confstr("CS_GNU_LIBC_VERSION") or "").removeprefix("glibc ")
    except (OSError, ValueError):
        glibc = ""
    return System(
        name=f"{linux.name()} {linux.version()}".replace(" GNU/Linux", "").strip() or "Linux",
        ids=tuple(f"{linux.id()} {linux.like()}".split()),
        machine=kernel.machine,
        glibc=glibc,
        container=_in_container(environ),
        wsl="microsoft" in kernel.release.lower(),
        conda="CONDA_PREFIX" in environ,
        release=linux.version(),
        hostname=kernel.nodename,
        full_temporary_folder=temporary if lacks_room(temporary) else "",
    )


def _in_container(environ: Mapping[str, str]) -> bool:
    return (
        any(map(os.path.exists, ("/.dockerenv", "/run/.containerenv", "/.singularity.d")))
        or any(name in environ for name in ("container", "KUBERNETES_SERVICE_HOST"))
        or re.search("docker|kubepods|containerd|buildkit", read_if_present("/proc/1/cgroup")) is not None
    )
