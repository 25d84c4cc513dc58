"""Short names for the bits that go into a kernel and come out of it, by which GPUs are compared."""

import hashlib
from collections.abc import Iterable, Sequence

import numpy as np

from gpudoctor.harness.cases import DeclaredCase
from gpudoctor.harness.data import Array, Data

_DIGITS = 16


def input_digest(case: DeclaredCase, data: Data) -> str:
    """The same seed can give other inputs with another NumPy or processor, and then the outputs may differ by right."""
    return _digest((buffer.payload() for buffer in data.buffers), repr((dict(case.config), data.tensors)))


def output_digest(data: Data, after: Sequence[Array]) -> str:
    """Of the buffers that the kernel is to write, as it left them."""
    pairs = zip(data.buffers, after, strict=True)
    return _digest(buffer.payload(guarded) for buffer, guarded in pairs if buffer.expected is not None)


def _digest(arrays: Iterable[Array], settings: str = "") -> str:
    hashed = hashlib.sha256(settings.encode())
    for array in arrays:
        hashed.update(array.view(np.uint8).data)
    return hashed.hexdigest()[:_DIGITS]
