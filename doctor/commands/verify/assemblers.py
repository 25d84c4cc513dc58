"""Each ptxas that is at hand, and assembling one kernel with it."""

import glob
import os
import re
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from gpudoctor.checks import tables
from gpudoctor.commands.verify.result import NotJudgedError
from gpudoctor.model.facts import Facts
from gpudoctor.model.text import first_errors
from gpudoctor.probe.find_nvcc import installed_nvccs, parse_nvcc_version
from gpudoctor.system.cache import signature
from gpudoctor.system.store import data_folder
from gpudoctor.system.workspace import Workspace
from gpudoctor.toolchain.versions import major, numbers, release

_REGISTERS_OF_A_BLOCK, _MOST_REGISTERS = 65536, 255


class Ptxas(NamedTuple):
    """One assembler."""

    path: str
    version: str


def find_tool(name: str, facts: Facts, workspace: Workspace) -> list[str]:
    """Each copy in a toolkit, in a wheel, or on PATH."""
    roots = [facts.toolkit.root, *(os.path.dirname(os.path.dirname(each.value)) for each in installed_nvccs(workspace))]
    patterns = [f"{glob.escape(root)}/bin/{name}" for root in roots if root]
    for site in map(glob.escape, (*facts.python.site_packages, *filter(None, sys.path))):
        patterns += [
            f"{site}/nvidia/*/bin/{name}",
            f"{site}/triton/backends/nvidia/bin/{name}",
            f"{site}/torch/bin/{name}",
        ]
    patterns.append(f"{glob.escape(str(data_folder(workspace.environ)))}/toolchains/*/replacements/nvidia/*/bin/{name}")
    paths = [*(path for pattern in patterns for path in glob.glob(pattern)), workspace.which(name)]
    return list(dict.fromkeys(map(os.path.realpath, filter(None, paths))))


def find_assemblers(facts: Facts, workspace: Workspace) -> list[Ptxas]:
    """One of each version whose code this driver runs, the newest first."""
    paths = [
        *(each.path for each in facts.jit_compilers if each.kind == "ptxas"),
        *find_tool("ptxas", facts, workspace),
    ]
    found = {
        parse_nvcc_version(workspace.run_cached([path, "--version"], signature(path)).output): path for path in paths
    }
    runnable = (version for version in found if 0 < major(version) <= (major(facts.driver.cuda) or 99))
    return [Ptxas(found[version], version) for version in sorted(runnable, key=numbers, reverse=True)]


def likeliest_first(assemblers: Sequence[Ptxas], ptx: str, image: bytes) -> list[Ptxas]:
    """Those that can read this PTX, first the one whose version the image states."""
    stated = re.search(rb"release [0-9.]+, V([0-9.]+)", image)
    needed = tables.cuda_of_ptx("".join(re.findall(r"\.version\s+([0-9.]+)", ptx)[:1]))
    maker = stated[1].decode() if stated else needed
    able = [each for each in assemblers if release(each.version) >= release(needed)]
    return sorted(able, key=lambda each: (each.version != maker, release(each.version) != release(maker)))


class Assembling:
    """For one launch."""

    def __init__(self, entry: str, target: str, threads: int, workspace: Workspace) -> None:
        registers = min(_MOST_REGISTERS, _REGISTERS_OF_A_BLOCK // (-(-threads // 128) * 128) // 8 * 8)
        self.options = [f"-arch={target}", f"--entry={entry}", f"-maxrregcount={registers}"]
        self._workspace, self._folder = workspace, workspace.new_folder()
        self.seconds = 0.0

    def cubin(self, ptx: str, ptxas: Ptxas, flags: Sequence[str]) -> Path:
        """May raise NotJudgedError."""
        source, started = self._folder / "kernel.ptx", time.monotonic()
        cubin = self._folder / f"{len(os.listdir(self._folder))}.cubin"
        source.write_text(ptx)
        result = self._workspace.run([ptxas.path, *self.options, *flags, str(source), "-o", str(cubin)])
        source.unlink()
        self.seconds += time.monotonic() - started
        if not result.ok:
            said = re.sub(r"\S*kernel\.ptx,? ?", "", "".join(first_errors(result.output, 1))) or f"it {result.ending}"
            raise NotJudgedError(f"ptxas {ptxas.version} does not assemble it with {flags[0]}: {said}")
        return cubin
