"""Edits that may cure a compiler call, by what it said. None is advised until it has been tried on that call."""

import os
import re
import shlex
from collections.abc import Callable, Iterator
from typing import NamedTuple

from gpudoctor.checks import catalogue, changes
from gpudoctor.model.facts import Facts
from gpudoctor.toolchain import gencode
from gpudoctor.toolchain.arguments import Flags, behind_xcompiler
from gpudoctor.toolchain.call import CompilerCall
from gpudoctor.toolchain.standards import Standard, find_standard

# What libstdc++'s other headers no longer bring with them.
_STANDARD_HEADERS = {
    "stdint.h": r"u?int(_fast|_least)?(8|16|32|64|ptr|max)_t|U?INT(8|16|32|64)_M(AX|IN)",
    "limits": "numeric_limits",
    "cstddef": "size_t|ptrdiff_t",
    "cstring": "mem(cpy|set|cmp|move)|str(len|cmp|cpy|ncmp|ncpy)",
    "cstdio": "f?printf|stderr",
    "cassert": "assert",
    "cfloat": "(FLT|DBL)_(MAX|MIN|EPSILON)",
    "climits": "U?(INT|LONG|CHAR)_(MAX|MIN|BIT)",
    "ctime": "time|clock|CLOCKS_PER_SEC",
    "stdexcept": "(runtime|logic)_error|invalid_argument|out_of_range",
    "algorithm": "sort|find(_if)?|(min|max)_element|transform|for_each|(all|any|none)_of|reverse|remove_if",
    "numeric": "accumulate|iota",
    "memory": "(unique|shared)_ptr|make_(unique|shared)",
    "functional": "function|bind",
    "utility": "exchange|as_const",
    "array": "array",
    "string": "string|to_string",
    "thread": "this_thread|sleep_for",
    "mutex": "mutex|lock_guard|unique_lock",
    "optional": "optional|nullopt",
}
_UNDECLARED = (
    r"""(?m)^.*(?:identifier "(\w+)" is undefined|namespace "(\w+)" has no member "(\w+)"|"""
    r"'(\w+)' is not a member of '(\w+)'"
    r"|'(\w+)'(?: in namespace 'std')? (?:was not declared|has not been declared|does not name a|undeclared))"
)
_NVCC_FLAGS = {
    "--expt-relaxed-constexpr": r"expt-relaxed-constexpr",
    "--extended-lambda": r"extended-lambda",
    "-rdc=true": r"Unresolved extern function|requires separate compilation",
    "-static-global-template-stub=false": r"static-global-template-stub|hidden symbol .* isn't defined",
}
_HOST_FLAGS = {"-fpermissive": r"\[-fpermissive\]", "-fcommon": r"multiple definition of"}
_LINK_FLAGS = {
    "-lstdc++": r"undefined reference to .(__cxa_|__gxx_|std::|operator )",
    "-lm": r"undefined reference to .(sqrt|pow|exp|log|sin|cos|floor|ceil)f?'",
    "-lpthread": r"undefined reference to .pthread_",
    "-ldl": r"undefined reference to .dl(open|sym)",
    "-lrt": r"undefined reference to .(shm_open|clock_gettime)",
    "-lgomp": r"undefined reference to .(GOMP|omp)_",
    "-Wl,--allow-shlib-undefined": r"libcuda\.so\.1, needed by",
}
_NEEDS_NEWER_STANDARD = r"[cC]\+\+ ?(14|17|20)\b"
# C++17 took `register` and lists of exceptions away, and brought a std::byte that clashes with others.
_NEEDS_OLDER_STANDARD = r"ISO C\+\+17 does not allow|dynamic exception specification|byte.? is ambiguous"
_TOO_OLD_A_TARGET = r"requires \.target sm_|not supported on \.target|only supported for sm_"


