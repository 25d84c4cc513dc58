from typing import Any

import numpy as np

from gpudoctor import Dense, FunctionCompare


def forward(x: Any) -> Any:
    return 1 / (1 + np.exp(-x))


def backward(y: Any, dy: Any) -> Any:
    return dy * y * (1 - y)


sigmoid = FunctionCompare("sigmoid", reference=forward)
sigmoid_grad = FunctionCompare("sigmoid_grad", reference=backward, prepare=lambda x, dy: (forward(x), dy))

for shape, reach in [((32, 100), 6), ((1,), 6), ((33,), 6), ((1025,), 200)]:
    x = Dense(*shape, low=-reach, high=reach)
    sigmoid.case([x], [Dense(*shape)])
    sigmoid_grad.case([x, Dense(*shape)], [Dense(*shape)])
sigmoid.case([Dense(257, edges=True)], [Dense(257)])
sigmoid_grad.case([Dense(257, edges=True), Dense(257)], [Dense(257)])
