"""What `check PATH` saw of a project. Saved reports hold these records, so a new field needs a default."""

import os
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

BuildSystem = Literal[
    "cmake", "meson", "make", "ninja", "autotools", "cargo", "setup.py", "scikit-build-core", "meson-python",
    "compile_commands.json", "command", "source",
]  # fmt: skip
PYTHON_BUILDS = ("setup.py", "scikit-build-core", "meson-python")
# "flags" is a compiler that refuses a call before it reads the source.
Step = Literal["configure", "flags", "preprocess", "compile", "link"]
NeedKind = Literal["header", "library", "program", "cmake-target", "package"]


@dataclass(frozen=True, slots=True)
class Need:
    """Something that the build asks for, and will not find."""

    kind: NeedKind
    # As in `#include <nccl.h>`, in `-lnccl`, or on the command line.
    name: str
    # The first place that asks for it: a file and its line, or what is linked.
    place: str
    # False where a step of the build that was not run may yet make it.
    certain: bool = True
    # False where configuring stopped, so that the file which asks for it may not be part of the build.
    is_reached: bool = True


@dataclass(frozen=True, slots=True)
class CallCure:
    """An edit of a call that failed, with which its error was seen to go."""

    added: tuple[str, ...] = ()
    removed: tuple[str, ...] = ()
    # With which `run` makes the same edit, if it can.
    run_options: tuple[str, ...] = ()

    @property
    def words(self) -> str:
        """What a user would do to the call."""
        added, removed = shlex.join(self.added), shlex.join(self.removed)
        return (
            f"use {added} in place of {removed}"
            if added and removed
            else f"add {added}"
            if added
            else f"drop {removed}"
        )


@dataclass(frozen=True, slots=True)
class Suggestion:
    """Another way to build the project. Its commands are run in the project's folder."""

    words: str
    commands: tuple[tuple[str, ...], ...] = ()
    verified: bool = False


@dataclass(frozen=True, slots=True)
class Trace:
    """Where in a project a rule's fault comes from, and how to build without it."""

    rule: str
    is_error: bool
    evidence: tuple[str, ...] = ()
    suggestions: tuple[Suggestion, ...] = ()
    file: str = ""
    line: int = 0
    variable: str = ""
    # With which `run` cures it; and the variables of make, or of the environment, that were seen to.
    run_options: tuple[str, ...] = ()
    make_variables: dict[str, str] = field(default_factory=dict)
    variables: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class FailedStep:
    """A real tool that failed on the project's own files and flags."""

    step: Step
    file: str
    output: str
    # It is not quite the project's call: missing headers were replaced by empty ones, or a warning was made an error.
    # So only errors that the catalogue knows mean anything.
    with_stand_ins: bool = False
    # The paths outside the scratch folder that it tried to write.
    refused: tuple[str, ...] = ()
    cure: CallCure | None = None


def spoken_of(paths: Sequence[str], output: str) -> tuple[str, ...]:
    """Those of the refused paths that a tool complains of. It may have reached them by another way."""
    patterns = {path: rf"(?<![\w-]){re.escape(os.path.basename(path))}(?![\w-])" for path in paths}
    return tuple(path for path, pattern in patterns.items() if re.search(pattern, output))


# The `file` of the failed step, when the project's own call of gpudoctor would stop CMake.
OWN_CHECK = "gpudoctor_check()"
# Set by `check PATH`. gpudoctor_check() then only says that it would stop, so that the faults behind it can be found.
EXAMINING = "GPUDOCTOR_EXAMINING"
WOULD_STOP = "gpudoctor would stop here: "
# Starts the output of a link that mixes toolkits. It may succeed, and its structs then have another layout.
OTHER_RUNTIME = "it takes the runtime in"
