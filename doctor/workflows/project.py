"""The flow behind `check PATH`: learn the project's calls, try what they need, and judge that with the machine."""

import os
import shlex
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from gpudoctor.model.errors import UsageError
from gpudoctor.model.facts import Configuration, Facts
from gpudoctor.model.options import Options, SourcedValue
from gpudoctor.model.results.check import Report
from gpudoctor.model.rule import RuleBook
from gpudoctor.plan.edits import Edits, edit_call
from gpudoctor.probe.machine import probe_compilers
from gpudoctor.project.flag_sets import FlagSet, flag_sets
from gpudoctor.project.learn import Learnt, learn
from gpudoctor.project.locate import Located, locate
from gpudoctor.project.steps import Call
from gpudoctor.project.survey import Survey
from gpudoctor.project.units import Compilers as ProjectCompilers
from gpudoctor.rules.evaluate import configuration_faults
from gpudoctor.system.files import read_if_present
from gpudoctor.system.workspace import NVCC_FLAG_VARIABLES, Workspace
from gpudoctor.toolchain.call import CompilerCall
from gpudoctor.watch.calls import with_nvcc_variables
from gpudoctor.watch.variables import run_variables
from gpudoctor.workflows.check import conclude, probe, try_and_fix, with_own_cures
from gpudoctor.workflows.compilers import NOT_FOR_OTHERS, Compilers
from gpudoctor.workflows.trials import run_trials

_THE_PROJECT = "the project"
MOST_FLAG_SETS = 12


def check_project(
    path: Path, arguments: Sequence[str], options: Options, book: RuleBook, workspace: Workspace
) -> Report:
    """The build is judged as it would run by itself; or under `run`, if the options change anything in it."""
    located = locate(path, arguments)
    changes_build = any((options.fix, options.nvcc, options.host_compiler, options.arch, options.std, options.flags))
    options = replace(
        options, python=options.python or _python_of(located, workspace), applies_plan=changes_build, has_project=True
    )
    facts = probe(options, book, workspace)
    while True:
        report = _check_once(located, arguments, facts, options, book, workspace)
        # A library that --fix has made reachable lets configuring go further.
        if report.facts.linked_libraries == facts.linked_libraries:
            return report
        facts = replace(facts, libraries=report.facts.libraries)


def _python_of(located: Located, workspace: Workspace) -> SourcedValue | None:
    if not located.is_python:
        return None
    python = workspace.which("python") or workspace.which("python3")
    if not python:
        raise UsageError(f"there is no python on PATH to build {located.folder} with; name one with --python")
    # Faults of torch are errors only in an environment that is named, as that of a torch project is.
    return SourcedValue(python, "PATH", "named" if "torch" in read_if_present(located.file) else "environment")


def _check_once(
    located: Located, arguments: Sequence[str], facts: Facts, options: Options, book: RuleBook, workspace: Workspace
) -> Report:
    report = try_and_fix(facts, options, book, workspace) if options.applies_plan else None
    environ, edits = workspace.environ, None
    if report and report.plan:
        environ = run_variables(report.plan, report.facts, environ, {})
        edits = Compilers(report, options, book, workspace).planned
        if report.facts.host.origin == "named":
            edits = replace(edits, host_compiler=report.plan.host_compiler)
    learnt = learn(located, arguments, environ, facts, workspace)
    steps = learnt.steps
    if not (any(known.call.sources for known in steps.calls) or steps.failures or steps.needs):
        why = f" ({steps.gaps[0]})" if steps.gaps else ""
        raise UsageError(
            f"{located.file} leads to no call of nvcc, gcc or clang on a source{why}; does it need arguments after --?"
        )
    if located.configured and not any(
        os.path.exists(known.absolute(name)) for known in steps.calls for name in known.call.sources
    ):
        raise UsageError(f"none of the sources that {located.file} names is on this machine; configure it again here")
    calls = [Call(known.directory, _as_it_will_run(known.call, located, environ, edits)) for known in steps.calls]
    learnt = learnt._replace(environ={k: v for k, v in learnt.environ.items() if k not in NVCC_FLAG_VARIABLES})
    if (own := _with_projects_compilers(calls, learnt, facts, options, workspace)) != options:
        options, report = own, None
        facts = probe(options, book, workspace)
    facts = (report or try_and_fix(facts, options, book, workspace)).facts

    survey = Survey(learnt, calls, facts, workspace)
    sets, configurations = flag_sets(survey.reaches, facts), []
    for flag_set, reaches in list(sets.items())[:MOST_FLAG_SETS]:
        if tried := _try_flag_set(flag_set, facts, options, book, workspace):
            tried = replace(tried, example=learnt.in_users_words(reaches[0].unit.source))
            faults = configuration_faults(tried, facts, options, book).values()
            is_doubted = any(match.severity == "error" for match in faults)
            configurations.append(replace(tried, own_source_compiles=is_doubted and survey.any_compiles(reaches)))
    project = replace(survey.summary(located), configurations=tuple(configurations))
    project = replace(project, is_wholly_tried=0 < len(sets) == len(configurations) and not project.gaps.count)
    return conclude(replace(facts, project=project), options, book, workspace)


