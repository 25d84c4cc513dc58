"""The settings of a project that a toolchain can refuse: how build files spell them, and what should stand there."""

import os
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from gpudoctor.checks import tables
from gpudoctor.model.facts import Facts
from gpudoctor.model.project import CallCure
from gpudoctor.toolchain import gencode
from gpudoctor.toolchain.archs import covers, dotted
from gpudoctor.toolchain.call import CompilerCall
from gpudoctor.toolchain.standards import find_standard
from gpudoctor.toolchain.targets import built_by

_TOO_OLD = ("arch-too-old-for-feature", "arch-too-old-for-half")
_OF_ARCHS = ("arch-unsupported", "arch-undetectable", "no-kernel-image", *_TOO_OLD)
_OF_THE_TOOLKIT = ("nvcc-missing", "cuda-headers-unsearched", "toolkit-lib-unsearched")
_ARCH_WORD = r"(?i)(?<!se)arch|(?<![a-z])(sms?|cc|ccap)(?![a-z])|compute|gencode|capabilit"
# FindCUDA's words for lists of its own, which end with the GPUs of CMake's day.
_LISTS_OF_FIND_CUDA = ("Auto", "Common", "All", "Fermi", "Kepler", "Maxwell", "Pascal", "Volta")
_TOOLKIT_FOLDER = r"(?:-[IL])?(/.*?cuda[^/]*)/(?:bin/nvcc|include|lib|lib64|targets)(?:/|$)"


class Change(NamedTuple):
    """A setting that is wrong here, and the right one."""

    # In words, such as "the architecture".
    setting: str
    rules: Sequence[str]
    is_wrong: Callable[[CompilerCall], bool]
    # From each way to write the wrong value to the right one. A bare word or number counts only beside `context`.
    replacements: Mapping[str, str]
    context: str = "(?!)"
    # For a variable that holds nothing else, in each likely spelling.
    values: Sequence[str] = ()
    # A pattern for text that leads to the value without holding it. Its group, if it has one, names the variable.
    leads: str = "(?!)"
    # What CMake and torch read in any project.
    known_variables: Mapping[str, str] = {}
    # Where `run` can make the change.
    arch: int | None = None
    std: int | None = None
    remark: str = ""


def changes_for(
    rules: Collection[str], calls: Sequence[CompilerCall], said: str, facts: Facts, exists: Callable[[str], bool]
) -> Iterator[Change]:
    """For the rules that fire on a build with these calls, whose tools have `said` this."""
    if facts.toolkit.state != "ok":
        return
    for change in (*_of_toolkits(calls, said, facts, exists), *_of_hosts(calls, facts, exists)):
        if any(rule in rules for rule in change.rules):
            yield change
    if any(rule in rules for rule in _OF_ARCHS):
        yield from _of_archs(rules, calls, said, facts)


def _of_archs(rules: Collection[str], calls: Sequence[CompilerCall], said: str, facts: Facts) -> Iterator[Change]:
    buildable, gpus = facts.toolkit.archs, sorted(gpu.capability for gpu in facts.gpus)
    plain = sorted(int(name) for name in buildable if name.isdigit())
    is_too_old = any(rule in rules for rule in _TOO_OLD)
    # Another toolkit is needed, or nobody knows which GPU it is for.
    if not plain or (gpus and gpus[0] not in plain) or (is_too_old and not gpus):
        return
    wanted = gpus[0] if gpus else plain[0]

    def is_wrong(call: CompilerCall) -> bool:
        if call.family != "nvcc" or not any(name.endswith(".cu") or call.has("-x") for name in call.sources):
            return call.family == "nvcc" and not set(_names_in(call)) <= set(buildable)
        if not set(_names_in(call)) <= set(buildable) or (
            gencode.keyword_of(call) == "native" and not facts.can_launch
        ):
            return True
        built = built_by(call, facts)
        lacks_a_gpu = "no-kernel-image" in rules and not all(covers(built, gpu, facts.toolkit.version) for gpu in gpus)
        return bool(built) and (lacks_a_gpu or (is_too_old and built[0].number < wanted))

    named = {
        name for call in filter(is_wrong, calls) for name in _names_in(call) if re.fullmatch("[0-9]{2,3}[af]?", name)
    }
    if not named and re.search("Unsupported gpu architecture|not defined for option 'gpu-", said):
        named = {str(n) for n in range(10, 130) if (n < 30 and n % 10 < 4) or tables.toolkits_with(str(n))} - set(
            buildable
        )
    wrong = {name for name in named if name not in buildable or (is_too_old and int(name.rstrip("af")) < wanted)}
    wrong = wrong or (named if "no-kernel-image" in rules else set())
    replacements = {f"{start}{name}": f"{start}{wanted}" for name in wrong for start in ("sm_", "compute_", "")}
    replacements |= {dotted(int(name)): dotted(wanted) for name in wrong if name.isdigit()}
    if not facts.can_launch:
        replacements |= {f"-arch{gap}native": f"-arch{gap}sm_{wanted}" for gap in "= "} | {"native": str(wanted)}
    yield Change(
        "the architecture",
        _OF_ARCHS,
        is_wrong,
        replacements | dict.fromkeys(_LISTS_OF_FIND_CUDA, dotted(wanted)),
        _ARCH_WORD,
        values=(str(wanted), f"sm_{wanted}", dotted(wanted)),
        leads=r"(?:sm|compute)_\$[({]?(\w+)|(?i:select_nvcc_arch_flags)",
        known_variables={"CMAKE_CUDA_ARCHITECTURES": str(wanted), "TORCH_CUDA_ARCH_LIST": dotted(wanted)},
        arch=wanted,
        remark=""
        if gpus
        else f"no GPU is known, and {wanted} is the oldest that this nvcc has; --assume gpu=X.Y names yours",
    )


