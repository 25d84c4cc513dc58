"""The rule reference, made from the rules."""

from collections.abc import Iterator

from gpudoctor.commands.rules.result import Reference, RulePage
from gpudoctor.model.rule import Rule, RuleBook
from gpudoctor.rules.conditions import describe, generic
from gpudoctor.rules.failed_trials import UNEXPLAINED


def reference(book: RuleBook, rule_id: str | None, detailed: bool) -> Reference:
    """The page of one rule, or of every rule."""
    rules = [book.rule(rule_id)] if rule_id else sorted(book.rules.values(), key=lambda rule: rule.id)
    return Reference(tuple(map(_page, rules)), detailed or bool(rule_id))


def _page(rule: Rule) -> RulePage:
    cause = " ".join([rule.cause_as_shown, *_effects(rule)]).strip()
    fires, remedies = tuple(_occasions(rule)), tuple(_remedies(rule))
    return RulePage(rule.id, rule.severity, rule.subject, generic(rule.title), cause, fires, remedies, rule.sources)


def _occasions(rule: Rule) -> Iterator[str]:
    yield from map(describe, rule.when)
    yield from (f"{describe(condition)}, under --policy conservative" for condition in rule.conservative)
    if rule.id == UNEXPLAINED:
        yield "a trial fails, and no other rule accounts for it"
    if rule.trial:
        yield f"trial {rule.trial} fails"
    if rule.pattern:
        yield f"this gives a wrong answer: {rule.pattern.text}"
    if rule.function or rule.cases_function:
        yield "the probes or the run show it"
    elif rule.subject == "project":
        yield "`check PATH`, or the name in a tool's error, shows it"
    elif rule.subject == "binaries":
        yield "`inspect`, or the name in a tool's error, shows it"
    elif rule.subject == "fleet":
        yield "`fleet` compares the reports of `test`"
    if rule.log or rule.log_hint or rule.messages:
        yield "a trial's output or a log shows it"
    elif rule.trial_log:
        yield "a trial's output shows it"
    yield from (f"{describe(condition)}, where nothing can be tried" for condition in rule.untried)


def _effects(rule: Rule) -> Iterator[str]:
    if rule.forbids_release:
        yield "It forbids Release."
    if rule.exposure:
        yield "It is an exposure: it changes the plan only if the project enforces it."
    if rule.blocks_gpu and rule.severity != "error":
        yield "With --require-gpu it is an error."


def _remedies(rule: Rule) -> Iterator[str]:
    for cure in () if rule.pattern else rule.cure:
        yield f"tried for you: add {generic(' '.join(cure.host_flags + cure.nvcc_flags))}"
    if rule.other_compiler:
        yield "tried for you: the other compilers on PATH"
    for remedy in rule.remedy:
        commands = filter(None, (remedy.apt, remedy.dnf, remedy.pacman, remedy.conda, remedy.pip, remedy.command))
        listed = ", or ".join(f"`{generic(command)}`" for command in commands)
        if remedy.installs and not listed:
            listed = "a finding gives the command for your system"
        yield f"{generic(remedy.text)}: {listed}" if listed else generic(remedy.text)
