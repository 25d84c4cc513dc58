"""The types of element that an argument may have."""

from typing import Any, NamedTuple

import ml_dtypes
import numpy as np


class ElementType(NamedTuple):
    """What the harness needs to know of a type."""

    # In a case's id.
    label: str
    # What an output holds before it is written. For floating point, a signalling NaN, which no arithmetic produces.
    poison: int
    # As in PyTorch.
    rtol: float = 0.0
    atol: float = 0.0

    @property
    def is_float(self) -> bool:
        """NumPy does not count bfloat16 as one."""
        return self.rtol > 0


# In the order of gd::DType.
ELEMENT_TYPES = {
    "float16": ElementType("f16", 0x7D5A, 1e-3, 1e-5),
    "float32": ElementType("f32", 0x7FA5A5A5, 1.3e-6, 1e-5),
    "float64": ElementType("f64", 0x7FF5A5A5A5A5A5A5, 1e-7, 1e-7),
    "int32": ElementType("i32", 0x7FA5A5A5),
    "bfloat16": ElementType("bf16", 0x7FA5, 1.6e-2, 1e-5),
    "int64": ElementType("i64", 0x7FF5A5A5A5A5A5A5),
    "int8": ElementType("i8", 0x95),
    "uint8": ElementType("u8", 0xA5),
}


def element_type(dtype: np.dtype[Any]) -> ElementType:
    """That of an argument or a buffer."""
    return ELEMENT_TYPES[dtype.name]


def float_limits(dtype: np.dtype[Any]) -> tuple[float, float, float]:
    """The smallest denormal, the largest value, and the gap between 1 and the next."""
    limits = ml_dtypes.finfo(dtype)  # type: ignore[no-untyped-call]
    return float(limits.smallest_subnormal), float(limits.max), float(limits.eps)
