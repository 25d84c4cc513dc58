"""Learning a project's steps, by configuring or dry-running a copy of it."""

import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from gpudoctor.logs.shapes import missing_names
from gpudoctor.model.errors import UsageError
from gpudoctor.model.facts import Facts
from gpudoctor.project.copy import TreeCopy
from gpudoctor.project.database import read_database
from gpudoctor.project.folders import has_build_files, read_build_folder
from gpudoctor.project.locate import Located, build_system_table
from gpudoctor.project.make import read_makefile
from gpudoctor.project.python import read_setup_script, scikit_build_arguments
from gpudoctor.project.steps import Steps
from gpudoctor.project.tools import BuildTools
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


class Learnt(NamedTuple):
    """A build's steps, and how to speak of its files as the user knows them."""

    steps: Steps
    environ: Mapping[str, str]
    in_users_words: Callable[[str], str]


def learn(
    located: Located, arguments: Sequence[str], environ: Mapping[str, str], facts: Facts, workspace: Workspace
) -> Learnt:
    """The steps of the build that would run in `environ`."""
    environ = {name: value for name, value in environ.items() if name not in _OF_AN_OUTER_MAKE} | _OWN_VARIABLES
    tools = BuildTools(environ, workspace, Steps(environ))
    if located.system == "compile_commands.json":
        read_database(located.file, tools)
    elif located.configured:
        read_build_folder(located.folder, tools)
    if located.configured:
        return Learnt(tools.steps, environ, lambda text: text)

    workspace.progress("Copying the project")
    copy = TreeCopy(located.folder, workspace.new_folder(), workspace.scratch)
    # Makefiles read $(PWD) as readily as $(CURDIR).
    tools = BuildTools({**environ, "PWD": str(copy.folder)}, workspace, tools.steps)
    file, arguments = copy.inside(located.file), [copy.in_own_words(word) for word in arguments]
    build_folder = workspace.new_folder() / "build"
    workspace.progress(f"Learning the compiler calls from {located.system}")
    if located.system == "make":
        read_makefile(file, arguments, tools)
    elif located.system == "setup.py":
        read_setup_script(file, arguments, facts, tools)
    elif located.system == "meson":
        _configure(
            "meson", ["setup", str(build_folder), str(copy.folder), *arguments], copy.folder, build_folder, tools
        )
    else:
        source, own = scikit_build_arguments(file, facts, tools) if located.is_python else (copy.folder, [])
        places = ["-S", str(source), "-B", str(build_folder)]
        _configure("cmake", [*_NOTHING_IN_HOME, *own, *arguments, *places], source, build_folder, tools)
    if located.is_python:
        _refuse_without_build_requirements(located, tools.steps, facts)

    def in_users_words(text: str) -> str:
        text = copy.in_users_words(text.replace(str(build_folder), "$BUILD"))
        return text.replace(f"{located.folder}/", "").replace(str(workspace.scratch), "$TMPDIR")

    return Learnt(tools.steps, tools.environ, in_users_words)


def _configure(tool: str, arguments: Sequence[str], source: Path, build_folder: Path, tools: BuildTools) -> None:
    if program := tools.find(tool):
        tools.configure([program, *arguments], source if source.is_dir() else build_folder.parent)
        if has_build_files(build_folder):
            read_build_folder(build_folder, tools)


def _refuse_without_build_requirements(located: Located, steps: Steps, facts: Facts) -> None:
    """pip would fetch these before it builds, so their absence is no fault; but nothing can be learnt without them."""
    listed = build_system_table(located.folder).get("requires")
    required = {re.split(r"[^\w.-]", str(name))[0].lower().replace("-", "_") for name in listed or ()}
    for failure in steps.failures:
        for missing in missing_names(failure.output):
            if missing.kind in ("module", "package") and missing.name.lower() in required:
                raise UsageError(
                    f"{located.folder.name} needs {missing.name} to be configured, and {facts.python.path} "
                    "lacks it; install the project's build requirements there, or name another with --python"
                )
