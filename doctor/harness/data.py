"""A case's data: seeded inputs, poisoned outputs, guard zones, and what the reference expects."""

import zlib
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpudoctor.harness.arguments import ADD_TO, DTYPES, Argument, Sequence, SequenceIds, Sparse
from gpudoctor.harness.cases import DeclaredCase
from gpudoctor.harness.protocol import GUARD_BYTES, KINDS, TensorLayout
from gpudoctor.model.errors import UsageError

Array = NDArray[Any]
# Signalling NaNs, which no arithmetic produces. The one for float32 serves int32 too.
POISON = {2: 0x7D5A, 4: 0x7FA5A5A5, 8: 0x7FF5A5A5A5A5A5A5}


@dataclass(frozen=True, slots=True)
class Buffer:
    """One allocation. It has an expected value if the kernel is to write it; otherwise it must not change."""

    name: str
    guarded: Array
    expected: Array | None = None
    accumulates: bool = False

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

    def for_reference(self) -> Any:
        values = self.values.astype(np.float64 if self.values.dtype.kind == "f" else np.int64)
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
        results = case.operator.reference(*(drawn.for_reference() for drawn in inputs), **case.config)
        results = _one_each(results, outputs, "the reference")
        expected = [_expected(drawn, result) for drawn, result in zip(outputs, results, strict=True)]
    data = Data([], [])
    for index, drawn in enumerate(inputs):
        _add(data, f"input {index}", drawn, None, random)
    for index, drawn in enumerate(outputs):
        _add(data, f"output {index}", drawn, expected[index], random)
    return data


def _draw(argument: Argument, random: np.random.Generator, entropy: list[int], *, filled: bool) -> _Drawn:
    def values(shape: tuple[int, ...]) -> Array:
        size = argument.dtype.itemsize
        return (
            _values(argument, shape, random)
            if filled
            else np.full(shape, POISON[size], f"u{size}").view(argument.dtype)
        )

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
    if dtype.kind == "i":
        return random.integers(int(argument.low), int(argument.high), shape, np.int32)
    values = np.array(random.uniform(argument.low, argument.high, shape), dtype)
    if argument.edges:
        tiny, largest = np.finfo(dtype).smallest_subnormal, np.finfo(dtype).max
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
    if array.dtype.kind not in "fiub":
        raise UsageError(f"{who} returned {type(result).__name__}, which is not an array of numbers")
    if array.shape != shape and not array.size == np.prod(shape) == 1:
        raise UsageError(f"{who} returned the shape {array.shape}, and the case declares {shape}")
    return array.reshape(shape) if drawn.places is None else array.reshape(shape)[drawn.places]


def _expected(drawn: _Drawn, result: Any) -> Array:
    expected = _stored(drawn, result, "the reference").astype(np.float64, copy=False)
    return expected + drawn.values if drawn.argument.mode is ADD_TO else expected


def _add(data: Data, name: str, drawn: _Drawn, expected: Array | None, random: np.random.Generator) -> None:
    argument = drawn.argument

    def allocate(label: str, values: Array | None, expected: Array | None = None) -> int | None:
        if values is None:
            return None
        # Finite and different everywhere, so that a stray copy or += changes them and a stray read shows.
        before, after = random.uniform(1000, 2000, (2, GUARD_BYTES // values.itemsize)).astype(values.dtype)
        guarded = np.concatenate([before, values.ravel(), after])
        data.buffers.append(Buffer(label, guarded, expected, argument.mode is ADD_TO))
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
            dtype=DTYPES.index(argument.dtype.name),
            kind=KINDS.index(kind) if kind in KINDS else 0,
            mode=argument.mode.value,
        )
    )
