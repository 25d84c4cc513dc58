"""The one place where compilers, architectures and flags become a plan."""

from collections.abc import Sequence
from dataclasses import replace

from gpudoctor.model.facts import Attempt, BuildType, Facts
from gpudoctor.model.report import Plan
from gpudoctor.plan.edits import with_standard
from gpudoctor.toolchain import gencode, requested
from gpudoctor.toolchain.archs import Arch, parse_arch
from gpudoctor.toolchain.arguments import Flags, behind_xcompiler
from gpudoctor.toolchain.call import CompilerCall
from gpudoctor.toolchain.standards import Standard
from gpudoctor.toolchain.targets import targets

LEVELS: dict[BuildType, Flags] = {"Release": ("-DNDEBUG", "-O3"), "Debug": ("-g", "-O0")}
# The plan states these itself.
OWN_OPTIONS = ("-ccbin", "-std", *gencode.TARGET_OPTIONS)


def configure(
    facts: Facts, build_type: BuildType, *, device_debug: bool = False, cures: Sequence[Attempt] = ()
) -> Plan:
    """The plan for a build type, with what --fix applied and these further cures."""
    request, host, toolkit = facts.request, facts.host, facts.toolkit
    host_cures, nvcc_cures = CompilerCall.of_flags("gcc", request.cures), CompilerCall("nvcc")
    for attempt in (*(applied.attempt for applied in facts.fixes), *cures):
        host_cures, nvcc_cures = host_cures.ending_with(attempt.host_flags), nvcc_cures.ending_with(attempt.nvcc_flags)
    archs = targets(facts)
    std = request.std if not toolkit.standards or request.std in toolkit.standards else None

    nvcc, cxx = requested.nvcc_flags(request).without("-ccbin", "-std"), requested.cxx_flags(request)
    if std is not None:
        nvcc = nvcc.adding([Standard(std).nvcc_flag])
        cxx = with_standard(cxx, Standard(std, request.gnu_dialect))
    nvcc = building_only(nvcc, archs).ending_with((*nvcc_cures.flags, *behind_xcompiler(host_cures.flags)))
    return Plan(
        build_type=build_type,
        forced_by=(),
        nvcc=toolkit.path or None,
        host_compiler=(host.cxx if host.origin == "default" else "") or host.path or None,
        cxx=host.cxx or None,
        archs=tuple(arch.cmake for arch in archs),
        archs_chosen=request.archs_chosen,
        std=std,
        cuda_flags=nvcc.ending_with(nvcc_level(build_type, device_debug, nvcc)).flags,
        cxx_flags=cxx.ending_with((*host_cures.flags, *LEVELS[build_type])).flags,
        device_debug=device_debug,
        host_cures=host_cures.flags,
        nvcc_cures=nvcc_cures.flags,
        fixed=tuple(applied.attempt.rule for applied in facts.fixes),
        library_path=toolkit.unsearched_lib or None,
        library_links=facts.linked_libraries,
        precautions=tuple(flag for fix in facts.fixes if fix.attempt.is_precaution for flag in fix.attempt.host_flags),
    )


def archs_in(plan: Plan) -> list[Arch]:
    """The plan's architectures."""
    return [parse_arch(name) for name in plan.archs]


def nvcc_call(plan: Plan, facts: Facts) -> CompilerCall:
    """The plan's flags for nvcc."""
    return CompilerCall.of_flags("nvcc", plan.cuda_flags, facts.request.response_files.get)


def building_only(nvcc: CompilerCall, archs: Sequence[Arch]) -> CompilerCall:
    """The call for exactly these architectures. The user's own options for them stay as they were written."""
    wanted = {target.arch for arch in archs for target in gencode.targets_for(arch)}
    if gencode.keyword_of(nvcc):
        nvcc = nvcc.without("-arch")
    return gencode.adding_archs(gencode.keeping_targets(nvcc, lambda target: target.arch in wanted), archs)


def for_one_gpu(plan: Plan, facts: Facts, target: str) -> Plan:
    """The plan for a module that the driver can load by itself. `target` is such as "sm_90" or "compute_90"."""
    whole_program = nvcc_call(plan, facts).without(*gencode.TARGET_OPTIONS, "-dlto", "-rdc", "-dc")
    return replace(plan, archs=(), cuda_flags=whole_program.ending_with([f"-arch={target}"]).flags)


def nvcc_level(build_type: BuildType, device_debug: bool, nvcc: CompilerCall) -> Flags:
    """nvcc's -O and -Xcompiler's each lose to the other's -O3, so Debug states both."""
    flags = ["-G"] if device_debug else []
    if build_type == "Debug" or nvcc.passed_to_host.level:
        flags += behind_xcompiler(LEVELS[build_type][-1:])
    return (*flags, *LEVELS[build_type])


def host_side_of_nvcc(plan: Plan, facts: Facts) -> Flags:
    """The flags under which the host half of a .cu file is compiled."""
    host = nvcc_call(plan, facts).host_side
    if plan.std is not None:
        host = host.ending_with([Standard(plan.std).host_flag])
    return host.ending_with((*plan.host_cures, *LEVELS[plan.build_type])).flags
