"""From the programs that came out wrong to a few small ones, each standing for its kin."""

import itertools
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from gpudoctor.commands.fuzz.expressions import Expression, operations_in
from gpudoctor.commands.fuzz.shrinking import size, smaller
from gpudoctor.commands.fuzz.subject import BatchError, Subject
from gpudoctor.model.facts import BuildType
from gpudoctor.model.rule import Rule
from gpudoctor.system.process import cores
from gpudoctor.toolchain.arguments import Flags

# A broken compiler gets thousands wrong. The smallest are shrunk, and of each one's steps the boldest are tried.
MOST_SHRUNK_PER_CORE = 25
_MOST_STEPS = 60
_LEAST_PER_BUILD = 40
# When shrinking stops, counted from the deadline. What comes after it takes nvcc and the GPU much longer.
_END_OF_SHRINKING = {"host": 2, "device": -4}
# These only carry a value from one operation to the next.
_GLUE = {"cast", "select"}


class Group(NamedTuple):
    """Shrunk programs that seem to show one bug, the smallest first."""

    rule: str | None
    programs: list[Expression]


def cured_by_ptxas(subject: Subject, programs: Sequence[Expression]) -> set[Expression]:
    """Those that are right once ptxas alone does not optimise, which clears the rest of nvcc."""
    rows = wrong_ones(subject, programs, cure=("-Xptxas", "-O0")) if subject.side == "device" else {}
    return {program for program, wrong in rows.items() if wrong == []}


def wrong_ones(
    subject: Subject, programs: Sequence[Expression], build_type: BuildType = "Release", cure: Flags = ()
) -> dict[Expression, list[int] | None]:
    """Each program's wrong rows, on every core. None if its batch did not build or run."""
    programs = list(dict.fromkeys(programs))
    count = max(1, min(cores(), len(programs) // _LEAST_PER_BUILD))
    shares = [programs[start::count] for start in range(count)]

    def rows(share: Sequence[Expression]) -> Sequence[list[int] | None]:
        try:
            return subject.wrong_rows(share, build_type, cure)
        except BatchError:
            return [None] * len(share)

    with ThreadPoolExecutor(count) as pool:
        return dict(zip(itertools.chain(*shares), itertools.chain(*pool.map(rows, shares)), strict=True))


def confirmed(subject: Subject, programs: Sequence[Expression]) -> list[Expression]:
    """Those that are right with optimisation off."""
    unoptimised = wrong_ones(subject, programs, "Debug")
    return [program for program in programs if unoptimised[program] == []]


def shrunk(subject: Subject, programs: Sequence[Expression]) -> list[Expression]:
    """Each one made smaller while it stays wrong and there is time. All take a step together, in the same builds."""
    current, settled = list(programs), set[Expression]()
    while steps := {program: smaller(program)[:_MOST_STEPS] for program in current if program not in settled}:
        if time.monotonic() > subject.deadline + _END_OF_SHRINKING[subject.side]:
            break
        rows = wrong_ones(subject, [step for own in steps.values() for step in own])
        taken = {program: next((step for step in own if rows[step]), program) for program, own in steps.items()}
        settled.update(program for program, step in taken.items() if step is program)
        current = [taken.get(program, program) for program in current]
    return current


def grouped(subject: Subject, programs: Sequence[Expression], proved: Sequence[Rule]) -> list[Group]:
    """By the rule that fits, among those that are proved here; or else by the kinds of their operations."""
    by_rule = _by_cure(subject, programs, proved) if subject.side == "host" else _by_operations(programs, proved)
    groups: dict[str | frozenset[str], Group] = {}
    for program in sorted(programs, key=size):
        kinds = frozenset(operation.kind for operation in operations_in(program)) - _GLUE
        # One that has all of a smaller one's operations is that one, not shrunk as far.
        kin = next((key for key in groups if isinstance(key, frozenset) and key and key <= kinds), kinds)
        rule = by_rule.get(program)
        groups.setdefault(rule or kin, Group(rule, [])).programs.append(program)
    return list(groups.values())


def _by_cure(subject: Subject, programs: Sequence[Expression], proved: Sequence[Rule]) -> Mapping[Expression, str]:
    """The host's known bugs are all about memory, and each has a flag that cures it."""
    known: dict[Expression, str] = {}
    for rule in proved:
        open_ones = [p for p in programs if p not in known and any(o.kind == "record" for o in operations_in(p))]
        for cure in rule.cure if rule.side == "host" else ():
            with_cure = wrong_ones(subject, open_ones, cure=cure.host_flags)
            known |= {program: rule.id for program, rows in with_cure.items() if rows == []}
    return known


def _by_operations(programs: Sequence[Expression], proved: Sequence[Rule]) -> Mapping[Expression, str]:
    patterns = {rule.id: rule.pattern.operations for rule in proved if rule.pattern and rule.pattern.operations}
    known = {}
    for program in programs:
        kinds = [operation.kind for operation in operations_in(program)]
        fitting = (name for name, wanted in patterns.items() if _has_each(kinds, wanted))
        if name := max(fitting, key=lambda name: len(patterns[name]), default=None):
            known[program] = name
    return known


def _has_each(kinds: Sequence[str], wanted: Sequence[str]) -> bool:
    """Each of `wanted`, such as "min|max", by an operation of its own."""
    if not wanted:
        return True
    places = (at for at, kind in enumerate(kinds) if kind in wanted[0].split("|"))
    return any(_has_each([*kinds[:at], *kinds[at + 1 :]], wanted[1:]) for at in places)
