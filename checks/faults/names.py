"""From a name that a tool did not find to the fault behind it, by the catalogue and this machine's facts."""

import re
from collections.abc import Iterator

from gpudoctor.checks import catalogue, changes, dependencies, tables
from gpudoctor.checks.catalogue import CudaLibrary
from gpudoctor.checks.changes import Change
from gpudoctor.model.facts import Facts
from gpudoctor.model.log import BuildKind, Diagnostic
from gpudoctor.model.report import Severity
from gpudoctor.model.rule import Advice, Fault, RemedyTemplate, RuleMatch
from gpudoctor.model.text import shorten
from gpudoctor.toolchain.call import family_of
from gpudoctor.toolchain.versions import major, release, within

DEPENDENCY_MISSING = "dependency-missing"
_NO_SUCH_NAME = (
    r"(?i)undefined|undeclared|not declared|no member|not a member|not a template|not name a (type|template)"
    r"|implicit declaration|identifier not found"
)
_CXX17_HEADERS = ("filesystem", "optional", "variant", "string_view", "any", "charconv")
_FIRST_WITHOUT_CSTDINT = 13
_WRONG_ARGUMENTS = r"(?i)argument|conver|overload|no matching|undefined|not declared"


def fault_of_name(kind: BuildKind, name: str, evidence: str, facts: Facts | None) -> Fault | None:
    """None for a name that says nothing, such as the project's own symbol. A log from elsewhere has no facts."""
    if kind in ("fetched-content", "external-project"):
        return _not_downloaded(kind, name, evidence)
    if kind == "instruction":
        return _of_instruction(name, evidence)
    versions = changes.versions_in(facts) if facts else {}
    stem = name.removeprefix("CUDA::")
    if kind == "header" and (change := changes.change_of(name, versions, "header")):
        return _outdated(f"<{name}>", change, evidence)
    if kind in ("library", "cmake-target") and (change := changes.change_of(stem, versions, "library")):
        return _outdated(name, change, evidence)
    first = catalogue.FIRST_RELEASE.get(name, "") if kind == "header" else ""
    if facts and (0, 0) < release(facts.toolkit.version) < release(first):
        return _fault("toolkit-too-old-for-project", f"{evidence}; it came with CUDA {first}", needed_cuda=first)
    if kind == "program":
        missing = {"nvcc": "nvcc-missing", "gcc": "host-compiler-missing", "clang": "host-compiler-missing"}
        rule = missing.get(family_of(name) or "")
        return _fault(rule, evidence, missing=name) if rule else _of_dependency(kind, name, evidence)
    if kind == "cmake-target" and facts and name != stem and within(facts.cmake.version, "<3.17"):
        return _fault("cmake-too-old", f"{evidence}; CUDA:: targets came with CMake 3.17")
    if library := _library_of(kind, name):
        return _of_library(kind, name, library, evidence, facts)
    if kind == "header" and name in _CXX17_HEADERS:
        return _fault("host-compiler-too-old", evidence)
    if kind == "header" and name.startswith(tuple(stem.partition("_")[0] for stem in catalogue.OTHER_LIBRARIES)):
        return _fault("cuda-library-missing", evidence)
    is_the_toolkit = kind == "package" and name.lower() in ("cuda", "cudatoolkit")
    return (
        None
        if kind in ("symbol", "cmake-target", "mention") or is_the_toolkit
        else _of_dependency(kind, name, evidence)
    )


def _of_dependency(kind: BuildKind, name: str, evidence: str) -> Fault:
    known = dependencies.with_name(kind, name.rpartition("/")[2] if kind == "program" else name)
    remedies: list[Advice] = []
    if known:
        remedies.append(RemedyTemplate("install what is missing", installs=f"dependency={known.id}"))
        if kind in ("header", "library") and (module := dependencies.OFF_THE_PATH.get(known.id)):
            remedies.append(f"once it is installed, the build needs the flags of `pkg-config --cflags --libs {module}`")
    return DEPENDENCY_MISSING, RuleMatch((evidence,), "error", values={"missing": name}, remedies=tuple(remedies))


