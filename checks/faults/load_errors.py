"""From a name in a loader's or an import's error to the fault behind it."""

import re
from dataclasses import replace

from gpudoctor.checks import catalogue, frameworks, windows
from gpudoctor.checks.faults.loader_names import TORCH_MISMATCH, has_cxx11_string, rule_for_library, rule_for_symbol
from gpudoctor.checks.faults.names import DEPENDENCY_MISSING
from gpudoctor.model.log import MissingName
from gpudoctor.model.rule import Advice, Fault, RemedyTemplate, RuleMatch

UNKNOWN_SYMBOL, _NOT_BUILT = "binary-mismatch", "extension-not-built"


def fault_of_load_error(missing: MissingName) -> Fault | None:
    """None for a name that says nothing, such as that of a plain Python module."""
    evidence = (missing.line,)
    if missing.kind in ("shared-library", "unloadable-library"):
        return _of_library(missing)
    if missing.kind == "tried-library":
        return _of_tried_library(missing)
    if missing.kind == "loaded-symbol":
        return _of_symbol(missing)
    if frameworks.is_gpu_package(missing.name) and "No module" in missing.line:
        remedy = "install it as its makers say, into the Python that printed this; or run the one that has it"
        return DEPENDENCY_MISSING, RuleMatch(
            evidence, "error", f"Python does not find {missing.name}", remedies=(remedy,)
        )
    if not frameworks.is_extension(missing.name):
        return None
    if missing.kind == "extension":
        # Many packages try their extension, and build it or do without.
        return _NOT_BUILT, RuleMatch(evidence, "warning")
    # Neither the symbol nor the library that it lacks is named.
    return TORCH_MISMATCH, RuleMatch(evidence, "error" if "procedure" in missing.line else "warning")


def _of_symbol(missing: MissingName) -> Fault:
    rule = rule_for_symbol(missing.name)
    if rule == TORCH_MISMATCH and has_cxx11_string(missing.name) is not None and frameworks.is_lasting(missing.name):
        rule = "cxx11-abi-mismatch"
    entry = catalogue.with_symbol(missing.name)
    title = f"The copy of {entry.title} that is loaded lacks {missing.name}" if entry and not entry.is_stub else ""
    return rule or UNKNOWN_SYMBOL, RuleMatch((missing.line,), "error" if rule else "warning", title)


def _of_tried_library(missing: MissingName) -> Fault | None:
    """TensorFlow tries the runtime on every machine, and TensorRT and CUPTI whether or not they are wanted."""
    entry = catalogue.with_file_name(windows.linux_name(missing.name))
    if not entry or entry.id in ("tensorrt", "cupti") or (entry.id == "cudart" and "dlerror" in missing.line):
        return None
    rule, match = _of_library(missing)
    return rule, replace(match, severity="warning")


def _of_library(missing: MissingName) -> Fault:
    name, evidence = windows.linux_name(missing.name), (missing.line,)
    rule = rule_for_library(name)
    is_there = missing.kind == "unloadable-library"
    if rule == TORCH_MISMATCH and is_there:
        rule = DEPENDENCY_MISSING
    is_packages_own = re.search(rf"(site-packages|torch_extensions)/\S*/{re.escape(name)}", missing.line) is not None
    if rule == DEPENDENCY_MISSING and (is_packages_own or frameworks.is_extension(catalogue.stem_of_file(name))):
        return _NOT_BUILT, RuleMatch(evidence, "warning")
    if rule == DEPENDENCY_MISSING:
        title = f"{missing.name}{'' if name == missing.name else ', or a library that it needs,'} is not found"
        remedy = "install the package that has it, or put its folder on LD_LIBRARY_PATH"
        return rule, RuleMatch(evidence, "error", title, remedies=(windows.REDISTRIBUTABLE if is_there else remedy,))
    if rule == "cuda-library-missing":
        return rule, RuleMatch(
            evidence, "error", f"A CUDA library is not found: {missing.name}", remedies=_supply(name)
        )
    number = catalogue.number_of_file(name)
    return rule, RuleMatch(evidence, "error", values={"cudart": number, "nvrtc_major": number})


def _supply(name: str) -> tuple[Advice, ...]:
    other = "or install a build of the program that is made for the CUDA that you have"
    remedies = (RemedyTemplate("install it", installs=f"file={name}"), other)
    return remedies if re.search("[0-9]", name) else remedies[:1]
