"""What scikit-build-core and meson-python would tell CMake and Meson. pip fetches them, so they may not be here."""

import json
import re
import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from gpudoctor.model.errors import UsageError
from gpudoctor.model.facts import Facts
from gpudoctor.project.tools import BuildTools
from gpudoctor.system.files import read_toml
from gpudoctor.toolchain.quoting import split

Table = dict[str, Any]
# The release that a project is told that it has, where its Python has none yet.
_NEWEST_SCIKIT_BUILD = "1.2.1"
_ASK_PYTHON = """
import json, platform, sys, sysconfig
from importlib import metadata, resources
everything = list(metadata.distributions())
def folders(group):
    return [str(resources.files(e.load())) for each in everything for e in each.entry_points if e.group == group]
print(json.dumps({
    "python-version": platform.python_version(), "implementation-name": sys.implementation.name,
    "implementation-version": "%d.%d.%d" % sys.implementation.version[:3], "platform-system": sys.platform,
    "platform-machine": platform.machine(), "platform-node": platform.node(), "abi-flags": sys.abiflags,
    "soabi": sysconfig.get_config_var("SOABI"), "prefixes": folders("cmake.prefix"), "modules": folders("cmake.module"),
    **{"scikit-build-version": each.version for each in everything if each.name == "scikit_build_core"},
}))
"""


def meson_python_arguments(pyproject: Path, facts: Facts, tools: BuildTools) -> list[str]:
    """The options of `meson setup`."""
    native = tools.workspace.new_folder() / "python.ini"
    native.write_text("[binaries]\npython = '{}'\n".format(re.sub(r"['\\]", r"\\\g<0>", facts.python.path)))
    own = _table(read_toml(pyproject), "tool", "meson-python", "args").get("setup", [])
    return ["-Dbuildtype=release", "-Db_ndebug=if-release", *_words(own), f"--native-file={native}"]


def scikit_build_arguments(pyproject: Path, facts: Facts, tools: BuildTools) -> tuple[Path, list[str]]:
    """The folder that it would configure, and the options of CMake."""
    document, answer = read_toml(pyproject), tools.run([facts.python.path, "-c", _ASK_PYTHON], tools.workspace.scratch)
    if not answer.ok:
        raise UsageError(f"{facts.python.path} {answer.ending}: {answer.output.strip().rpartition(chr(10))[2]}")
    state = {"scikit-build-version": _NEWEST_SCIKIT_BUILD, **json.loads(answer.output.splitlines()[-1])}
    state |= {"state": "wheel", "from-sdist": (pyproject.parent / "PKG-INFO").is_file(), "failed": False}
    state |= {"cmake-wheel": True, "system-cmake": facts.cmake.version}
    cmake = _overridden(_table(document, "tool", "scikit-build"), state, tools)
    project = _table(document, "project")
    version = str(project.get("version", "0.0.0"))
    defined = {
        "SKBUILD": "2",
        "SKBUILD_STATE": "wheel",
        "SKBUILD_CORE_VERSION": state["scikit-build-version"],
        "SKBUILD_SOABI": state["soabi"],
        "SKBUILD_PROJECT_NAME": str(project.get("name", "project")).replace("-", "_").replace(".", "_"),
        "SKBUILD_PROJECT_VERSION": ".".join(part for part in version.split(".") if part.isdigit()),
        "SKBUILD_PROJECT_VERSION_FULL": version,
        "SKBUILD_SABI_COMPONENT": "",
        **{
            f"SKBUILD_{name}_DIR": str(tools.workspace.new_folder())
            for name in ("PLATLIB", "DATA", "HEADERS", "SCRIPTS")
        },
        **{f"{name}_EXECUTABLE": facts.python.path for name in ("PYTHON", "Python", "Python3")},
        "CMAKE_PREFIX_PATH": ";".join([*facts.python.site_packages, *state["prefixes"]]),
        "CMAKE_MODULE_PATH": ";".join(state["modules"]) or None,
        "CMAKE_BUILD_TYPE": tools.environ.get("SKBUILD_CMAKE_BUILD_TYPE") or str(cmake.get("build-type", "Release")),
        **{name: _cmake_value(value, tools) for name, value in _table(cmake, "define").items()},
        **dict(each.partition("=")[::2] for each in _listed_in("SKBUILD_CMAKE_DEFINE", tools)),
    }
    arguments = [f"-D{name}={value}" for name, value in defined.items() if value is not None]
    arguments += _listed_in("SKBUILD_CMAKE_ARGS", tools) or _words(cmake.get("args", []))
    arguments += split(tools.environ.get("CMAKE_ARGS", ""), "CMAKE_ARGS")
    return pyproject.parent / str(cmake.get("source-dir", ".")), arguments


def _overridden(settings: Table, state: Table, tools: BuildTools) -> Table:
    """The table `cmake`, with each override that applies."""
    cmake, overrides = dict(_table(settings, "cmake")), settings.get("overrides")
    for override in filter(lambda each: isinstance(each, dict), overrides if isinstance(overrides, list) else ()):
        conditions = dict(_table(override, "if"))
        alternatives = list(_verdicts(_table(conditions, "any"), state, tools))
        conditions.pop("any", None)
        if not all(_verdicts(conditions, state, tools)) or (alternatives and not any(alternatives)):
            continue
        for key, value in _table(override, "cmake").items():
            how, earlier = _table(override, "inherit", "cmake").get(key), cmake.get(key)
            if how in ("append", "prepend") and isinstance(earlier, dict | list) and type(earlier) is type(value):
                both: list[Any] = [value, earlier] if how == "prepend" else [earlier, value]
                value = both[0] | both[1] if isinstance(earlier, dict) else both[0] + both[1]
            cmake[key] = value
    return cmake


def _verdicts(conditions: Table, state: Mapping[str, Any], tools: BuildTools) -> Iterator[bool]:
    for key, wanted in conditions.items():
        try:
            if key == "env":
                yield from (_matches(each, tools.environ.get(name)) for name, each in _table(conditions, key).items())
            elif key.endswith("-version") or key == "system-cmake":
                yield bool(state[key]) and SpecifierSet(str(wanted)).contains(state[key], prereleases=True)
            else:
                yield _matches(wanted, state[key])
        except (KeyError, InvalidSpecifier, re.error):
            tools.steps.gaps.append(f"an override of scikit-build-core was left out: `if.{key}` is not understood")
            yield False


def _matches(wanted: object, value: object) -> bool:
    if isinstance(wanted, bool):
        return wanted == bool(re.fullmatch(r"(?i)true|on|yes|y|t|0*[1-9][0-9]*", str(value)))
    return value is not None and re.search(str(wanted), str(value)) is not None


def _table(table: Table, *keys: str) -> Table:
    for key in keys:
        table = inner if isinstance(inner := table.get(key), dict) else {}
    return table


def _words(value: object) -> list[str]:
    return list(map(str, value)) if isinstance(value, list) else shlex.split(str(value))


def _listed_in(variable: str, tools: BuildTools) -> list[str]:
    return list(filter(None, tools.environ.get(variable, "").split(";")))


def _cmake_value(value: Any, tools: BuildTools) -> str | None:
    if isinstance(value, dict):
        value = tools.environ.get(str(value.get("env")), value.get("default"))
    if isinstance(value, bool):
        return "ON" if value else "OFF"
    if isinstance(value, list):
        return ";".join(map(str, value))
    return None if value is None else str(value)
