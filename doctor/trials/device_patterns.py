"""Trying the patterns of rare miscompiles on the GPU."""

import base64
import contextlib
import re
import struct
import sys
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from gpudoctor.checks import FOLDER, tables
from gpudoctor.compile.build import Built, assemble, build_with_nvcc
from gpudoctor.model.facts import Facts, Gpu, JitCompiler, Outcome, Route
from gpudoctor.model.report import Plan
from gpudoctor.model.rule import Rule
from gpudoctor.model.text import first_errors
from gpudoctor.plan.configure import configure, for_one_gpu
from gpudoctor.probe import nvrtc_child
from gpudoctor.probe.child import script_command
from gpudoctor.probe.jit import NVJITLINK_SCRIPT
from gpudoctor.system.cache import signature
from gpudoctor.system.workspace import Workspace
from gpudoctor.toolchain.versions import release
from gpudoctor.trials.launcher import Launch, Launcher, LaunchError
from gpudoctor.trials.patterns import WORD, compared

DEVICE_SOURCE = FOLDER / "trials" / "device_miscompiles.cu"
# As the kernels have them: a, b, c and w; and one result.
_OPERANDS, _RESULT = struct.Struct("<3I4xQ"), struct.Struct("<q")


class _NotBuiltError(Exception):
    pass


def try_device_patterns(rules: Sequence[Rule], facts: Facts, workspace: Workspace) -> list[Outcome]:
    """On one GPU of each kind, through each compiler that could make its machine code."""
    emptiest = {gpu.capability: gpu for gpu in sorted(facts.gpus, key=lambda gpu: gpu.free_mib or 0)}
    return [outcome for gpu in emptiest.values() for outcome in _try_on(gpu, rules, facts, workspace)]


def _try_on(gpu: Gpu, rules: Sequence[Rule], facts: Facts, workspace: Workspace) -> Iterator[Outcome]:
    with contextlib.closing(Launcher(gpu.index, workspace)) as launcher, ThreadPoolExecutor(3) as pool:
        for (route, compiler), module in _start_builds(gpu, facts, workspace, pool).items():
            untried = [
                Outcome(r.id, "Release", "built", device=gpu.index, through=route, compiler=compiler) for r in rules
            ]
            try:
                results = _launch(module.result(), rules, launcher)
            except (_NotBuiltError, LaunchError) as error:
                yield from (replace(outcome, output=str(error)) for outcome in untried)
                continue
            for rule, outcome, seen in zip(rules, untried, results, strict=True):
                assert rule.pattern
                ran = replace(outcome, status="passed", on_gpu=True)
                yield outcome if seen is None else compared(ran, seen, rule.pattern.wanted)


def _start_builds(
    gpu: Gpu, facts: Facts, workspace: Workspace, pool: Executor
) -> dict[tuple[Route, str], Future[Path]]:
    def plan_for(target: str) -> Plan:
        return for_one_gpu(configure(facts, "Release"), facts, target)

    def to_ptx() -> Path:
        return _product(build_with_nvcc(DEVICE_SOURCE, "ptx", plan_for(f"compute_{nearest}"), facts, workspace))

    def to_machine_code() -> Path:
        return _product(assemble(ptx.result(), plan_for(f"sm_{nearest}"), facts, workspace))

    modules: dict[tuple[Route, str], Future[Path]] = {}
    known = [int(name) for name in facts.toolkit.archs if name.isdigit() and facts.can_try(uses_nvcc=True)]
    has_nvrtc = facts.nvrtc.state == "ok" and gpu.capability in facts.nvrtc.archs
    if nearest := max((number for number in known if number <= gpu.capability), default=0):
        ptx = modules["driver", ""] = pool.submit(to_ptx)
        if nearest // 10 == gpu.capability // 10:
            modules["nvcc", ""] = pool.submit(to_machine_code)
    elif has_nvrtc:
        ptx = pool.submit(_with_nvrtc, "--ptx", gpu, facts, workspace)
    if has_nvrtc:
        modules["nvrtc", ""] = pool.submit(_with_nvrtc, "--compile", gpu, facts, workspace)
    for compiler in facts.jit_compilers if nearest or has_nvrtc else ():
        if compiler.kind != "NVRTC" and gpu.capability in (compiler.archs or [gpu.capability]):
            modules["jit", compiler.path] = pool.submit(_with_jit, compiler, ptx, gpu, workspace)
    return modules


def _with_jit(compiler: JitCompiler, ptx: Future[Path], gpu: Gpu, workspace: Workspace) -> Path:
    """The patterns use no instruction that is newer than the GPU, so their PTX can be given an older version."""
    folder, text = workspace.new_folder(), ptx.result().read_text().rstrip("\0")
    newest = tables.ptx_of(compiler.version)
    text = re.sub(r"(?m)^\.version (\S+)", lambda own: f".version {min(own[1], newest, key=release)}", text)
    source, cubin, started = folder / "patterns.ptx", folder / "patterns.cubin", time.time_ns()
    key = ["jit patterns", compiler.path, gpu.capability, text]
    if entry := workspace.cache.get(key):
        cubin.write_bytes(entry.blob)
        return cubin
    source.write_text(text)
    command = [compiler.path, f"-arch=sm_{gpu.capability}", str(source), "-o", str(cubin)]
    if compiler.kind == "nvJitLink":
        arguments = (compiler.path, str(source), str(gpu.capability), str(cubin))
        command = script_command([sys.executable, "-S"], NVJITLINK_SCRIPT, *arguments)
    _product(Built(workspace.run(command), cubin))
    workspace.cache.put(key, None, [compiler.path], started, cubin.read_bytes())
    return cubin


def _product(built: Built) -> Path:
    if not built.result.ok:
        raise _NotBuiltError("\n".join(first_errors(built.result.output, 1)))
    return built.path


def _with_nvrtc(product: str, gpu: Gpu, facts: Facts, workspace: Workspace) -> Path:
    arguments = (product, facts.nvrtc.path, str(DEVICE_SOURCE), str(gpu.capability))
    command = script_command([sys.executable, "-S"], Path(nvrtc_child.__file__), *arguments)
    result = workspace.run_cached(command, [signature(facts.nvrtc.path), signature(str(DEVICE_SOURCE))])
    if not (cubin := re.search(r'(?m)^gpudoctor:\{"cubin": "(.*)"\}$', result.output)):
        raise _NotBuiltError("\n".join(first_errors(result.output, 1)))
    path = workspace.new_folder() / "nvrtc.cubin"
    path.write_bytes(base64.b64decode(cubin[1]))
    return path


def _launch(module: Path, rules: Sequence[Rule], launcher: Launcher) -> list[int | None]:
    """Each pattern's result; None for one that this compiler is too old to have."""
    launches, operands = [], b""
    for index, rule in enumerate(rules):
        assert rule.pattern
        a, b, c, w, n = (rule.pattern.operands.get(name, 0) for name in "abcwn")
        launches.append(Launch(rule.id.replace("-", "_"), len(operands), index * _RESULT.size, n))
        operands += _OPERANDS.pack(a % WORD, b % WORD, c % WORD, w)
    results, absent = launcher.run(module, launches, operands, len(rules) * _RESULT.size, threads=1)
    return [None if each.kernel in absent else _RESULT.unpack_from(results, each.result_offset)[0] for each in launches]
