"""Rare miscompiles: proved by their patterns, or else suspected from the versions."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from gpudoctor.checks import tables
from gpudoctor.model.facts import Facts, JitCompiler, Outcome, Route
from gpudoctor.model.report import Miscompiles, Side
from gpudoctor.model.rule import FactValues, Rule, RuleBook, RuleMatch
from gpudoctor.rules.conditions import holds
from gpudoctor.toolchain.versions import numbers, short, within

_ROUTES: tuple[Route, ...] = ("", "nvcc", "nvrtc", "jit", "driver")
_SIDES: tuple[Side, ...] = ("device", "host")


def proof(rule: Rule, facts: Facts, values: FactValues) -> Iterator[RuleMatch]:
    """The match for a pattern that gave a wrong answer."""
    assert rule.pattern
    compilers: dict[str, list[str]] = {}
    for outcome in _wrong([rule], facts):
        compilers.setdefault(outcome.output, []).append(_compiler(outcome, facts, values)[0])
    operands = ", ".join(f"{name} = {_shown(value)}" for name, value in rule.pattern.operands.items())
    evidence = [f"{rule.pattern.text}, with {operands}" if operands else rule.pattern.text]
    evidence += (f"{', '.join(dict.fromkeys(names))}: it {output}" for output, names in compilers.items())
    if compilers:
        yield RuleMatch(tuple(evidence), trials=(rule.id,))


def left_to_versions(rule: Rule, facts: Facts, values: FactValues) -> FactValues:
    """The facts, less what the pattern has settled: the host compiler, or the architectures that it ran on."""
    ran = [o for o in facts.trials if o.trial == rule.id and o.status != "built" and o.through in ("", "nvcc")]
    if rule.side == "host" or any(outcome.failed for outcome in ran):
        return {} if ran else values
    settled = {str(gpu.capability) for gpu in facts.gpus for outcome in ran if outcome.device == gpu.index}
    return {**values, "arch": tuple(arch for arch in values["arch"] if arch not in settled)}


def summaries(
    fired: Mapping[str, RuleMatch], facts: Facts, book: RuleBook, values: FactValues
) -> Iterator[Miscompiles]:
    """One for each side on which some were proved."""
    for side in _SIDES:
        proved = [rule for rule in book.with_patterns(side) if rule.id in fired and fired[rule.id].trials]
        if compilers := dict(_compiler(outcome, facts, values) for outcome in _wrong(proved, facts)):
            nearest = _nearest_without(proved, min(compilers.values(), key=numbers))
            yield Miscompiles(side, tuple(rule.id for rule in proved), tuple(compilers), nearest)


def judged_jit_compilers(facts: Facts, book: RuleBook) -> Iterator[JitCompiler]:
    """Each with the patterns that it got wrong; or, where none ran, with those that its version is known to."""
    rules = book.with_patterns("device")
    for compiler in facts.jit_compilers:
        ran = [outcome for outcome in facts.trials if outcome.on_gpu and compiler.has_built(outcome)]
        archs = tuple(map(str, [gpu.capability for gpu in facts.gpus] or compiler.archs))
        values = {"ptxas": (compiler.version,), "arch": archs}
        known = [rule.id for rule in rules if any(holds(condition, values) for condition in rule.untried)]
        wrong = dict.fromkeys(outcome.trial for outcome in ran if outcome.failed) if ran else known
        yield replace(compiler, miscompiles=tuple(wrong), tried=bool(ran))


def _wrong(rules: Sequence[Rule], facts: Facts) -> list[Outcome]:
    names = {rule.id for rule in rules}
    failed = (outcome for outcome in facts.trials if outcome.trial in names and outcome.failed)
    return sorted(failed, key=lambda outcome: _ROUTES.index(outcome.through))


def _compiler(outcome: Outcome, facts: Facts, values: FactValues) -> tuple[str, str]:
    """Its name, and the release of gcc or CUDA that it belongs to."""
    ptxas = "".join(values.get("ptxas", ()))
    if jit := next((each for each in facts.jit_compilers if each.has_built(outcome)), None):
        return jit.name, jit.version
    return {
        "jit": (outcome.compiler, ""),
        "": (facts.host.name, facts.host.version),
        "nvcc": (f"ptxas {ptxas}", ptxas),
        "nvrtc": (f"NVRTC {facts.nvrtc.version}", facts.nvrtc.version),
        "driver": (f"driver {facts.driver.version}".strip(), facts.driver.cuda),
    }[outcome.through]


def _nearest_without(rules: Sequence[Rule], version: str) -> str:
    key, name = ("gcc", "gcc") if rules[0].side == "host" else ("ptxas", "CUDA")
    ranges = [condition[key] for rule in rules for condition in rule.untried]
    later = (each for each in tables.MISCOMPILES_MEASURED_IN[key] if numbers(each) > numbers(version))
    return next((f"{name} {short(each)}" for each in later if not any(within(each, wrong) for wrong in ranges)), "")


def _shown(value: int) -> str:
    return hex(value) if value > 2**16 else str(value)
