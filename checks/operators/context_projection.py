from itertools import pairwise, product
from typing import Any

import numpy as np

from gpudoctor import ADD_TO, ASSIGN_TO, FunctionCompare, Sequence


def reference(sequence: Any, start: int, length: int) -> Any:
    x, offsets = sequence
    projected = np.zeros((len(x), length, x.shape[1]))
    for (begin, end), slot in product(pairwise(offsets), range(length)):
        rows = np.arange(begin, end)
        rows = rows[(begin <= rows + start + slot) & (rows + start + slot < end)]
        projected[rows, slot] = x[rows + start + slot]
    return projected.reshape(len(x), -1)


projection = FunctionCompare("context_projection", reference=reference, modes=[ASSIGN_TO, ADD_TO])

QUICK = [(-5, 7), (-1, 3), (0, 1), (3, 2)]
for (batch, width, sequences), start, length in product(
    [(1, 1, 1), (37, 9, 5), (200, 33, 60)], range(-5, 4), range(1, 8)
):
    projection.case(
        [Sequence(batch, width, sequences=sequences)],
        [Sequence(batch, width * length, sequences=sequences, mode=ADD_TO)],
        {"start": start, "length": length},
        suite="quick" if (start, length) in QUICK and batch < 200 else "full",
    )
projection.case([Sequence(33, 8, edges=True)], [Sequence(33, 24)], {"start": -1, "length": 3}, exact=True)
