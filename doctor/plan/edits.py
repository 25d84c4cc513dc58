"""What the plan changes in one compiler call of a user's build. docs/hook.md has the table."""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, replace

from gpudoctor.model.facts import Host
from gpudoctor.toolchain import gencode
from gpudoctor.toolchain.arguments import Flags, Option, behind_xcompiler, words_of
from gpudoctor.toolchain.call import CompilerCall
from gpudoctor.toolchain.standards import Standard, find_standard

_NO_FLAGS = CompilerCall("nvcc")
_IN_A_TOOLKIT = (
    r"(?:(?<=-[IL])|(?<=-isystem)|(?<![\w.]))/(?:usr/local|opt)/cuda[-.0-9]*/+(?:targets/[^/]+/)?"
    r"(include|lib64|lib)(?![\w.-])"
)


@dataclass(frozen=True, slots=True)
class Edits:
    """The part of a plan that concerns one compiler, or one nvcc with its host compiler."""

    debug: bool = False
    device_debug: bool = False
    host_cures: Flags = ()
    nvcc_cures: Flags = ()
    # These three only where they were given to gpudoctor.
    nvcc_flags: CompilerCall = _NO_FLAGS
    standard: Standard | None = None
    targets: CompilerCall = _NO_FLAGS
    # The architectures that this nvcc has, if others are to be dropped.
    buildable: Collection[str] = ()
    # For nvcc, where the call would use another than the one that the user named.
    host_compiler: str | None = None
    # Those of `host_cures` that code may go without.
    precautions: Flags = ()
    # Release was asked for, so a call that chose no level gets one.
    release: bool = False
    # Those of `nvcc_cures` without which device code may be wrong.
    device_cures: Flags = ()
    # The host compiler that they were worked out for, if it could be checked.
    host: Host | None = None
    # A lock's toolkit, which takes the place of any that a call names.
    toolkit: str = ""
    # A lock's flags for the host compiler's own calls.
    cxx_flags: Flags = ()

    @property
    def must_hold(self) -> Flags:
        """The host flags without which the code may be wrong."""
        needed = tuple(flag for flag in self.host_cures if flag not in self.precautions)
        return (*needed, "-O0") if self.debug else needed

    @property
    def must_hold_on_device(self) -> Flags:
        """The same for nvcc's own flags."""
        return ("-G",) if self.device_debug else self.device_cures


def edit_call(call: CompilerCall, edits: Edits) -> CompilerCall:
    """The call under the plan."""
    stage = call.stage
    if edits.toolkit:
        call = _with_toolkit(call, edits.toolkit)
    if stage == "query":
        return call
    if call.family == "nvcc":
        call = _with_targets(_with_nvcc_flags(call, edits), edits)
    elif call.compiles_cxx or not call.sources:
        call = call.adding(edits.cxx_flags) if edits.cxx_flags else call
    if not call.sources:
        return call
    if edits.standard and call.compiles_cxx:
        call = with_standard(call, edits.standard)
    # Headers choose what they declare by __OPTIMIZE__, so the text must suit the compile that follows.
    if stage == "preprocess":
        return without_level(call) if edits.debug and call.optimises else call
    if edits.debug:
        call = _in_debug(call, edits.device_debug)
    elif edits.release and call.family != "nvcc" and call.level is None and not _debug_options(call):
        call = call.adding(["-O3"])
    return adding_host_flags(call, _missing_cures(call, edits.host_cures))


def obeys(call: CompilerCall, edits: Edits) -> bool:
    """Whether code that was compiled like this is as the plan needs it. Code that is not optimised needs no cure."""
    return not call.optimises or not (edits.debug or _missing_cures(call, edits.must_hold))


def adding_host_flags(call: CompilerCall, flags: Flags) -> CompilerCall:
    """The call with flags for the host compiler, which nvcc passes on."""
    return call.adding(behind_xcompiler(flags) if call.family == "nvcc" else flags) if flags else call


def without_level(call: CompilerCall) -> CompilerCall:
    """The call less every -O for host code."""
    return call.rewriting(lambda option: () if option.name == "-O" else None, host_too=True)


