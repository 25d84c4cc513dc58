"""The rule reference, made from the rule files."""

from gpudoctor.model.results import Reference, RulePage
from gpudoctor.rules.book import RemedyTemplate, Rule, RuleBook
from gpudoctor.rules.conditions import describe, generic


def reference(book: RuleBook, rule_id: str | None, detailed: bool) -> Reference:
    rules = [book.rule(rule_id)] if rule_id else sorted(book.rules.values(), key=lambda rule: rule.id)
    return Reference(tuple(map(_page, rules)), detailed or bool(rule_id))


def _page(rule: Rule) -> RulePage:
    fires = [
        *(describe(condition) for condition in rule.when),
        *(f"{describe(condition)}, under --policy conservative" for condition in rule.conservative),
        *[f"trial {rule.trial} fails"] * bool(rule.trial),
        *["the probes or the run show it"] * bool(rule.check),
        *["a trial's output or a log shows it"] * bool(rule.log or rule.log_hint),
        *["a trial's output shows it"] * bool(rule.trial_log and not rule.log),
        *(f"{describe(condition)}, where nothing can be tried" for condition in rule.untried),
    ]
    effects = [
        *["It forbids Release."] * bool(rule.forbids_release),
        *["It is an exposure: it changes the plan only if the project enforces it."] * rule.exposure,
        *["With --require-gpu it is an error."] * (rule.blocks_gpu and rule.severity != "error"),
    ]
    cures = [f"tried for you: add {generic(' '.join(cure.host_flags + cure.nvcc_flags))}" for cure in rule.cure]
    cures += ["tried for you: the other compilers on PATH"] * rule.other_compiler
    remedies = (*cures, *map(_advice, rule.remedy))
    cause = " ".join([rule.cause, *effects]).strip()
    return RulePage(
        rule.id, rule.severity, rule.subject, generic(rule.title), cause, tuple(fires), remedies, rule.sources
    )


def _advice(advice: RemedyTemplate) -> str:
    commands = filter(None, (advice.apt, advice.dnf, advice.pacman, advice.conda, advice.pip))
    listed = ", or ".join(f"`{generic(command)}`" for command in commands)
    return generic(advice.text) + (f": {listed}" if listed else "")
