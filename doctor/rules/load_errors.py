"""From a name in a loader's or an import's error to the fault behind it."""

import re
import shlex

from gpudoctor.checks import builds, catalogue, frameworks
from gpudoctor.logs.shapes import MissingName
from gpudoctor.model.facts import Facts
from gpudoctor.model.rule import RuleMatch
from gpudoctor.rules.loader_names import TORCH_MISMATCH, has_cxx11_string, rule_for_library, rule_for_symbol
from gpudoctor.rules.names import NOT_CUDAS, Fault
from gpudoctor.toolchain.versions import major

_NOT_BUILT = "extension-not-built"
_USUAL_CUDA = 12


def fault_of_load_error(missing: MissingName, facts: Facts | None) -> Fault | None:
    """None for a name that says nothing, such as that of a plain Python module."""
    evidence = (missing.line,)
    if missing.kind == "shared-library":
        return _of_library(missing, facts)
    if missing.kind == "loaded-symbol":
        return _of_symbol(missing)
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
    return rule or "binary-mismatch", RuleMatch((missing.line,), "error" if rule else "warning", title)


def _of_library(missing: MissingName, facts: Facts | None) -> Fault | None:
    name, evidence = missing.name, (missing.line,)
    rule = rule_for_library(name)
    # Windows names the file that it was asked for, which is there, and not the one that this needs.
    is_there = "Error loading" in missing.line
    if rule == TORCH_MISMATCH and is_there:
        rule = NOT_CUDAS
    if rule == NOT_CUDAS and frameworks.is_extension(catalogue.stem_of_file(name)):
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
