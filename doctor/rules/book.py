"""Making the rule book: the bundled rules, and a project's own after they are checked."""

import functools
import importlib
import os
import re
from collections.abc import Callable, Container, Iterator, Sequence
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
    """The rules and trials in checks/rules. The tests check them, so that each run need not."""
    book = RuleBook({}, {})
    for module in _modules():
        for value in vars(module).values():
            if isinstance(value, Rule):
                _check_id("rule", value.id, book.rules)
                book.rules[value.id] = value
            elif isinstance(value, Trial):
                _check_id("trial", value.id, book.trials)
                book.trials[value.id] = replace(value, source=str(FOLDER / "trials" / value.source))
    return book


def _modules() -> Iterator[ModuleType]:
    for file in sorted(os.listdir(FOLDER / "rules")):
        if file.endswith(".py") and not file.startswith("_"):
            yield importlib.import_module(f"gpudoctor.checks.rules.{file[:-3]}")


def extended(rules: Sequence[Rule], trials: Sequence[Trial], folder: Path) -> RuleBook:
    """The bundled book with a project's entries, whose trial sources lie under `folder`."""
    book = _making_room(rules, trials)
    for trial in trials:
        _check_id("trial", trial.id, book.trials)
        book.trials[trial.id] = replace(trial, source=str(folder / trial.source))
        try:
            check_trial(book.trials[trial.id])
        except UsageError as error:
            raise UsageError(f"trial '{trial.id}': {error}") from error
    for rule in rules:
        _check_id("rule", rule.id, book.rules)
        book.rules[rule.id] = rule
    for rule in rules:
        try:
            check_rule(rule, book)
            book.rules[rule.id] = replace(rule, function=_borrowed_function(rule.check))
        except UsageError as error:
            raise UsageError(f"rule '{rule.id}': {error}") from error
    return book


def _making_room(own_rules: Sequence[Rule], own_trials: Sequence[Trial]) -> RuleBook:
    """The bundled book without these entries' ids. A release may bring an id that a project has used all along."""
    rule_ids, trial_ids = {rule.id for rule in own_rules}, {trial.id for trial in own_trials}
    rules = [rule for rule in bundled().rules.values() if rule.id not in rule_ids]
    # A bundled rule must not judge by a project's program, so its trial stays under another name.
    names = {name: f"bundled-{name}" if name in trial_ids else name for name in bundled().trials}
    # Nothing could explain or cure the failure of a trial whose rule is gone.
    used = {rule.trial for rule in rules} | ({rule.trial for rule in own_rules} - trial_ids)
    orphans = {rule.trial for rule in bundled().rules.values()} - used
    return RuleBook(
        {
            rule.id: replace(
                rule,
                trial=names.get(rule.trial, ""),
                supersedes=tuple(other for other in rule.supersedes if other not in rule_ids),
            )
            for rule in rules
        },
        {
            names[name]: replace(trial, id=names[name])
            for name, trial in bundled().trials.items()
            if name not in orphans
        },
    )


def check_trial(trial: Trial) -> None:
    """Raise UsageError if a trial cannot work."""
    if not trial.source.endswith((".cu", ".cpp", ".cc", ".cxx")) or not os.path.isfile(trial.source):
        raise UsageError(f"{trial.source} is not an existing .cu or .cpp file")
    for condition in (*trial.when, *trial.unless):
        validate(condition)


def check_rule(rule: Rule, book: RuleBook) -> None:
    """Raise UsageError if a rule cannot work."""
    for condition in (*rule.when, *rule.untried, *rule.conservative, *(remedy.when for remedy in rule.remedy)):
        validate(condition)
    for phrase in (*rule.log, *rule.log_hint, *rule.trial_log):
        parse_phrase(phrase)
    for cure in rule.cure:
        flags = behind_xcompiler(cure.host_flags) + cure.nvcc_flags
        refuse_shell_flags(CompilerCall.of_flags("nvcc", flags), "its cure")
    for other in rule.supersedes:
        book.rule(other)
    if rule.trial and rule.trial not in book.trials:
        raise unknown("trial", rule.trial, book.trials)
    in_code = (rule.check, rule.pattern, rule.function, rule.cases_function, rule.messages)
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
        raise UsageError(f"{kind} id '{name}' is given twice")
