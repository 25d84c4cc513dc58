"""Which rules' faults a piece of output shows."""

import itertools
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from gpudoctor.logs.phrases import Phrase, parse_phrase, squeeze
from gpudoctor.model.text import printable, shorten
from gpudoctor.rules.book import Rule, RuleBook

_EXCERPT = 300
_MOST_MATCHES = 200
# Lines that quote a fault without being one: a compiler's note, a skipped test, TensorFlow's optional libraries.
_HARMLESS = re.compile(r":[0-9]+: +(note|required from)\b|\bSKIPPED\b|Could not load dynamic library")


class LogMatch(NamedTuple):
    # Hints sort after firm signs; then the earlier line is the likelier cause.
    hint: bool
    line: int
    rule: str
    lines: tuple[str, ...]
    values: dict[str, str]


class LogSignature(NamedTuple):
    rule: str
    hint: bool
    phrase: Phrase


def signs(rules: Iterable[Rule], *, in_trial: bool = False) -> Iterator[LogSignature]:
    for rule in rules:
        yield from (LogSignature(rule.id, False, parse_phrase(text)) for text in rule.log + rule.trial_log * in_trial)
        yield from (LogSignature(rule.id, True, parse_phrase(text)) for text in rule.log_hint)


def sight(sign: LogSignature, text: str, lowered: str, first_line: int = 1) -> LogMatch | None:
    for match in itertools.islice(sign.phrase.matches(lowered), _MOST_MATCHES):
        start = max(text.rfind("\n", 0, match.start()) + 1, match.start() - _EXCERPT // 2)
        end = match.end() + len(text[match.end() : match.end() + _EXCERPT].partition("\n")[0])
        if not _HARMLESS.search(text, start, end):
            break
    else:
        return None
    lines = tuple(shorten(printable(line).strip(), _EXCERPT) for line in text[start:end].split("\n") if line.strip())
    return LogMatch(sign.hint, first_line + text.count("\n", 0, start), sign.rule, lines[:6], match.groupdict())


def lower(text: str) -> str:
    """Lower case of the same length, so that positions carry over."""
    return text.replace("İ", "I").lower()


def root_cause_first(sightings: Iterable[LogMatch], book: RuleBook) -> list[LogMatch]:
    """One sighting per rule, less those that another one accounts for."""
    merged: dict[str, LogMatch] = {}
    for sighting in sorted(sightings, key=lambda sighting: sighting[:3]):
        first = merged.get(sighting.rule, sighting)
        merged[sighting.rule] = first._replace(values=sighting.values | first.values)
    consequences = {other for rule in merged for other in book.rules[rule].supersedes}
    return [sighting for sighting in merged.values() if sighting.rule not in consequences]


def recognise_trial(output: str, book: RuleBook) -> list[LogMatch]:
    squeezed, lowered = squeeze(output.encode(errors="replace")), lower(output)
    likely = (sign for sign in signs(book.rules.values(), in_trial=True) if sign.phrase.could_be_in(squeezed))
    return root_cause_first(filter(None, (sight(sign, output, lowered) for sign in likely)), book)
