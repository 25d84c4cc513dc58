"""The flow behind gpudoctor_check(): check each compiler that CMake chose, and say what CMake is to change."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from gpudoctor.commands.cmake import answer
from gpudoctor.commands.cmake.choices import Choices
from gpudoctor.commands.cmake.result import CMakeCheck
from gpudoctor.compile.library_links import added_folders
from gpudoctor.engine.check import examine, probe
from gpudoctor.intercept.keeping import kept_by_cmake
from gpudoctor.model.options import Options, SourcedValue
from gpudoctor.model.project import EXAMINING
from gpudoctor.model.report import Finding, Report
from gpudoctor.model.rule import RuleBook
from gpudoctor.plan.cmake_rules import host_flags_of, nvcc_flags_of
from gpudoctor.plan.edits import Edits
from gpudoctor.probe.machine import probe_compilers
from gpudoctor.project.flag_sets import flags_for_trials
from gpudoctor.system.files import read_response_file
from gpudoctor.system.workspace import Workspace
from gpudoctor.toolchain.arguments import Flags
from gpudoctor.toolchain.call import CompilerCall, Family

# CMake ignores these, or has read them already once it has a CUDA compiler.
_NEVER_READ = ("CXX", "CC", "CXXFLAGS", "TORCH_CUDA_ARCH_LIST")
_READ_FOR_CUDA = ("CUDACXX", "CUDAHOSTCXX", "CUDAFLAGS", "CUDAARCHS", "CUDA_HOME", "CUDA_PATH")
# They are about other build tools, or about the CMake on PATH, which need not be the one that is running.
_NOT_ABOUT_THIS_BUILD = dict.fromkeys(("cmake-too-old", "nvcc-selectors-disagree"), "CMake has chosen")


def check_choices(
    choices: Choices, options: Options, book: RuleBook, workspace: Workspace
) -> tuple[CMakeCheck, list[str]]:
    """The verdict, and the CMake commands that apply the plan. There are none if it is not ok."""
    decided = ("arch", "std", "flags") if _is_cuda_open(choices) else ("arch", "std", "flags", "nvcc", "host_compiler")
    notes = [
        f"{name.replace('_', '-')} in {given.source} is not used, since CMake's own settings are checked"
        for name in decided
        if (given := getattr(options, name))
    ]
    if options.lock and (options.lock.toolkit or "CXX" in options.lock.variables or options.arch or options.flags):
        notes.append("`gpudoctor run -- cmake ...` applies all of the lock, and needs a new build folder")
    options = _under_cmake(options, choices)
    reports: dict[str, Report] = {}
    if choices.is_enabled("CUDA") and choices.family("CUDA") != "nvcc":
        notes.append(f"CUDA is compiled by {choices.compiler_name('CUDA')}, which is not checked")
    else:
        reports["CUDA"] = _check_nvcc(choices, options, book, workspace)
    for language in filter(choices.is_enabled, ("CXX", "C")):
        if report := _check_host(language, choices, options, book, workspace):
            reports[language] = report
        else:
            notes.append(f"{language} is compiled by {choices.compiler_name(language)}, which is not checked")

    findings = _findings(reports, options)
    bans = [finding for finding in findings if finding.forbids_release]
    plans = [report.plan for report in reports.values() if report.plan]
    cures = (flag for plan in plans for flag in (*plan.host_cures, *plan.nvcc_cures))
    check = CMakeCheck(
        ok=all(report.ok for report in reports.values()),
        findings=findings,
        compilers=tuple(dict.fromkeys(name for report in reports.values() for name in _compilers(report))),
        notes=tuple(notes),
        asked_for=choices.build_type,
        forced_by=tuple(dict.fromkeys(name for plan in plans for name in plan.forced_by)),
        cures=tuple(dict.fromkeys(cures)),
        other_compiler=_other_compiler(list(reports.values())),
    )
    if not check.ok:
        return check, []
    # `check PATH` would take the flags of a forced Debug for the project's own, and allow Release.
    adds_flags = not (bans and EXAMINING in workspace.environ)
    return check, list(_commands(reports, choices, options, must_be_debug=bool(bans), adds_flags=adds_flags))


def _under_cmake(options: Options, choices: Choices) -> Options:
    options = replace(options, arch=None, std=None, flags=None, waivers={**options.waivers, **_NOT_ABOUT_THIS_BUILD})
    if choices.asks_for_release:
        return replace(options, build_type="release")
    if choices.build_type:
        return replace(options, build_type="debug" if choices.build_type.lower() == "debug" else "auto")
    return options


def _check_nvcc(choices: Choices, options: Options, book: RuleBook, workspace: Workspace) -> Report:
    """With its host compiler. Before CUDA is enabled, they are the ones that CMake would choose."""

    def chosen(value: str, variable: str) -> SourcedValue | None:
        return SourcedValue(value, variable, "environment") if value else None

    if choices.uses_find_cuda:
        nvcc, host = (chosen(choices[name], name) for name in ("CUDA_NVCC_EXECUTABLE", "CUDA_HOST_COMPILER"))
    else:
        nvcc = chosen(choices.compiler("CUDA"), "CMAKE_CUDA_COMPILER")
        host = chosen(choices["CMAKE_CUDA_HOST_COMPILER"], "CMAKE_CUDA_HOST_COMPILER")
    is_open = _is_cuda_open(choices)
    options = replace(
        options,
        nvcc=nvcc or options.nvcc,
        host_compiler=host or (options.host_compiler if is_open else None),
        arch=chosen(choices.architectures, "CMAKE_CUDA_ARCHITECTURES"),
        std=chosen(choices.cuda_standard, "CMAKE_CUDA_STANDARD"),
        flags=chosen(shlex.join(_flags("CUDA", "nvcc", choices)), "CMAKE_CUDA_FLAGS"),
    )
    workspace = _without(workspace, _NEVER_READ if is_open else _NEVER_READ + _READ_FOR_CUDA)
    # As on the command line, a cure in the C++ flags counts for nvcc too.
    if probe_compilers(options, workspace)[1].name == choices.compiler_name("CXX"):
        workspace = _with_cxx_flags(workspace, _flags("CXX", "gcc", choices))
    return _examine(options, book, workspace, may_change_compiler=is_open)


def _check_host(
    language: str, choices: Choices, options: Options, book: RuleBook, workspace: Workspace
) -> Report | None:
    """None for a compiler that the trials do not work with. CMake has seen it work, so that is no fault."""
    if choices.family(language) is None:
        return None
    compiler = SourcedValue(choices.compiler(language), f"CMAKE_{language}_COMPILER", "environment")
    options = replace(options, nvcc=None, host_compiler=compiler, cpu_only=True, require_gpu=False, requires=None)
    workspace = _without(workspace, (*_NEVER_READ, *_READ_FOR_CUDA, "NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS"))
    # The trials are C++, and a C compiler's flags may not suit that.
    workspace = _with_cxx_flags(workspace, _flags("CXX", "gcc", choices) if _is_also_for_cxx(language, choices) else ())
    report = _examine(options, book, workspace, may_change_compiler=False)
    return report if report.plan or any(finding.forbids_release for finding in report.findings) else None


def _is_also_for_cxx(language: str, choices: Choices) -> bool:
    return choices.compiler_name(language) == choices.compiler_name("CXX")


def _is_cuda_open(choices: Choices) -> bool:
    """Whether the compilers for CUDA can still be chosen."""
    return not (choices.is_enabled("CUDA") or choices.uses_find_cuda)


def _flags(language: str, family: Family, choices: Choices) -> Flags:
    """With those that an earlier `gpudoctor run` left in the folder."""
    kept = kept_by_cmake(Path(choices["CMAKE_BINARY_DIR"])) or {}
    words = (*choices.flags(language), *kept.get("nvcc" if family == "nvcc" else "host", ()))
    return flags_for_trials(CompilerCall.of_flags(family, words, read_response_file))


def _without(workspace: Workspace, names: Sequence[str]) -> Workspace:
    return replace(workspace, environ={name: value for name, value in workspace.environ.items() if name not in names})


def _with_cxx_flags(workspace: Workspace, flags: Flags) -> Workspace:
    return replace(workspace, environ={**workspace.environ, "CXXFLAGS": shlex.join(flags)})


def _examine(options: Options, book: RuleBook, workspace: Workspace, *, may_change_compiler: bool) -> Report:
    facts = probe(options, book, workspace)
    report = examine(facts, options, book, workspace)
    if report.facts.host != facts.host and not may_change_compiler:
        return examine(facts, replace(options, fix=False), book, workspace)
    return report


def _findings(reports: dict[str, Report], options: Options) -> tuple[Finding, ...]:
    """Each once, though one compiler may serve three languages. gpudoctor's own Python is no part of the build."""
    distinct: dict[tuple[str, str], Finding] = {}
    for report in reports.values():
        for finding in report.findings:
            if finding.subject != "python" or options.python or not report.ok:
                distinct.setdefault((finding.id, finding.title), finding)
    return tuple(distinct.values())


