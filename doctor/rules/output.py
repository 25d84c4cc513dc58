"""The faults that a failed tool's output shows: by the rules' phrases, and by the names in its errors."""

from collections.abc import Callable, Sequence
from typing import cast, get_args

from gpudoctor.checks.faults.load_errors import fault_of_load_error
from gpudoctor.checks.faults.names import DEPENDENCY_MISSING, fault_of_diagnostic, fault_of_name
from gpudoctor.checks.shapes import VAGUE_STATUSES
from gpudoctor.logs.recognise import LogMatch, find_in_output
from gpudoctor.logs.shapes import diagnostics, missing_names
from gpudoctor.model.facts import Facts
from gpudoctor.model.log import BuildKind, LoadKind, MissingName, NamedFault
from gpudoctor.model.rule import Fault, RuleBook, RuleMatch
from gpudoctor.rules.book import bundled
from gpudoctor.rules.causes import root_cause_first


def fault_of_missing(missing: MissingName, facts: Facts | None) -> Fault | None:
    """Whether a build lacked the name, or a program that started."""
    if missing.kind == "finding":
        match = RuleMatch((missing.line,), "error", missing.line.partition("]: ")[2])
        return (missing.name, match) if missing.name in bundled().rules else None
    if missing.kind == "status":
        match = RuleMatch((missing.line,), "warning" if int(missing.name) in VAGUE_STATUSES else "error")
        return next(((rule.id, match) for rule in bundled().rules.values() if int(missing.name) in rule.statuses), None)
    if missing.kind in get_args(LoadKind):
        return fault_of_load_error(missing)
    return fault_of_name(cast(BuildKind, missing.kind), missing.name, missing.line, facts)


def named_faults(output: str, facts: Facts | None) -> list[NamedFault]:
    """By the catalogue alone. A rule comes once for each place."""
    faults = [(missing.position, fault_of_missing(missing, facts)) for missing in missing_names(output)]
    faults += [(error.position, fault_of_diagnostic(error, facts)) for error in diagnostics(output)]
    return [NamedFault(output.count("\n", 0, position) + 1, *fault) for position, fault in faults if fault]


def faults_in(output: str, facts: Facts, book: RuleBook) -> list[Fault]:
    """All that is known of what a tool said on this machine."""
    by_phrase, named = find_in_output(output, book.rules.values()), named_faults(output, facts)
    # With the facts at hand, the name in a message says more than its phrase, unless that names the cause of it.
    by_phrase = [
        phrase
        for phrase in by_phrase
        if not any(
            _are_one_message(phrase, f) and f.rule not in (DEPENDENCY_MISSING, *book.rules[phrase.rule].supersedes)
            for f in named
        )
    ]
    return [(fault.rule, fault.match) for fault in choose(by_phrase, named, book)]


def choose(
    by_phrase: Sequence[LogMatch],
    named: Sequence[NamedFault],
    book: RuleBook,
    matters: Callable[[NamedFault], bool] = bool,
) -> list[NamedFault]:
    """The faults that are no consequence of another, the root cause first, and those of one rule together."""
    # A name that brings its own remedy says more than a phrase of the same rule that brings none.
    exact = {fault.rule for fault in named if fault.match.remedies and fault.match.severity == "error"}
    by_phrase = [phrase for phrase in by_phrase if phrase.remedies or phrase.rule not in exact]
    # Otherwise a phrase is written for one message, so it knows better than the name in that message.
    named = [f for f in named if matters(f) and not any(_are_one_message(p, f) and not p.hint for p in by_phrase)]
    stand_ins = [LogMatch(fault.match.severity != "error", fault.line, fault.rule, (), {}) for fault in named]
    chosen: list[NamedFault] = []
    for cause in root_cause_first([*(phrase for phrase in by_phrase if matters(_as_fault(phrase))), *stand_ins], book):
        own = (fault for fault in named if fault.rule == cause.rule)
        chosen += [_as_fault(cause)] if cause.lines else sorted(own, key=lambda fault: fault.line)
    return chosen


def _are_one_message(phrase: LogMatch, fault: NamedFault) -> bool:
    return phrase.line == fault.line or "".join(fault.match.evidence[0].split()) in "".join(
        "".join(phrase.lines).split()
    )


def _as_fault(found: LogMatch) -> NamedFault:
    match = RuleMatch(found.lines, "warning" if found.hint else "error", values=found.values, remedies=found.remedies)
    return NamedFault(found.line, found.rule, match)
