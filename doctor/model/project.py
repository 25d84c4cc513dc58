"""What `check PATH` saw of a project. Saved reports hold these records, so a new field needs a default."""

from dataclasses import dataclass
from typing import Literal

BuildSystem = Literal["cmake", "meson", "make", "ninja", "setup.py", "scikit-build-core", "compile_commands.json"]
# "flags" is a compiler that refuses a call before it reads the source.
Step = Literal["configure", "flags", "preprocess", "compile", "link"]
NeedKind = Literal["header", "library", "program", "cmake-target"]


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


@dataclass(frozen=True, slots=True)
class FailedStep:
    """A real tool that failed on the project's own files and flags."""

    step: Step
    file: str
    output: str
    # It is not quite the project's call: missing headers were replaced by empty ones, or a warning was made an error.
    # So only errors that the catalogue knows mean anything.
    with_stand_ins: bool = False


# The `file` of the failed step, when the project's own call of gpudoctor would stop CMake.
OWN_CHECK = "gpudoctor_check()"
