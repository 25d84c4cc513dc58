"""Trying the patterns of rare miscompiles, as Release would build them.

Only a wrong answer fails. A pattern that cannot be built or run proves nothing, and its outcome is "built".
"""

import re
from collections.abc import Sequence
from dataclasses import replace

from gpudoctor.checks import FOLDER
from gpudoctor.compile.build import Built, build_with_host
from gpudoctor.model.facts import Facts, Outcome
from gpudoctor.model.rule import Rule
from gpudoctor.model.text import first_errors
from gpudoctor.plan.configure import configure, host_side_of_nvcc
from gpudoctor.system.workspace import Workspace

HOST_SOURCE = FOLDER / "trials" / "host_miscompiles.cpp"
WORD = 2**32


def try_host_patterns(rules: Sequence[Rule], facts: Facts, workspace: Workspace) -> list[Outcome]:
    """Under a .cpp file's flags, and under those that nvcc passes on. A wrong answer under either counts."""
    if facts.host.family != "gcc" or not facts.can_try(uses_nvcc=False):
        return []
    plan = configure(facts, "Release")
    outcomes: dict[str, Outcome] = {}
    for flags in dict.fromkeys([plan.cxx_flags, host_side_of_nvcc(plan, facts)]):
        built = build_with_host(HOST_SOURCE, "program", flags, plan, facts, workspace)
        for rule in rules:
            if rule.id not in outcomes or not outcomes[rule.id].failed:
                outcomes[rule.id] = _run_on_host(rule, built, workspace)
    return list(outcomes.values())


def _run_on_host(rule: Rule, built: Built, workspace: Workspace) -> Outcome:
    result = workspace.run([str(built.path), rule.id]) if built.result.ok else built.result
    if values := re.search(r"(?m)^seen ([0-9]+) wanted ([0-9]+)$", result.output):
        return compared(Outcome(rule.id, "Release", "passed"), int(values[1]), int(values[2]))
    return Outcome(rule.id, "Release", "built", "\n".join(first_errors(result.output, 1)))


def compared(passed: Outcome, seen: int, wanted: int) -> Outcome:
    """The outcome of a pattern that ran, and gave `seen`."""
    if seen == wanted:
        return passed
    form = "#x" if max(abs(seen), abs(wanted)) >= WORD else "d"
    return replace(passed, status="run-failed", output=f"gave {seen:{form}}, and {wanted:{form}} is right")
