"""Which rules' faults a piece of output shows."""

import itertools
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from gpudoctor.checks.shapes import HARMLESS
from gpudoctor.logs.phrases import Phrase, parse_phrase, squeeze
from gpudoctor.model.rule import Advice, Rule
from gpudoctor.model.secrets import masked_slice
from gpudoctor.model.text import printable, shorten

_EXCERPT = 300
_MOST_MATCHES = 200


class LogSignature(NamedTuple):
    """A phrase that shows a rule's fault. A hint is weak evidence."""

    rule: str
    hint: bool
    phrase: Phrase
    remedies: tuple[Advice, ...] = ()
    if_cut_short: bool = False


class LogMatch(NamedTuple):
    """Where a signature was found, with the lines around it and the versions that it captured."""

    hint: bool
    line: int
    rule: str
    lines: tuple[str, ...]
    values: dict[str, str]
    remedies: tuple[Advice, ...] = ()


def signatures(rules: Iterable[Rule], *, in_trial: bool = False) -> Iterator[LogSignature]:
    """The rules' signatures for a log, or for a trial's output."""
    for rule in rules:
        firm = rule.log + rule.trial_log if in_trial else rule.log
        yield from (LogSignature(rule.id, False, parse_phrase(text)) for text in firm)
        yield from (LogSignature(rule.id, True, parse_phrase(text)) for text in rule.log_hint)
        for each in rule.messages:
            for text in each.phrases:
                yield LogSignature(rule.id, each.is_hint, parse_phrase(text), each.remedies, each.if_cut_short)


def find(signature: LogSignature, text: str, lowered: str, first_line: int = 1) -> LogMatch | None:
    """The first place where the text shows the fault. `lowered` is `lower(text)`."""
    for match in itertools.islice(signature.phrase.matches(lowered), _MOST_MATCHES):
        start = max(text.rfind("\n", 0, match.start()) + 1, match.start() - _EXCERPT // 2)
        end = match.end() + len(text[match.end() : match.end() + _EXCERPT].partition("\n")[0])
        if not is_harmless(text[start:end]):
            excerpt = masked_slice(text, start, end)
            lines = [shorten(printable(line).strip(), _EXCERPT) for line in excerpt.split("\n") if line.strip()]
            number = first_line + text.count("\n", 0, start)
            values, remedies = match.groupdict(), signature.remedies
            return LogMatch(signature.hint, number, signature.rule, tuple(lines[:6]), values, remedies)
    return None


def is_harmless(line: str) -> bool:
    """Whether a match that starts in this line is to be passed over."""
    return re.search("|".join(HARMLESS), line) is not None


def lower(text: str) -> str:
    """Lower case of the same length, so that positions carry over."""
    return text.replace("İ", "I").lower()


def earliest_by_rule(matches: Iterable[LogMatch]) -> dict[str, LogMatch]:
    """One match for each rule. Firm ones come before hints; then the earlier line is the likelier cause."""
    merged: dict[str, LogMatch] = {}
    for match in sorted(matches, key=lambda match: (match.hint, match.line, match.rule)):
        first = merged.get(match.rule, match)
        merged[match.rule] = first._replace(
            values=match.values | first.values, remedies=first.remedies or match.remedies
        )
    return merged


def find_in_output(output: str, rules: Iterable[Rule], *, in_trial: bool = False) -> list[LogMatch]:
    """The faults that one tool's output shows."""
    squeezed, lowered = squeeze(output.encode(errors="replace")), lower(output)
    likely = (signature for signature in signatures(rules, in_trial=in_trial) if signature.phrase.could_be_in(squeezed))
    return [match for signature in likely if not signature.if_cut_short and (match := find(signature, output, lowered))]
