from typing import Any

import numpy as np

from gpudoctor import Dense, FunctionCompare

VALUES = 2**16
HALF_ARITHMETIC = 53
KNOWN_BITS = [(1, 0x3C00), (0.5, 0x3800), (0.33333, 0x3555), (0, 0), (-0.0, 0x8000), (65504, 0x7BFF), (65536, 0x7C00)]


def every_half() -> Any:
    return np.arange(VALUES, dtype=np.uint16).view(np.float16)


def bits(values: Any) -> Any:
    return np.where(np.isnan(values), 0x7E00, values.astype(np.float16).view(np.uint16))


def around_every_tie(random: np.random.Generator, shape: tuple[int, ...]) -> Any:
    """The floats at, just below and just above each midpoint between two halves, where rounding goes wrong."""
    halves = np.append(every_half()[:0x7C00].astype(np.float32), np.float32(65536))
    ties = (halves[:-1] + halves[1:]) / 2
    near = np.stack([ties, np.nextafter(ties, np.float32(0)), np.nextafter(ties, np.float32(np.inf))])
    return near * random.choice([-1, 1], shape)


def any_halves(random: np.random.Generator, shape: tuple[int, ...]) -> Any:
    return random.choice(every_half(), shape)


def with_equal_pairs(a: Any, b: Any, soft: int) -> Any:
    return a, np.where(np.arange(len(a)) % 8 == 0, a, b)


def arithmetic_reference(a: Any, b: Any, soft: int) -> Any:
    results = [a + b, a - b, a * b, a / b] * 2 + [-a]
    return np.stack(results, axis=1), np.stack([a == b, a != b, a < b, a <= b, a > b, a >= b], axis=1)


known = FunctionCompare("float16", kernel="float16_convert", reference=lambda x, soft: [b for _, b in KNOWN_BITS])
known.case(
    [Dense(7, fill=[value for value, _ in KNOWN_BITS])],
    [Dense(7, dtype="int32")],
    {"soft": 0},
    name="known-bits",
    min_arch=HALF_ARITHMETIC,
)

convert = FunctionCompare("float16", kernel="float16_convert", reference=lambda x, soft: bits(x))
arithmetic = FunctionCompare(
    "float16", kernel="float16_arithmetic", reference=arithmetic_reference, prepare=with_equal_pairs
)
# The rounding code that judges every pair is held against NumPy on the device too.
for soft, label, min_arch in [(0, "half", HALF_ARITHMETIC), (1, "rounding-code", 0)]:
    options: dict[str, Any] = {"config": {"soft": soft}, "exact": True, "min_arch": min_arch}
    ties = Dense(3, 0x7C00, fill=around_every_tie)
    convert.case([ties], [Dense(*ties.shape, dtype="int32")], name=f"{label},ties", **options)
    convert.case([Dense(257, edges=True)], [Dense(257, dtype="int32")], name=f"{label},edges", **options)
    for kind, operand in {
        "any": Dense(20_011, dtype="float16", fill=any_halves),
        "near-one": Dense(4099, dtype="float16", low=-4, high=4, edges=True),
    }.items():
        outputs = [Dense(*operand.shape, 9, dtype="float16"), Dense(*operand.shape, 6, dtype="int32")]
        arithmetic.case([operand] * 2, outputs, name=f"{label},arithmetic,{kind}", **options)

every_value = FunctionCompare(
    "float16", kernel="float16_every_value", reference=lambda: (every_half(), bits(every_half()), bits(-every_half()))
)
every_value.case(
    [], [Dense(VALUES), *[Dense(VALUES, dtype="int32")] * 2], name="every-value", exact=True, min_arch=HALF_ARITHMETIC
)

# Row a counts, for each of the 15 operators, the right operands that gave the right answer with left operand a.
every_pair = FunctionCompare("float16", kernel="float16_every_pair", reference=lambda: np.full((VALUES, 15), VALUES))
every_pair.case([], [Dense(VALUES, 15, dtype="int32")], name="every-pair", places=["gpu"], min_arch=HALF_ARITHMETIC)
