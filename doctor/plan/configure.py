"""The one place where compilers, architectures and flags exec_replace a plan."""

from collections.abc import Sequence

from gpudoctor.model.facts import Attempt, BuildType, Facts
from gpudoctor.model.options import ARCH_VARIABLES
from gpudoctor.model.results import Plan
from gpudoctor.probe.host import DEFAULT
from gpudoctor.toolchain import flags
from gpudoctor.toolchain.flags import Flags
from gpudoctor.toolchain.targets import targets

LEVELS: dict[BuildType, Flags] = {"Release": ("-DNDEBUG", "-O3"), "Debug": ("-g", "-O0")}
# The plan states these itself.
OWN_OPTIONS = (*flags.CCBIN, *flags.STD, *flags.ARCH, *flags.CODE, *flags.GENCODE)
_PREPROCESSOR = ("-D", "-U", "-I", "-isystem", "-include")


def configure(
    facts: Facts, build_type: BuildType, *, device_debug: bool = False, cures: Sequence[Attempt] = ()
) -> Plan:
    request, host, toolkit = facts.request, facts.host, facts.toolkit
    applied = [*(fix.attempt for fix in facts.fixes), *cures]
    host_cures = flags.append_once(request.cures, [flag for attempt in applied for flag in attempt.host_flags])
    nvcc_cures = flags.append_once((), [flag for attempt in applied for flag in attempt.nvcc_flags])
    archs = targets(facts)
    std = request.std if not toolkit.standards or request.std in toolkit.standards else None
    std_flag = () if std is None else (f"-std=c++{std:02}",)
    own = flags.without(request.nvcc_flags, OWN_OPTIONS)
    gencode = flags.flatten(arch.gencode for arch in archs)
    additions = (*nvcc_cures, *flags.behind_xcompiler(host_cures), *nvcc_level(build_type, device_debug, own))
    return Plan(
        build_type=build_type,
        forced_by=(),
        nvcc=toolkit.path or None,
        host_compiler=(host.cxx if host.found_by == DEFAULT else "") or host.path or None,
        cxx=host.cxx or None,
        archs=tuple(arch.cmake for arch in archs),
        archs_chosen=bool(request.archs) and request.archs_from not in ARCH_VARIABLES,
        std=std,
        cuda_flags=flags.append_once(own, (*std_flag, *gencode, *additions)),
        cxx_flags=flags.append_once(request.cxxflags, (*std_flag, *host_cures, *LEVELS[build_type])),
        device_debug=device_debug,
        host_cures=host_cures,
        nvcc_cures=nvcc_cures,
        fixed=tuple(fix.attempt.rule for fix in facts.fixes),
        library_path=toolkit.unsearched_lib or None,
    )


def nvcc_level(build_type: BuildType, device_debug: bool, own: Sequence[str] = ()) -> Flags:
    """nvcc's -O and -Xcompiler's each lose to the other's -O3, so Debug states both."""
    level = LEVELS[build_type]
    contested = build_type == "Debug" or any(flag.startswith("-O") for flag in flags.host_part(own))
    return (*["-G"] * device_debug, *flags.behind_xcompiler(level[-1:] if contested else ()), *level)


def host_side_of_nvcc(plan: Plan) -> Flags:
    """The flags under which the host half of a .cu file is compiled."""
    passed_on = [option for option in flags.options(plan.cuda_flags) if option[0].startswith(_PREPROCESSOR)]
    std = [flag for flag in plan.cuda_flags if flag.startswith("-std=")]
    given = (*flags.flatten(passed_on), *flags.host_part(plan.cuda_flags))
    return flags.append_once(given, (*std, *plan.host_cures, *LEVELS[plan.build_type]))
