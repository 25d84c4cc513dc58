from itertools import product
from typing import Any, Literal

from gpudoctor import ADD_TO, ASSIGN_TO, Dense, FunctionCompare


def window_sum(values: Any, before: int, after: int) -> Any:
    total = values.copy()
    for shift in range(1, before + 1):
        total[:, shift:] += values[:, :-shift]
    for shift in range(1, after + 1):
        total[:, :-shift] += values[:, shift:]
    return total


def forward(x: Any, size: int, scale: float, power: float) -> Any:
    d = 1 + scale * window_sum(x * x, (size - 1) // 2, size // 2)
    return x * d**-power, d


def backward(x: Any, y: Any, d: Any, dy: Any, size: int, scale: float, power: float) -> Any:
    # Mirrored: x[c] reaches the outputs whose window holds c. It matters for even sizes.
    return dy * d**-power - 2 * scale * power * x * window_sum(dy * y / d, size // 2, (size - 1) // 2)


normal = FunctionCompare("cross_map_normal", reference=forward)
normal_grad = FunctionCompare(
    "cross_map_normal_grad",
    reference=backward,
    prepare=lambda x, y, d, dy, **config: (x, *forward(x, **config), dy),
    modes=[ASSIGN_TO, ADD_TO],
)


def both_ways(shape: tuple[int, ...], size: int, suite: Literal["quick", "full"]) -> None:
    config = {"size": size, "scale": 1.5, "power": 0.5}
    normal.case([Dense(*shape)], [Dense(*shape)] * 2, config, suite=suite)
    normal_grad.case([Dense(*shape)] * 4, [Dense(*shape)], config, suite=suite)


for size in (1, 2, 3, 4, 7):
    both_ways((2, 5, 3, 11), size, "quick")
both_ways((1, 1, 1, 1), 2, "quick")
both_ways((3, 32, 5, 7), 6, "quick")
normal_grad.case([Dense(2, 5, 3, 11)] * 4, [Dense(2, 5, 3, 11, mode=ADD_TO)], {"size": 2, "scale": 0.3, "power": 0.75})
for n, c, h, w, size in product((5, 32), (1, 5, 32), (5, 33, 100), (5, 32, 96), (1, 2, 3, 5, 7)):
    both_ways((n, c, h, w), size, "full")
