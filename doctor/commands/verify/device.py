"""The GPU of a process that is held still, through its agent."""

import contextlib
import struct
import time
from collections.abc import Iterable, Sequence
from pathlib import Path

from gpudoctor.commands.verify.agent import ROOM, Agent, DriverError, GoneError
from gpudoctor.commands.verify.program import Region
from gpudoctor.commands.verify.result import NotJudgedError

_SURVEY = Path(__file__).with_name("survey.ptx")
_OUT_OF_MEMORY = 2
# Regions are surveyed in pieces, which keeps the blocks busy, and tells where two runs differ.
_PIECE, _MOST_PIECES, _BLOCKS_FOR_A_PIECE, _THREADS = 2**22, 2**14, 8, 256
_TRANSFER = ROOM // 2


def pieces_of(regions: Iterable[Region]) -> list[Region]:
    """In their order."""
    return [Region(at + start, min(_PIECE, size - start)) for at, size in regions for start in range(0, size, _PIECE)]


class Device:
    """One context. What it allocates and loads is given back by `close`."""

    def __init__(self, agent: Agent, streams: Sequence[int]) -> None:
        self.agent, self._streams = agent, streams
        self._memory: list[int] = []
        self._modules: list[int] = []
        self._survey = self._tables = 0

    def drain(self, seconds: float) -> bool:
        """Whether all its work has ended in that time. To wait blindly could be to wait for a launch that is held."""
        until, pause = time.monotonic() + seconds, 1e-5
        for stream in self._streams:
            while self.agent.is_busy(stream):
                if time.monotonic() > until:
                    return False
                time.sleep(pause := min(pause * 2, 0.01))
        self.agent.call("cuCtxSynchronize")
        return True

    def allocate(self, size: int) -> int:
        """May raise NotJudgedError."""
        try:
            self._memory.append(self.agent.get("cuMemAlloc_v2", max(size, 8)))
        except DriverError as error:
            if error.status != _OUT_OF_MEMORY:
                raise
            raise NotJudgedError(
                f"the GPU has no room for the {size >> 20} MiB that a replay takes; use a smaller input"
            ) from error
        return self._memory[-1]

    def load(self, file: Path) -> int:
        """A module."""
        self._modules.append(self.agent.get("cuModuleLoad", self._text(str(file))))
        return self._modules[-1]

    def function(self, module: int, name: str) -> int:
        """One of its kernels."""
        return self.agent.get("cuModuleGetFunction", module, self._text(name))

    def variable(self, module: int, name: str) -> Region | None:
        """None for one that its assembler has dropped."""
        try:
            size = self.agent.get("cuModuleGetGlobal_v2", module, self._text(name), results=2)
        except DriverError:
            return None
        return Region(self.agent.result(0), size)

    def attribute(self, function: int, number: int) -> int:
        """By the numbers of CUfunction_attribute."""
        return self.agent.get("cuFuncGetAttribute", number, function)

    def copy(self, to: int, source: int, size: int) -> None:
        """It may not have ended when this returns."""
        self.agent.call("cuMemcpyDtoDAsync_v2", to, source, size, 0)

    def download(self, region: Region) -> bytes:
        """Its bytes."""
        parts = []
        for start in range(0, region.size, _TRANSFER):
            size = min(_TRANSFER, region.size - start)
            self.agent.call("cuMemcpyDtoH_v2", self.agent.arena, region.address + start, size)
            parts.append(self.agent.read(self.agent.arena, size))
        return b"".join(parts)

    def upload(self, address: int, data: bytes) -> None:
        """The reverse."""
        for start in range(0, len(data), _TRANSFER):
            part = data[start : start + _TRANSFER]
            self.agent.call("cuMemcpyHtoD_v2", address + start, self.agent.write(part), len(part))

    def digests(self, regions: Iterable[Region]) -> tuple[int, ...]:
        """One for each of their pieces."""
        pieces = pieces_of(regions)
        batches = (pieces[at : at + _MOST_PIECES] for at in range(0, len(pieces), _MOST_PIECES))
        return tuple(digest for batch in batches for digest in self._surveying("digest", batch, len(batch)))

    def pointed_to(self, regions: Iterable[Region], targets: Sequence[Region]) -> set[Region]:
        """Those of the targets, which are sorted and apart, that some aligned word in the regions lies in."""
        table, pieces = self.allocate(16 * len(targets)), pieces_of(regions)
        self.upload(table, b"".join(struct.pack("<2Q", at, at + size) for at, size in targets))
        batches = (pieces[at : at + _MOST_PIECES] for at in range(0, len(pieces), _MOST_PIECES))
        marks = (self._surveying("follow", batch, len(targets), table, len(targets)) for batch in batches)
        return {target for marked in marks for target, mark in zip(targets, marked, strict=True) if mark}

    def close(self) -> None:
        """It waits for the GPU."""
        with contextlib.suppress(GoneError):
            for address in self._memory:
                self.agent.status("cuMemFree_v2", address)
            for module in self._modules:
                self.agent.status("cuModuleUnload", module)
        self._memory, self._modules = [], []

    def _surveying(self, kernel: str, pieces: Sequence[Region], count: int, *more: int) -> tuple[int, ...]:
        self._survey = self._survey or self.load(_SURVEY)
        self._tables = self._tables or self.allocate(24 * _MOST_PIECES)
        results = self._tables + 16 * _MOST_PIECES if count <= _MOST_PIECES else self.allocate(8 * count)
        # Memory is handed out in larger steps than a word, so the last may be read whole.
        self.upload(self._tables, b"".join(struct.pack("<2Q", at, -(-size // 8)) for at, size in pieces))
        self.agent.call("cuMemsetD8_v2", results, 0, 8 * count)
        function, arena = self.function(self._survey, kernel), self.agent.arena
        values = [self._tables, results, *more, 0, 0][:4]
        self.agent.write(struct.pack("<8Q", *values, *(arena + 8 * at for at in range(4))))
        self.agent.call(
            "cuLaunchKernel", function, _BLOCKS_FOR_A_PIECE, len(pieces), 1, _THREADS, 1, 1, 0, 0, arena + 32, 0
        )
        return struct.unpack(f"<{count}Q", self.download(Region(results, 8 * count)))

    def _text(self, text: str) -> int:
        return self.agent.write(text.encode(errors="surrogateescape") + b"\0")
