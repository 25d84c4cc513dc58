"""The plan as the variables that CMake, torch extensions and Makefiles read."""

import json
import os
import shlex
import shutil
from collections.abc import Mapping

from gpudoctor.checks import tables
from gpudoctor.compile.library_links import joined_path, search_variables
from gpudoctor.intercept.interposer import FOLDER_VARIABLE
from gpudoctor.intercept.makeflags import make_variables
from gpudoctor.model.facts import Facts
from gpudoctor.model.lock import LockInUse
from gpudoctor.model.report import Plan
from gpudoctor.plan.configure import OWN_OPTIONS, archs_in, nvcc_call, nvcc_level
from gpudoctor.plan.edits import adding_host_flags, with_standard
from gpudoctor.system.workspace import NVCC_FLAG_VARIABLES, with_path
from gpudoctor.toolchain import gencode, requested
from gpudoctor.toolchain.arguments import Flags, words_of
from gpudoctor.toolchain.call import CompilerCall, family_of
from gpudoctor.toolchain.quoting import is_plain, split
from gpudoctor.toolchain.standards import Standard
from gpudoctor.toolchain.versions import release

# What the plan replaced. Without it, a later check would take the plan's own -O0 for the user's.
APPLIED = "GPUDOCTOR_APPLIED"
# Tells gpudoctor_check() in CMake that the calls will be edited, so that what CMake chose is not what will be built.
UNDER_RUN = "GPUDOCTOR_RUN"


def original_environment(environ: Mapping[str, str]) -> dict[str, str]:
    """The environment as it was before an earlier `env` or `run` changed it."""
    restored = {name: value for name, value in environ.items() if name != APPLIED}
    for name, (before, applied) in _applied(environ).items():
        now = restored.get(name)
        if now == applied and before is None:
            del restored[name]
        elif now == applied or (now and applied and name.endswith(("FLAGS", "PATH", "PRELOAD"))):
            restored[name] = (now or "").replace(applied, before or "", 1)
    # Or else the library of an outer `run` would follow our own compilers.
    if FOLDER_VARIABLE in environ:
        restored[FOLDER_VARIABLE] = ""
    return restored


def plan_variables(plan: Plan, facts: Facts, environ: Mapping[str, str], defaults: Flags = ()) -> dict[str, str | None]:
    """For a build that is not watched: the changes to `environ`, which may hold an earlier plan. None unsets.

    `defaults` are the flags that the build has only while CFLAGS and CXXFLAGS are not set.
    """
    before = original_environment(environ)
    wanted = tool_variables(plan, facts, before)
    wanted |= _flag_variables(plan, facts, before | lock_variables(facts.lock, before), defaults)
    if plan.archs:
        wanted["TORCH_CUDA_ARCH_LIST"] = _torch_archs(plan)
    if archs := cmake_archs(plan, facts):
        wanted["CUDAARCHS"] = archs
    stale = {name: before.get(name) for name in _applied(environ)}
    return {**stale, **wanted, **_record(wanted, before)}


def run_variables(plan: Plan, facts: Facts, environ: Mapping[str, str], loading: Mapping[str, str]) -> dict[str, str]:
    """For a watched build: its whole environment. It chooses tools, and holds no flags."""
    before = original_environment(environ)
    wanted = tool_variables(plan, facts, before) | dict(loading) | {UNDER_RUN: "1"}
    # Another compiler is checked when it is called, so nothing is gained by replacing it.
    if before.get("CXX") and not facts.is_host_chosen:
        wanted["CXX"] = before["CXX"]
    # A project takes CUDAARCHS for the user's wish, and drops its own list. So it is only ever spelled out.
    if plan.archs and before.get("CUDAARCHS", "").strip().lower() not in ("", "off"):
        # With OFF, each call gets them as it is made.
        wanted["CUDAARCHS"] = "OFF" if _cmake_rejects(plan, facts) else ";".join(plan.archs)
    # With no list and no GPU, torch fails.
    has_own_list = bool(before.get("TORCH_CUDA_ARCH_LIST", "").strip())
    if plan.archs and (plan.archs_chosen or not (has_own_list or facts.can_launch)):
        wanted["TORCH_CUDA_ARCH_LIST"] = _torch_archs(plan)
    return before | wanted | _record(wanted, before)


