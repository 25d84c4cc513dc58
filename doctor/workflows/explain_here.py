"""The flow behind `explain --here`: a log's faults, set against what `check` and `inspect` find on this machine."""

import shlex
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from gpudoctor.model.facts import USABLE, Facts
from gpudoctor.model.options import Options
from gpudoctor.model.results.check import Finding, Remedy
from gpudoctor.model.results.explain import Explanation
from gpudoctor.model.rule import RuleBook
from gpudoctor.system.workspace import Workspace
from gpudoctor.workflows.check import examine, probe
from gpudoctor.workflows.explain import explain_log
from gpudoctor.workflows.inspect import inspect

# Faults that print the same message as the key, besides those whose rules supersede it.
_LOOK_ALIKES = {
    "no-kernel-image": ("torch-gpu-unsupported",),
    "gpu-missing": ("driver-missing", "driver-broken", "cpu-only-package"),
    "driver-missing": ("container-no-gpu",),
    "driver-broken": ("driver-missing", "gpu-hidden", "container-no-gpu", "gpu-missing"),
    "cuda-headers-unsearched": ("nvcc-missing", "toolkit-incomplete"),
    "cuda-library-missing": ("cudart-missing", "cuda-library-version-mismatch", "cupy-mismatch"),
    "cudart-missing": ("cupy-mismatch",),
    "nvrtc-missing": ("cupy-mismatch", "cupy-cannot-find-nvrtc"),
    "nvcc-missing": ("cuda-home-invalid",),
    "extension-torch-mismatch": ("cxx11-abi-mismatch", "cudart-missing", "cuda-library-version-mismatch"),
    "cxx11-abi-mismatch": ("extension-torch-mismatch",),
    "extension-not-built": ("extension-torch-mismatch", "cxx11-abi-mismatch"),
}
# `inspect` finds these, and gives the command that installs the right build.
_OF_INSTALLED_BINARIES = frozenset(
    (
        *("no-kernel-image", "gpu-missing", "driver-too-old", "ptx-newer-than-driver", "cudart-missing"),
        *("cuda-library-missing", "cuda-library-version-mismatch", "nvjitlink-too-old", "cxx11-abi-mismatch"),
        "libstdcxx-too-old",
    )
)


def explain_here(name: str, options: Options, book: RuleBook, workspace: Workspace) -> Explanation:
    """For a log that this machine wrote."""
    facts = probe(options, book, workspace)
    explanation = explain_log(name, book, facts)
    if explanation.is_from_windows or not (explanation.findings or explanation.first_error):
        return explanation
    report = examine(facts, options, book, workspace)
    here = [finding for finding in report.findings if finding.severity != "info" or finding.subject == "gpu"]
    if _is_about_binaries(explanation):
        here = [*inspect((), options, book, workspace).findings, *here]
    findings = {each.id: each for logged in explanation.findings for each in _as_seen_here(logged, here, facts, book)}
    notes = explanation.notes
    if others := dict.fromkeys(each.id for each in here if each.severity == "error" and each.id not in findings):
        notes += (f"This machine also has {', '.join(others)}; `check` or `inspect` says more.",)
    return replace(explanation, findings=tuple(findings.values()), notes=notes)


def _is_about_binaries(explanation: Explanation) -> bool:
    error = explanation.first_error
    return bool(error and "inspect" in error.command) or any(
        finding.subject == "binaries" or (finding.id in _OF_INSTALLED_BINARIES and not finding.libraries)
        for finding in explanation.findings
    )


def _as_seen_here(logged: Finding, here: Sequence[Finding], facts: Facts, book: RuleBook) -> Iterator[Finding]:
    """The machine's own finding for that fault, or for the fault behind it, has the exact remedy."""
    same = [each for each in here if each.id == logged.id and not logged.libraries]
    causes = (e for e in here if logged.id in book.rules[e.id].supersedes or e.id in _LOOK_ALIKES.get(logged.id, ()))
    if own := _most_alike(same or causes, logged):
        evidence = (*logged.evidence, *(f"here: {line}" for line in own.evidence))
        yield replace(own, severity="error", evidence=evidence, forbids_release=False)
    elif logged.id == "nvcc-missing" and facts.toolkit.state in USABLE:
        root = shlex.quote(facts.toolkit.root)
        remedy = Remedy(f"tell the build where it is: `export CUDA_HOME={root} PATH={root}/bin:$PATH`")
        evidence = (*logged.evidence, f"here: nvcc {facts.toolkit.version} is {facts.toolkit.path}")
        yield replace(logged, evidence=evidence, remedies=(remedy,))
    else:
        yield logged


def _most_alike(findings: Iterable[Finding], logged: Finding) -> Finding | None:
    """Several packages can have one fault; the log's paths and names tell which is meant."""

    def words(finding: Finding) -> set[str]:
        return set(" ".join(finding.evidence).replace("/", " ").replace(":", " ").split())

    return max(findings, key=lambda finding: len(words(finding) & words(logged)), default=None)
