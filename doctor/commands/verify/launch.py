"""One launch, as the program asked for it."""

import math
import struct
from collections.abc import Sequence
from dataclasses import dataclass

from gpudoctor.commands.verify.agent import Agent, Event
from gpudoctor.commands.verify.ptx import Parameter

LEGACY_STREAM, _PER_THREAD_STREAM = 1, 2
# In `extra`, the key before the address of the arguments.
_BUFFER_POINTER = 1


@dataclass(frozen=True, slots=True)
class Launch:
    """Its pointers are good until the program's call returns."""

    event: Event
    kernel: int
    # The grid, the block, and the bytes of dynamic shared memory.
    shape: tuple[int, ...]
    stream: int
    pointers: int
    extra: int

    @classmethod
    def of(cls, event: Event, agent: Agent) -> "Launch":
        """From any of the driver's three ways."""
        words = event.arguments
        if "KernelEx" in event.name:
            *shape, stream = struct.unpack("<7I4xQ", agent.read(words[0], 40))
            kernel, pointers, extra = words[1:4]
        else:
            shape = list(struct.unpack("<7I4x", struct.pack("<4Q", *words[1:5])))
            kernel, stream, pointers, extra = words[0], *words[5:8]
        default = _PER_THREAD_STREAM if event.name.endswith("_ptsz") else LEGACY_STREAM
        return cls(event, kernel, tuple(shape), stream or default, pointers, extra)

    @property
    def threads(self) -> int:
        """In one block."""
        return math.prod(self.shape[3:6])

    def arguments(self, parameters: Sequence[Parameter], agent: Agent) -> bytes:
        """In one buffer."""
        size = parameters[-1].offset + parameters[-1].size if parameters else 0
        if not self.pointers:
            pairs = struct.iter_unpack("<2Q", agent.read(self.extra, 32)) if size else ()
            return b"".join(agent.read(value, size) for key, value in pairs if key == _BUFFER_POINTER)
        buffer = bytearray(size)
        addresses = struct.unpack(f"<{len(parameters)}Q", agent.read(self.pointers, 8 * len(parameters)))
        for parameter, address in zip(parameters, addresses, strict=True):
            buffer[parameter.offset : parameter.offset + parameter.size] = agent.read(address, parameter.size)
        return bytes(buffer)

    def again(self, function: int, agent: Agent) -> None:
        """The same call, for another function."""
        if "KernelEx" in self.event.name:
            agent.call(self.event.name, self.event.arguments[0], function, self.pointers, self.extra)
        else:
            agent.call(self.event.name, function, *self.shape, self.stream, self.pointers, self.extra)
