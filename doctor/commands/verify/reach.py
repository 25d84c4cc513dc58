"""The memory that one launch can reach. A replay would change for good any that is not copied and put back."""

import bisect
from collections.abc import Collection, Iterable, Iterator, Sequence

from gpudoctor.commands.verify.device import Device
from gpudoctor.commands.verify.program import Program, Region
from gpudoctor.commands.verify.ptx import Kernel
from gpudoctor.commands.verify.result import NotJudgedError

_SHARED_WITH_OTHERS = "it reaches memory that the host or another GPU may use meanwhile"
_NOT_ALLOCATED = "it may reach memory that cannot be put back, such as the device's heap or a variable by its address"
_MEMORY_TYPE = 2


class Reach:
    """`own` are the allocations of the launch's context, and `variables` those that are put back with them."""

    def __init__(
        self, own: Collection[Region], variables: Collection[Region], program: Program, device: Device
    ) -> None:
        self._own, self._variables, self._program, self._device = set(own), variables, program, device
        allocated = (region for region, _ in program.allocations.values())
        self._targets = sorted({*allocated, *program.host_memory()})
        self._starts = [each.address for each in self._targets]

    def regions(self, kernel: Kernel, arguments: bytes) -> list[Region]:
        """Of the allocations, in their order. May raise NotJudgedError."""

        def words(offsets: Iterable[int]) -> set[int]:
            return {int.from_bytes(arguments[at : at + 8], "little") for at in offsets}

        loaded, mapped = kernel.pointer_offsets, self._program.mapped
        self._require_own(self._holding(words(loaded)))
        for word in words((*loaded, *kernel.indexed_offsets)):
            if not self._holding([word]) & self._own and self._is_other_gpu_address(word):
                raise NotJudgedError(_SHARED_WITH_OTHERS)
        found = _with_neighbours(self._holding(words(range(0, len(arguments), 8))) & self._own, mapped)
        self._require_own(found)
        if kernel.may_follow_pointers:
            tables = {each for each in self._variables if each.address % 8 == 0 and each.size >= 8}
            new = found | tables
            while new:
                new = _with_neighbours(self._device.pointed_to(new, self._targets), mapped) - found
                self._require_own(new)
                found |= new
            # The driver does not answer for addresses on the heap, so data that only looks like one counts too.
            elsewhere = list(without(self._program.reserved_addresses(), [*self._own, *self._variables]))
            if elsewhere and self._device.pointed_to(found | tables, elsewhere):
                raise NotJudgedError(_NOT_ALLOCATED)
        return sorted(found)

    def _holding(self, words: Iterable[int]) -> set[Region]:
        nearest = ((word, bisect.bisect_right(self._starts, word)) for word in words)
        return {each for word, at in nearest for each in self._targets[max(0, at - 1) : at] if each.holds(word)}

    def _require_own(self, regions: set[Region]) -> None:
        if not regions <= self._own:
            raise NotJudgedError(_SHARED_WITH_OTHERS)

    def _is_other_gpu_address(self, word: int) -> bool:
        if word < 2**32 or any(place.holds(word) for place in self._variables):
            return False
        agent = self._device.agent
        return not agent.status("cuPointerGetAttribute", agent.arena, _MEMORY_TYPE, word)


def without(regions: Sequence[Region], holes: Iterable[Region]) -> Iterator[Region]:
    """The parts of the regions that no hole holds."""
    ordered = sorted(holes)
    for start, size in regions:
        last = start + size
        for hole in (each for each in ordered if each.address <= last):
            if hole.address > start:
                yield Region(start, hole.address - start - 1)
            start = max(start, sum(hole) + 1)
        if start <= last:
            yield Region(start, last - start)


def _with_neighbours(regions: set[Region], mapped: Sequence[Region]) -> set[Region]:
    """Memory that is mapped piece by piece lies side by side, and one array may run across the pieces."""
    runs: list[list[Region]] = []
    for piece in mapped:
        if runs and sum(runs[-1][-1]) == piece.address:
            runs[-1].append(piece)
        else:
            runs.append([piece])
    return regions.union(*(run for run in runs if not regions.isdisjoint(run)))