def _compilers(report: Report) -> list[str]:
    nvcc = report.facts.toolkit.version
    return [f"nvcc {nvcc}", report.facts.host.name] if nvcc else [report.facts.host.name]


def _other_compiler(reports: Sequence[Report]) -> str:
    """The compiler that was verified against a fault for which no flag was."""
    for report in reports:
        for finding in report.findings:
            attempts = [attempt for attempt in report.facts.attempts if attempt.rule == finding.id]
            working = [attempt for attempt in attempts if not any(outcome.failed for outcome in attempt.outcomes)]
            is_verified = any(remedy.verified for remedy in finding.remedies)
            if is_verified and working and working[0].host:
                return working[0].host.path
    return ""


def _commands(
    reports: dict[str, Report], choices: Choices, options: Options, *, must_be_debug: bool, adds_flags: bool
) -> Iterator[str]:
    wanted = {"auto": "", "release": "Release", "debug": "Debug"}[options.build_type]
    yield from answer.setting_build_type("Debug" if must_be_debug else wanted, choices)
    flags: dict[tuple[str, str], Flags] = {}
    for language, report in reports.items():
        plan, family = report.plan, report.facts.host.family
        assert plan is not None
        edits = Edits(must_be_debug, plan.device_debug, plan.host_cures, plan.nvcc_cures)
        if language == "CUDA":
            flags["CUDA", "nvcc"] = nvcc_flags_of(edits)
            if _is_cuda_open(choices):
                yield from answer.preparing_cuda(plan, names_host=report.facts.host.origin != "default")
            yield from answer.reaching_libraries(added_folders(plan.library_links, options.lock))
        # A language that is enabled later most likely gets this compiler too.
        for other in ("C", "CXX"):
            if other == language or not choices.is_enabled(other):
                flags[other, family] = host_flags_of(edits)
    if adds_flags:
        yield from answer.adding_flags(flags, choices)
