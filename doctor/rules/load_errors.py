"""From a name in a loader's or an import's error to the fault behind it."""

import re
import shlex
from dataclasses import replace

from gpudoctor.checks import builds, catalogue, frameworks
from gpudoctor.logs.shapes import MissingName
from gpudoctor.model.facts import Facts
from gpudoctor.model.rule import RuleMatch
from gpudoctor.rules.loader_names import TORCH_MISMATCH, has_cxx11_string, rule_for_library, rule_for_symbol
from gpudoctor.rules.names import NOT_CUDAS, Fault
from gpudoctor.toolchain.versions import major

UNKNOWN_SYMBOL, _NOT_BUILT = "binary-mismatch", "extension-not-built"
_USUAL_CUDA = 12
# cudaError_t and CUresult agree on these. 30, 38 and 48 are the runtime's numbers before CUDA 10.1.
_RULE_OF_STATUS = {
    **dict.fromkeys((35, 36), "driver-too-old"),
    **dict.fromkeys((38, 100), "gpu-missing"),
    **dict.fromkeys((48, 98, 209), "no-kernel-image"),
    **dict.fromkeys((803, 804), "driver-compat-conflict"),
    **dict.fromkeys((30, 999), "driver-broken"),
    34: "driver-stub",
    46: "gpu-busy",
    222: "ptx-newer-than-driver",
    802: "fabric-manager-down",
}
# These have other causes too.
_VAGUE = (30, 98, 999)


def fault_of_load_error(missing: MissingName, facts: Facts | None) -> Fault | None:
    """None for a name that says nothing, such as that of a plain Python module."""
    evidence = (missing.line,)
    if missing.kind == "shared-library":
        return _of_library(missing, facts)
    if missing.kind == "tried-library":
        return _of_tried_library(missing, facts)
    if missing.kind == "status":
        rule = _RULE_OF_STATUS.get(int(missing.name))
        return (rule, RuleMatch(evidence, "warning" if int(missing.name) in _VAGUE else "error")) if rule else None
    if missing.kind == "loaded-symbol":
        return _of_symbol(missing)
    if frameworks.is_gpu_package(missing.name) and "No module" in missing.line:
        remedy = "install it with the Python that printed this (`PYTHON -m pip install`), or run the one that has it"
        return NOT_CUDAS, RuleMatch(evidence, "error", f"Python does not find {missing.name}", remedies=(remedy,))
    if not frameworks.is_extension(missing.name):
        return None
    if missing.kind == "extension":
        # Many packages try their extension, and build it or do without.
        return _NOT_BUILT, RuleMatch(evidence, "warning")
    # Windows names no symbol, nor the library that it lacks.
    return TORCH_MISMATCH, RuleMatch(evidence, "error" if "procedure" in missing.line else "warning")


def _of_symbol(missing: MissingName) -> Fault:
    rule = rule_for_symbol(missing.name)
    if rule == TORCH_MISMATCH and has_cxx11_string(missing.name) is not None and frameworks.is_lasting(missing.name):
        rule = "cxx11-abi-mismatch"
    entry = catalogue.with_symbol(missing.name)
    title = f"The copy of {entry.title} that is loaded lacks {missing.name}" if entry and not entry.is_stub else ""
    return rule or UNKNOWN_SYMBOL, RuleMatch((missing.line,), "error" if rule else "warning", title)


def _of_tried_library(missing: MissingName, facts: Facts | None) -> Fault | None:
    """TensorFlow tries the runtime on every machine, and TensorRT and CUPTI whether or not they are wanted."""
    entry = catalogue.with_file_name(missing.name)
    if not entry or entry.id in ("tensorrt", "cupti") or (entry.id == "cudart" and "dlerror" in missing.line):
        return None
    rule, match = _of_library(missing, facts)
    return rule, replace(match, severity="warning")


def _of_library(missing: MissingName, facts: Facts | None) -> Fault:
    name, evidence = missing.name, (missing.line,)
    rule = rule_for_library(name)
    # Windows names the file that it was asked for, which is there, and not the one that this needs.
    is_there = "Error loading" in missing.line
    if rule == TORCH_MISMATCH and is_there:
        rule = NOT_CUDAS
    is_packages_own = re.search(rf"(site-packages|torch_extensions)/\S*/{re.escape(name)}", missing.line) is not None
    if rule == NOT_CUDAS and (is_packages_own or frameworks.is_extension(catalogue.stem_of_file(name))):
        return _NOT_BUILT, RuleMatch(evidence, "warning")
    if rule == NOT_CUDAS:
        title = f"{name}{', or a library that it needs,' if name.endswith('.dll') else ''} is not found"
        remedy = "install the package that has it, or put its folder on LD_LIBRARY_PATH"
        if is_there:
            remedy = "install Microsoft's Visual C++ Redistributable, and then the package again"
        return rule, RuleMatch(evidence, "error", title, remedies=(remedy,))
    if rule == "cuda-library-missing":
        return rule, RuleMatch(evidence, "error", f"A CUDA library is not found: {name}", remedies=_supply(name, facts))
    number = catalogue.number_of_file(name)
    return rule, RuleMatch(evidence, "error", values={"cudart": number, "nvrtc_major": number})


def _supply(name: str, facts: Facts | None) -> tuple[str, ...]:
    known = (facts.python.torch_cuda or facts.driver.cuda) if facts else ""
    wheel = builds.library_wheel(name, min(major(known), 13) or _USUAL_CUDA)
    install = f"install it: `pip install {shlex.quote(wheel)}`" if wheel else "install the release that has that file"
    other = "or install a build of the program that is made for the CUDA that you have"
    remedies = (f"{install}, and put its folder on LD_LIBRARY_PATH", other)
    return remedies if re.search("[0-9]", name) else remedies[:1]
