"""Making installed packages look like the toolchain that builds expect."""

import os
import re
import shlex
import shutil
from collections.abc import Iterable
from pathlib import Path

from gpudoctor.checks.repairs import tool_name
from gpudoctor.model.lock import Wanted
from gpudoctor.system.store import Toolchain

_CUDA_PROGRAMS = r"nvcc|__nvcc_device_query|bin2c|crt|cudafe\+\+|fatbinary|nvlink|ptxas|cuobjdump|nvdisasm|tileiras"
# These lie among conda's other headers and libraries.
_OUTSIDE_TARGETS = r"(lib)?(cudnn|nccl).*"
_BINUTILS = ("ar", "as", "ld", "nm", "objcopy", "objdump", "ranlib", "readelf", "strip")
_PROFILE = """\
TOP = $(_HERE_)/..
CICC_PATH = $(TOP)/nvvm/bin
NVVMIR_LIBRARY_DIR = $(TOP)/nvvm/libdevice
PATH += $(CICC_PATH):$(_HERE_):
INCLUDES += "-I$(TOP)/include" $(_SPACE_)
LIBRARIES =+ $(_SPACE_) "-L$(TOP)/lib64/stubs" "-L$(TOP)/lib64"
"""
_CCCL_APART = 'SYSTEM_INCLUDES += "-isystem" "$(TOP)/include/cccl" $(_SPACE_)\n'
# conda's gcc sees only its own glibc. With the system's, it also finds the libraries that the user has installed.
_COMPILER = """\
#!/bin/sh
if [ -e /usr/include/stdio.h ]; then
  set -- --sysroot=/ -idirafter /usr/include/{triplet} -B/usr/lib/{triplet}/ -specs={specs} "$@"
fi
exec {program} "$@"
"""
_SPECS = "*link:\n+ -rpath-link /usr/lib/{triplet}:/lib/{triplet}:/usr/lib64:/usr/local/lib\n"


def lay_out(toolchain: Toolchain, wanted: Wanted) -> None:
    """Fill its `programs` and `cuda` from the packages in its folder."""
    conda = toolchain.folder / "conda"
    _link_all(toolchain.programs, (conda / "bin" / tool_name(tool) for tool in wanted.tools))
    if any(tool.startswith("cmake") for tool in wanted.tools):
        _link_all(toolchain.programs, (conda / "bin" / name for name in ("ctest", "cpack")))
    if wanted.gcc:
        _lay_out_gcc(conda, toolchain)
    if wanted.nvcc or wanted.libraries:
        _lay_out_cuda(conda, toolchain, has_nvcc=wanted.nvcc)


def _lay_out_gcc(conda: Path, toolchain: Toolchain) -> None:
    machine = os.uname().machine
    triplet, stem, specs = f"{machine}-linux-gnu", f"{machine}-conda-linux-gnu", toolchain.folder / "system.specs"
    specs.write_text(_SPECS.format(triplet=triplet))
    toolchain.programs.mkdir(exist_ok=True)
    for name, program in {"gcc": "gcc", "cc": "gcc", "g++": "g++", "c++": "g++"}.items():
        real = shlex.quote(str(conda / "bin" / f"{stem}-{program}"))
        (toolchain.programs / name).write_text(_COMPILER.format(triplet=triplet, specs=specs, program=real))
        (toolchain.programs / name).chmod(0o755)
    for name in (*_BINUTILS, "gcc-ar", "gcc-nm", "gcc-ranlib"):
        (toolchain.programs / name).symlink_to(conda / "bin" / f"{stem}-{name}")


def _lay_out_cuda(conda: Path, toolchain: Toolchain, *, has_nvcc: bool) -> None:
    cuda, wheels = toolchain.cuda, toolchain.folder / "wheels" / "nvidia"
    roots = [*conda.glob("targets/*"), *wheels.glob("*")]
    for part, folder in (("include", cuda / "include"), ("lib", cuda / "lib64")):
        folder.mkdir(parents=True)
        beside = (file for file in conda.glob(f"{part}/*") if re.fullmatch(_OUTSIDE_TARGETS, file.name))
        _link_all(folder, [*(file for root in roots for file in root.glob(f"{part}/*")), *beside])
    # A wheel has no name to link with.
    for file in sorted((cuda / "lib64").glob("lib*.so.*")):
        if not (name := file.with_name(f"{file.name.partition('.so.')[0]}.so")).exists():
            name.symlink_to(file.name)
    (cuda / "lib").symlink_to("lib64")
    if not has_nvcc:
        return
    root = next(root for root in (conda, *roots) if (root / "bin" / "nvcc").exists())
    programs = [file for file in (root / "bin").iterdir() if re.fullmatch(_CUDA_PROGRAMS, file.name)]
    _link_all(cuda / "bin", (file for file in programs if file.name != "nvcc"))
    _link_all(cuda, [root / "nvvm"])
    # nvcc finds its toolkit from where it really lies.
    shutil.copy(root / "bin" / "nvcc", cuda / "bin")
    (cuda / "bin" / "nvcc.profile").write_text(_PROFILE + _CCCL_APART * (cuda / "include" / "cccl").is_dir())
    target = "sbsa-linux" if os.uname().machine == "aarch64" else "x86_64-linux"
    _link_all(cuda / "targets" / target, [cuda / "include", cuda / "lib"])


def _link_all(folder: Path, files: Iterable[Path]) -> None:
    for file in files:
        folder.mkdir(parents=True, exist_ok=True)
        if not os.path.lexists(folder / file.name):
            (folder / file.name).symlink_to(file)
