"""What is known of one process: its memory, its streams, and the image that each kernel came from."""

import os
import struct
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from gpudoctor.binaries.fatbin import FATBIN_MAGIC
from gpudoctor.commands.verify.agent import Agent, Event
from gpudoctor.system.files import read_if_present

_WRAPPER = struct.pack("<I", 0x466243B1)


class Region(NamedTuple):
    """Some memory."""

    address: int
    size: int

    def holds(self, address: int) -> bool:
        """Its end counts, since a loop may be given that."""
        return self.address <= address <= self.address + self.size


@dataclass(eq=False, slots=True)
class Image:
    """What the program gave the driver to load: a cubin, a fat binary or PTX."""

    data: bytes = b""
    file: str = ""
    # Of a fat binary that is part of a program or library. It stays there, so it is read only if it is needed.
    address: int = 0


@dataclass(slots=True)
class Program:
    """Kept up to date by `note`."""

    agent: Agent
    # By address, with the context that each belongs to. 0 is for memory that others than this GPU may write.
    allocations: dict[int, tuple[Region, int]] = field(default_factory=dict)
    streams: dict[int, int] = field(default_factory=dict)
    captures: int = 0
    _mapped: set[int] = field(default_factory=set)
    _images: dict[int, Image] = field(default_factory=dict)
    _parents: dict[int, int] = field(default_factory=dict)

    def note(self, event: Event) -> None:
        """One call that has succeeded."""
        name, (first, second, *_) = event.name.removesuffix("_ptsz"), event.arguments
        if name.startswith("cuMemAlloc") or name == "cuMemMap":
            address = event.result or first
            (self._mapped.add if name == "cuMemMap" else self._mapped.discard)(address)
            self.allocations[address] = Region(address, second), 0 if "Managed" in name else event.context
        elif name.startswith("cuMemFree"):
            self.allocations.pop(first, None)
        elif name == "cuMemUnmap":
            self.allocations = {at: each for at, each in self.allocations.items() if not first <= at < first + second}
        elif name == "cuIpcGetMemHandle":
            shared = {at: (region, 0) for at, (region, _) in self.allocations.items() if region.holds(second)}
            self.allocations |= shared
        elif name.startswith("cuStreamCreate"):
            self.streams[event.result] = event.context
        elif name.startswith("cuStreamDestroy"):
            self.streams.pop(first, None)
        elif "Capture" in name:
            self.captures = max(0, self.captures + (1 if "Begin" in name else -1))
        elif "Load" in name:
            self._images[event.result] = self._loaded(name, second)
            self._parents.pop(event.result, None)
        elif "Get" in name:
            self._parents[event.result] = second
            self._images.pop(event.result, None)

    @property
    def mapped(self) -> list[Region]:
        """The allocations that cuMemMap made, in their order."""
        return sorted(region for at, (region, _) in self.allocations.items() if at in self._mapped)

    def image_of(self, kernel: int) -> Image | None:
        """By its handle, and never by its name: Triton gives several kernels the same."""
        while kernel and kernel not in self._images:
            kernel = self._parents.get(kernel, 0)
        image = self._images.get(kernel)
        if image and image.address and not image.data:
            image.data = self._image_at(image.address)
        return image

    def host_memory(self) -> list[Region]:
        """All that the process can write. Pinned and managed memory is among it."""
        return self._mapped_with("rw")

    def reserved_addresses(self) -> list[Region]:
        """Those that the host cannot touch. All of the GPU's memory is among them."""
        return self._mapped_with("--")

    def _mapped_with(self, access: str) -> list[Region]:
        rows = (line.split() for line in read_if_present(f"/proc/{self.agent.pid}/maps").splitlines())
        spans = ([int(end, 16) for end in row[0].split("-")] for row in rows if row[1].startswith(access))
        return [Region(start, end - start - 1) for start, end in spans]

    def _loaded(self, function: str, argument: int) -> Image:
        if function in ("cuModuleLoad", "cuLibraryLoadFromFile"):
            file = os.path.join(f"/proc/{self.agent.pid}/cwd", os.fsdecode(self.agent.text_at(argument)))
            return Image(Path(file).read_bytes() if os.path.isfile(file) else b"", os.path.realpath(file))
        if self.agent.read(argument, 4) == _WRAPPER:
            return Image(address=self.agent.word_at(argument + 8))
        return Image(self._image_at(argument))

    def _image_at(self, address: int) -> bytes:
        head = self.agent.read(address, 64).ljust(64, b"\0")
        if head.startswith(FATBIN_MAGIC):
            return self.agent.read(address, sum(struct.unpack_from("<6xHQ", head)))
        if head.startswith(b"\x7fELF"):
            segments, sections, segment_size, segment_count, section_size, section_count = struct.unpack_from(
                "<32x2Q6x4H", head
            )
            return self.agent.read(
                address, max(segments + segment_size * segment_count, sections + section_size * section_count)
            )
        return self.agent.text_at(address)
