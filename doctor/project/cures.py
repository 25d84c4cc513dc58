"""Trying the candidate cures on a call that has failed."""

import re
import shlex
from collections.abc import Callable, Sequence
from typing import NamedTuple

from gpudoctor.checks.cures import Candidate, candidates
from gpudoctor.model.facts import Facts
from gpudoctor.model.project import CallCure
from gpudoctor.model.text import first_errors
from gpudoctor.plan.edits import differences
from gpudoctor.toolchain.call import CompilerCall

_MOST_ATTEMPTS = 6
_ALL_ERRORS = 200


class Cured(NamedTuple):
    """An edit that removed some of a call's errors."""

    cure: CallCure
    # What the call says with it; None if it succeeds.
    remaining: str | None


def try_cures(
    call: CompilerCall, output: str, facts: Facts, attempt: Callable[[CompilerCall], str | None]
) -> Cured | None:
    """`attempt` makes a call, and gives its errors if it fails. One cure may uncover the error that another is for."""
    applied: list[Candidate] = []
    tried, remaining = {call.options}, output
    while len(tried) <= _MOST_ATTEMPTS:
        untried = (c for c in candidates(applied[-1].edited if applied else call, remaining, facts))
        if not (candidate := next((each for each in untried if each.edited.options not in tried), None)):
            break
        tried.add(candidate.edited.options)
        errors = attempt(candidate.edited)
        if errors is None:
            return Cured(_cure(call, [*applied, candidate]), None)
        if _is_progress(candidate, remaining, errors):
            applied, remaining = [*applied, candidate], errors
    return Cured(_cure(call, applied), remaining) if applied else None


def _is_progress(candidate: Candidate, before: str, after: str) -> bool:
    if re.search(candidate.error, re.sub("[‘’]", "'", after)):
        return False
    new = set(first_errors(after, _ALL_ERRORS)) - set(first_errors(before, _ALL_ERRORS))
    # The host compiler may refuse an option that nvcc was made to pass on.
    new = {line for line in new if not re.match("[0-9]+ errors? detected", line)}
    return "unrecognized command" not in "".join(new) if candidate.hides_others else not new


def _cure(call: CompilerCall, applied: Sequence[Candidate]) -> CallCure:
    added, removed = differences(call, applied[-1].edited)
    can_run = all(each.run_options for each in applied)
    return CallCure(tuple(added), tuple(removed), joined([each.run_options for each in applied]) if can_run else ())


def joined(options: Sequence[Sequence[str]]) -> tuple[str, ...]:
    """Several sets of options for `run` as one, with their flags together."""
    distinct = list(dict.fromkeys(map(tuple, filter(None, options))))
    flags = [word for each in distinct for word in each if word.startswith("--flags=")]
    others = [word for each in distinct for word in each if word not in flags]
    words = [word for flag in flags for word in shlex.split(flag.removeprefix("--flags="))]
    return (*others, f"--flags={shlex.join(words)}") if flags else tuple(others)
