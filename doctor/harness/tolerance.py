"""The default absolute tolerance, held to the reference's scale, so that a kernel that writes zeros cannot pass."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpudoctor.harness.dtypes import element_type, float_limits

# Of the largest expected value. It leaves room for a kernel whose own steps are much larger than its result.
_SHARE = 0.01
# Times what rounding the inputs once more does to the result. A long sum rounds many times.
_ROUNDINGS = 100
# A kernel may cancel against a constant, as in 1 - cos(x), which leaves about this many roundings of 1.
_ROUNDINGS_OF_ONE = 4


def largest(values: NDArray[Any]) -> float:
    """The largest finite magnitude, or 0."""
    return float(np.max(np.abs(values), where=np.isfinite(values), initial=0))


def is_small(expected: NDArray[Any], dtype: np.dtype[Any]) -> bool:
    """Whether the type's usual tolerance is more than a small part of these values."""
    return 0 < _SHARE * largest(expected) < element_type(dtype).atol


def scaled_atol(expected: NDArray[Any], nudged: NDArray[Any], dtype: np.dtype[Any]) -> float:
    """`nudged` is the reference's result for inputs that differ in their last bit."""
    usual, scale, noise = element_type(dtype).atol, largest(expected), largest(nudged - expected)
    # A result that is only what is left when large terms cancel says nothing of the size of their rounding errors.
    if not is_small(expected, dtype) or noise > _SHARE * scale:
        return usual
    # The narrow types are computed in float32. A result below one rounding of 1 cannot have come about in that way.
    rounding = float_limits(np.dtype(np.float64 if dtype.itemsize == 8 else np.float32))[2]
    against_one = min(_ROUNDINGS_OF_ONE * rounding, scale / 2) if scale > rounding / 2 else 0
    return min(usual, max(_SHARE * scale, _ROUNDINGS * noise, against_one, float_limits(dtype)[0]))
