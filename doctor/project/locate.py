"""What a PATH is: a project of some build system, a build folder, a database of calls, or one source."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from gpudoctor.model.errors import NoProjectError, UsageError
from gpudoctor.model.project import PYTHON_BUILDS, BuildSystem
from gpudoctor.system.files import read_if_present, read_toml

DATABASE = "compile_commands.json"
MAKEFILES = ("GNUmakefile", "makefile", "Makefile")
_BY_NAME: dict[str, BuildSystem] = {
    "CMakeLists.txt": "cmake",
    "meson.build": "meson",
    **dict.fromkeys(MAKEFILES, "make"),
    "setup.py": "setup.py",
    **dict.fromkeys(("configure", "configure.ac", "configure.in"), "autotools"),
    "Cargo.toml": "cargo",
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
    def has_scripts(self) -> bool:
        """Whether learning its calls runs anything of the project's."""
        return self.system not in ("compile_commands.json", "source")

    @property
    def is_python(self) -> bool:
        """Whether a Python interpreter drives the build."""
        return self.system in PYTHON_BUILDS


def locate(path: Path, arguments: Sequence[str], *, has_command: bool = False) -> Located:
    """Anything that is none of those raises UsageError. With a command that builds it, any folder is a project."""
    if not os.path.exists(path):
        raise UsageError(f"{path} does not exist")
    if path.is_dir() and not os.access(path, os.R_OK | os.X_OK):
        raise UsageError(f"cannot read {path}: Permission denied")
    if has_command:
        if arguments or not path.is_dir():
            raise UsageError("--command takes the project's folder as PATH, and has the build's arguments in it")
        return Located("command", path.resolve() / "command")
    located = _in_folder(path.resolve(), arguments) if path.is_dir() else _of_file(path.parent.resolve() / path.name)
    if located is None:
        raise NoProjectError(
            f"{path} is no project: gpudoctor looks for CMakeLists.txt, meson.build, a Makefile, configure, "
            f"Cargo.toml, setup.py, a pyproject.toml for scikit-build-core or meson-python, a build folder or "
            f"{DATABASE}; for any other build, give --command 'BUILD'"
        )
    if located.configured and arguments and located.system != "source":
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
    if file.suffix in (".cu", ".cpp", ".cc", ".cxx", ".c"):
        return Located("source", file, configured=True)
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
    autotools = next((located for located in found if located.system == "autotools"), None)
    # Until configure has run, a Makefile beside it may only say so. Its options are such as --with-cuda.
    if makefile and autotools and found[0] == makefile:
        is_configured = any((folder / name).exists() for name in ("config.status", "config.log", "configure.log"))
        if any(word.startswith("--") for word in arguments[:1]) or not (is_configured or arguments):
            return autotools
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
    backend = str(build_system_table(folder).get("build-backend", ""))
    if backend.startswith(("scikit_build_core.build", "mesonpy")):
        return Located("meson-python" if backend == "mesonpy" else "scikit-build-core", folder / "pyproject.toml")
    script = read_if_present(folder / "setup.py")
    return Located("setup.py", folder / "setup.py") if "ext_modules" in script or "Extension(" in script else None
