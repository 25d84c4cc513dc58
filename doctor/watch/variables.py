"""The plan as the variables that CMake, torch extensions and Makefiles read."""

import json
import os
import shlex
import shutil
from collections.abc import Mapping

from gpudoctor.model.facts import Facts
from gpudoctor.model.results import Plan
from gpudoctor.plan.configure import LEVELS, OWN_OPTIONS, nvcc_call, nvcc_level
from gpudoctor.system.workspace import with_path
from gpudoctor.toolchain import gencode
from gpudoctor.toolchain.archs import parse_arch
from gpudoctor.toolchain.arguments import Flags, behind_xcompiler, words_of
from gpudoctor.toolchain.call import CompilerCall, family_of
from gpudoctor.toolchain.quoting import is_plain, split
from gpudoctor.toolchain.standards import Standard

# What the plan replaced. Without it, a later check would take the plan's own -O0 for the user's.
APPLIED = "GPUDOCTOR_APPLIED"


def original_environment(environ: Mapping[str, str]) -> dict[str, str]:
    """The environment as it was before an earlier `env` or `run` changed it."""
    restored = {name: value for name, value in environ.items() if name != APPLIED}
    for name, (before, applied) in _applied(environ).items():
        now = restored.get(name)
        if now == applied and before is None:
            del restored[name]
        elif now == applied or (now and applied and name.endswith(("FLAGS", "PATH"))):
            restored[name] = (now or "").replace(applied, before or "", 1)
    return restored


def plan_variables(plan: Plan, facts: Facts, environ: Mapping[str, str]) -> dict[str, str]:
    """The variables to set in `environ`, which may already hold an earlier plan."""
    before = original_environment(environ)
    wanted = {"CMAKE_BUILD_TYPE": plan.build_type} | _tools(plan, facts, before) | _flags(plan, facts, before)
    if plan.archs:
        wanted["CUDAARCHS"] = ";".join(plan.archs)
        wanted["TORCH_CUDA_ARCH_LIST"] = ";".join(parse_arch(name).torch for name in plan.archs)
    record = {name: [before.get(name), value] for name, value in wanted.items() if before.get(name) != value}
    stale = {name: before.get(name, "") for name in _applied(environ)}
    return stale | wanted | {APPLIED: json.dumps(record, separators=(",", ":"))}


def must_hold(plan: Plan) -> Flags:
    """The host flags that have to come after the build's own."""
    return (*plan.host_cures, "-O0") if plan.build_type == "Debug" else plan.host_cures


def cuda_flags_variable(plan: Plan, facts: Facts) -> Flags:
    """CUDAFLAGS: CMake adds the architectures itself, and nvcc reads its own two variables."""
    request = facts.request
    given = (*request.nvcc_arguments, *request.cudaflags, *request.flags)
    own = CompilerCall.of_flags("nvcc", given, request.response_files.get).without(*OWN_OPTIONS)
    return own.ending_with((*_additions(plan), *nvcc_level(plan.build_type, plan.device_debug, own))).flags


def _additions(plan: Plan) -> Flags:
    std = () if plan.std is None else (Standard(plan.std).nvcc_flag,)
    return (*std, *plan.nvcc_cures, *behind_xcompiler(plan.host_cures))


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


def _tools(plan: Plan, facts: Facts, before: Mapping[str, str]) -> dict[str, str]:
    variables = {} if before.get("PATH") else {"PATH": with_path(before)["PATH"]}
    path = with_path(before)["PATH"]

    def reach(program: str) -> None:
        nonlocal path
        found = shutil.which(os.path.basename(program), path=path)
        if not found or os.path.realpath(found) != os.path.realpath(program):
            folders = [os.path.dirname(program), path]
            variables["PATH"] = path = os.pathsep.join(folders if found else reversed(folders))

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
    return variables


def _flags(plan: Plan, facts: Facts, before: Mapping[str, str]) -> dict[str, str]:
    request = facts.request
    # Only NVCC_APPEND_FLAGS reaches every nvcc call, but it has no quoting.
    extra = [*CompilerCall.of_flags("nvcc", request.flags).without(*OWN_OPTIONS).flags, *_additions(plan)]
    if plan.archs_chosen:
        extra += words_of(o for o in nvcc_call(plan, facts).options if o.name in gencode.TARGET_OPTIONS)
    if plan.host_compiler and facts.host.origin != "default":
        extra += ["-ccbin", plan.host_compiler]
    if plan.build_type == "Debug":
        extra += nvcc_level("Debug", plan.device_debug, CompilerCall("nvcc"))
    plain = words_of(o for o in CompilerCall.of_flags("nvcc", extra).options if all(map(is_plain, o.words)))
    kept = CompilerCall.of_flags("nvcc", before.get("NVCC_APPEND_FLAGS", "").split()).without("-ccbin")
    variables = {
        "CXXFLAGS": shlex.join(plan.cxx_flags),
        "CUDAFLAGS": shlex.join(cuda_flags_variable(plan, facts)),
        "NVCC_APPEND_FLAGS": " ".join(kept.ending_with(plain).flags),
    }
    return variables | holding_variables(must_hold(plan), before) if must_hold(plan) else variables


def holding_variables(host_flags: Flags, before: Mapping[str, str]) -> dict[str, str]:
    """Reach the builds that do not take CXXFLAGS from the environment."""
    plain = list(filter(is_plain, host_flags))
    # A pattern-specific variable is appended after all that a Makefile assigns, `CXXFLAGS = -O2` included.
    # There -O0 needs no cure beside it, which would break a Makefile that hands its CXXFLAGS to nvcc.
    appended = "-O0" if plain[-1:] == ["-O0"] else "\\ ".join(plain)
    make_options, separator, overrides = f" {before.get('MAKEFLAGS', '')}".partition(" -- ")
    rule = f"--eval=%:\\ private\\ CXXFLAGS+={appended}"
    variables = {"MAKEFLAGS": f"{make_options} {rule}{separator}{overrides}".strip()}
    # setuptools compiles C++ with CFLAGS. gcc's cures mean nothing to clang.
    if "clang" not in map(family_of, before.get("CC", "").split()):
        own = CompilerCall.of_flags("gcc", split(before.get("CFLAGS", ""), "CFLAGS"))
        variables["CFLAGS"] = str(own.ending_with([flag for flag in plain if flag not in LEVELS["Release"]]))
    return variables
