"""Random expressions. Each follows from the seed and its own number, so any one can be made again alone."""

import random
from dataclasses import dataclass
from typing import NamedTuple

from gpudoctor.commands.fuzz.expressions import (
    BOOL,
    COLUMNS,
    I32,
    U32,
    UNIFORM,
    Apply,
    Constant,
    Expression,
    Operation,
    Type,
    Variable,
    interesting,
)
from gpudoctor.commands.fuzz.intrinsics import intrinsics
from gpudoctor.commands.fuzz.operations import host_float_operations, plain_operations
from gpudoctor.commands.fuzz.records import random_record
from gpudoctor.model.report import Side

# GPUs have instructions for 32 bits, and so most of the rules for combining them.
_WEIGHT_OF_WIDTH = {8: 1, 16: 1, 32: 8, 64: 2}
_WEIGHT_OF_FLOAT = 1
# Those that compilers fold into their neighbours are likelier; loops and divisions are slow to compile.
_WEIGHT_OF_KIND = {
    **dict.fromkeys(("add", "sub", "neg", "min", "max", "shr", "select"), 4),
    "cast": 8,
    "compare": 16,
    "loop": 1,
    "div": 1,
    "rem": 1,
    "convert": 1,
}
_USUAL_WEIGHT = 2
_DEPTHS = (2, 3, 3, 4)
_EARLY_LEAF, _CONSTANT, _UNIFORM, _RECORD = 0.15, 0.25, 0.05, 0.08


@dataclass(frozen=True, slots=True)
class Target:
    """What decides which programs there are."""

    side: Side
    seed: int
    # For the device.
    cuda: tuple[int, int] = (0, 0)
    capability: int = 0


class _Choices(NamedTuple):
    operations: list[Operation]
    cumulative_weights: list[float]


class Generator:
    """The programs of one target."""

    def __init__(self, target: Target) -> None:
        self._target = target
        own = intrinsics(target.cuda, target.capability) if target.side == "device" else host_float_operations()
        by_result: dict[Type, dict[str, list[Operation]]] = {}
        for operation in (*plain_operations(on_device=target.side == "device"), *own):
            by_result.setdefault(operation.result, {}).setdefault(operation.kind, []).append(operation)
        self._choices = {of: _weighted(by_kind) for of, by_kind in by_result.items()}
        self._results = [of for of in by_result if of != BOOL for _ in range(_weight(of))]

    def program(self, number: int) -> Expression:
        """The same for the same seed and number."""
        chance = random.Random(f"{self._target.seed}/{self._target.side}/{number}")
        return self._applied(chance.choice(self._results), chance.choice(_DEPTHS), chance)

    def _applied(self, of: Type, depth: int, chance: random.Random) -> Expression:
        if of == U32 and self._target.side == "host" and chance.random() < _RECORD:
            operation = random_record(chance)
        else:
            choices = self._choices[of]
            (operation,) = chance.choices(choices.operations, cum_weights=choices.cumulative_weights)
        # A change of sign alone is no instruction, and a comparison is half of a select.
        is_free = operation.kind == "select" or (operation.kind == "cast" and operation.operands[0].bits == of.bits)
        left = depth if is_free and chance.random() < 0.5 else depth - 1
        operands = (self._operand(each, left, chance, at > 0) for at, each in enumerate(operation.operands))
        return Apply(operation, tuple(operands))

    def _operand(self, of: Type, depth: int, chance: random.Random, may_be_constant: bool) -> Expression:
        if may_be_constant and chance.random() < _CONSTANT:
            return Constant(of, interesting(of, chance))
        if depth > 0 and chance.random() > _EARLY_LEAF:
            return self._applied(of, depth, chance)
        return Variable(of, UNIFORM if of == I32 and chance.random() < _UNIFORM else chance.randrange(COLUMNS))


def _weight(of: Type) -> int:
    return _WEIGHT_OF_FLOAT if of.is_float else _WEIGHT_OF_WIDTH[of.bits]


def _weighted(by_kind: dict[str, list[Operation]]) -> _Choices:
    """A kind's weight is shared among its operations, by their first operands' types."""
    choices, total = _Choices([], []), 0.0
    for kind, operations in by_kind.items():
        shares = [_weight(operation.operands[0]) for operation in operations]
        for operation, share in zip(operations, shares, strict=True):
            total += _WEIGHT_OF_KIND.get(kind, _USUAL_WEIGHT) * share / sum(shares)
            choices.operations.append(operation)
            choices.cumulative_weights.append(total)
    return choices
