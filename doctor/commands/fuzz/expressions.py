"""A fuzzed program is one typed expression. Each operation knows its C++, and computes the same in NumPy."""

import random
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
# Each program runs on this many rows of inputs, and each type has this many columns of them.
ROWS, COLUMNS = 256, 4
# The column that is an argument of the kernel, and the same in every row.
UNIFORM = COLUMNS
# Room for one column of any type.
COLUMN_BYTES = ROWS * 8


class Type(NamedTuple):
    """A type of value, by its names in C++ and in NumPy."""

    cpp: str
    numpy: str

    @property
    def dtype(self) -> np.dtype[Any]:
        """NumPy's."""
        return np.dtype(self.numpy)

    @property
    def bits(self) -> int:
        """Its width."""
        return self.dtype.itemsize * 8

    @property
    def is_float(self) -> bool:
        """Whether it is floating point."""
        return self.numpy.startswith("float")

    @property
    def is_signed(self) -> bool:
        """Whether it is a signed integer."""
        return self.numpy.startswith("int")


BOOL = Type("bool", "bool")
I8, U8 = Type("signed char", "int8"), Type("unsigned char", "uint8")
I16, U16 = Type("short", "int16"), Type("unsigned short", "uint16")
I32, U32 = Type("int", "int32"), Type("unsigned", "uint32")
I64, U64 = Type("long long", "int64"), Type("unsigned long long", "uint64")
F16, F32, F64 = Type("__half", "float16"), Type("float", "float32"), Type("double", "float64")
INTEGERS = (I8, U8, I16, U16, I32, U32, I64, U64)
TYPES = (BOOL, *INTEGERS, F16, F32, F64)


@dataclass(frozen=True, slots=True, eq=False)
class Operation:
    """A function that is defined for all of its operands' values."""

    # What it does, whatever the types, such as "max". Mismatches are grouped by these.
    kind: str
    result: Type
    operands: tuple[Type, ...]
    # An expression of {0}, {1} and so on. {id} is unique in the file.
    cpp: str
    compute: Callable[..., Array]
    # For people, if the kind and the operands do not say it all.
    shown: str = ""
    # Statements that change {out} once it has the expression's value, and what has to stand before the function.
    then: str = ""
    declarations: str = ""
    # Its weight in an expression's size, and the lighter operations that could stand in its place.
    size: int = 1
    simpler: Callable[[], Iterable["Operation"]] = tuple


class Variable(NamedTuple):
    """A column of the inputs."""

    type: Type
    column: int


class Constant(NamedTuple):
    """A value that the compiler sees."""

    type: Type
    value: float
    # Or it would equal a Variable, as tuples do.
    is_constant: bool = True


class Apply(NamedTuple):
    """An operation on other expressions."""

    operation: Operation
    operands: tuple["Expression", ...]

    @property
    def type(self) -> Type:
        """That of its result."""
        return self.operation.result


Expression = Variable | Constant | Apply


def interesting(of: Type, chance: random.Random) -> float:
    """A finite value. Small ones and those at the edges of a range are likelier to matter than others."""
    if of == BOOL:
        return chance.getrandbits(1)
    if of.is_float:
        choices = (0.0, -0.0, 1.0, -1.0, 0.5, 2.0, float(chance.randint(-9, 9)), chance.uniform(-99, 99))
        return float(of.dtype.type(chance.choice(choices)))
    near_power = chance.choice((1, -1)) * 2 ** chance.randrange(of.bits) + chance.randint(-1, 1)
    repeated = chance.randint(1, 5) * chance.choice((0x0101010101010101, 0x0001000100010001))
    anything = chance.getrandbits(of.bits)
    value = chance.choice((chance.randint(-20, 20), chance.randint(-3, 3), near_power, repeated, anything, anything))
    least = -(2 ** (of.bits - 1)) if of.is_signed else 0
    return int((value - least) % 2**of.bits + least)


