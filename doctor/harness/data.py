"""A case's data: seeded inputs, poisoned outputs, guard zones, and what the reference expects."""

import zlib
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpudoctor.harness.arguments import ADD_TO, Argument, Sequence, SequenceIds, Sparse
from gpudoctor.harness.cases import DeclaredCase
from gpudoctor.harness.dtypes import ELEMENT_TYPES, element_type, float_limits
from gpudoctor.harness.protocol import GUARD_BYTES, KINDS, TensorLayout
from gpudoctor.harness.tolerance import is_small, scaled_atol
from gpudoctor.model.errors import UsageError

Array = NDArray[Any]
_NUDGE = 2.0**-23


@dataclass(frozen=True, slots=True)
class Buffer:
    """One allocation. It has an expected value if the kernel is to write it; otherwise it must not change."""

    name: str
    guarded: Array
    expected: Array | None = None
    accumulates: bool = False
    # For a case that gives none.
    atol: float = 0.0

    def payload(self, guarded: Array | None = None) -> Array:
        """The part between the guards, of this buffer or of a copy that a kernel has worked on."""
        guard = GUARD_BYTES // self.guarded.itemsize
        return (self.guarded if guarded is None else guarded)[guard:-guard]


@dataclass(frozen=True, slots=True)
class Data:
    """A case's buffers, and how its arguments lie in them."""

    buffers: list[Buffer]
    tensors: list[TensorLayout]


@dataclass(slots=True)
class _Drawn:
    argument: Argument
    values: Array
    offsets: Array | None = None
    indices: Array | None = None
    # Where a sparse matrix's values lie in the dense one.
    places: tuple[Array, Array] | None = None

    def for_reference(self, nudging: np.random.Generator | None = None) -> Any:
        """With `nudging`, each floating-point value moves by about float32's rounding error."""
        is_float = element_type(self.values.dtype).is_float
        values: Array = self.values.astype(np.float64 if is_float else np.int64)
        if is_float and nudging:
            values = np.asarray(values * (1 + nudging.uniform(-_NUDGE, _NUDGE, values.shape)))
        if self.places is not None:
            dense = np.zeros(self.argument.shape, values.dtype)
            dense[self.places] = values
            return dense
        return values if self.offsets is None else (values, self.offsets.copy())


def make_data(case: DeclaredCase, seed: int) -> Data:
    """Draw the inputs, and call the reference on them."""
    entropy = [seed, zlib.crc32(case.id.encode())]
    random = np.random.default_rng(entropy)
    with np.errstate(all="ignore"):
        inputs = [_draw(argument, random, entropy, filled=True) for argument in case.inputs]
        outputs = [_draw(argument, random, entropy, filled=argument.mode is ADD_TO) for argument in case.outputs]
        if case.operator.prepare:
            prepared = case.operator.prepare(*(drawn.for_reference() for drawn in inputs), **case.config)
            for drawn, values in zip(inputs, _one_each(prepared, inputs, "prepare"), strict=True):
                drawn.values = _stored(drawn, values, "prepare").astype(drawn.values.dtype)
        expected = _expectations(case, inputs, outputs)
        atols = _default_atols(case, inputs, outputs, expected)
    data = Data([], [])
    for index, drawn in enumerate(inputs):
        _add(data, f"input {index}", drawn, random)
    for index, drawn in enumerate(outputs):
        _add(data, f"output {index}", drawn, random, expected[index], atols[index])
    return data


def _expectations(
    case: DeclaredCase, inputs: list[_Drawn], outputs: list[_Drawn], nudging: np.random.Generator | None = None
) -> list[Array]:
    results = case.operator.reference(*(drawn.for_reference(nudging) for drawn in inputs), **case.config)
    return [_expected(*pair) for pair in zip(outputs, _one_each(results, outputs, "the reference"), strict=True)]


def _default_atols(
    case: DeclaredCase, inputs: list[_Drawn], outputs: list[_Drawn], expected: list[Array]
) -> list[float]:
    dtypes = [drawn.values.dtype for drawn in outputs]
    usual = [element_type(dtype).atol for dtype in dtypes]
    if case.atol is not None or case.exact or not any(map(is_small, expected, dtypes)):
        return usual
    try:
        nudged = _expectations(case, inputs, outputs, np.random.default_rng(0))
    except Exception:
        # A reference may insist on exact inputs, such as probabilities that add up to 1.
        nudged = expected
    return list(map(scaled_atol, expected, nudged, dtypes))


