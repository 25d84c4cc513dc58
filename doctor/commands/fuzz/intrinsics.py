"""CUDA's own operations: packed and min/max intrinsics, bit counting, and exactly rounded floating point."""

import functools
import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from gpudoctor.commands.fuzz.expressions import BOOL, F16, F32, F64, I32, I64, U32, U64, Array, Operation, Type
from gpudoctor.commands.fuzz.operations import high_product, select

Compute = Callable[..., Any]
_LANES = {"s2": "int16", "u2": "uint16", "s4": "int8", "u4": "uint8"}
_SELECTORS = (0x0123, 0x5410, 0x7632, 0x4440, 0x6420, 0x1054, 0x3333)
_HALF_COMPARISONS = {"__hlt": operator.lt, "__hle": operator.le, "__hgt": operator.gt, "__heq": operator.eq}


def intrinsics(cuda: tuple[int, int], capability: int) -> Iterator[Operation]:
    """Those that this toolkit has for this GPU."""
    yield from _packed()
    yield from _of_bits()
    yield from _floats()
    if cuda >= (12, 0):
        yield from _min_and_max()
    # The forms of half arithmetic that are never contracted.
    if cuda >= (11, 8) and capability >= 53:
        yield from _halves()


def _call(kind: str, name: str, result: Type, operands: tuple[Type, ...], compute: Compute) -> Operation:
    cpp = f"{name}({', '.join(f'{{{index}}}' for index in range(len(operands)))})"
    return Operation(kind, result, operands, cpp, compute, cpp)


def _in_lanes(*operands: Array, lane: str, compute: Compute, saturating: bool) -> Array:
    result = compute(*(operand.view(lane).astype(np.int32) for operand in operands))
    if saturating:
        result = np.clip(result, np.iinfo(lane).min, np.iinfo(lane).max)
    packed: Array = result.astype(lane).view(np.uint32)
    return packed


def _packed_call(kind: str, name: str, count: int, lane: str, compute: Compute, saturating: bool = False) -> Operation:
    in_lanes = functools.partial(_in_lanes, lane=lane, compute=compute, saturating=saturating)
    return _call(kind, name, U32, (U32,) * count, in_lanes)


def _packed() -> Iterator[Operation]:
    for suffix, lane in _LANES.items():
        sign, count = suffix[0], suffix[1]
        yield _packed_call("packed-minmax", f"__vmax{suffix}", 2, lane, np.maximum)
        yield _packed_call("packed-minmax", f"__vmin{suffix}", 2, lane, np.minimum)
        yield _packed_call("packed-other", f"__vabsdiff{suffix}", 2, lane, lambda a, b: np.abs(a - b))
        yield _packed_call("packed-other", f"__vcmpgt{suffix}", 2, lane, lambda a, b: np.where(a > b, -1, 0))
        yield _packed_call("packed-other", f"__vadd{sign}s{count}", 2, lane, operator.add, saturating=True)
        yield _packed_call("packed-other", f"__vsub{sign}s{count}", 2, lane, operator.sub, saturating=True)
        if sign == "u":
            yield _packed_call("packed-add", f"__vadd{count}", 2, lane, operator.add)
            yield _packed_call("packed-add", f"__vsub{count}", 2, lane, operator.sub)


def _min_and_max() -> Iterator[Operation]:
    for name, choose in (("max", np.maximum), ("min", np.minimum)):
        of_three, with_relu = functools.partial(_of_all, choose), functools.partial(_with_relu, choose)
        of_sum = functools.partial(_of_sum, choose)
        yield _call("relu", f"__vi{name}_s32_relu", I32, (I32, I32), with_relu)
        yield _call("relu", f"__vi{name}3_s32_relu", I32, (I32, I32, I32), with_relu)
        yield _call("minmax3", f"__vi{name}3_s32", I32, (I32, I32, I32), of_three)
        yield _call("minmax3", f"__vi{name}3_u32", U32, (U32, U32, U32), of_three)
        yield _call("minmax3", f"__viadd{name}_u32", U32, (U32, U32, U32), of_sum)
        yield _packed_call("packed-minmax", f"__vi{name}_s16x2_relu", 2, "int16", with_relu)
        yield _packed_call("packed-minmax", f"__vi{name}3_s16x2", 3, "int16", of_three)
        yield _packed_call("packed-minmax", f"__vi{name}3_u16x2", 3, "uint16", of_three)


