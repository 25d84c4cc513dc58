"""Learning a project's steps, by configuring, dry-running or watching a copy of it."""

import contextlib
import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from gpudoctor.compile.preloads import CannotPreloadError
from gpudoctor.intercept.folders import cmake_cache
from gpudoctor.logs.shapes import missing_names
from gpudoctor.model.errors import UsageError
from gpudoctor.model.facts import Facts
from gpudoctor.plan.cmake_rules import naming_toolkit
from gpudoctor.plan.edits import Edits
from gpudoctor.project import past_missing
from gpudoctor.project.backends import meson_python_arguments, scikit_build_arguments
from gpudoctor.project.build import Build, bootstrap
from gpudoctor.project.cargo import read_crate
from gpudoctor.project.copy import TreeCopy
from gpudoctor.project.database import read_database
from gpudoctor.project.folders import has_build_files, read_build_folder
from gpudoctor.project.locate import Located, build_system_table
from gpudoctor.project.make import naming, read_makefile
from gpudoctor.project.python import read_setup_script
from gpudoctor.project.steps import Command, Steps
from gpudoctor.project.tools import BuildTools
from gpudoctor.project.watch import editing_calls, watch_build
from gpudoctor.system.workspace import Workspace

# An outer make's options and jobserver are not meant for this dry run.
_OF_AN_OUTER_MAKE = ("MAKEFLAGS", "MFLAGS", "MAKELEVEL", "GNUMAKEFLAGS")
_OWN_VARIABLES = {
    "LC_ALL": "C.UTF-8",
    "LANGUAGE": "C",
    "PYTHONDONTWRITEBYTECODE": "1",
    # `git status` and `git describe --dirty` would rewrite the index of a repository above the project.
    "GIT_OPTIONAL_LOCKS": "0",
    "GIT_TERMINAL_PROMPT": "0",
}
# export(PACKAGE) would note the scratch folder in ~/.cmake. Which variable stops it depends on a policy.
_NOTHING_IN_HOME = (
    "--no-warn-unused-cli",
    "-DCMAKE_EXPORT_NO_PACKAGE_REGISTRY=ON",
    "-DCMAKE_EXPORT_PACKAGE_REGISTRY=OFF",
)


class ProjectCalls(NamedTuple):
    """A build's steps, and how to speak of its files as the user knows them."""

    steps: Steps
    environ: Mapping[str, str]
    in_users_words: Callable[[str], str]
    # The copy, as configuring has left it.
    folder: Path


def learn(
    build: Build, environ: Mapping[str, str], facts: Facts, workspace: Workspace, edits: Edits | None = None
) -> ProjectCalls:
    """The steps of the build that would run in `environ`. Its tests of the compiler get `edits`, as under `run`."""
    located = build.located
    environ = {name: value for name, value in environ.items() if name not in _OF_AN_OUTER_MAKE}
    environ |= {**build.environ, **_OWN_VARIABLES}
    tools = BuildTools(environ, workspace, Steps(environ))
    if located.system == "compile_commands.json":
        read_database(located.file, tools)
    elif located.system == "source":
        call = [facts.toolkit.path or "nvcc", *build.arguments, "-c", os.path.join(".", located.file.name)]
        tools.steps.add(Command(call, str(located.folder)))
    elif located.configured:
        read_build_folder(located.folder, tools)
    if located.configured:
        return ProjectCalls(tools.steps, environ, lambda text: text, located.folder)

    workspace.progress("Copying the project")
    copy = TreeCopy(located.folder, workspace.new_folder(), workspace.scratch)
    # Makefiles read $(PWD) as readily as $(CURDIR).
    tools = BuildTools({**environ, "PWD": str(copy.folder)}, workspace, tools.steps)
    for edit in build.edits:
        if copy.holds(str(copy.folder / edit[-1])):
            tools.run(edit, copy.folder)
    build_folder = workspace.new_folder() / "build"
    workspace.progress(f"Learning the compiler calls from {located.system}")
    in_copy = replace(
        build,
        located=located._replace(file=copy.inside(located.file)),
        arguments=tuple(map(copy.in_own_words, build.arguments)),
    )
    if edits and located.system == "cmake":
        defaults = (f"-D{name}={path}" for name, path in naming_toolkit(edits.toolkit).items())
        in_copy = replace(in_copy, arguments=(*defaults, *in_copy.arguments))
    with editing_calls(edits, facts, tools) as loading:
        _read(in_copy, build_folder, facts, replace(tools, loading=loading))
    if located.is_python:
        _refuse_without_build_requirements(located, tools.steps, facts)
    if not tools.steps.calls and past_missing.lacks_a_package(tools.steps):
        tools.steps.needs += past_missing.libraries_in_sources(copy.folder, facts)

    def in_users_words(text: str) -> str:
        text = copy.in_users_words(text.replace(str(build_folder), "$BUILD"))
        return text.replace(f"{located.folder}/", "").replace(str(workspace.scratch), "$TMPDIR")

    return ProjectCalls(tools.steps, tools.environ, in_users_words, copy.folder)