def _draw(argument: Argument, random: np.random.Generator, entropy: list[int], *, filled: bool) -> _Drawn:
    def values(shape: tuple[int, ...]) -> Array:
        if filled:
            return _values(argument, shape, random)
        dtype = argument.dtype
        return np.full(shape, element_type(dtype).poison, f"u{dtype.itemsize}").view(dtype)

    if isinstance(argument, SequenceIds) and filled:
        return _Drawn(argument, _offsets(argument, entropy))
    if isinstance(argument, Sequence):
        return _Drawn(argument, values(argument.shape), _offsets(argument.ids, entropy))
    if not isinstance(argument, Sparse):
        return _Drawn(argument, values(argument.shape))
    lines, length = argument.shape if argument.format == "csr" else argument.shape[::-1]
    line, index = np.divmod(np.sort(random.choice(lines * length, argument.nnz, replace=False)), max(length, 1))
    offsets = np.searchsorted(line, np.arange(lines + 1)).astype(np.int32)
    places = (line, index) if argument.format == "csr" else (index, line)
    return _Drawn(argument, values((argument.nnz,)), offsets, index.astype(np.int32), places)


def _values(argument: Argument, shape: tuple[int, ...], random: np.random.Generator) -> Array:
    dtype = argument.dtype
    if argument.fill is not None:
        given = argument.fill(random, shape) if callable(argument.fill) else argument.fill
        return np.array(np.broadcast_to(given, shape), dtype, order="C")
    if not element_type(dtype).is_float:
        return random.integers(int(argument.low), int(argument.high), shape, dtype)
    values = np.array(random.uniform(argument.low, argument.high, shape), dtype)
    if argument.edges:
        tiny, largest, _ = float_limits(dtype)
        edges = np.array([0.0, -0.0, tiny, -tiny, largest, -largest, np.inf, -np.inf, np.nan], dtype)
        places = random.permutation(values.size)[: (values.size + 1) // 2]
        values.flat[places] = np.resize(random.permutation(edges), places.size)
    return values


def _offsets(ids: SequenceIds, entropy: list[int]) -> Array:
    if ids.offsets:
        return np.array(ids.offsets, np.int32)
    shared = np.random.default_rng([*entropy, ids.batch, ids.sequences])
    cuts = shared.choice(np.arange(1, ids.batch), ids.sequences - 1, replace=False)
    return np.array([0, *sorted(cuts), ids.batch], np.int32)


def _one_each(returned: Any, wanted: list[_Drawn], who: str) -> list[Any]:
    results = list(returned) if isinstance(returned, tuple) else [returned]
    if len(results) != len(wanted):
        raise UsageError(f"{who} returned {len(results)} arrays, and the case declares {len(wanted)}")
    return results


def _stored(drawn: _Drawn, result: Any, who: str) -> Array:
    """The values that a result has in memory."""
    array = np.asarray(result[0] if isinstance(result, tuple) else result)
    shape = drawn.argument.shape
    if array.dtype.kind not in "fiub" and array.dtype.name not in ELEMENT_TYPES:
        raise UsageError(f"{who} returned {type(result).__name__}, which is not an array of numbers")
    if array.shape != shape and not array.size == np.prod(shape) == 1:
        raise UsageError(f"{who} returned the shape {array.shape}, and the case declares {shape}")
    return array.reshape(shape) if drawn.places is None else array.reshape(shape)[drawn.places]


def _expected(drawn: _Drawn, result: Any) -> Array:
    stored = _stored(drawn, result, "the reference")
    # float64 cannot hold every int64.
    is_whole = stored.dtype.kind in "iub" and not element_type(drawn.values.dtype).is_float
    expected = stored.astype(np.int64 if is_whole else np.float64, copy=False)
    return expected + drawn.values.astype(expected.dtype) if drawn.argument.mode is ADD_TO else expected


def _add(
    data: Data, name: str, drawn: _Drawn, random: np.random.Generator, expected: Array | None = None, atol: float = 0.0
) -> None:
    argument = drawn.argument

    def allocate(label: str, values: Array | None, expected: Array | None = None) -> int | None:
        if values is None:
            return None
        # Finite and different everywhere, so that a stray copy or += changes them and a stray read shows.
        least = 1000 if values.itemsize > 1 else 60
        before, after = random.uniform(least, 2 * least, (2, GUARD_BYTES // values.itemsize)).astype(values.dtype)
        guarded = np.concatenate([before, values.ravel(), after])
        data.buffers.append(Buffer(label, guarded, expected, argument.mode is ADD_TO, atol))
        return len(data.buffers) - 1

    kind = argument.format if isinstance(argument, Sparse) else type(argument).__name__.lower()
    offsets = drawn.values if isinstance(argument, SequenceIds) else drawn.offsets
    data.tensors.append(
        TensorLayout(
            values=allocate(name, drawn.values, expected),
            offsets=allocate(f"the offsets of {name}", drawn.offsets),
            indices=allocate(f"the indices of {name}", drawn.indices),
            shape=list(argument.shape),
            size=drawn.values.size,
            segments=0 if offsets is None else offsets.size - 1,
            dtype=list(ELEMENT_TYPES).index(argument.dtype.name),
            kind=KINDS.index(kind) if kind in KINDS else 0,
            mode=argument.mode.value,
        )
    )
