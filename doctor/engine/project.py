"""Checking a project: learn its calls, try what they need, and judge that with the machine."""

import os
import shlex
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

from gpudoctor.engine.check import conclude, probe, try_and_fix, with_own_cures
from gpudoctor.engine.compilers import NOT_FOR_OTHERS, Compilers
from gpudoctor.engine.remembered import Remembered
from gpudoctor.engine.traces import with_traces
from gpudoctor.engine.trials import run_trials
from gpudoctor.intercept.calls import with_nvcc_variables
from gpudoctor.intercept.variables import run_variables
from gpudoctor.model.errors import UsageError, WriteRefusedError
from gpudoctor.model.facts import Configuration, Facts, ProjectBuild
from gpudoctor.model.options import Options, SourcedValue
from gpudoctor.model.project import FailedStep
from gpudoctor.model.report import Report
from gpudoctor.model.rule import RuleBook
from gpudoctor.plan.edits import Edits, edit_call
from gpudoctor.probe.machine import probe_compilers
from gpudoctor.project.build import Build
from gpudoctor.project.confine import confined, require_confinement
from gpudoctor.project.flag_sets import FlagSet, flag_sets
from gpudoctor.project.learn import ProjectCalls, learn
from gpudoctor.project.locate import Located
from gpudoctor.project.overrides import Overrides
from gpudoctor.project.steps import Call, Steps
from gpudoctor.project.survey import Survey
from gpudoctor.project.units import Compilers as ProjectCompilers
from gpudoctor.rules.evaluate import configuration_faults
from gpudoctor.system.files import read_if_present
from gpudoctor.system.workspace import NVCC_FLAG_VARIABLES, Workspace
from gpudoctor.toolchain.call import CompilerCall

_THE_PROJECT = "the project"
MOST_FLAG_SETS = 12


def check_project(build: Build, options: Options, book: RuleBook, workspace: Workspace) -> Report:
    """The build is judged as it would run by itself; or under `run`, if the options change anything in it."""
    located = build.located
    changes_build = any((options.fix, options.nvcc, options.host_compiler, options.arch, options.std, options.flags))
    if options.lock:
        overrides = options.lock.make_variables if build.is_made_by_make else {}
        changes_build, build = True, replace(build, overrides=overrides, is_locked=True)
    options = replace(
        options, python=options.python or _python_of(located, workspace), applies_plan=changes_build, has_project=True
    )
    if not options.unconfined and located.has_scripts:
        require_confinement()
    environ = workspace.environ
    if not changes_build:
        # If the project reads them, they show in its calls. Only torch's trial is to read one as torch does.
        unread = ("CUDAARCHS", "CUDAFLAGS", *(() if located.is_python else ("TORCH_CUDA_ARCH_LIST",)))
        workspace = _without(unread, workspace)
    facts = probe(options, book, workspace)
    for_scripts = workspace if options.unconfined else confined(workspace, located.folder, facts)
    while True:
        try:
            report = _check_once(build, environ, facts, options, book, workspace, for_scripts)
        except WriteRefusedError as error:
            failure = FailedStep("compile", error.tool, error.output, refused=error.paths)
            project = ProjectBuild(str(located.folder), located.system, failures=(failure,))
            facts = try_and_fix(facts, options, book, workspace).facts
            return conclude(replace(facts, project=project), options, book, workspace)
        # A library that --fix has made reachable lets configuring go further.
        if report.facts.linked_libraries == facts.linked_libraries:
            return report
        facts = replace(facts, libraries=report.facts.libraries)


def _without(variables: Sequence[str], workspace: Workspace) -> Workspace:
    return replace(workspace, environ={k: v for k, v in workspace.environ.items() if k not in variables})


def _python_of(located: Located, workspace: Workspace) -> SourcedValue | None:
    if not located.is_python:
        return None
    python = workspace.which("python") or workspace.which("python3")
    if not python:
        raise UsageError(f"there is no python on PATH to build {located.folder} with; name one with --python")
    # Faults of torch are errors only in an environment that is named, as that of a torch project is.
    return SourcedValue(python, "PATH", "named" if "torch" in read_if_present(located.file) else "environment")


