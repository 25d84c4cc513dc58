"""Making the rule book: the bundled rules, and a project's own after they are checked."""

import functools
import importlib
import os
import re
from collections.abc import Callable, Collection, Container, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from types import ModuleType

from gpudoctor.checks import FOLDER
from gpudoctor.logs.phrases import parse_phrase
from gpudoctor.model.errors import UsageError, unknown
from gpudoctor.model.facts import Facts
from gpudoctor.model.options import Options
from gpudoctor.model.rule import Rule, RuleBook, RuleMatch, Trial
from gpudoctor.rules.conditions import validate
from gpudoctor.toolchain.arguments import behind_xcompiler
from gpudoctor.toolchain.call import CompilerCall
from gpudoctor.toolchain.quoting import refuse_shell_flags


@functools.cache
def bundled() -> RuleBook:
    """The rules and trials in checks/rules, with checks/messages. The tests check them, so that each run need not."""
    book = RuleBook({}, {})
    for module in _modules("rules"):
        for value in vars(module).values():
            if isinstance(value, Rule):
                _check_id("rule", value.id, book.rules)
                book.rules[value.id] = value
            elif isinstance(value, Trial):
                _check_id("trial", value.id, book.trials)
                book.trials[value.id] = replace(value, source=str(FOLDER / "trials" / value.source))
    for module in _modules("messages"):
        for name, signatures in module.MESSAGES.items():
            book.rules[name] = replace(book.rules[name], signatures=book.rules[name].signatures + signatures)
    return book


def _modules(folder: str) -> Iterator[ModuleType]:
    for file in sorted(os.listdir(FOLDER / folder)):
        if file.endswith(".py") and not file.startswith("_"):
            yield importlib.import_module(f"gpudoctor.checks.{folder}.{file[:-3]}")


def extended(rules: Sequence[Rule], trials: Sequence[Trial], folder: Path, components: Collection[str]) -> RuleBook:
    """The bundled book with a project's entries, whose trial sources lie under `folder`."""
    book = RuleBook(dict(bundled().rules), dict(bundled().trials))
    for trial in trials:
        _check_id("trial", trial.id, book.trials)
        book.trials[trial.id] = replace(trial, source=str(folder / trial.source))
        try:
            check_trial(book.trials[trial.id], components)
        except UsageError as error:
            raise UsageError(f"trial '{trial.id}': {error}") from error
    for rule in rules:
        _check_id("rule", rule.id, book.rules)
        book.rules[rule.id] = rule
    for rule in rules:
        try:
            check_rule(rule, book, components)
            book.rules[rule.id] = replace(rule, function=_borrowed_function(rule.check))
        except UsageError as error:
            raise UsageError(f"rule '{rule.id}': {error}") from error
    return book


def check_trial(trial: Trial, components: Collection[str]) -> None:
    """Raise UsageError if a trial cannot work."""
    if not trial.source.endswith((".cu", ".cpp", ".cc", ".cxx")) or not os.path.isfile(trial.source):
        raise UsageError(f"{trial.source} is not an existing .cu or .cpp file")
    for condition in (*trial.when, *trial.unless):
        validate(condition, components)


def check_rule(rule: Rule, book: RuleBook, components: Collection[str]) -> None:
    """Raise UsageError if a rule cannot work."""
    for condition in (*rule.when, *rule.untried, *rule.conservative, *(remedy.when for remedy in rule.remedy)):
        validate(condition, components)
    for phrase in (*rule.log, *rule.log_hint, *rule.trial_log):
        parse_phrase(phrase)
    for cure in rule.cure:
        flags = behind_xcompiler(cure.host_flags) + cure.nvcc_flags
        refuse_shell_flags(CompilerCall.of_flags("nvcc", flags), "its cure")
    for other in rule.supersedes:
        book.rule(other)
    if rule.trial and rule.trial not in book.trials:
        raise unknown("trial", rule.trial, book.trials)
    in_code = (rule.check, rule.pattern, rule.function, rule.cases_function, rule.signatures)
    in_keys = (rule.when, rule.untried, rule.conservative, rule.trial, rule.log, rule.log_hint, rule.trial_log)
    if not any((*in_keys, *in_code)) and not (rule.subject == "project" and rule.fires_on):
        raise UsageError("it can never fire; give it `when`, `trial` or `log`")


def _borrowed_function(name: str) -> Callable[[Facts, Options], Iterator[RuleMatch]] | None:
    # Config schema 1 has this name for a rule that nothing of its own fires.
    if name in ("", "raised_elsewhere"):
        return None
    functions = {rule.id.replace("-", "_"): rule.function for rule in bundled().rules.values() if rule.function}
    if name not in functions:
        raise unknown("check", name, functions)
    return functions[name]


def _check_id(kind: str, name: str, taken: Container[str]) -> None:
    if not re.fullmatch(r"[a-z0-9]+(-[a-z0-9]+)*", name):
        raise UsageError(f"{kind} id '{name}' must be in kebab-case")
    if name in taken:
        raise UsageError(f"{kind} id '{name}' is already taken")
