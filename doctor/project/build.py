"""One way of building a project: what is learnt from, and what a remedy tells the user to run."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from gpudoctor.project.locate import Located
from gpudoctor.project.make import naming

Words = tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Build:
    """A project, with what the user gives to its build. For a `command`, the one argument is that shell text."""

    located: Located
    arguments: Words = ()
    # The variables of make, CMake or Meson that a remedy overrides; and those of the environment.
    overrides: Mapping[str, str] = field(default_factory=dict)
    environ: Mapping[str, str] = field(default_factory=dict)
    # Commands that change its files.
    edits: tuple[Words, ...] = ()
    # Its tools are a lock's, which only `run` gives it.
    is_locked: bool = False

    @property
    def is_made_by_make(self) -> bool:
        """Whether its overrides are make's."""
        return self.located.system in ("make", "autotools")

    @property
    def takes_overrides(self) -> bool:
        """Whether its tool has variables of its own."""
        return self.located.system not in ("setup.py", "cargo", "command")

    @property
    def override_arguments(self) -> Words:
        """The overrides, as its tool takes them."""
        return tuple(f"{'' if self.is_made_by_make else '-D'}{name}={value}" for name, value in self.overrides.items())

    @property
    def all_arguments(self) -> Words:
        """The user's, less those that are overridden, and then the overrides."""
        kept = (word for word in self.arguments if re.split("[:=]", word.removeprefix("-D"))[0] not in self.overrides)
        return (*kept, *self.override_arguments)

    def commands(self, python: str, run_options: Words = ()) -> tuple[Words, ...]:
        """What builds it in its own folder, under `gpudoctor run` if that has options. Nothing, if unknown."""
        setting = ("env", *(f"{name}={value}" for name, value in self.environ.items())) if self.environ else ()
        under = ("gpudoctor", "run", *run_options, "--") if run_options or self.is_locked else ()
        own = () if self.located.configured else self._own_commands(python)
        return (*self.edits, *((*setting, *under, *command) for command in own))

    def _own_commands(self, python: str) -> tuple[Words, ...]:
        arguments, pip = self.all_arguments, (python, "-m", "pip", "install", ".")
        match self.located.system:
            case "make":
                return (("make", *naming(self.located.file), *arguments),)
            case "autotools":
                first = () if self.located.file.name == "configure" else (bootstrap(str(self.located.folder)),)
                return (*first, ("./configure", *self.arguments), ("make", *self.override_arguments))
            case "cmake":
                # A failed attempt has left the old values in the cache.
                fresh = ("--fresh",) if (self.located.folder / "build" / "CMakeCache.txt").exists() else ()
                return ("cmake", *fresh, "-B", "build", *arguments), ("cmake", "--build", "build")
            case "meson":
                again = ("--reconfigure",) if (self.located.folder / "build" / "build.ninja").exists() else ()
                return ("meson", "setup", *again, "build", *arguments), ("meson", "compile", "-C", "build")
            case "scikit-build-core":
                return ((*pip, *(re.sub("^(?:-D)?", _as_cmake_setting, word) for word in arguments)),)
            case "meson-python":
                return ((*pip, *(f"--config-settings=setup-args={word}" for word in arguments)),)
            case "setup.py":
                return ((python, "setup.py", "build_ext", *arguments),)
            case "cargo":
                return (("cargo", "build", *arguments),)
        return (("sh", "-c", *arguments),)


def bootstrap(folder: str) -> Words:
    """The command that makes the configure script of a checkout."""
    has_script = os.access(os.path.join(folder, "autogen.sh"), os.X_OK)
    return ("env", "NOCONFIGURE=1", "sh", "autogen.sh") if has_script else ("autoreconf", "-fi")


def _as_cmake_setting(start: re.Match[str]) -> str:
    return "--config-settings=cmake." + ("define." if start[0] else "args=")