class Candidate(NamedTuple):
    """One edit of a call."""

    edited: CompilerCall
    # The error that it is for, as a pattern. One that has none counts only if the call then succeeds.
    error: str = ""
    run_options: Flags = ()
    # That error stops the compiler, so others may show once it is gone.
    hides_others: bool = False


def candidates(call: CompilerCall, output: str, facts: Facts) -> Iterator[Candidate]:
    """The likeliest first."""
    output = re.sub("[‘’]", "'", output)
    kinds: tuple[Callable[[CompilerCall, str, Facts], Iterator[Candidate]], ...]
    kinds = (_for_refused_options, _for_targets, _for_standards, _for_search_paths, _for_names, _for_flags, _guesses)
    for candidate in (each for kind in kinds for each in kind(call, output, facts)):
        if candidate.edited.options != call.options and re.search(candidate.error, output):
            yield candidate


def _adding(call: CompilerCall, flags: Flags, error: str, *, hides_others: bool = False) -> Candidate:
    """`run` adds flags to nvcc's calls only."""
    is_there = shlex.join(flags) in shlex.join(call.flags)
    run_options = (f"--flags={shlex.join(flags)}",) if call.family == "nvcc" else ()
    return Candidate(call if is_there else call.adding(flags), error, run_options, hides_others)


def _for_host(call: CompilerCall, *flags: str) -> Flags:
    return behind_xcompiler(flags) if call.family == "nvcc" else flags


def _for_refused_options(call: CompilerCall, output: str, facts: Facts) -> Iterator[Candidate]:
    for said in re.finditer(r"(?:Unknown option|unrecognized command.line option) '-*([^'=]+)", output):
        error, name = re.escape(said[0]), said[1]

        def dropped(call: CompilerCall, name: str = name) -> CompilerCall:
            return call.rewriting(lambda o: () if o.words[0].lstrip("-").split("=")[0] == name else None, host_too=True)

        if call.family == "nvcc" and said[0].startswith("Unknown"):
            yield _adding(call, ("-forward-unknown-to-host-compiler",), error, hides_others=True)
        yield Candidate(dropped(call), error, hides_others=True)


def _for_targets(call: CompilerCall, output: str, facts: Facts) -> Iterator[Candidate]:
    if call.family != "nvcc":
        return
    buildable = facts.toolkit.archs
    gpus = [str(gpu.capability) for gpu in facts.gpus if str(gpu.capability) in buildable]
    kept = gencode.keeping_targets(call, lambda target: target.virtual.partition("_")[2] in buildable)
    remaining = [target.virtual.partition("_")[2] for target in gencode.targets_of(kept)]
    for name in (gpus or remaining or [name for name in buildable if name.isdigit()])[:1]:
        edited = kept if name in remaining else kept.adding([f"-gencode=arch=compute_{name},code=sm_{name}"])
        yield Candidate(edited, "Unsupported gpu architecture", ("--arch", name), hides_others=True)
    # Some instructions exist only for one GPU's own target, or for its family's.
    asked = [*re.findall(r"(?:requires \.target|only supported for) sm_([0-9]+)", output), *gpus]
    own = [name + variant for name in re.findall(r"on \.target 'sm_([0-9]+)'", output) for variant in "af"]
    for name in dict.fromkeys(name for name in [*own, *gpus, *asked] if name in buildable):
        edited = call.without(*gencode.TARGET_OPTIONS).adding([f"-gencode=arch=compute_{name},code=sm_{name}"])
        yield Candidate(edited, _TOO_OLD_A_TARGET, () if call.has(*gencode.TARGET_OPTIONS) else ("--arch", name))


def _under_standard(call: CompilerCall, year: int, error: str) -> Candidate:
    own = find_standard(call.standard or "")
    flag = Standard(year, call.family != "nvcc" and (own is None or own.gnu)).host_flag
    edited = call.rewriting(lambda option: () if option.name == "-std" else None, host_too=True).adding([flag])
    has_two = call.family == "nvcc" and call.passed_to_host.has("-std")
    is_same = own is not None and own.year == year and not has_two
    return Candidate(call if is_same else edited, error, () if has_two else ("--std", str(year)), bool(error))


