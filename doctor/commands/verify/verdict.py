"""From the runs of a launch to a verdict on it. Whatever is not shown to be the assembler's is "not judged"."""

import re
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple, Protocol

import numpy

from gpudoctor.commands.verify.assemblers import Ptxas
from gpudoctor.commands.verify.ptx import Kernel
from gpudoctor.commands.verify.result import NotJudgedError
from gpudoctor.toolchain.versions import numbers

# The digests of the memory that a kernel reaches, and the values of its variables.
Outcome = tuple[tuple[int, ...], dict[str, bytes]]
# For an instrumented kernel: nanoseconds of delay for each warp, a mask that reverses their order, and a filling.
Knobs = tuple[int, int, int]
PLAIN, UNFUSED, OPTIMISED = ("-O0", "--fmad=false"), ("-O3", "--fmad=false"), ("-O3",)
_CONDITIONS: tuple[Knobs, ...] = ((0, 0, 0), (500, 0, 0xA5A5A5A5), (500, 0xFFFFFFFF, 0x3F5A5A5A))
_MOST_ASSEMBLERS = 3
_TOLERANCES = {"f32": 1e-3, "f64": 1e-6, "f16": 2e-2, "bf16": 2e-2}
_SANITIZE = "compute-sanitizer's racecheck and initcheck may tell"


class Difference(NamedTuple):
    """Some memory after the real launch, and after the one without optimisation."""

    # A variable's name, or else nothing and an address.
    variable: str
    address: int
    real: bytes
    plain: bytes


class Runs(Protocol):
    """The ways to run one launch again."""

    def own(self) -> Outcome:
        """The program's machine code."""

    def assembled(self, ptxas: Ptxas, flags: Sequence[str], knobs: Knobs | None = None) -> Outcome:
        """Its PTX; with knobs, instrumented."""

    def differences(self, real: Outcome, last: Outcome) -> list[Difference]:
        """Between the real launch and the run that was made last."""


class Judgement(NamedTuple):
    """With no differences, the launch is the same without optimisation."""

    why: str = ""
    differences: Sequence[Difference] = ()
    # The assembler that gives the same wrong result, and a newer one that gives the right one.
    culprit: Ptxas | None = None
    cure: Ptxas | None = None


def judge(kernel: Kernel, real: Outcome, assemblers: Sequence[Ptxas], runs: Runs) -> Judgement:
    """`assemblers` has the likeliest maker of the machine code first. May raise NotJudgedError."""

    def gives(ptxas: Ptxas, flags: Sequence[str], outcome: Outcome) -> bool:
        try:
            return runs.assembled(ptxas, flags) == outcome
        except NotJudgedError:
            # A newer one may have dropped this GPU.
            return False

    plain = runs.assembled(assemblers[0], PLAIN)
    if plain == real:
        return Judgement()
    differences = runs.differences(real, plain)
    maker = next((each for each in assemblers[:_MOST_ASSEMBLERS] if gives(each, OPTIMISED, real)), None)
    if maker and kernel.is_inexact and runs.assembled(maker, UNFUSED) == plain:
        return Judgement("but for fused multiply-adds")
    if are_nans(differences, kernel.float_kinds):
        raise NotJudgedError("only the bits of NaNs differ, which PTX leaves open")
    if kernel.why_unordered:
        raise NotJudgedError(kernel.why_unordered)
    if any(runs.own() != real for _ in range(2)):
        raise NotJudgedError(f"its result changes from run to run; {_SANITIZE}")
    if not maker and kernel.variables:
        raise NotJudgedError(
            "no replay reproduces its result, as when it uses a variable's address as well as its name"
        )
    if not maker and (kernel.is_inexact or "st.shared" in kernel.code):
        raise NotJudgedError("no ptxas here reproduces its result; put the one that built it on PATH")
    if kernel.is_inexact and are_roundings(differences):
        raise NotJudgedError("only the last bits differ, as approximate instructions may")
    _rule_out_the_program(maker or assemblers[0], plain, runs, must_differ=maker is not None)
    newer = sorted(
        (each for each in assemblers if maker and numbers(each.version) > numbers(maker.version)),
        key=lambda each: numbers(each.version),
    )
    cure = next((each for each in reversed(newer) if gives(each, UNFUSED, plain)), None)
    return Judgement(
        "the optimised code gives other values than the same PTX without optimisation", differences, maker, cure
    )


