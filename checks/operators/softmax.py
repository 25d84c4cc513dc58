from typing import Any

import numpy as np

from gpudoctor import Dense, FunctionCompare


def forward(x: Any) -> Any:
    powers = np.exp(x - x.max(axis=1, keepdims=True))
    return powers / powers.sum(axis=1, keepdims=True)


def backward(y: Any, dy: Any) -> Any:
    return y * (dy - (dy * y).sum(axis=1, keepdims=True))


softmax = FunctionCompare("softmax", reference=forward)
softmax_grad = FunctionCompare("softmax_grad", reference=backward, prepare=lambda x, dy: (forward(x), dy))

# Without subtracting the maximum, the inputs of up to 500 would overflow.
for shape, reach in [((32, 100), 3), ((1, 1), 3), ((3, 33), 500), ((5, 257), 3), ((2, 3001), 3)]:
    x = Dense(*shape, low=-reach, high=reach)
    # A wide row's values are small, and the usual atol would hide their errors.
    atol = 1e-5 if shape[1] < 100 else 1e-6
    softmax.case([x], [Dense(*shape)], atol=atol)
    # Where the softmax is saturated, its gradient is all zeros.
    softmax_grad.case([Dense(*shape, low=-3, high=3), Dense(*shape)], [Dense(*shape)], atol=atol)
softmax.case([Dense(64, 3, edges=True)], [Dense(64, 3)])