def with_standard(call: CompilerCall, standard: Standard) -> CompilerCall:
    """The call under this standard. A host call that has GNU's dialect keeps it, since its code may need that."""
    own = find_standard(call.standard or "")
    wanted = Standard(standard.year, call.family != "nvcc" and (standard.gnu or bool(own and own.gnu)))
    return call if own == wanted else call.without("-std").adding([wanted.host_flag])


def _with_toolkit(call: CompilerCall, root: str) -> CompilerCall:
    def moved(option: Option) -> Flags | None:
        words = tuple(re.sub(_IN_A_TOOLKIT, lambda found: f"{root}/{found[1]}", word) for word in option.words)
        return words if words != option.words and option.name != "-o" else None

    call = call.rewriting(moved, host_too=True)
    if call.stage == "link" and call.inputs and not call.has("-dlink", "-lib", "-r", "-static"):
        # LD_RUN_PATH counts only in a link that has no run path of its own.
        call = call.adding(["-Xlinker", f"-rpath={root}/lib64"]) if "rpath" in " ".join(call.flags) else call
    return replace(call, program=f"{root}/bin/nvcc") if call.family == "nvcc" else call


def _with_nvcc_flags(call: CompilerCall, edits: Edits) -> CompilerCall:
    if edits.host_compiler:
        call = call.without("-ccbin").adding(["-ccbin", edits.host_compiler])
    return call.adding((*edits.nvcc_flags.flags, *edits.nvcc_cures))


def _with_targets(call: CompilerCall, edits: Edits) -> CompilerCall:
    def is_buildable(target: gencode.Target) -> bool:
        return all(half.partition("_")[2] in edits.buildable for half in target)

    if edits.buildable:
        call = gencode.keeping_targets(call, is_buildable)
    if not edits.targets.options or call.has(*gencode.ONE_TARGET):
        return call
    # As they were written, where nothing stands in their way.
    if not call.has(*gencode.TARGET_OPTIONS) and not edits.targets.has("-gencode"):
        return call.adding(edits.targets.flags)
    return gencode.adding_targets(call, gencode.targets_of(edits.targets))


def _in_debug(call: CompilerCall, device_debug: bool) -> CompilerCall:
    if any(option.name == "-O" and option.value != "0" for option in call.all_options()):
        call = without_level(call)
        # glibc warns that this needs optimisation, and does nothing without it.
        fortified = any(macro.startswith("_FORTIFY_SOURCE") for macro in call.host_side.values("-D"))
        if fortified and call.passed_to_host.has("-Werror"):
            call = adding_host_flags(call, ("-U_FORTIFY_SOURCE",))
    flags = [] if call.level == "-O0" else ["-O0"]
    if _debug_options(call)[-1:] in ([], ["-g0"]):
        flags.append("-g")
    if device_debug and call.family == "nvcc":
        call = call.without("-dopt")
        flags += [] if call.has("-G") else ["-G"]
    return call.adding(flags)


def _debug_options(call: CompilerCall) -> list[str]:
    names = (option.name for option in call.all_options())
    return [name for name in names if name.startswith("-g") and not name.startswith(("-gen", "-gcc", "-gno-", "-gz"))]


def _missing_cures(call: CompilerCall, cures: Flags) -> Flags:
    if not cures:
        return ()
    given = list(call.passed_to_host.own_options())

    def is_in_force(name: str, words: Flags) -> bool:
        opposite = name.replace("-fno-", "-f") if name.startswith("-fno-") else name.replace("-f", "-fno-", 1)
        rivals = [option.words for option in given if option.name in (name, opposite)]
        return words in rivals if name == opposite else rivals[-1:] == [words]

    wanted = CompilerCall.of_flags("gcc", cures).options
    return words_of(option for option in wanted if not is_in_force(option.name, option.words))


def differences(before: CompilerCall, after: CompilerCall) -> tuple[list[str], list[str]]:
    """The words that an edit added, and those that it removed."""
    if before.options == after.options:
        return [], []
    old, new = (Counter(option.words for option in call.own_options()) for call in (before, after))
    added, removed = ([word for words in more.elements() for word in words] for more in (new - old, old - new))
    return added, removed
