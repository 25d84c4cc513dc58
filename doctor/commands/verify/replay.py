"""Running a launch again from the memory that it had, and leaving that memory as the real launch did.

The real launch is never disturbed. What it can reach is copied before it and after it. If it changes anything else,
nothing is replayed.
"""

import contextlib
import math
import os
import signal
import struct
from collections.abc import Mapping, Sequence
from pathlib import Path

from gpudoctor.commands.verify.agent import DriverError
from gpudoctor.commands.verify.device import Device, pieces_of
from gpudoctor.commands.verify.launch import Launch
from gpudoctor.commands.verify.program import Program, Region
from gpudoctor.commands.verify.ptx import KNOBS, Kernel
from gpudoctor.commands.verify.reach import Reach
from gpudoctor.commands.verify.result import NotJudgedError
from gpudoctor.commands.verify.verdict import Difference, Knobs, Outcome

# Dynamic shared memory, its carve-out, and clusters beyond the portable size.
_SET_BY_THE_PROGRAM = (8, 9, 14)
_MULTIPROCESSORS = 16
_MOST_IN_VARIABLES = 2**26
_MOST_PIECES_COMPARED = 4
_SECONDS_FOR_A_REPLAY = 600


class ReplayFaultError(Exception):
    """A replay has destroyed the program's context."""


class Replay:
    """Made just before the real launch. Every method may raise NotJudgedError."""

    def __init__(self, launch: Launch, function: int, kernel: Kernel, program: Program, device: Device) -> None:
        self.launch, self.kernel, self.device = launch, kernel, device
        self._function, self._agent = function, device.agent
        self.arguments = launch.arguments(kernel.parameters, self._agent)
        module = self._agent.get("cuFuncGetModule", function)
        self.variables = {name: place for name in kernel.variables if (place := device.variable(module, name))}
        if sum(place.size for place in self.variables.values()) > _MOST_IN_VARIABLES:
            raise NotJudgedError("its module's variables are too large to compare")
        self.variables_before = self._read(self.variables)
        own = [region for region, context in program.allocations.values() if context == launch.event.context]
        self.regions = Reach(own, self.variables.values(), program, device).regions(kernel, self.arguments)
        self._others = sorted(set(own) - set(self.regions))
        offsets = [0]
        for region in self.regions:
            offsets.append(offsets[-1] + -(-region.size // 256) * 256)
        copies = device.allocate(2 * offsets[-1])
        self.before = [Region(copies + at, region.size) for at, region in zip(offsets, self.regions, strict=False)]
        self._after = [Region(each.address + offsets[-1], each.size) for each in self.before]
        self._digests_of_others = device.digests(self._others)
        self._copy(self.before, self.regions)
        self._variables_after: dict[str, bytes] = {}
        self._loaded: dict[Path, int] = {}
        self._is_changed = False

    def real_outcome(self) -> Outcome:
        """Once the real launch has ended."""
        if self.device.digests(self._others) != self._digests_of_others:
            raise NotJudgedError("it writes to memory that none of its pointers leads to")
        self._copy(self._after, self.regions)
        self._variables_after = self._read(self.variables)
        return self.device.digests(self.regions), self._variables_after

    def run(self, cubin: Path | None, knobs: Knobs | None = None) -> Outcome:
        """Another assembly of the kernel, or with None the program's own."""
        function, twins = self._function, self.variables
        if cubin:
            module = self._loaded[cubin] = self._loaded.get(cubin) or self.device.load(cubin)
            function = self._like_the_original(self.device.function(module, self.kernel.name))
            twins = {name: place for name in self.variables if (place := self.device.variable(module, name))}
            if knobs and (place := self.device.variable(module, KNOBS)):
                self.device.upload(place.address, struct.pack("<3I", *knobs))
        self._is_changed = True
        for places in (self.variables, twins):
            self._write(places, self.variables_before)
        self._copy(self.regions, self.before)
        self.launch.again(function, self._agent)
        try:
            if not self.device.drain(_SECONDS_FOR_A_REPLAY):
                # A kernel cannot be stopped, so the program would wait for ever.
                os.kill(self._agent.pid, signal.SIGKILL)
                raise ReplayFaultError("it did not end")
        except DriverError as error:
            raise ReplayFaultError(str(error)) from error
        # A twin has variables of its own, and may also be given a pointer to the original's.
        changed = {name: value for name, value in self._read(twins).items() if value != self.variables_before[name]}
        return self.device.digests(self.regions), self._read(self.variables) | changed

    def differences(self, real: Outcome, other: Outcome) -> list[Difference]:
        """The first that the real launch has from the run that was made last."""
        found = [
            Difference(name, 0, real[1][name], value) for name, value in other[1].items() if value != real[1][name]
        ]
        pieces = zip(pieces_of(self.regions), pieces_of(self._after), real[0], other[0], strict=True)
        for now, kept, _, _ in [each for each in pieces if each[2] != each[3]][:_MOST_PIECES_COMPARED]:
            found.append(Difference("", now.address, self.device.download(kept), self.device.download(now)))
        return found

    def restore(self) -> None:
        """Leave memory as the real launch did."""
        if self._is_changed:
            self._write(self.variables, self._variables_after)
            self._copy(self.regions, self._after)

    def place_of(self, difference: Difference, offset: int) -> str:
        """What the user would call it: a variable, or the nearest argument that points into the same allocation."""
        if difference.variable:
            return f"byte {offset} of {difference.variable}"
        address = difference.address + offset
        region = next(each for each in self.regions if each.address <= address < sum(each))
        values = (
            (int.from_bytes(self.arguments[at : at + 8], "little"), number)
            for number, each in enumerate(self.kernel.parameters, 1)
            for at in self.kernel.pointer_offsets
            if each.offset <= at < each.offset + each.size
        )
        start, number = max((each for each in values if region.address <= each[0] <= address), default=(0, 0))
        return f"byte {address - start} of argument {number}" if number else f"address {address:#x}"

    def _like_the_original(self, twin: int) -> int:
        for number in _SET_BY_THE_PROGRAM:
            with contextlib.suppress(DriverError):
                self._agent.call("cuFuncSetAttribute", twin, number, self.device.attribute(self._function, number))
        if self.kernel.may_wait:
            shape = self.launch.shape
            fitting, needed = (
                self._agent.get("cuOccupancyMaxActiveBlocksPerMultiprocessor", each, self.launch.threads, shape[6])
                for each in (twin, self._function)
            )
            count = self._agent.get("cuDeviceGetAttribute", _MULTIPROCESSORS, self._agent.get("cuCtxGetDevice"))
            # Blocks can wait for all the others only if the grid fits on the GPU at once.
            if fitting * count < math.prod(shape[:3]) <= needed * count:
                raise NotJudgedError("its blocks may wait for each other, and without optimisation not all of them fit")
        return twin

    def _copy(self, to: Sequence[Region], sources: Sequence[Region]) -> None:
        for target, source in zip(to, sources, strict=True):
            self.device.copy(target.address, source.address, source.size)
        self._agent.call("cuCtxSynchronize")

    def _read(self, places: Mapping[str, Region]) -> dict[str, bytes]:
        return {name: self.device.download(place) for name, place in places.items()}

    def _write(self, places: Mapping[str, Region], values: Mapping[str, bytes]) -> None:
        for name, place in places.items():
            self.device.upload(place.address, values[name])