def lock_variables(lock: LockInUse | None, environ: Mapping[str, str]) -> dict[str, str]:
    """What has every tool find a lock's compilers and libraries."""
    if lock is None:
        return {}
    paths = with_path(environ)
    variables = {
        name: joined_path(*lock.first.get(name, ()), paths.get(name, ""), *lock.last.get(name, ()))
        for name in (*lock.first, *lock.last)
    }
    # conda's activation names its own compiler there, and nvcc would take that.
    for name in NVCC_FLAG_VARIABLES if "NVCC_CCBIN" in lock.variables else ():
        if "-ccbin" in environ.get(name, ""):
            variables[name] = " ".join(CompilerCall.of_flags("nvcc", environ[name].split()).without("-ccbin").flags)
    if lock.make_variables:
        options, _, overrides = f" {environ.get('MAKEFLAGS', '')}".partition(" -- ")
        own = " ".join(f"{name}={value}" for name, value in lock.make_variables.items())
        variables["MAKEFLAGS"] = f"{options} -- {own} {overrides}".strip()
    return variables | lock.variables


def tool_variables(plan: Plan, facts: Facts, before: Mapping[str, str]) -> dict[str, str]:
    """The variables that choose compilers, and CMake's default build type."""
    variables = lock_variables(facts.lock, before)
    before = {**before, **variables}
    # A type that the user has set stays, unless it would optimise under Debug.
    if plan.build_type == "Debug" or (plan.sets_level and not before.get("CMAKE_BUILD_TYPE")):
        variables["CMAKE_BUILD_TYPE"] = plan.build_type
    path = with_path(before)["PATH"]

    def reach(program: str) -> None:
        nonlocal path
        found = shutil.which(os.path.basename(program), path=path)
        if not found or os.path.realpath(found) != os.path.realpath(program):
            folders = [os.path.dirname(program), path]
            path = os.pathsep.join(folders if found else reversed(folders))

    if plan.nvcc:
        variables["CUDACXX"] = plan.nvcc
        reach(plan.nvcc)
        if os.path.exists(os.path.join(facts.toolkit.root, "bin", "nvcc")):
            variables["CUDA_HOME"] = facts.toolkit.root
            if before.get("CUDA_PATH"):
                variables["CUDA_PATH"] = facts.toolkit.root
    if plan.host_compiler:
        variables["CUDAHOSTCXX"] = variables["NVCC_CCBIN"] = plan.host_compiler
    if facts.host.is_chosen_by("CXX"):
        variables["CXX"] = before["CXX"]  # the same compiler, perhaps behind ccache
    elif plan.cxx and is_plain(plan.cxx):
        variables["CXX"] = plan.cxx
    elif plan.cxx:
        # make needs such a path quoted and torch needs it bare, but all of them search PATH.
        reach(plan.cxx)
        variables["CXX"] = os.path.basename(plan.cxx)
    if plan.library_path:
        folders = [*before.get("LIBRARY_PATH", "").split(os.pathsep), plan.library_path]
        variables["LIBRARY_PATH"] = os.pathsep.join(dict.fromkeys(filter(None, folders)))
    variables |= search_variables(plan.library_links, {**before, **variables})
    return variables if path == before.get("PATH") else variables | {"PATH": path}


def cmake_archs(plan: Plan, facts: Facts) -> str:
    """The architectures for CMake, or nothing if they are a blind default, which would beat the project's own."""
    if _cmake_rejects(plan, facts):
        return "OFF"
    return ";".join(plan.archs) if facts.request.archs or facts.gpus else ""


def _cmake_rejects(plan: Plan, facts: Facts) -> bool:
    """Such a CMake is told to pass no architecture, and gets them among the flags."""
    return any(tables.first_cmake_for(arch.variant, facts.cmake.version) for arch in archs_in(plan))


def cxx_flags_variable(plan: Plan, facts: Facts, defaults: Flags = ()) -> Flags:
    """CXXFLAGS: the user's, then the plan's."""
    cxx = CompilerCall.of_flags("gcc", defaults) if defaults else requested.cxx_flags(facts.request)
    if plan.std is not None:
        cxx = with_standard(cxx, Standard(plan.std, facts.request.gnu_dialect))
    return _with_level(cxx.ending_with(plan.host_cures), plan).flags


