"""The kinds of argument that a case declares, by type and shape."""

import enum
import itertools
import numbers
import operator
from collections.abc import Callable, Iterable
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from gpudoctor.harness.dtypes import ELEMENT_TYPES, element_type
from gpudoctor.model.errors import UsageError

Fill = ArrayLike | Callable[[np.random.Generator, tuple[int, ...]], ArrayLike]


class Mode(enum.Enum):
    """Whether a kernel overwrites an output, or adds to it."""

    ASSIGN_TO = 0
    ADD_TO = 1


ASSIGN_TO = Mode.ASSIGN_TO
ADD_TO = Mode.ADD_TO


class Argument:
    """An input is drawn from `low` to `high`, with edge values if `edges`, or comes from `fill`."""

    def __init__(
        self,
        shape: Iterable[int],
        *,
        dtype: DTypeLike = "float32",
        mode: Mode = ASSIGN_TO,
        low: float | None = None,
        high: float | None = None,
        edges: bool = False,
        fill: Fill | None = None,
    ) -> None:
        try:
            self.shape = tuple(operator.index(extent) for extent in shape)
            self.dtype: np.dtype[Any] = np.dtype(dtype)
        except TypeError as error:
            raise UsageError(f"{type(self).__name__} takes whole numbers as its shape, and a dtype: {error}") from error
        if any(extent < 0 for extent in self.shape):
            raise UsageError(f"the shape {self.shape} has a negative extent")
        if self.dtype.name not in ELEMENT_TYPES:
            raise UsageError(f"the dtype must be one of {', '.join(ELEMENT_TYPES)}, not {self.dtype}")
        if not isinstance(mode, Mode):
            raise UsageError(f"the mode must be ASSIGN_TO or ADD_TO, not {mode!r}")
        self.low, self.high = _range(self.dtype, low, high)
        self.mode, self.edges, self.fill = mode, edges, fill

    def __str__(self) -> str:
        parts = ["x".join(map(str, self.shape)) or "scalar"]
        if self.dtype != np.float32:
            parts.append(element_type(self.dtype).label)
        if self.edges:
            parts.append("edges")
        return ":".join(parts)


def _range(dtype: np.dtype[Any], low: float | None, high: float | None) -> tuple[float, float]:
    if not all(isinstance(end, numbers.Real | None) for end in (low, high)):
        raise UsageError(f"low and high must be numbers, not {low!r} and {high!r}")
    reach = 1 if element_type(dtype).is_float else 100
    if low is None:
        low = 0 if dtype.kind == "u" else -reach
    if high is None:
        high = reach
    if not low < high:
        raise UsageError(f"low ({low}) must be less than high ({high})")
    if not element_type(dtype).is_float and not np.iinfo(dtype).min <= low < high <= np.iinfo(dtype).max + 1:
        raise UsageError(f"{dtype} cannot hold the values from {low} up to {high}")
    return low, high


class Dense(Argument):
    """An array of any rank, in row-major order: `Dense(32, 100, dtype="float64")`."""

    def __init__(self, *shape: Any, **options: Any) -> None:
        super().__init__(shape[0] if len(shape) == 1 and isinstance(shape[0], tuple | list) else shape, **options)


class SequenceIds(Argument):
    """Increasing int32 offsets from 0 to `batch`: `sequences` of them at random, or the given `offsets`."""

    def __init__(self, batch: int, *, sequences: int | None = None, offsets: Iterable[int] | None = None) -> None:
        self.batch = batch
        self.offsets = None if offsets is None else tuple(offsets)
        if self.offsets is not None:
            sequences = len(self.offsets) - 1
        self.sequences = min(batch, 4) if sequences is None else sequences
        if self.sequences < 1:
            raise UsageError("sequence ids need at least two offsets: the start and the end of one sequence")
        if self.offsets and (
            (self.offsets[0], self.offsets[-1]) != (0, batch)
            or any(a >= b for a, b in itertools.pairwise(self.offsets))
        ):
            raise UsageError(f"the offsets {self.offsets} must increase from 0 to the batch size, {batch}")
        if self.sequences > batch:
            raise UsageError(f"a batch of {batch} rows cannot hold {self.sequences} sequences")
        super().__init__((self.sequences + 1,), dtype="int32")

    def __str__(self) -> str:
        return f"ids{self.sequences}"


class Sequence(Argument):
    """A `[batch, width]` matrix with sequence ids. Arguments with equal `batch` and `sequences` share their ids."""

    def __init__(
        self,
        batch: int,
        width: int,
        *,
        sequences: int | None = None,
        offsets: Iterable[int] | None = None,
        **options: Any,
    ) -> None:
        super().__init__((batch, width), **options)
        self.ids = SequenceIds(batch, sequences=sequences, offsets=offsets)

    def __str__(self) -> str:
        return f"{super().__str__()}:seq{self.ids.sequences}"


class Sparse(Argument):
    """A CSR or CSC matrix with `nnz` entries at random places. As an output, the kernel fills in the values."""

    def __init__(
        self, rows: int, columns: int, *, nnz: int, format: Literal["csr", "csc"] = "csr", **options: Any
    ) -> None:
        super().__init__((rows, columns), **options)
        if format not in ("csr", "csc"):
            raise UsageError(f"the sparse format must be 'csr' or 'csc', not {format!r}")
        if not 0 <= nnz <= rows * columns:
            raise UsageError(f"a {rows}x{columns} matrix cannot have {nnz} non-zeros")
        self.nnz, self.format = nnz, format

    def __str__(self) -> str:
        return f"{super().__str__()}:{self.format}{self.nnz}"
