"""The compilers that Python's frameworks would run, found as each finds its own. None of them is imported."""

import glob
import os
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from gpudoctor.checks import tables
from gpudoctor.model.facts import Facts, JitCompiler
from gpudoctor.probe.child import script_command
from gpudoctor.probe.find_nvcc import parse_nvcc_version
from gpudoctor.system.cache import signature
from gpudoctor.system.workspace import Workspace
from gpudoctor.toolchain.archs import parse_capability
from gpudoctor.toolchain.versions import major

NVJITLINK_SCRIPT = Path(__file__).with_name("nvjitlink_child.py")
_FIRST_BLACKWELL = 100


def probe_jit_compilers(
    facts: Facts, folders: Sequence[str], assumed: Mapping[str, str], workspace: Workspace
) -> tuple[JitCompiler, ...]:
    """Each once, with all that use it."""
    gpus = [parse_capability(gpu) for gpu in assumed["gpu"].split(",")] if "gpu" in assumed else []
    gpus = gpus or [gpu.capability for gpu in facts.gpus]
    users: dict[str, list[str]] = {}
    for user, path in _Search(folders, workspace).all(facts, gpus):
        if path and user not in users.setdefault(path := os.path.realpath(path), []):
            users[path].append(user)
    found = (_described(path, tuple(names), facts, workspace) for path, names in users.items())
    return tuple(compiler for compiler in found if compiler.version)


class _Search:
    def __init__(self, folders: Sequence[str], workspace: Workspace) -> None:
        self._folders, self._environ, self._workspace = folders, workspace.environ, workspace

    def all(self, facts: Facts, gpus: Sequence[int]) -> Iterator[tuple[str, str]]:
        """Pairs of a framework and a path, which is empty if it would find none."""
        for is_blackwell in {gpu >= _FIRST_BLACKWELL for gpu in gpus} or {False} if self._has("triton/") else ():
            if facts.python.torch_cuda and self._has("torch/_inductor/"):
                yield "torch.compile", self._of_triton(is_blackwell, self._has("torch/bin/ptxas"))
            yield "Triton", self._of_triton(is_blackwell, "")
        if facts.python.cupy and facts.nvrtc.state == "ok":
            yield "CuPy", facts.nvrtc.path
        if plugin := re.search("cuda([0-9]+)", os.path.basename(self._has("jax_cuda*_plugin"))):
            yield "JAX", self._of_jax(int(plugin[1]))
        if self._has("numba_cuda/"):
            bindings = re.search("-([0-9]+)", os.path.basename(self._has("cuda_bindings-*")))
            yield "numba-cuda", self._library(f"libnvJitLink.so.{bindings[1]}") if bindings else ""

    def _has(self, pattern: str) -> str:
        paths = (path for folder in self._folders for path in sorted(glob.glob(f"{glob.escape(folder)}/{pattern}")))
        return next(paths, "")

    def _of_triton(self, is_blackwell: bool, torchs: str) -> str:
        """torch names its own in Triton's variable, if that is not set."""
        if is_blackwell and (own := self._has("triton/backends/nvidia/bin/ptxas-blackwell")):
            return self._program(self._environ.get("TRITON_PTXAS_BLACKWELL_PATH"), own)
        own = self._has("triton/backends/nvidia/bin/ptxas") or self._has("triton/third_party/cuda/bin/ptxas")
        return self._program(self._environ.get("TRITON_PTXAS_PATH", torchs), own)

    def _of_jax(self, cuda: int) -> str:
        named = re.search(r"--xla_gpu_cuda_data_dir=(\S+)", self._environ.get("XLA_FLAGS", ""))
        wheel = self._has(f"nvidia/{'cuda_nvcc' if cuda < 13 else f'cu{cuda}'}/bin/ptxas")
        roots = (named and named[1], self._environ.get("CUDA_ROOT"))
        return self._program(
            *(f"{root}/bin/ptxas" for root in roots if root), wheel, "ptxas", "/usr/local/cuda/bin/ptxas"
        )

    def _program(self, *candidates: str | None) -> str:
        return next(filter(None, map(self._workspace.which, filter(None, candidates))), "")

    def _library(self, name: str) -> str:
        """In the order of NVIDIA's finder: one that is loaded, the wheels, conda, the loader's path and the toolkit."""
        environ = self._environ
        loaded = [path for path in re.split("[: ]", environ.get("LD_PRELOAD", "")) if path.endswith(f"/{name}")]
        roots = [environ.get(variable) for variable in ("CUDA_HOME", "CUDA_PATH")]
        folders = [f"{environ['CONDA_PREFIX']}/lib"] if environ.get("CONDA_PREFIX") else []
        folders += [*environ.get("LD_LIBRARY_PATH", "").split(":"), *(f"{root}/lib64" for root in roots if root)]
        paths = [
            *loaded,
            self._has(f"nvidia/*/lib/{name}"),
            *(f"{f}/{name}" for f in (*folders, "/usr/local/cuda/lib64")),
        ]
        return next(filter(os.path.isfile, paths), "")


def _described(path: str, users: tuple[str, ...], facts: Facts, workspace: Workspace) -> JitCompiler:
    if "CuPy" in users:
        return JitCompiler("NVRTC", facts.nvrtc.path, facts.nvrtc.version, users, facts.nvrtc.archs)
    if "numba-cuda" in users:
        command = script_command([sys.executable, "-S"], NVJITLINK_SCRIPT, path)
        version = "".join(
            re.findall(r"^[0-9]+\.[0-9]+$", workspace.run_cached(command, signature(path)).output.strip())
        )
        tabled = tables.archs_of(version) if major(version) and not tables.is_beyond(version) else ()
        return JitCompiler("nvJitLink", path, version, users, tuple(int(name) for name in tabled if name.isdigit()))
    said, usage = (workspace.run_cached([path, flag], signature(path)).output for flag in ("--version", "--help"))
    archs = sorted({int(number) for number in re.findall(r"'sm_([0-9]{2,3})'", usage)})
    return JitCompiler("ptxas", path, parse_nvcc_version(said), users, tuple(archs))
