"""Installing real compilers, outside the checkout, for the tests marked `toolchains`."""

import fcntl
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(os.environ.get("GPUDOCTOR_TOOLCHAINS", Path.home() / ".cache" / "gpudoctor-toolchains"))
WHEELS = {
    "13.0": ["cuda-toolkit[nvcc,nvvm,crt,cudart,cccl]==13.0.*"],
    "13.5": ["nvidia-cuda-nvcc==13.5.37", "nvidia-cuda-cccl"],
    # nvcc's wheel does not pin its siblings.
    "mixed": ["nvidia-cuda-nvcc==13.0.88", "nvidia-cuda-cccl"],
}
DEBIAN_WITH_GLIBC = {"2.41": "trixie", "2.43": "forky"}


def _once(name, install):
    folder = ROOT / name
    ROOT.mkdir(parents=True, exist_ok=True)
    with open(ROOT / f"{name}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / ".complete").exists():
            shutil.rmtree(folder, ignore_errors=True)
            install(folder)
            (folder / ".complete").touch()
    return folder


def _conda(name, *packages):
    command = ["micromamba", "create", "-q", "-y", "-c", "conda-forge", *packages, "-p"]
    return _once(name, lambda folder: subprocess.run([*command, folder], check=True))


def host(name):
    family, version = name.split("-")
    if family == "clang":
        return _conda(name, f"clangxx={version}") / "bin" / "clang++"
    return _conda(name, f"gxx_impl_linux-64={version}", "sysroot_linux-64=2.28") / "bin/x86_64-conda-linux-gnu-g++"


def nvcc(version):
    if version not in WHEELS:
        return _conda(f"nvcc-{version}", f"cuda-nvcc-impl={version}", f"cuda-version={version}") / "bin" / "nvcc"
    command = [sys.executable, "-m", "pip", "install", "-q", *WHEELS[version], "--target"]
    return (
        _once(f"nvcc-{version}", lambda folder: subprocess.run([*command, folder], check=True)) / "nvidia/cu13/bin/nvcc"
    )


def cuobjdump(version):
    return _conda(f"cuobjdump-{version}", f"cuda-cuobjdump={version}") / "bin" / "cuobjdump"


def debian_mirror():
    """The archive that this machine's apt uses."""
    command = ["apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI)"]
    uris = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    return next(uri for uri in uris if re.search(r"/debian/?$", uri))


def _private_apt(state, release):
    """An apt-get for this release of Debian, which leaves the machine's own lists alone."""
    (state / "lists" / "partial").mkdir(parents=True)
    (state / "sources.list").write_text(f"deb {debian_mirror()} {release} main\n")
    settings = [f"Etc::SourceList={state}/sources.list", "Etc::SourceParts=-", f"State::Lists={state}/lists"]
    return ["apt-get", "-qq", *(f"-oDir::{setting}" for setting in [*settings, f"Cache={state}"])]


def sysroot(glibc):
    """A later Debian's C library, unpacked through a private apt state."""

    def install(folder):
        state = folder / "apt"
        apt = _private_apt(state, DEBIAN_WITH_GLIBC[glibc])
        subprocess.run([*apt, "update"], check=True)
        subprocess.run([*apt, "download", "libc6", "libc6-dev", "linux-libc-dev"], cwd=state, check=True)
        for package in state.glob("*.deb"):
            subprocess.run(["dpkg", "-x", package, folder], check=True)
        for name in ("lib", "lib64"):
            (folder / name).symlink_to(f"usr/{name}")

    return _once(f"glibc-{glibc}", install)


def debian_root():
    command = ["debootstrap", "--variant=minbase", "bookworm"]
    return _once("bookworm", lambda folder: subprocess.run([*command, folder, debian_mirror()], check=True))


def kubernetes():
    return _conda("kubernetes", "kubernetes-server", "kubernetes-client", "etcd")


def cmake(version):
    """From its makers' wheel."""
    command = [sys.executable, "-m", "pip", "install", "-q", f"cmake=={version}.*", "--target"]
    return (
        _once(f"cmake-{version}", lambda folder: subprocess.run([*command, folder], check=True))
        / "cmake/data/bin/cmake"
    )


def actionlint():
    return _conda("actionlint", "actionlint", "shellcheck")


def python(version):
    return _conda(f"python-{version}", f"python={version}", "pip") / "bin" / "python"


def arm64_root():
    """Debian 12's g++ and Python for arm64, unpacked with no program of theirs run."""

    def install(folder):
        state = folder / "apt"
        apt = _private_apt(state, "bookworm")
        (state / "status").touch()
        (state / "archives" / "partial").mkdir(parents=True)
        apt += ["-oAPT::Architecture=arm64", "-oAPT::Architectures=arm64", f"-oDir::State::Status={state}/status"]
        subprocess.run([*apt, "update"], check=True)
        packages = ["g++", "python3", "dash", "coreutils", "base-files"]
        subprocess.run([*apt, "install", "-y", "--download-only", "--no-install-recommends", *packages], check=True)
        for package in state.glob("archives/*.deb"):
            subprocess.run(["dpkg", "-x", package, folder], check=True)
        shutil.rmtree(state)

    return _once("bookworm-arm64", install)