def _not_downloaded(kind: BuildKind, name: str, evidence: str) -> Fault:
    offline = (
        f"put a copy of {name}'s source in a folder, and configure with -DFETCHCONTENT_SOURCE_DIR_{name.upper()}=DIR"
    )
    if kind == "external-project":
        offline = f"put its archive in {name}-prefix/src of the build folder, or point ExternalProject_Add at a copy"
    remedies = (f"to build offline, {offline}", "if this machine reaches the network through a proxy, set https_proxy")
    return "download-failed", RuleMatch((evidence,), "error", values={"missing": name}, remedies=remedies)


def _of_instruction(name: str, evidence: str) -> Fault | None:
    if not (targets := changes.OWN_TARGETS.get(name)):
        return None
    remedy = f"build that file only for {targets}: {name} is in no other target, and so runs only on those GPUs"
    title = f"The code uses {name}, which needs {targets}"
    return "arch-too-old-for-feature", RuleMatch((evidence,), "error", title, remedies=(remedy,))


def fault_of_diagnostic(error: Diagnostic, facts: Facts | None) -> Fault | None:
    """A compile error that a removed or changed name, or too old an architecture, accounts for."""
    versions = changes.versions_in(facts) if facts else {}
    place = f"{error.file}:{error.line}"
    for name, in_message in _names_in(error):
        change = changes.change_of(name, versions)
        if change is None or change.owner not in error.message:
            continue
        if change.kind == "signature" and re.search(_WRONG_ARGUMENTS, error.message):
            return _outdated(name, change, place)
        if in_message and re.search(_NO_SUCH_NAME, error.message):
            return _outdated(name, change, place)
    if fault := _of_unincluded_integer(error, place, facts):
        return fault
    buildable = [int(arch) for arch in facts.toolkit.archs if arch.isdigit()] if facts else []
    # With no operators of its own, a half is converted to some other type, and nvcc cannot choose which.
    if "more than one conversion" in error.message and "__half::operator" in error.excerpt:
        return "arch-too-old-for-half", RuleMatch((f"{place}: {shorten(error.message)}",), "warning")
    for name, in_message in _names_in(error):
        first = changes.FIRST_ARCH.get(name, 0)
        if (
            first > min(buildable, default=0)
            and in_message
            and (name != "atomicAdd" or "double" in error.excerpt + error.message)
        ):
            rule = "arch-too-old-for-half" if first == 53 else "arch-too-old-for-feature"
            return _fault(rule, f"{place}: {name} needs sm_{first}", sm=str(first))
    return None


def _of_unincluded_integer(error: Diagnostic, place: str, facts: Facts | None) -> Fault | None:
    """Not among the changes, whose names make a source a suspect: nearly every source has these."""
    name = re.search(r"""["'‘“](?:std::)?(u?int(?:8|16|32|64|ptr)_t)["'’”]""", error.message)
    if not name or not re.search(f"{_NO_SUCH_NAME}|not been declared", error.message):
        return None
    if facts and major(facts.host.libstdcxx) < _FIRST_WITHOUT_CSTDINT:
        return None
    evidence = f"{place}: from gcc {_FIRST_WITHOUT_CSTDINT} on, other headers no longer bring {name[1]} with them"
    remedies = (
        "add #include <cstdint> to that file",
        "or leave the source as it is, and compile with -include stdint.h",
    )
    severity: Severity = "error" if facts else "warning"
    return "source-predates-toolkit", RuleMatch((evidence,), severity, values={"product": "gcc"}, remedies=remedies)