def _read(build: Build, build_folder: Path, facts: Facts, tools: BuildTools) -> None:
    file, folder, arguments = build.located.file, build.located.folder, build.all_arguments
    match build.located.system:
        case "make":
            _read_make(file, arguments, facts, tools)
        case "autotools":
            if _run_configure_script(file, build.arguments, tools):
                _read_make(folder / "Makefile", build.override_arguments, facts, tools)
        case "cmake":
            _read_cmake(folder, arguments, build_folder, facts, tools)
        case "scikit-build-core":
            source, own = scikit_build_arguments(file, facts, tools)
            _read_cmake(source, [*own, *arguments], build_folder, facts, tools)
        case "meson":
            _read_meson(folder, arguments, build_folder, facts, tools)
        case "meson-python":
            _read_meson(folder, [*meson_python_arguments(file, facts, tools), *arguments], build_folder, facts, tools)
        case "setup.py":
            read_setup_script(file, arguments, facts, tools)
        case "cargo":
            read_crate(folder, arguments, facts, tools)
        case _:
            watch_build("the command", ["/bin/sh", "-c", *arguments], folder, facts, tools)


def _watch_what_is_hidden(command: Sequence[str], folder: Path, facts: Facts, tools: BuildTools) -> None:
    """Reading recipes is quick, and runs none of them. Unconfined, one might install a stand-in over a real file."""
    if tools.steps.unseen and not tools.steps.failures and tools.workspace.processes.is_confined:
        # Without the interposer, the steps stay named as unseen.
        with contextlib.suppress(CannotPreloadError):
            watch_build("the build", command, folder, facts, tools)


def _read_make(makefile: Path, arguments: Sequence[str], facts: Facts, tools: BuildTools) -> None:
    read_makefile(makefile, arguments, tools)
    _watch_what_is_hidden(["make", *naming(makefile), *arguments], makefile.parent, facts, tools)


def _run_configure_script(file: Path, arguments: Sequence[str], tools: BuildTools) -> bool:
    folder, script = file.parent, file.with_name("configure")
    if file != script and not (tools.find("autoreconf") and tools.configure(bootstrap(str(folder)), folder)):
        return False
    command = [*([] if os.access(script, os.X_OK) else ["sh"]), "./configure", *arguments]
    return tools.configure(command, folder) or past_missing.configure_again(command, folder, tools)


def _read_cmake(source: Path, arguments: Sequence[str], build_folder: Path, facts: Facts, tools: BuildTools) -> None:
    if not (cmake := tools.find("cmake")):
        return
    command = [cmake, *_NOTHING_IN_HOME, *arguments, "-S", str(source), "-B", str(build_folder)]
    place = source if source.is_dir() else build_folder.parent
    is_stopped = not (tools.configure(command, place) or has_build_files(build_folder))
    # A script that goes on after its own fatal error may do anything.
    if is_stopped and past_missing.lacks_a_package(tools.steps) and tools.workspace.processes.is_confined:
        past_missing.configure_cmake_again(command, place, tools)
    past_missing.name_what_was_sought(source, tools.steps)
    past_missing.name_missing_build_program(tools.steps)
    _read_configured(build_folder, facts, tools)


def _read_meson(source: Path, arguments: Sequence[str], build_folder: Path, facts: Facts, tools: BuildTools) -> None:
    if meson := tools.find("meson"):
        command = [meson, "setup", str(build_folder), str(source), *arguments]
        if not tools.configure(command, source):
            past_missing.configure_again(command, source, tools)
        _read_configured(build_folder, facts, tools)


def _read_configured(folder: Path, facts: Facts, tools: BuildTools) -> None:
    if has_build_files(folder):
        read_build_folder(folder, tools)
        has_ninja = (folder / "build.ninja").is_file()
        tool = cmake_cache(folder).get("CMAKE_MAKE_PROGRAM") or "ninja"
        _watch_what_is_hidden([tool, *(["-k0"] if has_ninja else [])], folder, facts, tools)


def _refuse_without_build_requirements(located: Located, steps: Steps, facts: Facts) -> None:
    """pip would fetch these before it builds, so their absence is no fault; but nothing can be known without them."""
    listed = build_system_table(located.folder).get("requires")
    required = {re.split(r"[^\w.-]", str(name))[0].lower().replace("-", "_") for name in listed or ()}
    for failure in steps.failures:
        for missing in missing_names(failure.output):
            if missing.kind in ("module", "package") and missing.name.lower() in required:
                raise UsageError(
                    f"{located.folder.name} needs {missing.name} to be configured, and {facts.python.path} "
                    "lacks it; install the project's build requirements there, or name another with --python"
                )
