from itertools import product
from typing import Any

from gpudoctor import ADD_TO, ASSIGN_TO, Dense, FunctionCompare


def reference(a: Any, b: Any, transpose_a: int, transpose_b: int) -> Any:
    return (a.T if transpose_a else a) @ (b.T if transpose_b else b)


mul = FunctionCompare("mul", reference=reference, modes=[ASSIGN_TO, ADD_TO])

for (m, k, n), transpose_a, transpose_b, mode in product(
    [(32, 84, 100), (1, 1, 1), (17, 33, 15), (257, 1001, 129)], (0, 1), (0, 1), mul.modes
):
    mul.case(
        [Dense((k, m) if transpose_a else (m, k)), Dense((n, k) if transpose_b else (k, n))],
        [Dense(m, n, mode=mode)],
        {"transpose_a": transpose_a, "transpose_b": transpose_b},
        # The rounding error of a float32 sum of k signed terms grows about as k does.
        atol=max(1e-5, 2e-7 * k),
        suite="quick" if k == 84 or (k < 84 and mode is ASSIGN_TO and transpose_a == transpose_b) else "full",
    )
