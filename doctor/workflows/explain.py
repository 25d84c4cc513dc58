"""The flow behind `explain`: scanning a log for the faults that the rules know, and the versions that it states."""

import functools
import itertools
import os
from collections.abc import Iterable

from gpudoctor.checks import tables
from gpudoctor.logs.phrases import parse_phrase, squeeze
from gpudoctor.logs.prefilter import LiteralPrefilter
from gpudoctor.logs.recognise import LogMatch, LogSignature, find, lower, signatures
from gpudoctor.logs.shapes import SHAPE_LITERALS
from gpudoctor.model.options import Options
from gpudoctor.model.results import Explanation
from gpudoctor.model.rule import RuleBook, RuleMatch
from gpudoctor.probe.system import probe_system
from gpudoctor.rules.causes import root_cause_first
from gpudoctor.rules.evaluate import merge_matches
from gpudoctor.rules.findings import make_finding
from gpudoctor.rules.names import NOT_CUDAS, Fault
from gpudoctor.rules.output import named_faults
from gpudoctor.rules.values import os_names, with_derived
from gpudoctor.system.log_files import Piece, pieces

# Shapes are slow to search for, and the first errors are the ones that count.
_MOST_PIECES_WITH_SHAPES = 8
_STATED_VERSIONS = (
    "The CUDA compiler identification is NVIDIA {nvcc}",
    "Cuda compilation tools, release .. , V{nvcc}",
    "The CXX compiler identification is GNU {gcc}",
    "The CXX compiler identification is Clang {clang}",
    "Driver Version: {driver} CUDA Version: {driver_cuda}",
)


def explain_log(name: str, book: RuleBook) -> Explanation:
    """The faults in a file, or on standard input for `-`."""
    versions = [LogSignature("", False, parse_phrase(text)) for text in _STATED_VERSIONS]
    found, named = _scan(pieces(name), [*signatures(book.rules.values()), *versions])
    stated = {key: value for match in reversed(found) if not match.rule for key, value in match.values.items()}
    system = probe_system(os.environ)
    here = {"os": os_names(system), "os_release": (system.release,)}
    by_phrase = root_cause_first((match for match in found if match.rule), book)
    reasons = {
        match.rule: RuleMatch(
            (f"line {match.line}: {match.lines[0]}", *match.lines[1:]),
            "warning" if match.hint else "error",
            values=match.values,
        )
        for match in by_phrase
    }
    said = " ".join(" ".join(line for match in by_phrase for line in match.lines).split())
    for rule, matches in named.items():
        if unsaid := [match for match in matches if match.evidence[0] not in said]:
            reasons.setdefault(rule, merge_matches(book.rules[rule], unsaid, Options()))
    findings = []
    for rule, reason in reasons.items():
        values = stated | dict(reason.values)
        if "nvcc" in values and "clang_limit" not in values:
            values.setdefault("max_gcc", str(tables.host_ceiling(values["nvcc"], "gcc") or ""))
        findings.append(make_finding(book.rules[rule], reason, {**with_derived(values), **here}))
    return Explanation(tuple(findings))


def _scan(log: Iterable[Piece], wanted: list[LogSignature]) -> tuple[list[LogMatch], dict[str, list[RuleMatch]]]:
    """The first match of each signature; and by rule, the first faults that the catalogue knows."""
    literals = list({*SHAPE_LITERALS, *(literal for signature in wanted for literal in signature.phrase.literals)})
    prefilter = LiteralPrefilter(literals)
    found: dict[LogSignature, LogMatch] = {}
    named: dict[str, list[RuleMatch]] = {}
    pieces_with_shapes = 0
    for piece in log:
        squeezed = squeeze(piece.data)
        possible = set(itertools.compress(literals, prefilter.possible(squeezed)))
        contains = functools.cache(squeezed.__contains__)
        candidates = [each for each in wanted if possible.issuperset(each.phrase.literals) and each not in found]
        if likely := [each for each in candidates if all(map(contains, each.phrase.literals))]:
            text = piece.data.decode(errors="replace")
            lowered = lower(text)
            found |= {each: match for each in likely if (match := find(each, text, lowered, piece.first_line))}
        if pieces_with_shapes < _MOST_PIECES_WITH_SHAPES and any(map(contains, possible.intersection(SHAPE_LITERALS))):
            pieces_with_shapes += 1
            for rule, reason in _named_faults(piece.data.decode(errors="replace")):
                named.setdefault(rule, []).append(reason)
    return list(found.values()), named


def _named_faults(text: str) -> list[Fault]:
    """As the lines stand; or else with them joined, in case a terminal wrapped them within or between words."""
    for line_break in ("\n", "", " "):
        # That something else is missing is no fault of the toolchain's.
        if faults := [fault for fault in named_faults(text.replace("\n", line_break), None) if fault[0] != NOT_CUDAS]:
            return faults
    return []
