"""The flow behind `explain`: scanning a log for the faults that the rules know, and the versions that it states."""

import functools
import itertools
import os
from collections.abc import Iterable

from gpudoctor.checks import tables
from gpudoctor.logs.phrases import parse_phrase, squeeze
from gpudoctor.logs.prefilter import LiteralPrefilter
from gpudoctor.logs.recognise import LogMatch, LogSignature, find, lower, signatures
from gpudoctor.model.results import Explanation
from gpudoctor.model.rule import RuleBook, RuleMatch
from gpudoctor.probe.system import probe_system
from gpudoctor.rules.causes import root_cause_first
from gpudoctor.rules.findings import make_finding
from gpudoctor.rules.values import os_names, with_derived
from gpudoctor.system.log_files import Piece, pieces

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
    found = _scan(pieces(name), [*signatures(book.rules.values()), *versions])
    stated = {key: value for match in reversed(found) if not match.rule for key, value in match.values.items()}
    system = probe_system(os.environ)
    findings = []
    for match in root_cause_first((match for match in found if match.rule), book):
        values = stated | match.values
        if "nvcc" in values and "clang_limit" not in values:
            values.setdefault("max_gcc", str(tables.host_ceiling(values["nvcc"], "gcc") or ""))
        evidence = (f"line {match.line}: {match.lines[0]}", *match.lines[1:])
        reason = RuleMatch(evidence, "warning" if match.hint else "error")
        findings.append(make_finding(book.rules[match.rule], reason, {**with_derived(values), "os": os_names(system)}))
    return Explanation(tuple(findings))


def _scan(log: Iterable[Piece], wanted: list[LogSignature]) -> list[LogMatch]:
    """The first match of each signature."""
    literals = list({literal for signature in wanted for literal in signature.phrase.literals})
    prefilter = LiteralPrefilter(literals)
    found: dict[LogSignature, LogMatch] = {}
    for piece in log:
        squeezed = squeeze(piece.data)
        possible = set(itertools.compress(literals, prefilter.possible(squeezed)))
        contains = functools.cache(squeezed.__contains__)
        candidates = [each for each in wanted if possible.issuperset(each.phrase.literals) and each not in found]
        if likely := [each for each in candidates if all(map(contains, each.phrase.literals))]:
            text = piece.data.decode(errors="replace")
            lowered = lower(text)
            found |= {each: match for each in likely if (match := find(each, text, lowered, piece.first_line))}
    return list(found.values())
