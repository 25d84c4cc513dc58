"""Holding what a kernel left in memory against what was expected."""

from collections.abc import Iterator, Sequence

import numpy as np

from gpudoctor.harness.cases import DeclaredCase
from gpudoctor.harness.data import POISON, Array, Buffer

# rtol and atol, as in PyTorch.
TOLERANCES = {"float16": (1e-3, 1e-5), "float32": (1.3e-6, 1e-5), "float64": (1e-7, 1e-7), "int32": (0.0, 0.0)}


def problems(
    case: DeclaredCase, buffers: Sequence[Buffer], after: Sequence[Array], on_cpu: Sequence[Array] | None
) -> list[str]:
    """`on_cpu` is what the CPU kernel left, if it passed."""
    found: list[str] = []
    with np.errstate(all="ignore"):
        for index, (buffer, guarded) in enumerate(zip(buffers, after, strict=True)):
            found += _stray_writes(buffer, guarded)
            if buffer.expected is None:
                continue
            actual = buffer.payload(guarded)
            wrong = _mismatch(case, buffer, actual, buffer.expected.ravel(), "the reference")
            if not wrong and on_cpu:
                wrong = _mismatch(case, buffer, actual, buffer.payload(on_cpu[index]).astype(np.float64), "the CPU")
            found += [wrong] if wrong else []
    return found


def _bits(array: Array) -> Array:
    return array.view(f"u{array.itemsize}")


def _stray_writes(buffer: Buffer, guarded: Array) -> Iterator[str]:
    size = buffer.payload().size
    guard = (guarded.size - size) // 2

    def changed(start: int, stop: int) -> Array:
        return np.flatnonzero(_bits(guarded[start:stop]) != _bits(buffer.guarded[start:stop])) + (start - guard)

    if (before := changed(0, guard)).size:
        yield f"wrote before the start of {buffer.name}, at element {before[-1]}"
    if (beyond := changed(guard + size, guarded.size)).size:
        yield f"wrote past the end of {buffer.name}, at element {beyond[0]} of {size}"
    if buffer.expected is None and (inside := changed(guard, guard + size)).size:
        was, now = buffer.payload()[inside[0]], buffer.payload(guarded)[inside[0]]
        yield f"changed {buffer.name}: {inside.size} of {size} elements, the first at [{inside[0]}] from {was} to {now}"


def _mismatch(case: DeclaredCase, buffer: Buffer, actual: Array, expected: Array, source: str) -> str | None:
    wrong = _wrong_elements(case, actual, expected)
    if not wrong.size:
        return None
    assert buffer.expected is not None
    error = np.abs(actual[wrong] - expected[wrong])
    worst = wrong[np.argmax(np.where(np.isnan(error), np.inf, error))]
    index = ", ".join(map(str, np.unravel_index(worst, buffer.expected.shape)))
    message = (
        f"{buffer.name}: {wrong.size} of {actual.size} elements differ from {source}; "
        f"the worst is at [{index}]: got {actual[worst].item():.9g}, expected {expected[worst].item():.9g}"
    )
    if unwritten := np.count_nonzero(_bits(actual[wrong]) == POISON[actual.itemsize]):
        return f"{message}; {unwritten} were never written"
    if buffer.accumulates and not _wrong_elements(case, actual, expected - buffer.payload()).size:
        return f"{message}; the kernel assigned, but the output is ADD_TO"
    if not buffer.accumulates and wrong.size == actual.size and np.isnan(actual).all():
        return f"{message}; all are NaN, as when a kernel accumulates into an ASSIGN_TO output"
    return message


def _wrong_elements(case: DeclaredCase, actual: Array, expected: Array) -> Array:
    rtol, atol = TOLERANCES[actual.dtype.name]
    if actual.dtype.kind == "f":
        rtol, atol = rtol if case.rtol is None else case.rtol, atol if case.atol is None else case.atol
    if case.exact and actual.dtype.kind == "f":
        suspects = np.flatnonzero((_bits(actual) != _bits(expected.astype(actual.dtype))) | np.isnan(actual))
        fine = np.zeros(suspects.size, bool)
    else:
        # Written so that NaN and infinity on either side are suspects.
        suspects = np.flatnonzero(~(np.abs(actual - expected) - rtol * np.abs(expected) <= atol))
        fine = np.isinf(actual[suspects]) & (actual[suspects] == expected[suspects].astype(actual.dtype))
    written = _bits(actual[suspects]) != POISON[actual.itemsize]
    fine |= np.isnan(actual[suspects]) & np.isnan(expected[suspects]) & written
    return np.compress(~fine, suspects)
