"""Telling causes from their consequences, as the rules' `supersedes` says."""

from collections.abc import Callable, Iterable

from gpudoctor.logs.recognise import LogMatch, earliest_by_rule
from gpudoctor.model.rule import RuleBook


def causes_of(names: Iterable[str], accounts_for: Callable[[str, str], bool]) -> dict[str, str]:
    """For each name, the one that is reported in its place, or else itself.

    A name gives way only to one that is reported in the end, so rules that supersede each other cannot all vanish.
    """
    cause = {name: name for name in names}
    for name in cause:
        # Through a chain too: a name's cause may already have given way to another.
        others = (cause[other] for other in cause if cause[other] != name and accounts_for(other, name))
        if reported := next(others, None):
            cause.update({each: reported for each, its_cause in cause.items() if its_cause == name})
    return cause


def root_cause_first(matches: Iterable[LogMatch], book: RuleBook) -> list[LogMatch]:
    """One match for each rule, less those that another one accounts for."""
    found = earliest_by_rule(matches)
    cause = causes_of(found, lambda one, other: other in book.rules[one].supersedes)
    return [match for name, match in found.items() if cause[name] == name]
