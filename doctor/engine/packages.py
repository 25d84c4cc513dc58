"""Asking the package index about the packages that remedies are about to name."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from gpudoctor.checks.packages import candidates, manager_of
from gpudoctor.checks.values import fact_values
from gpudoctor.model.facts import Facts
from gpudoctor.model.rule import RuleBook
from gpudoctor.probe.packages import ask_package_index
from gpudoctor.rules.conditions import fill
from gpudoctor.system.workspace import Workspace


def with_package_index(
    faults: Iterable[tuple[str, Sequence[str]]], facts: Facts, book: RuleBook, workspace: Workspace
) -> Facts:
    """The facts with its answers. Each fault is a rule's id, and the libraries that its finding is about."""
    values = fact_values(facts)
    wanted: list[str | None] = []
    for rule, libraries in faults:
        wanted += [*libraries, *(fill(remedy.installs, values) for remedy in book.rules[rule].remedy)]
    names = {package.name for each in filter(None, wanted) for package in candidates(each, values)}
    if not (unasked := sorted(names - facts.packages.keys())):
        return facts
    workspace.progress("Asking the package index")
    return replace(facts, packages=facts.packages | ask_package_index(manager_of(facts.system.ids), unasked, workspace))
