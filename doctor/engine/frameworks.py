"""Having each framework of an environment do a small job."""

import re
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from gpudoctor.checks.values import fact_values
from gpudoctor.engine.binaries import Judged
from gpudoctor.model.options import Options
from gpudoctor.model.report import Finding, FrameworkRun
from gpudoctor.model.rule import Fault, RuleBook, RuleMatch
from gpudoctor.model.text import first_errors, printable, shorten
from gpudoctor.probe.child import script_command
from gpudoctor.rules.findings import make_findings
from gpudoctor.rules.output import faults_in
from gpudoctor.system.process import Result, cores
from gpudoctor.system.workspace import Workspace

# Each job, and patterns for the packages that it takes. The first is the one that it is about.
_PACKAGES = {
    "torch.compile": ("torch", "(pytorch-)?triton"),
    "torch": ("torch",),
    "torchvision": ("torchvision",),
    "Triton": ("(pytorch-)?triton",),
    "CuPy": (r"cupy(-cuda\w+)?",),
    "JAX": ("jax",),
    "numba-cuda": ("numba-cuda",),
    "onnxruntime": ("onnxruntime(-gpu)?",),
    "bitsandbytes": ("bitsandbytes",),
}
_CACHES = ("TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR", "CUPY_CACHE_DIR", "NUMBA_CACHE_DIR")
_MOST_AT_ONCE = 4


def run_frameworks(
    judged: Judged, options: Options, book: RuleBook, workspace: Workspace
) -> tuple[tuple[FrameworkRun, ...], tuple[Finding, ...]]:
    """How each went, and a finding for each that failed. With no GPU they are only imported."""
    facts, installed = judged.facts, judged.places[0].around.installed
    packages = {name: [_matching(each, installed) for each in patterns] for name, patterns in _PACKAGES.items()}
    names = [name for name, found in packages.items() if all(found)]
    # A kernel that was cached would prove nothing of today's compilers.
    environ = {**workspace.environ, **dict.fromkeys(_CACHES, str(workspace.new_folder()))}
    environ |= {"XLA_PYTHON_CLIENT_PREALLOCATE": "false", "TORCHINDUCTOR_COMPILE_THREADS": "1"}
    own = replace(workspace, environ=environ)

    def why_not_run(name: str) -> str:
        if not facts.can_launch:
            return "imported; with no GPU, no more was done"
        return "imported; its job takes torch" if name == "Triton" and "torch" not in installed else ""

    def tried(name: str) -> Result:
        workspace.progress(f"Trying {name}")
        arguments = (name, "import" if why_not_run(name) else "run")
        command = script_command([facts.python.path], Path(__file__).with_name("frameworks_child.py"), *arguments)
        return own.processes.run(command, workspace.timeout, own.tool_environment(), str(workspace.scratch))

    at_once = 1 if any(gpu.exclusive for gpu in facts.gpus) else min(cores(), _MOST_AT_ONCE)
    with ThreadPoolExecutor(at_once) as pool:
        results = dict(zip(names, pool.map(tried, names), strict=True))
    runs, faults = [], []
    for name, result in results.items():
        if result.ok and "\ngpudoctor:" in result.output:
            skipped = why_not_run(name)
            runs.append(FrameworkRun(name, "skipped" if skipped else "passed", skipped or "right on the GPU"))
            continue
        runs.append(FrameworkRun(name, "failed", _last_words(result)))
        # Those that build on torch fail with it.
        if name == "torch" or "torch" not in results or results["torch"].ok or name in ("CuPy", "JAX", "onnxruntime"):
            faults.append(_fault(runs[-1], result, packages[name][0], judged, book))
    return tuple(runs), make_findings(faults, fact_values(facts), options, book).findings


def _matching(pattern: str, installed: Mapping[str, str]) -> str:
    return max((name for name in installed if re.fullmatch(pattern, name)), default="")


def _last_words(result: Result) -> str:
    raised = re.findall(r"(?m)^[\w.]*(?:Error|Exception)\b.*", printable(result.output))
    said = shorten(raised[-1]) if raised else "".join(first_errors(result.output, 1))
    return said if result.ended == "exited" and result.code == 1 else f"it {result.ending}{said and ': '}{said}"


def _fault(run: FrameworkRun, result: Result, package: str, judged: Judged, book: RuleBook) -> Fault:
    known = faults_in(result.output, judged.facts, book)
    rule, match = known[0] if known else ("framework-failed", RuleMatch(()))
    evidence = tuple(dict.fromkeys((run.detail, *match.evidence[:2])))
    title = f"{run.name} fails {'on the GPU' if judged.facts.can_launch else 'to import'}"
    return rule, replace(
        match, evidence=evidence, severity="error", title=title, values={**match.values, "package": package}
    )
