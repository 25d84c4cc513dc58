"""Scanning a log for the faults that the rules know, and the versions that it states."""

import functools
import itertools
import os

from gpudoctor.checks import tables
from gpudoctor.logs.phrases import parse_phrase, squeeze
from gpudoctor.logs.prefilter import LiteralPrefilter
from gpudoctor.logs.recognise import LogMatch, LogSignature, lower, root_cause_first, sight, signs
from gpudoctor.model.match import RuleMatch
from gpudoctor.model.results import Explanation
from gpudoctor.probe.system import probe_system
from gpudoctor.rules.book import RuleBook
from gpudoctor.rules.values import with_derived
from gpudoctor.system.log_files import pieces
from gpudoctor.workflows.judge import make_finding

_STATED_VERSIONS = (
    "The CUDA compiler identification is NVIDIA {nvcc}",
    "Cuda compilation tools, release .. , V{nvcc}",
    "The CXX compiler identification is GNU {gcc}",
    "The CXX compiler identification is Clang {clang}",
    "Driver Version: {driver} CUDA Version: {driver_cuda}",
)


def explain_log(name: str, book: RuleBook) -> Explanation:
    versions = [LogSignature("", False, parse_phrase(text)) for text in _STATED_VERSIONS]
    found = _scan(name, [*signs(book.rules.values()), *versions])
    stated = {key: value for sighting in reversed(found) if not sighting.rule for key, value in sighting.values.items()}
    system = probe_system(os.environ)
    findings = []
    for sighting in root_cause_first((sighting for sighting in found if sighting.rule), book):
        values = stated | sighting.values
        if "nvcc" in values and "clang_limit" not in values:
            values.setdefault("max_gcc", str(tables.host_ceiling(values["nvcc"], "gcc") or ""))
        view = {**with_derived(values), "os": system.ids + ("conda",) * system.conda}
        evidence = (f"line {sighting.line}: {sighting.lines[0]}", *sighting.lines[1:])
        findings.append(
            make_finding(book.rules[sighting.rule], RuleMatch(evidence, "warning" if sighting.hint else "error"), view)
        )
    return Explanation(tuple(findings))


def _scan(name: str, wanted: list[LogSignature]) -> list[LogMatch]:
    """The first sighting of each sign."""
    literals = list({literal for sign in wanted for literal in sign.phrase.literals})
    sieve = LiteralPrefilter(literals)
    found: dict[int, LogMatch] = {}
    for piece in pieces(name):
        squeezed = squeeze(piece.data)
        possible = set(itertools.compress(literals, sieve.possible(squeezed)))
        contains = functools.cache(squeezed.__contains__)
        candidates = (
            i for i, sign in enumerate(wanted) if i not in found and possible.issuperset(sign.phrase.literals)
        )
        if likely := [index for index in candidates if all(map(contains, wanted[index].phrase.literals))]:
            text = piece.data.decode(errors="replace")
            lowered = lower(text)
            sightings = {index: sight(wanted[index], text, lowered, piece.first_line) for index in likely}
            found |= {index: sighting for index, sighting in sightings.items() if sighting}
    return list(found.values())
