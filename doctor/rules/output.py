"""The faults that a failed tool's output shows: by the rules' phrases, and by the names in its errors."""

from gpudoctor.logs.recognise import find_in_output
from gpudoctor.logs.shapes import diagnostics, missing_names
from gpudoctor.model.facts import Facts
from gpudoctor.model.rule import RuleBook, RuleMatch
from gpudoctor.rules.causes import root_cause_first
from gpudoctor.rules.names import NOT_CUDAS, Fault, fault_of_diagnostic, fault_of_name


def named_faults(output: str, facts: Facts | None) -> list[Fault]:
    """By the catalogue alone. A rule comes once for each place."""
    faults = [fault_of_name(*missing, facts) for missing in missing_names(output)]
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
            by_phrase.append(
                (found.rule, RuleMatch(found.lines, "warning" if found.hint else "error", values=found.values))
            )
            named = [(rule, match) for rule, match in named if match.evidence[0] not in said]
    return by_phrase + named