def _names_in(call: CompilerCall) -> list[str]:
    """Also the empty one of `-arch=sm_`."""
    return re.findall(r"(?:sm|compute|lto)_(\w*)", " ".join(call.values(*gencode.TARGET_OPTIONS)))


def _of_toolkits(
    calls: Sequence[CompilerCall], said: str, facts: Facts, exists: Callable[[str], bool]
) -> Iterator[Change]:
    def absent_folders(words: Sequence[str]) -> list[str]:
        folders = (found[1] for word in words if (found := re.match(_TOOLKIT_FOLDER, word)))
        return [folder for folder in folders if not exists(folder)]

    def is_wrong(call: CompilerCall) -> bool:
        return bool(absent_folders(call.command)) or (call.family == "nvcc" and not exists(call.program))

    root, nvcc = facts.toolkit.root, os.path.join(facts.toolkit.root, "bin", "nvcc")
    programs = [call.program for call in calls if call.family == "nvcc" and not exists(call.program)]
    programs += [path for path in re.findall(r"/[\w./+-]*/nvcc\b", said) if not exists(path)]
    folders = absent_folders([word for call in calls for word in call.command])
    folders += [path.removesuffix("/bin/nvcc") for path in programs if path.endswith("/bin/nvcc")]
    if programs or folders:
        replacements = {path: nvcc for path in programs if "/" in path} | {folder: root for folder in folders if folder}
        leads = r"\$[({]?(\w+)[)}]?/bin/nvcc"
        yield Change(
            "the toolkit",
            _OF_THE_TOOLKIT,
            is_wrong,
            replacements,
            "(?i)cuda_?(home|path|root|dir|install)|nvcc$",
            (root, nvcc),
            leads,
        )


def _of_hosts(calls: Sequence[CompilerCall], facts: Facts, exists: Callable[[str], bool]) -> Iterator[Change]:
    def absent(call: CompilerCall) -> str | None:
        name = call.last("-ccbin") if call.family == "nvcc" else call.program
        return name if name and not exists(name) else None

    cxx = facts.host.cxx or facts.host.path
    replacements = {name: cxx if "++" in name else facts.host.path for name in filter(None, map(absent, calls))}
    if replacements and facts.host.state == "ok":
        yield Change(
            "the host compiler",
            ("host-compiler-missing",),
            lambda call: bool(absent(call)),
            replacements,
            r"(?i)ccbin|\b(cc|cxx)\b|compiler",
        )


def change_of_cure(cure: CallCure, rules: Sequence[str]) -> Change | None:
    """For a cure that replaces or drops one option, the same change where the project sets it."""
    added, removed = " ".join(cure.added), " ".join(cure.removed)
    old, new = (find_standard(re.sub("^--?std[= ]", "", text)) if "std" in text else None for text in (removed, added))
    if old and new:
        starts = ("c++", "gnu++", "cxx_std_", "cuda_std_", "")
        replacements = {f"{start}{old.year:02}": f"{start}{new.year}" for start in starts}
        replacements[removed.rpartition("=")[2].rpartition(" ")[2]] = added.rpartition("=")[2]
        return Change(
            "the C++ standard",
            rules,
            lambda call: find_standard(call.standard or "") == old,
            replacements,
            r"(?i)standard|(?<![a-z])std(?![a-z])|(cxx|cpp)_?std",
            values=(str(new.year), f"c++{new.year}"),
            leads=r"c\+\+\$[({]?(\w+)",
            std=new.year if cure.run_options else None,
        )
    if not removed or re.search("sm_|compute_", removed):
        return None
    return Change(
        removed, rules, lambda call: removed in " ".join(call.flags), {removed: added if "std" not in added else ""}
    )
