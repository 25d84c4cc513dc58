"""Everything that `from gpudoctor import ...` offers."""

from gpudoctor.harness.arguments import ADD_TO, ASSIGN_TO, Dense, Sequence, SequenceIds, Sparse
from gpudoctor.harness.declare import Case, FunctionCompare, RuntimeKernel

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
