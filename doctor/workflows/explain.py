"""The flow behind `explain`: scanning a log for the faults that the rules know, and the versions that it states."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import replace

from gpudoctor.checks import tables
from gpudoctor.logs.first_error import is_beside_the_point, next_step
from gpudoctor.logs.phrases import parse_phrase
from gpudoctor.logs.recognise import LogMatch, LogSignature, signatures
from gpudoctor.model.facts import Facts
from gpudoctor.model.options import Options
from gpudoctor.model.results.check import Finding
from gpudoctor.model.results.explain import Explanation, LogError
from gpudoctor.model.rule import RuleBook, RuleMatch
from gpudoctor.probe.system import probe_system
from gpudoctor.rules.causes import root_cause_first
from gpudoctor.rules.conditions import FactValues
from gpudoctor.rules.evaluate import merge_matches
from gpudoctor.rules.findings import make_finding
from gpudoctor.rules.names import NOT_CUDAS
from gpudoctor.rules.output import as_rule_match
from gpudoctor.rules.values import fact_values, os_names, with_derived
from gpudoctor.system.log_files import pieces
from gpudoctor.toolchain.versions import release
from gpudoctor.workflows.log_scan import LogScan, NamedFault

_STATED_VERSIONS = (
    "The CUDA compiler identification is NVIDIA {nvcc}",
    "Cuda compilation tools, release .. , V{nvcc}",
    "The CXX compiler identification is GNU {gcc}",
    "The CXX compiler identification is Clang {clang}",
    "Driver Version: {driver} CUDA Version: {driver_cuda}",
)


def explain_log(name: str, book: RuleBook, facts: Facts | None = None) -> Explanation:
    """The faults in a file, or on standard input for `-`. `facts` are those of the machine that it is from."""
    versions = [LogSignature("", False, parse_phrase(text)) for text in _STATED_VERSIONS]
    scan = LogScan(pieces(name), [*signatures(book.rules.values()), *versions], facts)
    found = scan.by_phrase.values()
    stated = {key: value for match in reversed(found) if not match.rule for key, value in match.values.items()}
    machine = _machine_values(facts, scan.is_from_windows)
    findings = []
    for rule, reason in _reasons(scan, book):
        values = stated | dict(reason.values)
        if "nvcc" in values and "clang_limit" not in values:
            values.setdefault("max_gcc", str(tables.host_ceiling(values["nvcc"], "gcc") or ""))
        finding = make_finding(book.rules[rule], reason, _together(machine, values))
        findings.append(_for_windows(finding) if scan.is_from_windows else finding)
    error = scan.first_error
    is_explained = any(finding.severity == "error" for finding in findings)
    return Explanation(
        findings=tuple(findings),
        first_error=None if error is None or is_explained else LogError(error.line, error.lines, *next_step(error)),
        is_empty=scan.is_empty,
        is_from_windows=scan.is_from_windows,
        notes=tuple(_signs_of_another_machine(scan, stated, facts)) if facts else (),
    )


def _reasons(scan: LogScan, book: RuleBook) -> Iterator[tuple[str, RuleMatch]]:
    """One for each rule, the root cause first."""
    is_cut_short = scan.first_error is None or scan.first_error.is_weak
    by_phrase = [match for each, match in scan.by_phrase.items() if each.rule and each.if_cut_short <= is_cut_short]
    named = [fault for fault in scan.named if not any(_says_more(match, fault) for match in by_phrase)]
    # That something other than CUDA is missing is no fault of the toolchain's, and is said only for want of one.
    if by_phrase or any(fault.rule != NOT_CUDAS for fault in named):
        named = [fault for fault in named if fault.rule != NOT_CUDAS]
    error = scan.first_error
    by_phrase = [each for each in by_phrase if not is_beside_the_point(each.line, each.lines[0], each.hint, error)]
    named = [
        f for f in named if not is_beside_the_point(f.line, f.match.evidence[0], f.match.severity != "error", error)
    ]
    stand_ins = [LogMatch(fault.match.severity != "error", fault.line, fault.rule, (), {}) for fault in named]
    for cause in root_cause_first([*by_phrase, *stand_ins], book):
        if cause.lines:
            reason = as_rule_match(cause)
        else:
            own = sorted((fault for fault in named if fault.rule == cause.rule), key=lambda fault: fault.line)
            reason = merge_matches(book.rules[cause.rule], [fault.match for fault in own], Options())
            reason = replace(reason, remedies=own[0].match.remedies)
        first, *rest = reason.evidence
        yield cause.rule, replace(reason, evidence=(f"line {cause.line}: {first}", *rest))


def _says_more(phrase: LogMatch, fault: NamedFault) -> bool:
    """A phrase is written for one message, so it knows better than the name in that message."""
    said = "".join("".join(phrase.lines).split())
    return not phrase.hint and (phrase.line == fault.line or "".join(fault.match.evidence[0].split()) in said)


def _machine_values(facts: Facts | None, is_from_windows: bool) -> FactValues:
    if is_from_windows:
        return {"os": ("windows",)}
    if facts:
        return fact_values(facts)
    # With no other sign, the log is taken to be from a system with this package manager.
    system = probe_system(os.environ)
    return {"os": os_names(system), "os_release": (system.release,)}


def _together(machine: FactValues, of_log: Mapping[str, str]) -> FactValues:
    """What the log states outweighs what the machine has now."""
    single = {
        key: values[0] for key, values in machine.items() if key in ("gcc", "clang", "nvcc", "max_gcc") and values
    }
    return {**machine, **with_derived(single | {key: value for key, value in of_log.items() if value})}


def _for_windows(finding: Finding) -> Finding:
    remedies = (replace(remedy, text=remedy.text.replace("LD_LIBRARY_PATH", "PATH")) for remedy in finding.remedies)
    return replace(finding, remedies=tuple(remedies))


def _signs_of_another_machine(scan: LogScan, stated: Mapping[str, str], facts: Facts) -> Iterator[str]:
    if scan.is_from_windows:
        yield "The log is from Windows, so this machine's facts are left out."
    here = fact_values(facts)
    for tool, version in stated.items():
        if (own := here.get(tool)) and release(own[0]) != release(version):
            yield f"The log has {tool} {version}, and this machine {own[0]}: it may be from another one."
