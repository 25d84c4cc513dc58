"""Errors that end a command with a message instead of a traceback."""

from collections.abc import Iterable

from gpudoctor.model.text import shorten


class UsageError(ValueError):
    """Bad usage or an unreadable input: exit code 2."""


class NoProjectError(UsageError):
    """A path holds nothing that is known to build."""


class NotInstalledError(UsageError):
    """A lock names tools that are not here. That is the machine's fault, and not the user's: exit code 1."""


class ExhaustedError(UsageError):
    """A limit on processes or memory stopped a tool, so its failure says nothing of the toolchain."""


class WriteRefusedError(UsageError):
    """A confined tool failed over a write, so its failure says nothing of the toolchain."""

    def __init__(self, tool: str, output: str, paths: tuple[str, ...]) -> None:
        super().__init__(f"{tool} writes to {paths[0]}, outside the scratch folder; --unconfined allows that")
        self.tool, self.output, self.paths = tool, output, paths


def unknown(kind: str, name: str, known: Iterable[str]) -> UsageError:
    """The error for a name that does not exist, with the nearest one that does."""
    import difflib

    choices = sorted(known)
    nearest = difflib.get_close_matches(name[:100].lower(), choices, n=1, cutoff=0.5)
    if nearest:
        hint = f"; did you mean '{nearest[0]}'?"
    else:
        hint = f"; choose from {', '.join(choices)}" if len(choices) <= 20 else ""
    return UsageError(f"unknown {kind} '{shorten(name, 100)}'{hint}")
