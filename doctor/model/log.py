"""The forms of tools' errors, and what is taken out of them."""

from typing import Literal, NamedTuple

from gpudoctor.model.rule import Condition, RuleMatch

QUOTE = "['\"`‘’“”«»]"
# A mention is a word of a project's own error message, which means something only if the catalogue has it.
# An instruction is one of PTX. The last two are what CMake could not download.
BuildKind = Literal[
    "header",
    "library",
    "program",
    "package",
    "module",
    "cmake-target",
    "symbol",
    "mention",
    "instruction",
    "fetched-content",
    "external-project",
]
# What a program lacks when it runs. It may go on without a tried library. An unloadable one lacks another.
# An extension is a module that may be a compiled one, and a status is the number of one of CUDA's errors.
LoadKind = Literal[
    "shared-library",
    "tried-library",
    "loaded-symbol",
    "extension",
    "unloadable-library",
    "unloadable-extension",
    "status",
]
# A finding is the id of a rule, where gpudoctor itself stopped the build.
Kind = BuildKind | LoadKind | Literal["finding"]


class Shape(NamedTuple):
    """A form of error. The pattern's group is the name."""

    kind: Kind
    # Squeezed text that any match contains.
    literal: bytes
    pattern: str


class MissingName(NamedTuple):
    """A name that a tool did not find, and the line in which it says so."""

    kind: Kind
    name: str
    line: str
    position: int


class Diagnostic(NamedTuple):
    """A compiler's error at a place in a source."""

    file: str
    line: int
    message: str
    # The source line that the compiler shows beneath it.
    excerpt: str
    position: int


class Cause(NamedTuple):
    """One of several faults that print the same message."""

    # Nothing for a fault that no rule has, such as a bug of the program's.
    rule: str
    summary: str
    # What tells it from the others, and what that prints if this is the one.
    command: str
    shows: str
    # It is withdrawn if this command examines the machine, and does not find the rule; or if the condition holds.
    settled_by: Literal["", "check", "inspect"] = ""
    unless: Condition | None = None


class Symptom(NamedTuple):
    """A message that does not show its cause."""

    # The rule that the message is filed under, if any; and a pattern for those of its lines that are meant.
    rule: str
    pattern: str
    title: str
    causes: tuple[Cause, ...]
    # What the log may state that leaves only the rule itself.
    unless: Condition | None = None


class NamedFault(NamedTuple):
    """A fault that the catalogue knows by a name in an error."""

    line: int
    rule: str
    match: RuleMatch