def _rule_out_the_program(ptxas: Ptxas, plain: Outcome, runs: Runs, *, must_differ: bool) -> None:
    """A race, or a value that was never set, can differ between two levels as steadily as a miscompile does."""
    unoptimised = [runs.assembled(ptxas, PLAIN, knobs) for knobs in _CONDITIONS]
    optimised = [runs.assembled(ptxas, UNFUSED, knobs) for knobs in _CONDITIONS]
    if any(each != plain for each in unoptimised) or any(each != optimised[0] for each in optimised):
        raise NotJudgedError(
            f"its result depends on the order of its threads, or on values that it never set; {_SANITIZE}"
        )
    if must_differ and optimised[0] == plain:
        raise NotJudgedError(f"it differs only when its loads and stores may move, as in a race; {_SANITIZE}")


def are_nans(differences: Sequence[Difference], kinds: Collection[str]) -> bool:
    """Whether each byte that differs lies in a NaN on both sides, read as one of these kinds."""
    for each in differences:
        is_open = _values(each.real, "u8") == _values(each.plain, "u8")
        for kind in kinds:
            in_both = _nans_in_both(each, kind)
            is_open |= in_both.repeat(is_open.size // in_both.size)
        if not is_open.all():
            return False
    return bool(differences)


def are_roundings(differences: Sequence[Difference]) -> bool:
    """Whether each difference is small, read as some kind of floating-point number."""
    return all(any(_is_near(each, kind) for kind in _TOLERANCES) for each in differences)


def _values(data: bytes, kind: str) -> numpy.ndarray:
    """The kind is a letter and a number of bits, or bf16."""
    data = data.ljust(-(-len(data) // 8) * 8, b"\0")
    if kind == "bf16":
        data, kind = (numpy.frombuffer(data, "<u2").astype("<u4") << 16).tobytes(), "f32"
    return numpy.frombuffer(data, f"<{kind[0]}{int(kind[1:]) // 8}")


def _nans_in_both(difference: Difference, kind: str) -> numpy.ndarray:
    """Small negative integers read as NaNs too, so two of those do not count."""
    sides = (difference.real, difference.plain)
    integers = [_values(data, f"i{kind[-2:]}").astype("<i8") for data in sides]
    are_integers = numpy.logical_and(*((each < 0) & (each >= -(2**31)) for each in integers))
    found: numpy.ndarray = numpy.logical_and(*(numpy.isnan(_values(data, kind)) for data in sides)) & ~are_integers
    return found


def _is_near(difference: Difference, kind: str) -> bool:
    with numpy.errstate(all="ignore"):
        real, plain = (_values(data, kind).astype(float) for data in (difference.real, difference.plain))
        bits_differ = _values(difference.real, f"u{kind[-2:]}") != _values(difference.plain, f"u{kind[-2:]}")
        changed = bits_differ & (real != plain) & ~_nans_in_both(difference, kind)
        # After a cancellation, the error is small only beside the other values.
        finite = numpy.abs(plain[changed & numpy.isfinite(plain)])
        scale = finite.mean() if finite.size else 0.0
        # Small integers read as numbers next to zero, which no rounding is about.
        return bool(scale > 1e-30 or not changed.any()) and bool(
            numpy.all(numpy.abs(real - plain)[changed] <= _TOLERANCES[kind] * (numpy.abs(plain[changed]) + scale))
        )


def first_values(
    differences: Sequence[Difference], kernel: Kernel, count: int
) -> Iterator[tuple[Difference, int, str, str]]:
    """The offset of each, and what it is with optimisation and without, in the type that the kernel mostly stores."""
    stored = re.findall(r"\bst\.(?:global\S*?\.|v[24]\.)?([bsuf])(8|16|32|64)\s", kernel.code)
    letter, bits = max(stored, key=stored.count, default=("u", "32"))
    is_float = letter == "f" or (letter == "b" and int(bits) >= 32 and kernel.is_inexact)
    kind = f"{'f' if is_float else 'i'}{bits}"
    for each in differences:
        real, plain = _values(each.real, kind), _values(each.plain, kind)
        unequal = _values(each.real, f"u{bits}") != _values(each.plain, f"u{bits}")
        for index in numpy.flatnonzero(unequal)[:count]:
            yield each, int(index) * real.itemsize, str(real[index]), str(plain[index])
