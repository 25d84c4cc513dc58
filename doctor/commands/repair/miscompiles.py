"""Replacing the compilers that miscompile, and proving that it helped, for a project and for a Python alike."""

from collections.abc import Set
from dataclasses import replace

from gpudoctor.checks import repairs
from gpudoctor.commands.repair.result import DeadEndError
from gpudoctor.model.facts import Facts
from gpudoctor.model.lock import Replaced, Wanted
from gpudoctor.model.rule import RuleBook


def miscompiles_in(facts: Facts) -> dict[str, None]:
    """Nothing replaces the driver's own compiler of PTX, or the ptxas that JAX takes."""
    of_jax = [compiler.path for compiler in facts.jit_compilers if compiler.used_by == ("JAX",)]
    wrong = (each for each in facts.trials if each.failed and each.through in ("nvcc", "nvrtc", "jit"))
    return dict.fromkeys(outcome.trial for outcome in wrong if outcome.compiler not in of_jax)


def also_replacing(wrong: Set[Replaced], wanted: Wanted) -> Wanted | None:
    """None if it replaces them all already."""
    if wrong <= set(wanted.replaced):
        return None
    replaced = tuple(sorted({*wanted.replaced, *wrong}))
    return replace(wanted, replaced=replaced, replaced_from=repairs.WITHOUT_MISCOMPILES)


def require_right_results(wanted: Wanted, facts: Facts, book: RuleBook) -> None:
    """The facts are those under its replacements."""
    if left := repairs.miscompiling(facts, book).intersection(wanted.replaced):
        raise DeadEndError(f"{', '.join(sorted(left))} still miscompiles with CUDA {wanted.replaced_from}'s")


def require_same_frameworks(wanted: Wanted, working_before: Set[str], working_after: Set[str]) -> None:
    """An old one may not take a new compiler."""
    if stopped := working_before - working_after:
        raise DeadEndError(f"{', '.join(sorted(stopped))} does not work with CUDA {wanted.replaced_from}'s compilers")
