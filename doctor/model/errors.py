"""Errors that end a command with a message instead of a traceback."""

from collections.abc import Iterable


class UsageError(ValueError):
    """Bad usage or an unreadable input: exit code 2."""


class ExhaustedError(UsageError):
    """A limit on processes or memory stopped a tool, so its failure says nothing of the toolchain."""


def unknown(kind: str, name: str, known: Iterable[str]) -> UsageError:
    """The error for a name that does not exist, with the nearest one that does."""
    import difflib

    choices = sorted(known)
    nearest = difflib.get_close_matches(name[:100].lower(), choices, n=1, cutoff=0.5)
    if nearest:
        hint = f"; did you mean '{nearest[0]}'?"
    else:
        hint = f"; choose from {', '.join(choices)}" if len(choices) <= 20 else ""
    return UsageError(f"unknown {kind} '{name[:100]}'{hint}")
