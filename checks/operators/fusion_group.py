from collections.abc import Callable
from typing import Any

import numpy as np

from gpudoctor import Dense, FunctionCompare, RuntimeKernel

# Each step's CUDA expression and NumPy function, in the order of the enum in fusion_group.cu.
STEPS: dict[str, tuple[str, Callable[[Any, Any], Any]]] = {
    "add": ("{a} + {b}", np.add),
    "sub": ("{a} - {b}", np.subtract),
    "mul": ("{a} * {b}", np.multiply),
    "relu": ("{a} < 0.0f ? 0.0f : {a}", lambda a, _: np.maximum(a, 0)),
    "sigmoid": ("1.0f / (1.0f + expf(-{a}))", lambda a, _: 1 / (1 + np.exp(-a))),
    "tanh": ("tanhf({a})", lambda a, _: np.tanh(a)),
}
# A step is its result's name, its kind, and one or two operands.
Chain = list[tuple[str, ...]]


def generate(name: str, inputs: list[str], chain: Chain, outputs: list[str]) -> RuntimeKernel:
    parameters = [*(f"const float* in_{value}" for value in inputs), *(f"float* out_{value}" for value in outputs)]
    lines = [
        f'extern "C" __global__ void {name}(const int* chain, {", ".join(parameters)}, long long count) {{',
        "  const long long i = (long long)blockIdx.x * blockDim.x + threadIdx.x;",
        "  if (i >= count) return;",
        *(f"  const float {value} = in_{value}[i];" for value in inputs),
        *(f"  const float {value} = {STEPS[kind][0].format(a=of[0], b=of[-1])};" for value, kind, *of in chain),
        *(f"  out_{value}[i] = {value};" for value in outputs),
        "}",
    ]
    return RuntimeKernel(name, "\n".join(lines))


def fuse(name: str, inputs: list[str], chain: Chain, outputs: list[str], shapes: list[tuple[int, ...]]) -> None:
    def reference(_: Any, *arrays: Any) -> Any:
        values = dict(zip(inputs, arrays, strict=True))
        for value, kind, *of in chain:
            values[value] = STEPS[kind][1](values[of[0]], values[of[-1]])
        return tuple(values[value] for value in outputs)

    names = inputs + [step[0] for step in chain]
    rows = [
        [
            list(STEPS).index(kind),
            names.index(of[0]),
            names.index(of[-1]),
            outputs.index(value) if value in outputs else -1,
        ]
        for value, kind, *of in chain
    ]
    operator = FunctionCompare("fusion_group", reference=reference)
    for shape in shapes:
        operator.case(
            [Dense(len(rows), 4, dtype="int32", fill=rows), *[Dense(*shape, low=-0.5, high=0.5)] * len(inputs)],
            [Dense(*shape)] * len(outputs),
            name=f"{name},{'x'.join(map(str, shape))}",
            rtol=0,
            runtime_kernel=generate(name, inputs, chain, outputs),
        )


fuse("relu_of_sum", ["x", "y"], [("s", "add", "x", "y"), ("z", "relu", "s")], ["z"], [(256, 256), (1,), (257,)])
GATE: Chain = [
    ("p", "mul", "x", "y"),
    ("gate", "sigmoid", "p"),
    ("d", "sub", "w", "x"),
    ("cell", "tanh", "d"),
    ("h", "mul", "gate", "cell"),
]
fuse("gate", ["x", "y", "w"], GATE, ["gate", "cell", "h"], [(33, 31)])
