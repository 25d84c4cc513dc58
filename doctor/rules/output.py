"""The faults that a failed tool's output shows: by the rules' phrases, and by the names in its errors."""

from typing import cast, get_args

from gpudoctor.logs.recognise import LogMatch, find_in_output
from gpudoctor.logs.shapes import BuildKind, LoadKind, MissingName, diagnostics, missing_names
from gpudoctor.model.facts import Facts
from gpudoctor.model.rule import RuleBook, RuleMatch
from gpudoctor.rules.book import bundled
from gpudoctor.rules.causes import root_cause_first
from gpudoctor.rules.load_errors import fault_of_load_error
from gpudoctor.rules.names import NOT_CUDAS, Fault, fault_of_diagnostic, fault_of_name


def fault_of_missing(missing: MissingName, facts: Facts | None) -> Fault | None:
    """Whether a build lacked the name, or a program that started."""
    if missing.kind == "finding":
        match = RuleMatch((missing.line,), "error", missing.line.partition("]: ")[2])
        return (missing.name, match) if missing.name in bundled().rules else None
    if missing.kind in get_args(LoadKind):
        return fault_of_load_error(missing, facts)
    return fault_of_name(cast(BuildKind, missing.kind), missing.name, missing.line, facts)


def named_faults(output: str, facts: Facts | None) -> list[Fault]:
    """By the catalogue alone. A rule comes once for each place."""
    faults = [fault_of_missing(missing, facts) for missing in missing_names(output)]
    faults += [fault_of_diagnostic(error, facts) for error in diagnostics(output)]
    return [fault for fault in faults if fault]


def faults_in(output: str, facts: Facts, book: RuleBook) -> list[Fault]:
    """All that is known, the root cause first."""
    named = named_faults(output, facts)
    by_phrase: list[Fault] = []
    for found in root_cause_first(find_in_output(output, book.rules.values()), book):
        # With the facts at hand, the name in a line says more than its phrase.
        said = " ".join(" ".join(found.lines).split())
        is_named = any(rule != NOT_CUDAS and match.evidence[0] in said for rule, match in named)
        if not is_named or found.rule == "toolkit-incomplete":
            by_phrase.append((found.rule, as_rule_match(found)))
            named = [(rule, match) for rule, match in named if match.evidence[0] not in said]
    return by_phrase + named


def as_rule_match(found: LogMatch) -> RuleMatch:
    """A phrase's match as a reason for its rule to fire."""
    return RuleMatch(found.lines, "warning" if found.hint else "error", values=found.values, remedies=found.remedies)
