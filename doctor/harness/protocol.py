"""What the harness and its workers say to each other: a line of JSON each way, and buffers in shared memory."""

from typing import Literal, TypedDict

GUARD_BYTES = 4096
# In the order of gd::Kind.
KINDS = ("dense", "sequenceids", "sequence", "csr", "csc")


class TensorLayout(TypedDict):
    """One argument, as gd::Tensor has it."""

    # These three are indices into the request's buffers.
    values: int | None
    offsets: int | None
    indices: int | None
    shape: list[int]
    size: int
    segments: int
    dtype: int
    kind: int
    mode: int


class Request(TypedDict):
    """A kernel to run, and its arguments."""

    library: str
    kernel: str
    # Each buffer's start in the shared memory and its length, guards included.
    buffers: list[tuple[int, int]]
    tensors: list[TensorLayout]
    inputs: int
    config: dict[str, float]
    devices: list[int]
    # Name, source, and the toolkit that may hold NVRTC.
    runtime_kernel: tuple[str, str, str] | None
    # The sanitizer that the worker runs under, or nothing. Guards would hide from it, so it gets exact allocations.
    sanitizer: str
    # The buffers that the kernel must overwrite.
    unset: list[int]


class Reply(TypedDict):
    """How the kernel ended."""

    # After "crashed" the worker's state cannot be trusted. After "no-memory" there is no result to judge.
    # "absent" means that the library has no kernel for the place, and "reported" that a sanitizer found a fault.
    status: Literal["ran", "refused", "no-memory", "crashed", "hung", "skipped", "absent", "reported"]
    detail: str
