"""The operations of plain C++. Arithmetic goes through unsigned types, so that nothing overflows."""

import functools
import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from gpudoctor.commands.fuzz.expressions import BOOL, F32, F64, I32, I64, INTEGERS, U32, U64, Array, Operation, Type

_ARITHMETIC = {
    "add": ("+", operator.add),
    "sub": ("-", operator.sub),
    "mul": ("*", operator.mul),
    "and": ("&", operator.and_),
    "or": ("|", operator.or_),
    "xor": ("^", operator.xor),
}
COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}
_DIVISORS = (2, 3, 4, 5, 7, 10, 16, 100)


def plain_operations(*, on_device: bool) -> Iterator[Operation]:
    """Those of integers, and those of floating point that need no rounding."""
    for of in INTEGERS:
        yield from _arithmetic(of, on_device)
        yield from _shifts(of)
        yield from _loops(of)
        yield from (cast(source, of) for source in (BOOL, *INTEGERS) if source != of)
    for of in (I32, U32):
        wide = I64 if of.is_signed else U64
        cpp = f"({of.cpp})(({wide.cpp}){{0}} * {{1}} >> 32)"
        yield Operation("mulhi", of, (of, of), cpp, functools.partial(high_product, wide=wide))
    for of in (*INTEGERS, F32, F64):
        yield select(of)
        for symbol, compare in COMPARISONS.items():
            yield Operation("compare", BOOL, (of, of), f"{{0}} {symbol} {{1}}", compare, f"({{0}} {symbol} {{1}})")
    yield Operation("both", BOOL, (BOOL, BOOL), "{0} && {1}", operator.and_)
    yield Operation("either", BOOL, (BOOL, BOOL), "{0} || {1}", operator.or_)
    for of in (F32, F64):
        yield Operation("fneg", of, (of,), "-{0}", operator.neg)
        yield from (cast(source, of) for source in (I32, U32, I64, F32, F64) if source != of)


def host_float_operations() -> Iterator[Operation]:
    """Exactly rounded, as long as the compiler is told not to contract them."""
    for of in (F32, F64):
        for kind, (symbol, compute) in {**_ARITHMETIC, "div": ("/", operator.truediv)}.items():
            if symbol in "+-*/":
                yield Operation(f"f{kind}", of, (of, of), f"{{0}} {symbol} {{1}}", compute)


def cast(source: Type, of: Type) -> Operation:
    """A conversion that C++ defines for every value, or that gcc, clang and nvcc define alike."""
    kind = "convert" if of.is_float else "cast"
    return Operation(kind, of, (source,), f"({of.cpp}){{0}}", lambda a: a.astype(of.numpy), f"({of.cpp}){{0}}")


def select(of: Type) -> Operation:
    """C++'s `?:`."""
    return Operation("select", of, (BOOL, of, of), "{0} ? {1} : {2}", np.where, "({0} ? {1} : {2})")


def high_product(a: Array, b: Array, wide: Type) -> Any:
    """The upper half of a product of 32-bit values."""
    return a.astype(wide.numpy) * b.astype(wide.numpy) >> wide.dtype.type(32)


def _unsigned(of: Type, operand: str) -> str:
    """Narrower types would be promoted to int, which can overflow."""
    wide = U64 if of.bits == 64 else U32
    return operand if of == wide else f"({wide.cpp}){operand}"


def _back(of: Type, cpp: str) -> str:
    return cpp if of in (U32, U64) else f"({of.cpp})({cpp})"