def _as_it_will_run(
    call: CompilerCall, located: Located, environ: Mapping[str, str], edits: Edits | None
) -> CompilerCall:
    # The calls of setup.py were seen as they ran, with these variables in them.
    if located.system != "setup.py":
        call = with_nvcc_variables(call, environ)
    # A cure is for the plan's compiler, and clang rejects gcc's. The trials get the cures by another way.
    return edit_call(call, replace(edits, debug=False, host_cures=())) if edits else call


def _with_projects_compilers(
    calls: Sequence[Call], learnt: Learnt, facts: Facts, options: Options, workspace: Workspace
) -> Options:
    """A fault of the default nvcc or gcc is none of a project that uses others."""
    used = Counter((known.call.program, known.call.last("-ccbin")) for known in calls if known.call.family == "nvcc")
    if not used:
        return options
    (program, ccbin), compilers = used.most_common(1)[0][0], ProjectCompilers(learnt.environ, workspace)
    directory = next(known.directory for known in calls if known.call.program == program)
    own = (facts.toolkit.path, os.path.join(facts.toolkit.root, "bin", "nvcc"), facts.host.path, facts.host.cxx)
    known = {os.path.realpath(path) for path in own if path}
    for setting, name in (("nvcc", program), ("host_compiler", ccbin)):
        path = name and compilers.find(name, directory)
        if path and os.path.realpath(path) not in known and not getattr(options, setting):
            options = replace(options, **{setting: SourcedValue(path, _THE_PROJECT, "environment")})  # type: ignore[arg-type]
    return options


def _try_flag_set(
    flag_set: FlagSet, facts: Facts, options: Options, book: RuleBook, workspace: Workspace
) -> Configuration | None:
    """None if the flags are such that only the project's own sources can be tried under them."""
    environ = {name: value for name, value in workspace.environ.items() if name not in NOT_FOR_OTHERS}
    environ |= {
        "CUDAARCHS": "",
        "TORCH_CUDA_ARCH_LIST": "",
        "CXXFLAGS": "" if flag_set.nvcc else shlex.join(flag_set.flags),
    }
    workspace = replace(workspace, environ=environ)
    options = replace(
        options,
        nvcc=SourcedValue(flag_set.nvcc, _THE_PROJECT) if flag_set.nvcc else None,
        host_compiler=SourcedValue(flag_set.host, _THE_PROJECT) if flag_set.host else None,
        flags=SourcedValue(shlex.join(flag_set.flags), _THE_PROJECT) if flag_set.nvcc else None,
        arch=None,
        std=None,
        cpu_only=flag_set.nvcc is None,
        require_gpu=False,
    )
    try:
        toolkit, host, request = probe_compilers(options, workspace)
    except UsageError:
        return None
    untried = Configuration(toolkit, host, with_own_cures(request, book))
    trials = run_trials(list(book.trials.values()), untried.in_place_of(facts), options, book, workspace)
    return replace(untried, trials=trials)
