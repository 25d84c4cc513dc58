"""The distinct sets of compiler and flags in a build, under which the trials are run."""

import contextlib
import re
from collections.abc import Sequence
from typing import NamedTuple

from gpudoctor.model.errors import UsageError
from gpudoctor.model.facts import Facts
from gpudoctor.project.headers import Scan
from gpudoctor.toolchain import gencode
from gpudoctor.toolchain.archs import covers
from gpudoctor.toolchain.arguments import Flags, Option, behind_xcompiler, words_of
from gpudoctor.toolchain.call import CompilerCall
from gpudoctor.toolchain.standards import find_standard

_OF_NVCC = (
    *gencode.TARGET_OPTIONS,
    *("-std", "-G", "-dlto", "-allow-unsupported-compiler", "-use_fast_math", "-ftz", "-prec-div", "-prec-sqrt"),
    *("-fmad", "-expt-relaxed-constexpr", "-extended-lambda", "-expt-extended-lambda"),
    *("-compress-mode", "-no-compress", "-Xfatbin"),
)
_OF_THE_HOST = r"-[fm].+|--sysroot|-stdlib|--gcc-toolchain|--gcc-install-dir"
# They change nothing that a trial looks at, name a file, or need a library at run time.
_BESIDE_THE_POINT = (
    r"-f(no-)?(PI[CE]|pi[ce]|visibility.*|.*diagnostics.*|.*-map|openmp.*|sanitize.*|.*profile.*|plugin.*|lto.*|fat-lto.*"
    r"|message-length|max-errors|.*-sections|use-ld|exceptions|rtti|permissive|pch.*|.*stack-.*|.*frame-pointer)|-m64"
)
# Macros that the system's headers read.
_RESERVED = r"_\w+(=\w*)?"


class FlagSet(NamedTuple):
    """nvcc with its host compiler, or a host compiler alone. The plan sets the level, so it is not among the flags."""

    nvcc: str | None
    host: str
    flags: Flags


def flag_sets(scans: Sequence[Scan], facts: Facts) -> dict[FlagSet, list[Scan]]:
    """Each set with its units, the largest first."""
    found: dict[FlagSet, list[Scan]] = {}
    for scan in scans:
        call, commands = scan.unit.call, scan.expansion.commands
        host = commands[0].program if commands else ""
        if scan.unit.is_cuda:
            own = CompilerCall("nvcc", tuple(option for option in call.own_options() if option.name in _OF_NVCC))
            for_host = [f"-std={standard}" for standard in call.passed_to_host.values("-std")[-1:]]
            flags = _with_few_targets(own, facts).flags + behind_xcompiler([*for_host, *_host_flags(call)])
            found.setdefault(FlagSet(call.program, host, flags), []).append(scan)
        elif host:
            standard = (
                [f"-std={call.standard}"]
                if "++" in (call.standard or "") and find_standard(call.standard or "")
                else []
            )
            found.setdefault(FlagSet(None, host, (*standard, *_host_flags(call))), []).append(scan)
    return dict(sorted(found.items(), key=lambda item: -len(item[1])))


def flags_for_trials(call: CompilerCall) -> Flags:
    """Of the flags that a project gives to all its sources, those that can make a trial fail, or cure one."""

    def steers_headers(option: Option) -> bool:
        return option.name == "-isystem" or (
            option.name in ("-D", "-U") and bool(re.fullmatch(_RESERVED, option.value or ""))
        )

    for_headers = words_of(filter(steers_headers, call.own_options()))
    if call.family != "nvcc":
        return (*for_headers, *_host_flags(call))
    own = words_of(option for option in call.own_options() if option.name in (*_OF_NVCC, "-ccbin", "-Xptxas", "-Xcicc"))
    return (*for_headers, *own, *behind_xcompiler(_host_flags(call)))


def _host_flags(call: CompilerCall) -> Flags:
    def matters(option: Option) -> bool:
        return bool(re.fullmatch(_OF_THE_HOST, option.name)) and not re.fullmatch(_BESIDE_THE_POINT, option.name)

    return words_of(dict.fromkeys(filter(matters, call.passed_to_host.own_options())))


def _with_few_targets(call: CompilerCall, facts: Facts) -> CompilerCall:
    """A trial for each of ten architectures would only take ten times as long."""
    if gencode.keyword_of(call):
        call = call.without("-arch")
    with contextlib.suppress(UsageError):
        archs = gencode.archs_of(call)
        buildable = [arch for arch in archs if arch.name in facts.toolkit.archs]
        for_gpus = ([arch for arch in buildable if covers([arch], gpu.capability)][-1:] for gpu in facts.gpus)
        kept = {arch.name for some in (buildable[:1], buildable[-1:], *for_gpus) for arch in some}
        return gencode.keeping_targets(call, lambda t: t.arch.name in kept or t.arch.name not in facts.toolkit.archs)
    return call.without(*gencode.TARGET_OPTIONS)
