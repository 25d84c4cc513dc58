"""gpudoctor's public API: the harness that operator tests are written on. Everything else is internal."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from gpudoctor.model.release import VERSION

__version__ = VERSION

if TYPE_CHECKING:
    from gpudoctor.api.declare import Case, FunctionCompare
    from gpudoctor.harness.arguments import ADD_TO, ASSIGN_TO, Dense, Sequence, SequenceIds, Sparse
    from gpudoctor.harness.cases import RuntimeKernel

__all__ = [
    "ADD_TO",
    "ASSIGN_TO",
    "Case",
    "Dense",
    "FunctionCompare",
    "RuntimeKernel",
    "Sequence",
    "SequenceIds",
    "Sparse",
]


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that `check` does not pay for NumPy.
    if name in __all__:
        arguments, declare = import_module("gpudoctor.harness.arguments"), import_module("gpudoctor.api.declare")
        return getattr(arguments if hasattr(arguments, name) else declare, name)
    raise AttributeError(f"module 'gpudoctor' has no attribute {name!r}")
