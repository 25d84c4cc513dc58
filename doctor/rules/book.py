"""Rules and trials as data: the format of checks/rules/*.toml and of a project's own entries."""

import functools
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from gpudoctor.checks import FOLDER
from gpudoctor.logs.phrases import parse_phrase
from gpudoctor.model.errors import UsageError, unknown
from gpudoctor.model.records import from_data
from gpudoctor.model.results import Severity
from gpudoctor.model.text import read_text
from gpudoctor.rules.conditions import Condition, validate
from gpudoctor.toolchain import flags

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

TOML_LIMIT = 2**20


@dataclass(frozen=True, slots=True)
class Trial:
    id: str
    source: str
    # "launch" is run with the index of each kind of GPU as its arguments, or with none.
    action: Literal["compile", "run", "launch", "run-on-gpu"] = "run"
    severity: Literal["error", "warning"] = "error"

    @property
    def uses_nvcc(self) -> bool:
        return self.source.endswith(".cu")


@dataclass(frozen=True, slots=True)
class RemedyTemplate:
    text: str
    when: Condition = field(default_factory=dict)
    apt: str = ""
    dnf: str = ""
    pacman: str = ""
    conda: str = ""
    pip: str = ""


@dataclass(frozen=True, slots=True)
class Cure:
    host_flags: tuple[str, ...] = ()
    nvcc_flags: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Rule:
    """The keys are described in docs/config.md."""

    id: str
    title: str
    severity: Severity = "warning"
    subject: Literal["system", "toolkit", "host", "arch", "gpu", "python", "tests"] = "host"
    cause: str = ""
    when: tuple[Condition, ...] = ()
    untried: tuple[Condition, ...] = ()
    conservative: tuple[Condition, ...] = ()
    not_applied: str = ""
    check: str = ""
    trial: str = ""
    log: tuple[str, ...] = ()
    log_hint: tuple[str, ...] = ()
    trial_log: tuple[str, ...] = ()
    supersedes: tuple[str, ...] = ()
    forbids_release: bool | None = None
    exposure: bool = False
    side: Literal["host", "device"] = "host"
    blocks_gpu: bool = False
    cure: tuple[Cure, ...] = ()
    other_compiler: bool = False
    remedy: tuple[RemedyTemplate, ...] = ()
    sources: tuple[str, ...] = ()

    @property
    def compares_build_types(self) -> bool:
        return bool(self.trial) and self.forbids_release is not False


@dataclass(frozen=True, slots=True)
class RuleFile:
    rule: tuple[Rule, ...] = ()
    trial: tuple[Trial, ...] = ()


@dataclass(frozen=True, slots=True)
class RuleBook:
    rules: dict[str, Rule]
    trials: dict[str, Trial]

    def rule(self, rule_id: str) -> Rule:
        if rule := self.rules.get(rule_id.strip().lower()):
            return rule
        raise unknown("rule id", rule_id, self.rules)

    def optimiser_trials(self) -> list[Trial]:
        """The trials that can forbid Release."""
        proving = {rule.trial for rule in self.rules.values() if rule.compares_build_types}
        return [trial for trial in self.trials.values() if trial.id in proving]

    def extended(
        self, rules: Sequence[Rule], trials: Sequence[Trial], folder: Path, *, check: bool = True
    ) -> "RuleBook":
        """This book with more entries, whose trial sources lie under `folder`."""
        book = RuleBook(dict(self.rules), dict(self.trials))
        for trial in trials:
            _check_id("trial", trial.id, book.trials)
            source = folder / trial.source
            if source.suffix not in (".cu", ".cpp", ".cc", ".cxx") or not source.is_file():
                raise UsageError(f"trial '{trial.id}': {source} is not an existing .cu or .cpp file")
            book.trials[trial.id] = replace(trial, source=str(source))
        for rule in rules:
            _check_id("rule", rule.id, book.rules)
            book.rules[rule.id] = rule
        for rule in rules if check else ():
            try:
                book._check(rule)
            except UsageError as error:
                raise UsageError(f"rule '{rule.id}': {error}") from error
        return book

    def _check(self, rule: Rule) -> None:
        from gpudoctor.rules.logic import CHECKS

        for condition in (*rule.when, *rule.untried, *rule.conservative, *(advice.when for advice in rule.remedy)):
            validate(condition)
        for phrase in (*rule.log, *rule.log_hint, *rule.trial_log):
            parse_phrase(phrase)
        for cure in rule.cure:
            flags.refuse_shell_flags(flags.behind_xcompiler(cure.host_flags) + cure.nvcc_flags, "its cure")
        for other in rule.supersedes:
            self.rule(other)
        if rule.trial and rule.trial not in self.trials:
            raise unknown("trial", rule.trial, self.trials)
        if rule.check and rule.check not in CHECKS:
            raise unknown("check", rule.check, CHECKS)
        if not any((rule.when, rule.untried, rule.check, rule.trial, rule.log, rule.log_hint, rule.trial_log)):
            raise UsageError("it can never fire; give it `when`, `trial` or `log`")


def _check_id(kind: str, name: str, taken: dict[str, Any]) -> None:
    if not re.fullmatch(r"[a-z0-9]+(-[a-z0-9]+)*", name):
        raise UsageError(f"{kind} id '{name}' must be in kebab-case")
    if name in taken:
        raise UsageError(f"{kind} id '{name}' is already taken")


def read_toml(path: Path) -> dict[str, Any]:
    text = read_text(path, TOML_LIMIT)
    # The parser takes quadratic time on a key of many parts.
    if re.search(r"(?m)^[ \t\[]*(?:[\w\"' -]{1,200}\.){64}", text):
        raise UsageError(f"{path} is nested more than 64 levels deep")
    try:
        data: dict[str, Any] = tomllib.loads(text)
    except RecursionError:
        raise UsageError(f"{path} is nested too deeply") from None
    except ValueError as error:
        raise UsageError(f"{path} is not valid TOML: {error}") from error
    return data


@functools.cache
def bundled(*, check: bool = False) -> RuleBook:
    """The tests check the bundled rules, so that each run need not."""
    files = [from_data(RuleFile, read_toml(path), path.name) for path in sorted((FOLDER / "rules").glob("*.toml"))]
    rules, trials = [rule for file in files for rule in file.rule], [trial for file in files for trial in file.trial]
    return RuleBook({}, {}).extended(rules, trials, FOLDER / "trials", check=check)