def cuda_flags_variable(plan: Plan, facts: Facts) -> Flags:
    """CUDAFLAGS: CMake adds the architectures itself, and nvcc reads its own two variables."""
    request = facts.request
    given = (*request.nvcc_arguments, *request.cudaflags, *request.flags)
    own = CompilerCall.of_flags("nvcc", given, request.response_files.get).without(*OWN_OPTIONS)
    if _cmake_rejects(plan, facts):
        own = gencode.adding_archs(own, archs_in(plan))
    return _with_level(own.ending_with(_additions(plan)), plan).flags


def _with_level(call: CompilerCall, plan: Plan) -> CompilerCall:
    if plan.build_type == "Release":
        return call.adding(["-O3"]) if plan.sets_level and not call.level else call
    return call.ending_with(nvcc_level("Debug", plan.device_debug, call) if call.family == "nvcc" else ("-g", "-O0"))


def _torch_archs(plan: Plan) -> str:
    return ";".join(arch.torch for arch in archs_in(plan))


def _additions(plan: Plan) -> Flags:
    standard = [] if plan.std is None else [Standard(plan.std).nvcc_flag]
    return adding_host_flags(CompilerCall.of_flags("nvcc", [*standard, *plan.nvcc_cures]), plan.host_cures).flags


def _record(wanted: Mapping[str, str], before: Mapping[str, str]) -> dict[str, str]:
    changed = {name: [before.get(name), value] for name, value in wanted.items() if before.get(name) != value}
    return {APPLIED: json.dumps(changed, separators=(",", ":"))}


def _applied(environ: Mapping[str, str]) -> dict[str, tuple[str | None, str]]:
    try:
        record = json.loads(environ.get(APPLIED, "{}"))
        return {
            name: (None if old is None else str(old), str(new))
            for name, (old, new) in record.items()
            if name.isidentifier()
        }
    except (ValueError, TypeError, AttributeError, RecursionError):
        return {}


def _flag_variables(plan: Plan, facts: Facts, before: Mapping[str, str], defaults: Flags) -> dict[str, str]:
    """Even an empty variable replaces a build's own flags, so one that has nothing to carry is left out."""

    def defaults_for(name: str) -> Flags:
        return () if name in before else defaults

    cxx = cxx_flags_variable(plan, facts)
    if cxx and not facts.request.cxx_arguments:
        cxx = cxx_flags_variable(plan, facts, defaults_for("CXXFLAGS"))
    variables = {"CXXFLAGS": shlex.join(cxx), "CUDAFLAGS": shlex.join(cuda_flags_variable(plan, facts))}
    variables["NVCC_APPEND_FLAGS"] = _append_flags(plan, facts, before)
    # setuptools compiles C++ with CFLAGS. gcc's cures mean nothing to clang.
    if (plan.build_type == "Debug" or plan.host_cures) and "clang" not in map(family_of, before.get("CC", "").split()):
        own = CompilerCall.of_flags("gcc", defaults_for("CFLAGS") or split(before.get("CFLAGS", ""), "CFLAGS"))
        variables["CFLAGS"] = str(_with_level(own.ending_with(plan.host_cures), plan))
    variables = {name: value for name, value in variables.items() if value or name in before}
    return variables | make_variables(plan, variables, before)


def _append_flags(plan: Plan, facts: Facts, before: Mapping[str, str]) -> str:
    """Only NVCC_APPEND_FLAGS reaches every nvcc call, but it has no quoting."""
    extra = CompilerCall.of_flags("nvcc", facts.request.flags).without(*OWN_OPTIONS).adding(_additions(plan))
    if plan.archs_chosen:
        extra = extra.adding([target.flag for target in gencode.targets_of(nvcc_call(plan, facts))])
        extra = gencode.spelling_out_lto(extra)
    if plan.host_compiler and facts.host.origin != "default":
        extra = extra.adding(["-ccbin", plan.host_compiler])
    if plan.build_type == "Debug":
        extra = extra.adding(nvcc_level("Debug", plan.device_debug, extra))
    # Some Makefiles hand CFLAGS or CXXFLAGS to nvcc, which would reject the cure in them.
    if plan.host_cures and release(facts.toolkit.version) >= (11, 5):
        extra = extra.adding(["-forward-unknown-to-host-compiler"])
    own = CompilerCall.of_flags("nvcc", before.get("NVCC_APPEND_FLAGS", "").split()).without("-ccbin")
    return " ".join(own.ending_with(words_of(o for o in extra.options if all(map(is_plain, o.words)))).flags)