def _check_once(
    build: Build,
    environ: Mapping[str, str],
    facts: Facts,
    options: Options,
    book: RuleBook,
    workspace: Workspace,
    for_scripts: Workspace,
) -> Report:
    report = try_and_fix(facts, options, book, workspace) if options.applies_plan else None
    edits = None
    if report and report.plan:
        environ = run_variables(report.plan, report.facts, environ, {})
        edits = Compilers(report, options, book, workspace).planned
        if report.facts.host.origin == "named":
            edits = replace(edits, host_compiler=report.plan.host_compiler)

    def calls_of(build: Build) -> ProjectCalls:
        learnt = learn(build, environ, facts, for_scripts, edits and replace(edits, debug=False, host_cures=()))
        steps = learnt.steps
        steps.calls[:] = [known._replace(call=_as_it_will_run(known.call, environ, edits)) for known in steps.calls]
        return learnt._replace(environ={k: v for k, v in learnt.environ.items() if k not in NVCC_FLAG_VARIABLES})

    remembered, asked = Remembered(build, environ, facts, options, workspace), (options, workspace)
    if known := remembered.recall():
        facts = (report or try_and_fix(facts, options, book, workspace)).facts
        return conclude(replace(facts, project=known), options, book, workspace)
    learnt = calls_of(build)
    _refuse_without_calls(build.located, learnt.steps)
    unread = [] if options.applies_plan else _unread_selectors(learnt.steps.calls, workspace)
    if unread:
        workspace, for_scripts = _without(unread, workspace), _without(unread, for_scripts)
        facts = replace(probe(options, book, workspace), libraries=facts.libraries)
    if (own := _with_projects_compilers(learnt, facts, options, workspace)) != options:
        # They may be scripts of the project.
        options, report, workspace = own, None, for_scripts
        facts = probe(options, book, workspace)
    facts = (report or try_and_fix(facts, options, book, workspace)).facts

    def surveyed(learnt: ProjectCalls) -> ProjectBuild:
        return Survey(learnt, facts, for_scripts).summary(build.located)

    survey = Survey(learnt, facts, for_scripts)
    project = _tried(survey, build.located, facts, options, book, for_scripts)
    project = with_traces(project, Overrides(build, learnt, calls_of, facts, for_scripts), surveyed, options, book)
    # Otherwise it was judged with compilers of its own, which only learning it shows.
    if asked == (options, workspace):
        remembered.keep(project, map(learnt.in_users_words, {file for scan in survey.scans for file in scan.files}))
    return conclude(replace(facts, project=project), options, book, workspace)


def _refuse_without_calls(located: Located, steps: Steps) -> None:
    if not (any(known.call.sources for known in steps.calls) or steps.failures or steps.needs):
        why = "".join(f" ({gap})" for gap in [*steps.gaps, *steps.unseen][:1])
        if located.system == "command":
            raise UsageError(f"the command calls nvcc, gcc or clang on no source{why}; does it find all up to date?")
        raise UsageError(
            f"{located.file} leads to no call of nvcc, gcc or clang on a source{why}; does it need arguments after --?"
        )
    if located.configured and not any(
        os.path.exists(known.absolute(name)) for known in steps.calls for name in known.call.sources
    ):
        raise UsageError(f"none of the sources that {located.file} names is on this machine; configure it again here")


def _tried(
    survey: Survey, located: Located, facts: Facts, options: Options, book: RuleBook, workspace: Workspace
) -> ProjectBuild:
    """All that the survey shows, and how the trials go under each of the project's sets of flags."""
    sets, configurations = flag_sets(survey.scans, facts), []
    for flag_set, scans in list(sets.items())[:MOST_FLAG_SETS]:
        if tried := _try_flag_set(flag_set, facts, options, book, workspace):
            tried = replace(tried, example=survey.in_users_words(scans[0].unit.source))
            faults = configuration_faults(tried, facts, options, book).values()
            is_doubted = any(match.severity == "error" for match in faults)
            configurations.append(replace(tried, own_source_compiles=is_doubted and survey.any_compiles(scans)))
    project = replace(survey.summary(located), configurations=tuple(configurations))
    return replace(project, is_wholly_tried=0 < len(sets) == len(configurations) and not project.gaps.count)


def _as_it_will_run(call: CompilerCall, environ: Mapping[str, str], edits: Edits | None) -> CompilerCall:
    call = with_nvcc_variables(call, environ)
    # `run` never sees a call of an nvcc that is not there.
    if edits and call.family == "nvcc" and "/" in call.program and not os.path.exists(call.program):
        edits = replace(edits, toolkit="")
    # A cure is for the plan's compiler, and clang rejects gcc's. The trials get the cures by another way.
    return edit_call(call, replace(edits, debug=False, host_cures=())) if edits else call


def _unread_selectors(calls: Sequence[Call], workspace: Workspace) -> list[str]:
    """The variables that name a compiler which none of the calls uses."""
    used = {name for known in calls for name in (known.call.program, known.call.last("-ccbin")) if name}
    used |= {workspace.which(name) or name for name in used}
    named = {
        variable: workspace.environ.get(variable, "").split() for variable in ("CUDACXX", "CUDAHOSTCXX", "CXX", "CC")
    }
    return [
        variable
        for variable, words in named.items()
        if calls and words and used.isdisjoint([*words, *map(workspace.which, words)])
    ]


def _with_projects_compilers(learnt: ProjectCalls, facts: Facts, options: Options, workspace: Workspace) -> Options:
    """A fault of the default nvcc or gcc is none of a project that uses others."""
    calls = learnt.steps.calls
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
    except WriteRefusedError:
        raise
    except UsageError:
        return None
    untried = Configuration(toolkit, host, with_own_cures(request, book))
    trials = run_trials(list(book.trials.values()), untried.in_place_of(facts), options, book, workspace)
    return replace(untried, trials=trials)