class Inputs:
    """The values of every variable under one seed, and the same as the bytes that a program reads."""

    def __init__(self, seed: int) -> None:
        chance = random.Random(f"{seed}/inputs")
        self.uniform = chance.randint(5, 1000)
        self._columns = {Variable(of, at): _column(of, chance) for of in TYPES for at in range(COLUMNS)}
        self.data = b"".join(column.tobytes().ljust(COLUMN_BYTES, b"\0") for column in self._columns.values())
        self._columns[Variable(I32, UNIFORM)] = np.full(ROWS, self.uniform, np.int32)

    def evaluate(self, expression: Expression) -> Array:
        """The right result for each row."""
        with np.errstate(all="ignore"):
            return self._evaluate(expression)

    def _evaluate(self, expression: Expression) -> Array:
        if isinstance(expression, Variable):
            return self._columns[expression]
        if isinstance(expression, Constant):
            return np.full(ROWS, expression.value, expression.type.numpy)
        result = expression.operation.compute(*map(self._evaluate, expression.operands))
        return result.astype(expression.type.numpy, copy=False)


def _column(of: Type, chance: random.Random) -> Array:
    column = np.array([interesting(of, chance) for _ in range(ROWS)], of.numpy)
    if of.is_float:
        limits = np.finfo(of.dtype)
        edges = [np.inf, -np.inf, np.nan, limits.max, -limits.max, limits.tiny, limits.smallest_subnormal]
        any_bits = np.frombuffer(chance.randbytes(32 * column.itemsize), of.numpy)
        column[chance.sample(range(ROWS), len(edges) + len(any_bits))] = [*edges, *any_bits]
    return column


def offset_of(variable: Variable) -> int:
    """Where its column starts in `Inputs.data`."""
    return (TYPES.index(variable.type) * COLUMNS + variable.column) * COLUMN_BYTES


def wrong_rows(seen: bytes, wanted: Array) -> list[int]:
    """Results are equal to the bit, but for any NaN in place of another."""
    bits = f"u{wanted.itemsize}"
    differs = np.frombuffer(seen, bits, ROWS) != wanted.view(bits)
    if wanted.dtype.kind == "f":
        differs &= ~(np.isnan(wanted) & np.isnan(np.frombuffer(seen, wanted.dtype, ROWS)))
    return [int(row) for row in np.flatnonzero(differs)]


def parts(expression: Expression) -> Iterator[Expression]:
    """The expression and all within it, each operand before what uses it."""
    for operand in expression.operands if isinstance(expression, Apply) else ():
        yield from parts(operand)
    yield expression


def operations_in(expression: Expression) -> list[Operation]:
    """One for each use."""
    return [part.operation for part in parts(expression) if isinstance(part, Apply)]


def variable_names(expression: Expression) -> dict[Variable, str]:
    """a, b and so on in the order of use; and n for the kernel's argument."""
    variables = dict.fromkeys(part for part in parts(expression) if isinstance(part, Variable))
    letters = "abcdefghjkmpqrsuvwxyz"
    names = (f"{letters[at % len(letters)]}{at // len(letters) or ''}" for at in range(len(variables)))
    return {variable: "n" if variable.column == UNIFORM else next(names) for variable in variables}


def literal(constant: Constant) -> str:
    """Its C++."""
    of, value = constant.type, constant.value
    if of == BOOL:
        return "true" if value else "false"
    if of.is_float:
        return {F16: f"__float2half_rn({value!r}f)", F32: f"({value!r}f)", F64: f"({value!r})"}[of]
    suffix = {U32: "u", I64: "ll", U64: "ull"}.get(of, "")
    if value == -(2 ** (of.bits - 1)):
        text = f"({int(value) + 1}{suffix} - 1)"
    else:
        digits = hex(int(value)) if value > 999 else str(value)
        text = f"({digits}{suffix})" if value < 0 else f"{digits}{suffix}"
    return text if of.bits >= 32 else f"({of.cpp}){text}"


def describe(expression: Expression) -> str:
    """Such as `max(max(neg(a), b), c) with int a, b, c`."""
    names = variable_names(expression)

    def text(part: Expression) -> str:
        if isinstance(part, Apply):
            operands = [text(operand) for operand in part.operands]
            shown = part.operation.shown
            return shown.format(*operands) if shown else f"{part.operation.kind}({', '.join(operands)})"
        return names[part] if isinstance(part, Variable) else literal(part)

    by_type: dict[str, list[str]] = {}
    for variable, name in names.items():
        by_type.setdefault(variable.type.cpp, []).append(name)
    declared = "; ".join(f"{of} {', '.join(own)}" for of, own in by_type.items())
    return f"{text(expression)} with {declared}" if declared else text(expression)
