"""Holding what a kernel left in memory against what was expected."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from gpudoctor.harness.cases import DeclaredCase
from gpudoctor.harness.data import Array, Buffer
from gpudoctor.harness.dtypes import element_type
from gpudoctor.model.report import CaseResult

_ONLY_ZEROS = "zeros would pass too: the reference gives nothing else for these inputs"
_ADDS_NOTHING = "a kernel that does nothing would pass too: the reference adds only zeros for these inputs"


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
                from_cpu = buffer.payload(on_cpu[index]).astype(buffer.expected.dtype)
                wrong = _mismatch(case, buffer, actual, from_cpu, "the CPU")
            found += [wrong] if wrong else []
    return found


def why_empty(case: DeclaredCase, buffers: Sequence[Buffer]) -> str:
    """Why passing would say nothing of the kernel's arithmetic, or nothing if it would."""
    outputs = [buffer.expected for buffer in buffers if buffer.expected is not None and buffer.expected.size]
    is_meant = _has_chosen_values(case) or any(each.fill is not None for each in case.inputs)
    if outputs and not is_meant and all(np.isnan(expected).all() for expected in outputs):
        return "it proves nothing: the reference gives only NaN for these inputs"
    return ""


def weakness(case: DeclaredCase, buffers: Sequence[Buffer]) -> str:
    """A remark if a kernel that computes nothing would pass too, or nothing."""
    outputs = [(each, each.expected.ravel()) for each in buffers if each.expected is not None and each.expected.size]
    with np.errstate(all="ignore"):
        for buffer, expected in outputs:
            # The largest value is the one that zeros are furthest from.
            top = expected[[np.argmax(np.abs(expected))]]
            if top[0] != 0 and _would_pass(case, buffer, np.zeros(1, buffer.guarded.dtype), top):
                return f"zeros would pass too: the tolerance is larger than every value of {buffer.name}"
        if not outputs or _has_chosen_values(case):
            return ""
        if not any(expected.any() for _, expected in outputs):
            return _ONLY_ZEROS
        if all(buffer.accumulates and np.array_equal(buffer.payload(), expected) for buffer, expected in outputs):
            return _ADDS_NOTHING
        if all(np.isnan(expected).all() for _, expected in outputs):
            return "NaN would pass too: the reference gives nothing else for these inputs"
        if all(_would_pass(case, buffer, buffer.payload(), expected) for buffer, expected in outputs):
            return "a kernel that does nothing would pass too: the outputs start within the tolerance of the result"
    return ""


def without_idle_remarks(results: Sequence[CaseResult]) -> list[CaseResult]:
    """A result that is rightly zero, as of an empty matrix, is a fair edge case beside others that prove more."""
    proved = {result.operator for result in results if result.status == "passed" and not result.remark}
    return [
        replace(each, remark="") if each.operator in proved and each.remark in (_ONLY_ZEROS, _ADDS_NOTHING) else each
        for each in results
    ]


def _has_chosen_values(case: DeclaredCase) -> bool:
    """Whether the case's author can be taken to know what the reference gives."""
    is_constant = any(each.fill is not None and not callable(each.fill) for each in case.inputs)
    return case.exact or not case.inputs or is_constant or any(each.edges for each in case.inputs)


def _would_pass(case: DeclaredCase, buffer: Buffer, actual: Array, expected: Array) -> bool:
    # A few values usually settle it.
    return not any(_wrong_elements(case, buffer, actual[:end], expected[:end]).size for end in (64, None))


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
    wrong = _wrong_elements(case, buffer, actual, expected)
    if not wrong.size:
        return None
    assert buffer.expected is not None
    error = np.abs(actual[wrong].astype(np.float64) - expected[wrong])
    worst = wrong[np.argmax(np.where(np.isnan(error), np.inf, error))]
    index = ", ".join(map(str, np.unravel_index(worst, buffer.expected.shape)))
    message = (
        f"{buffer.name}: {wrong.size} of {actual.size} elements differ from {source}; "
        f"the worst is at [{index}]: got {_shown(actual[worst])}, expected {_shown(expected[worst])}"
    )
    if unwritten := np.count_nonzero(_bits(actual[wrong]) == element_type(actual.dtype).poison):
        return f"{message}; {unwritten} were never written"
    before = buffer.payload().astype(expected.dtype)
    if buffer.accumulates and not _wrong_elements(case, buffer, actual, expected - before).size:
        return f"{message}; the kernel assigned, but the output is ADD_TO"
    if not buffer.accumulates and wrong.size == actual.size and np.isnan(actual).all():
        return f"{message}; all are NaN, as when a kernel accumulates into an ASSIGN_TO output"
    if case.atol is None and buffer.atol < element_type(actual.dtype).atol:
        return f"{message}; the values are small, so atol is {buffer.atol:.2g}, unless the case gives its own"
    return message


def _shown(value: np.generic) -> str:
    return str(value) if isinstance(value, np.integer) else f"{float(value.item()):.9g}"


def _wrong_elements(case: DeclaredCase, buffer: Buffer, actual: Array, expected: Array) -> Array:
    kind = element_type(actual.dtype)
    if not kind.is_float:
        return np.flatnonzero(actual != expected)
    rtol, atol = kind.rtol if case.rtol is None else case.rtol, buffer.atol if case.atol is None else case.atol
    if case.exact:
        suspects = np.flatnonzero((_bits(actual) != _bits(expected.astype(actual.dtype))) | np.isnan(actual))
        fine = np.zeros(suspects.size, bool)
    else:
        # Written so that NaN and infinity on either side are suspects.
        suspects = np.flatnonzero(~(np.abs(actual - expected) - rtol * np.abs(expected) <= atol))
        fine = np.isinf(actual[suspects]) & (actual[suspects] == expected[suspects].astype(actual.dtype))
    written = _bits(actual[suspects]) != kind.poison
    fine |= np.isnan(actual[suspects]) & np.isnan(expected[suspects]) & written
    return np.compress(~fine, suspects)
