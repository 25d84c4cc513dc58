"""What a PATH is: a project of some build system, a build folder, or a database of calls."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from gpudoctor.model.errors import UsageError
from gpudoctor.model.project import BuildSystem
from gpudoctor.system.files import read_if_present, read_toml

DATABASE = "compile_commands.json"
MAKEFILES = ("GNUmakefile", "makefile", "Makefile")
_BY_NAME: dict[str, BuildSystem] = {
    "CMakeLists.txt": "cmake",
    "meson.build": "meson",
    **dict.fromkeys(MAKEFILES, "make"),
    "setup.py": "setup.py",
}


class Located(NamedTuple):
    """A build system, and the file that describes the build."""

    system: BuildSystem
    file: Path
    # A build folder or a database holds the calls already, so nothing has to be configured.
    configured: bool = False

    @property
    def folder(self) -> Path:
        """The folder that holds the file."""
        return self.file.parent

    @property
    def is_python(self) -> bool:
        """Whether a Python interpreter drives the build."""
        return self.system in ("setup.py", "scikit-build-core")


def locate(path: Path, arguments: Sequence[str]) -> Located:
    """Anything that is none of those raises UsageError."""
    if not os.path.exists(path):
        raise UsageError(f"{path} does not exist")
    if path.is_dir() and not os.access(path, os.R_OK | os.X_OK):
        raise UsageError(f"cannot read {path}: Permission denied")
    located = _in_folder(path.resolve(), arguments) if path.is_dir() else _of_file(path.parent.resolve() / path.name)
    if located is None:
        raise UsageError(
            f"{path} is no project: gpudoctor looks for CMakeLists.txt, meson.build, a Makefile, setup.py, "
            f"a pyproject.toml for scikit-build-core, a build folder or {DATABASE}"
        )
    if located.configured and arguments:
        raise UsageError(f"{path} is configured already, so it takes no arguments; name the project's folder instead")
    return located


def build_system_table(folder: Path) -> dict[str, Any]:
    """[build-system] in the folder's pyproject.toml."""
    file = folder / "pyproject.toml"
    table = read_toml(file).get("build-system") if file.is_file() else None
    return table if isinstance(table, dict) else {}


def _of_file(file: Path) -> Located | None:
    if file.suffix == ".json":
        return Located("compile_commands.json", file, configured=True)
    if file.name == "pyproject.toml":
        return _python_project(file.parent) or _in_folder(file.parent, ())
    if file.name in ("build.ninja", "CMakeCache.txt"):
        return _build_folder(file.parent)
    if file.name in _BY_NAME:
        return Located(_BY_NAME[file.name], file)
    return Located("make", file) if file.suffix == ".mk" or file.name.lower().startswith("makefile") else None


def _in_folder(folder: Path, arguments: Sequence[str]) -> Located | None:
    found = [Located(system, folder / name) for name, system in _BY_NAME.items() if (folder / name).is_file()]
    # A project that was configured in its own folder is configured anew if it is given arguments.
    if (build_folder := _build_folder(folder)) and not (arguments and (folder / "CMakeLists.txt").is_file()):
        return build_folder
    makefile = next((located for located in found if located.system == "make"), None)
    # CMake and Meson take only options, so a variable or a target is meant for make.
    if makefile and arguments and not arguments[0].startswith("-"):
        return makefile
    # Options such as -DX=1 are not for setup.py.
    python = _python_project(folder)
    if python and not (python.system == "setup.py" and any(word.startswith("-D") for word in arguments)):
        return python
    if (folder / DATABASE).is_file():
        found.append(Located("compile_commands.json", folder / DATABASE, configured=True))
    return found[0] if found else None


def _build_folder(folder: Path) -> Located | None:
    if (folder / "CMakeCache.txt").is_file():
        return Located("cmake", folder / "CMakeCache.txt", configured=True)
    if (folder / "build.ninja").is_file():
        return Located("meson" if (folder / "meson-private").is_dir() else "ninja", folder / "build.ninja", True)
    return None


def _python_project(folder: Path) -> Located | None:
    """One that compiles something. A setup.py that only packs Python files leaves the folder to CMake or make."""
    if str(build_system_table(folder).get("build-backend", "")).startswith("scikit_build_core.build"):
        return Located("scikit-build-core", folder / "pyproject.toml")
    script = read_if_present(folder / "setup.py")
    return Located("setup.py", folder / "setup.py") if "ext_modules" in script or "Extension(" in script else None
