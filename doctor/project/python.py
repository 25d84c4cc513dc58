"""The calls of a Python package's build: setup.py, and scikit-build-core."""

import os
import shlex
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from gpudoctor.model.errors import UsageError
from gpudoctor.model.facts import Facts
from gpudoctor.project.steps import Command
from gpudoctor.project.tools import BuildTools
from gpudoctor.system.files import read_toml
from gpudoctor.system.workspace import NVCC_FLAG_VARIABLES
from gpudoctor.toolchain.quoting import split
from gpudoctor.watch.calls import SeenCall, recognise
from gpudoctor.watch.interposer import build_interposer, loading_variables, unloading_variables
from gpudoctor.watch.server import Answer, Process, serving

# They would put the empty files that stand in for compiled ones where they outlast the check.
_INSTALLING = ("install", "develop", "upload", "easy_install", "install_lib", "editable_wheel")


def read_setup_script(script: Path, arguments: Sequence[str], facts: Facts, tools: BuildTools) -> None:
    """setup.py has no dry run. So it builds, while each call that compiles the project only makes an empty file."""
    if installing := next((word for word in arguments if word in _INSTALLING), None):
        raise UsageError(f"gpudoctor runs `setup.py build_ext` itself, and installs nothing; leave out '{installing}'")
    library, socket_folder = build_interposer(facts, tools.workspace), tools.workspace.new_folder()
    do_nothing = shutil.which("true", path=os.defpath) or "/bin/true"
    temporary = str(tools.workspace.new_folder())
    pretended: set[str] = set()

    def is_test(seen: SeenCall) -> bool:
        """A script's own test of the compiler has to be answered truly."""
        files = [seen.absolute(name) for name in seen.call.inputs]
        in_temporary_folder = all(name.startswith(temporary) for name in files) and pretended.isdisjoint(files)
        return seen.call.stage in ("query", "preprocess") or seen.is_probe or in_temporary_folder

    def answer(process: Process) -> Answer:
        seen = recognise(process)
        if seen is None and not _is_cmake_configuring(process):
            return Answer()
        if seen is None or is_test(seen):
            return Answer("pass", unloading_variables(library, process.environ))
        # nvcc's flags from the environment are in the call already.
        environ = {name: value for name, value in process.environ.items() if name not in NVCC_FLAG_VARIABLES}
        tools.steps.add(Command([seen.compiler, *seen.call.flags], process.directory, environ=environ))
        for name in filter(None, (seen.call.last("-o"), seen.call.last("-MF"))):
            pretended.add(file := seen.absolute(name))
            folder = Path(file).parent.resolve()
            if folder.is_relative_to(tools.workspace.scratch.resolve()) and folder.is_dir():
                Path(file).unlink(missing_ok=True)
                Path(file).touch()
        return Answer("exec", unloading_variables(library, process.environ), do_nothing, ["true"])

    command = [facts.python.path, script.name, "build_ext", "--force", *arguments]
    # Ninja and make would take the user's objects for up to date.
    built = script.parent / "build"
    if built.is_symlink():
        built.unlink()
    for earlier in (*built.glob("temp*"), *built.glob("lib*")):
        shutil.rmtree(earlier, ignore_errors=True)
    with serving(socket_folder, answer):
        loading = loading_variables(library, socket_folder, tools.environ)
        result = tools.run(command, script.parent, TMPDIR=temporary, **loading)
    if result.ok:
        return
    if any(known.call.stage == "link" for known in tools.steps.calls):
        # It may have tried to run or to strip an empty file.
        last_line = result.output.strip().rpartition("\n")[2] or f"it {result.ending}"
        tools.steps.gaps.append(f"setup.py stopped after its first link: {last_line}")
    else:
        tools.failed("setup.py", result.output)


def _is_cmake_configuring(process: Process) -> bool:
    """All that CMake compiles then is a test."""
    return os.path.basename(process.path) == "cmake" and {"--build", "-E", "-P"}.isdisjoint(process.arguments)


def scikit_build_arguments(pyproject: Path, facts: Facts, tools: BuildTools) -> tuple[Path, list[str]]:
    """The folder that scikit-build-core would configure, and what it would tell CMake."""
    document = read_toml(pyproject)
    cmake = _table(_table(_table(document, "tool"), "scikit-build"), "cmake")
    project = _table(document, "project")
    version = str(project.get("version", "0.0.0"))
    defined = {
        "SKBUILD": "2",
        "SKBUILD_STATE": "wheel",
        "SKBUILD_PROJECT_NAME": str(project.get("name", "project")).replace("-", "_").replace(".", "_"),
        "SKBUILD_PROJECT_VERSION": ".".join(part for part in version.split(".") if part.isdigit()),
        "SKBUILD_PROJECT_VERSION_FULL": version,
        "SKBUILD_SABI_COMPONENT": "",
        **{
            f"SKBUILD_{name}_DIR": str(tools.workspace.new_folder())
            for name in ("PLATLIB", "DATA", "HEADERS", "SCRIPTS")
        },
        **{f"{name}_EXECUTABLE": facts.python.path for name in ("PYTHON", "Python", "Python3")},
        "CMAKE_PREFIX_PATH": ";".join(facts.python.site_packages),
        "CMAKE_BUILD_TYPE": str(cmake.get("build-type", "Release")),
        **{name: _cmake_value(value, tools) for name, value in _table(cmake, "define").items()},
    }
    own = cmake.get("args", [])
    arguments = [f"-D{name}={value}" for name, value in defined.items() if value is not None]
    arguments += map(str, own) if isinstance(own, list) else shlex.split(str(own))
    arguments += split(tools.environ.get("CMAKE_ARGS", ""), "CMAKE_ARGS")
    arguments += filter(None, tools.environ.get("SKBUILD_CMAKE_ARGS", "").split(";"))
    return pyproject.parent / str(cmake.get("source-dir", ".")), arguments


def _table(parent: dict[str, Any], key: str) -> dict[str, Any]:
    value = parent.get(key)
    return value if isinstance(value, dict) else {}


def _cmake_value(value: Any, tools: BuildTools) -> str | None:
    if isinstance(value, dict):
        value = tools.environ.get(str(value.get("env")), value.get("default"))
    if isinstance(value, bool):
        return "ON" if value else "OFF"
    if isinstance(value, list):
        return ";".join(map(str, value))
    return None if value is None else str(value)
