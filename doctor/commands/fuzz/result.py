"""What `fuzz` concludes."""

from dataclasses import dataclass

from gpudoctor.model.report import Finding, Side


@dataclass(frozen=True, slots=True)
class Mismatch:
    """A bug that `fuzz` found: the smallest of the programs that show it."""

    side: Side
    expression: str
    rule: str | None
    # The stand-alone program's path, and what it printed.
    reproducer: str
    seen: str
    operations: int
    # How many of the wrong programs shrank to this one or its kin.
    programs: int
    # -Xptxas -O0 alone cures it.
    in_ptxas: bool = False


@dataclass(frozen=True, slots=True)
class FuzzedSide:
    """One compiler, and how many programs it was given and got wrong."""

    side: Side
    compiler: str
    programs: int
    wrong: int


@dataclass(frozen=True, slots=True)
class Fuzzing:
    """The result of `fuzz`."""

    ok: bool
    programs: int = 0
    mismatches: tuple[Mismatch, ...] = ()
    seed: int = 0
    # Of the search, without the shrinking.
    seconds: float = 0.0
    sides: tuple[FuzzedSide, ...] = ()
    # Why it could not start; or a compiler that crashed or hung.
    findings: tuple[Finding, ...] = ()
    notes: tuple[str, ...] = ()