def _arithmetic(of: Type, on_device: bool) -> Iterator[Operation]:
    a, b = _unsigned(of, "{0}"), _unsigned(of, "{1}")
    for kind, (symbol, compute) in _ARITHMETIC.items():
        yield Operation(kind, of, (of, of), _back(of, f"{a} {symbol} {b}"), compute)
    negated = _back(of, f"0u - {a}")
    yield Operation("neg", of, (of,), negated, operator.neg)
    yield Operation("not", of, (of,), _back(of, f"~{a}"), operator.invert)
    if of.is_signed:
        yield Operation("abs", of, (of,), f"{{0}} < 0 ? {negated} : {{0}}", np.abs)
    for kind, symbol, choose in (("min", "<", np.minimum), ("max", ">", np.maximum)):
        cpp = f"{kind}({{0}}, {{1}})" if on_device and of.bits >= 32 else f"{{0}} {symbol} {{1}} ? {{0}} : {{1}}"
        yield Operation(kind, of, (of, of), cpp, choose)
    for number in _DIVISORS:
        divisor = of.dtype.type(number)
        quotient, remainder = functools.partial(_quotient, b=divisor), functools.partial(_remainder, b=divisor)
        yield Operation("div", of, (of,), f"{{0}} / {number}", quotient, f"({{0}} / {number})")
        yield Operation("rem", of, (of,), f"{{0}} % {number}", remainder, f"({{0}} % {number})")


def _remainder(a: Array, b: Any) -> Array:
    remainder: Array = np.fmod(a, b)
    return remainder


def _quotient(a: Array, b: Any) -> Array:
    """C++ rounds towards zero."""
    quotient: Array = (a - _remainder(a, b)) // b
    return quotient


def _shifts(of: Type) -> Iterator[Operation]:
    last = of.dtype.type(of.bits - 1)
    forms = {
        "shl": ("<<", _back(of, _unsigned(of, "{0}") + " << COUNT"), operator.lshift),
        "shr": (">>", "{0} >> COUNT", operator.rshift),
    }
    # Compilers have special cases for whole bytes and for the sign.
    counts = [*range(1, of.bits), *list(range(8, of.bits, 8)) * 4, *[of.bits - 1] * 3]
    for kind, (symbol, cpp, shift) in forms.items():
        for count in counts:
            by_count = functools.partial(_shifted, shift=shift, mask=last, b=last.dtype.type(count))
            yield Operation(kind, of, (of,), cpp.replace("COUNT", str(count)), by_count, f"({{0}} {symbol} {count})")
        masked, by_value = f"({{1}} & {last})", functools.partial(_shifted, shift=shift, mask=last)
        variable = Operation(kind, of, (of, of), cpp.replace("COUNT", masked), by_value, f"({{0}} {symbol} {masked})")
        yield from [variable] * (len(counts) // 4)


def _shifted(a: Array, b: Any, shift: Callable[[Any, Any], Array], mask: Any) -> Array:
    return shift(a, b & mask)


def _loops(of: Type) -> Iterator[Operation]:
    """At most three turns, as the third operand says. A miscompiled loop with no bound may never return."""
    out, step, turn = _unsigned(of, "{out}"), _unsigned(of, "{1}"), _unsigned(of, "turn")
    bodies: dict[str, tuple[str, Callable[[Any, Any, Any], Any]]] = {
        "add": (_back(of, f"{out} + {step}"), lambda a, b, _: a + b),
        "multiply and add": (_back(of, f"{out} * {step} + {turn}"), lambda a, b, i: a * b + i),
        "xor and double": (_back(of, f"({out} ^ {step}) << 1"), lambda a, b, _: (a ^ b) + (a ^ b)),
        "subtract from the max": (
            _back(of, f"{_unsigned(of, '({out} > {1} ? {out} : {1})')} - {turn}"),
            lambda a, b, i: np.maximum(a, b) - i,
        ),
    }
    for words, (cpp, body) in bodies.items():
        then = f"for (int turn = 0; turn < ({{2}} & 3); ++turn) {{out}} = {cpp};"
        shown = f"loop({{0}}, {words} {{1}}, {{2}} & 3 times)"
        yield Operation("loop", of, (of, of, I32), "{0}", functools.partial(_looped, body=body), shown, then)


def _looped(a: Array, b: Array, turns: Array, body: Callable[[Any, Any, Any], Any]) -> Array:
    for turn in range(3):
        a = np.where(turn < (turns & 3), body(a, b, a.dtype.type(turn)), a)
    return a
