"""The trial that compiles against torch's headers, with the tools and flags that its cpp_extension would choose."""

import os
import time
from dataclasses import replace

from gpudoctor.compile.inputs import parse_dependencies
from gpudoctor.model.facts import Facts, Outcome
from gpudoctor.model.options import Options
from gpudoctor.model.report import Plan
from gpudoctor.model.rule import Trial
from gpudoctor.plan.configure import archs_in
from gpudoctor.system.workspace import Workspace
from gpudoctor.toolchain.arguments import behind_xcompiler
from gpudoctor.toolchain.call import CompilerCall
from gpudoctor.toolchain.quoting import refuse_shell_path, split

_OUTPUT_KEPT = 20_000
# torch's headers take many times as long as any other trial's.
_TIMEOUTS = 3
_SEARCHED = ("PATH", "CPATH", "CPLUS_INCLUDE_PATH")
_NVCC_FLAGS = (
    *("-D__CUDA_NO_HALF_OPERATORS__", "-D__CUDA_NO_HALF_CONVERSIONS__", "-D__CUDA_NO_BFLOAT16_CONVERSIONS__"),
    *("-D__CUDA_NO_HALF2_OPERATORS__", "--expt-relaxed-constexpr"),
)


def run_torch_trial(trial: Trial, plan: Plan, facts: Facts, options: Options, workspace: Workspace) -> Outcome:
    """An extension's .cpp files go to CXX, and its .cu files to the nvcc under CUDA_HOME with CC behind it."""
    python, environ = facts.python, workspace.environ
    home = facts.toolkit.root if options.applies_plan else python.torch_cuda_home
    cc = environ.get("CC", "").strip()
    if options.applies_plan and (facts.host.origin == "named" or not cc):
        cc = plan.host_compiler or ""
    is_plans = options.applies_plan and (facts.is_host_chosen or not environ.get("CXX"))
    cxx = [plan.cxx] if is_plans and plan.cxx else split(environ.get("CXX") or "c++", "CXX")
    nvcc = [os.path.join(home, "bin", "nvcc"), *_NVCC_FLAGS, *plan.nvcc_cures, *(["-ccbin", cc] if cc else [])]
    refuse_shell_path(nvcc[0], "nvcc")
    refuse_shell_path(CompilerCall.of_command(cc.split()).program if cc else "gcc", "the host compiler from CC")
    includes = (f"{python.torch_folder}/include", f"{python.torch_folder}/include/torch/csrc/api/include")
    shared = [f"-std=c++{python.torch_std}", "-w", *(f"-I{folder}" for folder in (*includes, f"{home}/include"))]
    # Which of CUDA's libraries a project needs, its own sources show.
    if not options.has_project:
        shared.append("-DWITH_CUDA_CONTEXT")
    arch = [f"-arch=sm_{each.name}" for each in archs_in(plan)[-1:]]
    output = str(workspace.new_folder() / "object")
    commands = (
        [*cxx, *shared, "-fsyntax-only", "-x", "c++", trial.source],
        [*nvcc, *shared, *arch, *behind_xcompiler(["-fsyntax-only"]), "-c", trial.source, "-o", output],
    )
    outcome = Outcome(trial.id, plan.build_type, "passed")
    started, tools = time.time_ns(), (facts.toolkit.fingerprint, facts.host.fingerprint)
    key = ["torch trial", commands[0], commands[1][:-1], tools, [environ.get(name) for name in _SEARCHED]]
    if workspace.cache.get(key):
        return outcome
    headers = [workspace.new_folder() / "headers.d" for _ in commands]
    for command, listing in zip(commands, headers, strict=True):
        command = [*command, "-MD", "-MF", str(listing)]
        result = workspace.run(command, workspace.timeout * _TIMEOUTS)
        if not result.ok:
            said = f"{result.output[:_OUTPUT_KEPT]}\n{command[0]} {result.ending}"
            return replace(outcome, status="timeout" if result.ended == "timeout" else "build-failed", output=said)
    programs = [workspace.which(program) or program for program in (cxx[0], nvcc[0], (cc or "gcc").split()[0])]
    if all(listing.exists() for listing in headers):
        read = [name for listing in headers for name in parse_dependencies(os.fsdecode(listing.read_bytes()))]
        workspace.cache.put(key, None, [*programs, *read], started)
    return outcome
