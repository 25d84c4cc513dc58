"""This end of the talk with agent.c, in one process of the user's command."""

import socket
import struct
from collections.abc import Iterator
from typing import NamedTuple

_RESUME, _CALL, _READ, _WRITE, _HOLD = range(5)
_EVENT = struct.Struct("<40s10Q")
_REQUEST = struct.Struct("<14Q")
# The agent has a megabyte. The first half is for arguments and results, and it reads through the second.
ROOM = 2**19
_NOT_READY, _CONTEXT_IS_GONE, _FIRST_FAULT, _LAST_FAULT = 600, 709, 700, 719


class GoneError(Exception):
    """The process has ended."""


class DriverError(Exception):
    """A call of the driver failed."""

    def __init__(self, function: str, status: int) -> None:
        super().__init__(f"{function} failed with error {status}")
        self.status = status


class Event(NamedTuple):
    """A call that the program made."""

    name: str
    context: int
    # What it gave back through its first argument; for a launch that has been made, its status.
    result: int
    # As they lie in memory, eight bytes at a time.
    arguments: tuple[int, ...]


class Agent:
    """Only while the process waits for `resume` can it be asked anything."""

    def __init__(self, connection: socket.socket) -> None:
        self._connection, self._stream = connection, connection.makefile("rb")
        hello: tuple[int, ...] = struct.unpack("<3Q", self._receive(24))
        self.pid, self.arena, self.cupti_error = hello

    def wait(self) -> tuple[list[Event], str]:
        """The calls since the last time; and the kernel's name, if the last of them is a launch."""
        count, name_size = struct.unpack("<2Q", self._receive(16))
        rows = _EVENT.iter_unpack(self._receive(count * _EVENT.size))
        events = [
            Event(name.rstrip(b"\0").decode(), context, result, tuple(rest)) for name, context, result, *rest in rows
        ]
        return events, self._receive(name_size).decode(errors="replace")

    def resume(self, *, wants_its_end: bool = False, is_finished: bool = False) -> None:
        """Let the call go on. A kernel that is finished with is not heard of again."""
        self._send(_RESUME, wants_its_end | is_finished << 1)

    def hold_others(self) -> bool:
        """Keep its other threads out of the driver until the launch is over. False if one would not come out."""
        return bool(self._ask(_HOLD, 0))

    def status(self, function: str, *arguments: int) -> int:
        """Call the driver."""
        return self._ask(_CALL, len(function), *arguments, data=function.encode()) % 2**32

    def call(self, function: str, *arguments: int) -> None:
        """The same, raising DriverError for a failure."""
        if status := self.status(function, *arguments):
            raise DriverError(function, status)

    def get(self, function: str, *arguments: int, results: int = 1) -> int:
        """The last result of a function whose first arguments take them. `result(0)` has the first."""
        self.write(bytes(16), ROOM - 16)
        self.call(function, *(self.arena + ROOM - 16 + 8 * at for at in range(results)), *arguments)
        return self.result(results - 1)

    def result(self, index: int) -> int:
        """Of the last `get`."""
        return self.word_at(self.arena + ROOM - 16 + 8 * index)

    def is_busy(self, stream: int) -> bool:
        """Whether a stream has work left. A kernel's fault raises DriverError."""
        status = self.status("cuStreamQuery", stream)
        if _FIRST_FAULT <= status <= _LAST_FAULT and status != _CONTEXT_IS_GONE:
            raise DriverError("a kernel", status)
        return status == _NOT_READY

    def write(self, data: bytes, offset: int = 0) -> int:
        """Put data in its arena. Returns the address."""
        self._ask(_WRITE, 0, offset, len(data), data=data)
        return self.arena + offset

    def read(self, address: int, size: int) -> bytes:
        """Its memory, or as much of that as is there."""
        return b"".join(self._pieces(address, size))

    def word_at(self, address: int) -> int:
        """Eight bytes of its memory."""
        return int.from_bytes(self.read(address, 8), "little")

    def text_at(self, address: int) -> bytes:
        """Up to the first zero."""
        pieces = []
        for piece in self._pieces(address, 2**30, 2**16):
            pieces.append(piece.partition(b"\0")[0])
            if b"\0" in piece:
                break
        return b"".join(pieces)

    def _pieces(self, address: int, size: int, most: int = ROOM) -> Iterator[bytes]:
        for at in range(0, size, most):
            asked = min(most, size - at)
            yield (piece := self._receive(self._ask(_READ, 0, address + at, asked)))
            if len(piece) < asked:
                return

    def _ask(self, command: int, value: int, *arguments: int, data: bytes = b"") -> int:
        self._send(command, value, *arguments, data=data)
        return int.from_bytes(self._receive(8), "little")

    def _send(self, command: int, value: int, *arguments: int, data: bytes = b"") -> None:
        try:
            self._connection.sendall(_REQUEST.pack(command, value, *arguments, *[0] * (12 - len(arguments))) + data)
        except OSError as error:
            raise GoneError from error

    def _receive(self, size: int) -> bytes:
        try:
            data = self._stream.read(size)
        except OSError as error:
            raise GoneError from error
        if len(data) < size:
            raise GoneError
        return data