def _of_all(choose: Compute, *operands: Array) -> Any:
    return functools.reduce(choose, operands)


def _with_relu(choose: Compute, *operands: Array) -> Any:
    return np.maximum(_of_all(choose, *operands), 0)


def _of_sum(choose: Compute, a: Array, b: Array, c: Array) -> Any:
    return choose(a + b, c)


def _of_bits() -> Iterator[Operation]:
    yield _call("mulhi", "__mulhi", I32, (I32, I32), functools.partial(high_product, wide=I64))
    yield _call("mulhi", "__umulhi", U32, (U32, U32), functools.partial(high_product, wide=U64))
    yield _call("bits", "__popc", I32, (U32,), lambda a: np.unpackbits(a.view(np.uint8)).reshape(-1, 32).sum(axis=1))
    yield _call("bits", "__clz", I32, (I32,), lambda a: 32 - np.frexp(a.view(np.uint32).astype(np.float64))[1])
    yield _call("bits", "__usad", U32, (U32, U32, U32), lambda a, b, c: np.maximum(a, b) - np.minimum(a, b) + c)
    yield _call("bits", "__funnelshift_r", U32, (U32, U32, U32), lambda a, b, c: _joined(a, b) >> (c & 31))
    for selector in _SELECTORS:
        cpp = f"__byte_perm({{0}}, {{1}}, {selector:#06x})"
        yield Operation("permute", U32, (U32, U32), cpp, functools.partial(_permuted, selector=selector), cpp)


def _joined(low: Array, high: Array) -> Any:
    return high.astype(np.uint64) << np.uint64(32) | low


def _permuted(a: Array, b: Array, selector: int) -> Array:
    chosen = _joined(a, b).view(np.uint8).reshape(-1, 8)[:, [selector >> 4 * at & 7 for at in range(4)]]
    return np.ascontiguousarray(chosen).view(np.uint32).ravel()


def _floats() -> Iterator[Operation]:
    arithmetic = {"add": operator.add, "sub": operator.sub, "mul": operator.mul}
    for of, letter in ((F32, "f"), (F64, "d")):
        for name, compute in arithmetic.items():
            yield _call(f"f{name}", f"__{letter}{name}_rn", of, (of, of), compute)
        yield _call("fabs", "fabs", of, (of,), np.abs)
    yield _call("froot", "__fsqrt_rn", F32, (F32,), np.sqrt)
    yield _call("froot", "__fdiv_rn", F32, (F32, F32), operator.truediv)
    yield _call("convert", "__float2int_rz", I32, (F32,), _saturated_int)


def _saturated_int(a: Array) -> Any:
    return np.clip(np.nan_to_num(a.astype(np.float64)), -(2**31), 2**31 - 1)


def _halves() -> Iterator[Operation]:
    for name, compute in {"add": operator.add, "sub": operator.sub, "mul": operator.mul}.items():
        yield _call(f"f{name}", f"__h{name}_rn", F16, (F16, F16), compute)
    yield _call("fneg", "__hneg", F16, (F16,), operator.neg)
    yield _call("convert", "__float2half_rn", F16, (F32,), lambda a: a)
    yield _call("convert", "__half2float", F32, (F16,), lambda a: a)
    yield from (_call("compare", name, BOOL, (F16, F16), compare) for name, compare in _HALF_COMPARISONS.items())
    yield select(F16)
