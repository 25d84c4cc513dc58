"""Trying the patterns of rare miscompiles, as Release would build them.

Only a wrong answer fails. A pattern that cannot be built or run proves nothing, and its outcome is "built".
"""

import base64
import contextlib
import re
import struct
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from gpudoctor.checks import FOLDER
from gpudoctor.compile.build import Built, Product, build_with_host, build_with_nvcc
from gpudoctor.model.facts import Facts, Gpu, Outcome, Route
from gpudoctor.model.rule import Rule
from gpudoctor.model.text import first_errors
from gpudoctor.plan.configure import configure, for_one_gpu, host_side_of_nvcc
from gpudoctor.probe import nvrtc_child
from gpudoctor.probe.child import script_command
from gpudoctor.system.cache import signature
from gpudoctor.system.workspace import Workspace
from gpudoctor.trials.launcher import Launch, Launcher, LaunchError

HOST_SOURCE, DEVICE_SOURCE = FOLDER / "trials" / "host_miscompiles.cpp", FOLDER / "trials" / "device_miscompiles.cu"
# As the kernels have them: a, b, c and w; and one result.
_OPERANDS, _RESULT = struct.Struct("<3I4xQ"), struct.Struct("<q")
_WORD = 2**32


class _NotBuiltError(Exception):
    pass


def try_host_patterns(rules: Sequence[Rule], facts: Facts, workspace: Workspace) -> list[Outcome]:
    """Under a .cpp file's flags, and under those that nvcc passes on. A wrong answer under either counts."""
    if facts.host.family != "gcc" or not facts.can_try(uses_nvcc=False):
        return []
    plan = configure(facts, "Release")
    outcomes: dict[str, Outcome] = {}
    for flags in dict.fromkeys([plan.cxx_flags, host_side_of_nvcc(plan, facts)]):
        built = build_with_host(HOST_SOURCE, "program", flags, plan, facts, workspace)
        for rule in rules:
            if rule.id not in outcomes or not outcomes[rule.id].failed:
                outcomes[rule.id] = _run_on_host(rule, built, workspace)
    return list(outcomes.values())


def _run_on_host(rule: Rule, built: Built, workspace: Workspace) -> Outcome:
    result = workspace.run([str(built.path), rule.id]) if built.result.ok else built.result
    if values := re.search(r"(?m)^seen ([0-9]+) wanted ([0-9]+)$", result.output):
        return _compared(Outcome(rule.id, "Release", "passed"), int(values[1]), int(values[2]))
    return Outcome(rule.id, "Release", "built", "\n".join(first_errors(result.output, 1)))


def try_device_patterns(rules: Sequence[Rule], facts: Facts, workspace: Workspace) -> list[Outcome]:
    """On one GPU of each kind, through each compiler that could make its machine code."""
    if not (facts.can_launch and facts.can_try(uses_nvcc=True)):
        return []
    emptiest = {gpu.capability: gpu for gpu in sorted(facts.gpus, key=lambda gpu: gpu.free_mib or 0)}
    return [outcome for gpu in emptiest.values() for outcome in _try_on(gpu, rules, facts, workspace)]


def _try_on(gpu: Gpu, rules: Sequence[Rule], facts: Facts, workspace: Workspace) -> Iterator[Outcome]:
    builders = _builders(gpu, facts, workspace)
    with contextlib.closing(Launcher(gpu.index, workspace)) as launcher, ThreadPoolExecutor(3) as pool:
        for route, module in {route: pool.submit(build) for route, build in builders.items()}.items():
            untried = [Outcome(rule.id, "Release", "built", device=gpu.index, through=route) for rule in rules]
            try:
                results = _launch(module.result(), rules, launcher)
            except (_NotBuiltError, LaunchError) as error:
                yield from (replace(outcome, output=str(error)) for outcome in untried)
                continue
            for rule, outcome, seen in zip(rules, untried, results, strict=True):
                assert rule.pattern
                ran = replace(outcome, status="passed", on_gpu=True)
                yield outcome if seen is None else _compared(ran, seen, rule.pattern.wanted)


def _builders(gpu: Gpu, facts: Facts, workspace: Workspace) -> dict[Route, Callable[[], Path]]:
    def with_nvcc(product: Product, target: str) -> Path:
        plan = for_one_gpu(configure(facts, "Release"), facts, target)
        built = build_with_nvcc(DEVICE_SOURCE, product, plan, facts, workspace)
        if not built.result.ok:
            raise _NotBuiltError("\n".join(first_errors(built.result.output, 1)))
        return built.path

    builders: dict[Route, Callable[[], Path]] = {}
    known = [int(name) for name in facts.toolkit.archs if name.isdigit()]
    if nearest := max((number for number in known if number <= gpu.capability), default=0):
        if nearest // 10 == gpu.capability // 10:
            builders["nvcc"] = lambda: with_nvcc("cubin", f"sm_{nearest}")
        builders["driver"] = lambda: with_nvcc("ptx", f"compute_{nearest}")
    if facts.nvrtc.state == "ok" and gpu.capability in facts.nvrtc.archs:
        builders["nvrtc"] = lambda: _with_nvrtc(gpu, facts, workspace)
    return builders


def _with_nvrtc(gpu: Gpu, facts: Facts, workspace: Workspace) -> Path:
    arguments = ("--compile", facts.nvrtc.path, str(DEVICE_SOURCE), str(gpu.capability))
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
        operands += _OPERANDS.pack(a % _WORD, b % _WORD, c % _WORD, w)
    results, absent = launcher.run(module, launches, operands, len(rules) * _RESULT.size, threads=1)
    return [None if each.kernel in absent else _RESULT.unpack_from(results, each.result_offset)[0] for each in launches]


def _compared(passed: Outcome, seen: int, wanted: int) -> Outcome:
    if seen == wanted:
        return passed
    form = "#x" if max(abs(seen), abs(wanted)) >= _WORD else "d"
    return replace(passed, status="run-failed", output=f"gave {seen:{form}}, and {wanted:{form}} is right")