def _for_standards(call: CompilerCall, output: str, facts: Facts) -> Iterator[Candidate]:
    if not (call.sources and call.compiles_cxx):
        return
    own = find_standard(call.standard or "")
    yield _under_standard(call, 14, _NEEDS_OLDER_STANDARD)
    for year in sorted({int(year) for year in re.findall(rf"error.*{_NEEDS_NEWER_STANDARD}", output)}, reverse=True):
        if year > (own.year if own else 11):
            yield _under_standard(call, year, rf"error.*[cC]\+\+ ?{year}\b")
    for year in sorted(facts.toolkit.standards, key=lambda year: abs(year - (own.year if own else 17)))[:1]:
        yield _under_standard(call, year, "is not defined for option 'std'")


def _for_search_paths(call: CompilerCall, output: str, facts: Facts) -> Iterator[Candidate]:
    toolkit = facts.toolkit
    for header in re.findall(r"fatal error: '?([\w./]+)(?:: No such file|' file not found)", output):
        library = catalogue.with_header(header)
        own = [os.path.join(toolkit.include, "cccl")] if library and library.id == "cccl" else []
        for folder in [*own, toolkit.include] if library and toolkit.include else ():
            yield _adding(call, ("-I", folder), rf"fatal error: '?{re.escape(header)}", hides_others=True)
    for name in re.findall(r"cannot find -l(\w+)", output):
        for folder in toolkit.library_path if catalogue.with_link_name(name) else ():
            yield _adding(call, (f"-L{folder}",), rf"cannot find -l{name}\b", hides_others=True)


def _for_names(call: CompilerCall, output: str, facts: Facts) -> Iterator[Candidate]:
    for said in re.finditer(_UNDECLARED, output):
        name = said[1] or said[3] or said[4] or said[6]
        qualified = f"{said[2] or said[5]}::{name}"
        moved = changes.change_of(qualified, {}) or changes.change_of(name, {})
        headers = [header for header, names in _STANDARD_HEADERS.items() if re.fullmatch(names, name)]
        headers = ["cstdint" if each == "stdint.h" and call.compiles_cxx else each for each in headers]
        for header in [moved.header] if moved and moved.header else headers:
            yield _adding(call, ("-include", header), rf"""error.*["']{name}["']""")
    for symbol in re.findall(r"undefined reference to .(\w+)", output):
        if library := catalogue.with_symbol(symbol):
            yield _adding(call, (f"-l{library.links[0]}",), rf"undefined reference to .{symbol}\b")


def _for_flags(call: CompilerCall, output: str, facts: Facts) -> Iterator[Candidate]:
    if call.family == "nvcc":
        yield from (_adding(call, (flag,), error) for flag, error in _NVCC_FLAGS.items())
    yield from (_adding(call, _for_host(call, flag), error) for flag, error in _HOST_FLAGS.items())
    for warning in re.findall(r"\[-Werror[=,](?:-W)?([\w+-]+)=?\]", output):
        yield _adding(call, _for_host(call, f"-Wno-error={warning}"), rf"\[-Werror[=,](-W)?{re.escape(warning)}")
    for flag, error in _LINK_FLAGS.items() if call.stage == "link" else ():
        yield _adding(call, ("-Xlinker", flag[4:]) if flag.startswith("-Wl,") else (flag,), error)


def _guesses(call: CompilerCall, output: str, facts: Facts) -> Iterator[Candidate]:
    """Under the wrong standard, a compiler may say anything."""
    own = find_standard(call.standard or "")
    has_two = call.family == "nvcc" and call.passed_to_host.has("-std")
    if call.sources and call.compiles_cxx and (has_two or (own and own.year < 17)) and "fatal" not in output:
        yield _under_standard(call, 17, "")