def _names_in(error: Diagnostic) -> Iterator[tuple[str, bool]]:
    # `namespace "cub" has no member "Sum"`, and `'Sum' is not a member of 'cub'`.
    words = re.findall(r"[A-Za-z_]\w*", error.message)
    quoted = re.findall(r"""["'‘“]([\w:]+)""", error.message)
    qualified = [f"{space}::{name}" for space in ("cub", "thrust") if space in words for name in quoted]
    yield from ((name, True) for name in (*quoted, *words[:1], *qualified))
    # In a log whose lines were wrapped, the excerpt has run into the message.
    called = re.findall(r"(\w+)\s*\(", error.message)
    yield from ((name, False) for name in (*re.findall(r"[A-Za-z_]\w*", error.excerpt), *called))


def _library_of(kind: BuildKind, name: str) -> CudaLibrary | None:
    if kind == "header":
        return catalogue.with_header(name)
    if kind == "symbol":
        return catalogue.with_symbol(name)
    if kind == "library":
        # Not a part that is only headers: -lprofiler is gperftools'.
        library = catalogue.with_link_name(name) or catalogue.with_cmake_name(name)
        return library if library and library.links else None
    is_the_toolkit = name.lower() == "cuda"
    # The toolkit's pkg-config modules have its release in their names.
    stem = re.sub(r"-[0-9]+\.[0-9]+$", "", name.rpartition("::")[2])
    return None if kind == "module" or is_the_toolkit else catalogue.with_cmake_name(stem)


def _of_library(kind: BuildKind, name: str, entry: CudaLibrary, evidence: str, facts: Facts | None) -> Fault | None:
    if kind == "symbol":
        return _fault("cuda-library-unlinked", evidence, library=entry.title, link=entry.links[0])
    known = facts.libraries if facts else None
    library = (known or {}).get(entry.id)
    # Every toolkit has these, so where nothing is known the likelier cause is the search path.
    if known is None and entry.id == "cudart" and kind == "cmake-target":
        remedy = "CUDA:: targets need `find_package(CUDAToolkit)`, which came with CMake 3.17"
        return "cmake-too-old", RuleMatch((evidence,), "warning", remedies=(remedy,))
    if known is None and entry.id in ("cudart", "cccl"):
        return _fault("cuda-headers-unsearched" if kind == "header" else "toolkit-lib-unsearched", evidence)
    if library and (library.on_path or library.links):
        if kind == "header":
            return _fault("cuda-headers-unsearched", evidence, folder=library.include)
        if kind == "library" and (name in library.linkable or not library.file):
            return _fault("toolkit-lib-unsearched", evidence, lib=library.file.rpartition("/")[0])
        # The project's own search has failed, which its output explains better.
        if kind != "library" and entry.links[:1] == library.linkable[:1]:
            return None
    return "cuda-library-missing", RuleMatch((evidence,), "error", libraries=(entry.id,))


def _outdated(name: str, change: Change, place: str) -> Fault:
    if change.header:
        happened = f"{change.of}'s headers no longer bring {name} with them"
    else:
        happened = f"{change.of} {change.since} {'changed' if change.kind == 'signature' else 'removed'} {name}"
    evidence = f"{place}: {happened}; use {change.instead}"
    if change.kept_for:
        dropped_in = (tables.toolkits_with(change.kept_for) or "").rpartition("<")[2]
        remedy = (
            f"build with CUDA before {dropped_in}, and -arch=compute_{change.kept_for} only: newer GPUs run its PTX"
        )
        values = {"product": change.of, "changed_in": f"{dropped_in}.0", "gone": name, "kept_for": change.kept_for}
        return "source-predates-toolkit", RuleMatch(
            (evidence,), "error", values=values, remedies=("change those lines", remedy)
        )
    return _fault(
        "source-predates-toolkit",
        evidence,
        product=change.of,
        changed_in=change.since,
        gone="" if change.header else name,
    )


def _fault(rule: str, evidence: str, **values: str) -> Fault:
    return rule, RuleMatch((evidence,), "error", values=values)
