"""From the image that a kernel was loaded from to the PTX that it was made of."""

import glob
import hashlib
import io
import os
import re
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path

from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile

from gpudoctor.binaries.fatbin import FATBIN_MAGIC, read_gpu_code
from gpudoctor.commands.verify.program import Image
from gpudoctor.commands.verify.ptx import Kernel, Ptx
from gpudoctor.commands.verify.result import NotJudgedError
from gpudoctor.system.workspace import Workspace

NO_PTX = "it has no PTX"


class Sources:
    """Reads each image once."""

    def __init__(self, cuobjdump: str, kept: Path, triton_caches: Sequence[str], workspace: Workspace) -> None:
        self._cuobjdump, self._kept, self._triton_caches, self._workspace = cuobjdump, kept, triton_caches, workspace
        self._read: dict[Image, list[Ptx]] = {}
        self._lock = threading.Lock()

    def kernel(self, name: str, image: Image | None, target: int) -> Kernel:
        """`target` is the virtual architecture that its machine code was made from. May raise NotJudgedError."""
        if image is None:
            raise NotJudgedError(f"{NO_PTX} that could be found: its module was not seen being loaded")
        with self._lock:
            if image not in self._read:
                self._read[image] = [Ptx(text) for text in self._texts(name, image)]
        modules = [module for module in self._read[image] if name in module.entries]
        if not modules:
            raise NotJudgedError(f"{NO_PTX}; if it is yours, build it with PTX, as -arch=sm_NN does")
        # PTX for another architecture may be other code, which these arguments do not suit.
        if fitting := [module for module in modules if re.findall("[0-9]+", module.target) == [str(target)]]:
            return Kernel(fitting[-1], name)
        raise NotJudgedError(f"{NO_PTX} for compute_{target}, which its machine code came from; build it with that")

    def _texts(self, name: str, image: Image) -> Iterator[str]:
        if image.data.startswith(FATBIN_MAGIC):
            yield from self._in_fat_binary(image)
        elif not image.data.startswith(b"\x7fELF"):
            yield image.data.decode(errors="replace")
        elif text := self._beside(name, image) or _embedded(image.data):
            yield text

    def _beside(self, name: str, image: Image) -> str:
        """Triton keeps it by the cubin, and the hook in Python under the cubin's hash."""
        cubins = [image.file] if image.file else []
        for folder in self._triton_caches:
            cubins += glob.glob(f"{folder}/*/{glob.escape(name)}.cubin")
        same = (
            path
            for path in cubins
            if os.path.getsize(path) == len(image.data) and Path(path).read_bytes() == image.data
        )
        files = (self._kept / hash_of(image.data), *(Path(path).with_suffix(".ptx") for path in same))
        return next((file.read_text(errors="replace").rstrip("\0") for file in files if file.is_file()), "")

    def _in_fat_binary(self, image: Image) -> Iterator[str]:
        if not read_gpu_code(io.BytesIO(image.data), 0, len(image.data)).ptx_cuda:
            return
        if not self._cuobjdump:
            raise NotJudgedError("its PTX cannot be unpacked without cuobjdump; install gpudoctor's extra `verify`")
        folder = self._workspace.new_folder()
        (folder / "image.fatbin").write_bytes(image.data)
        self._workspace.run([self._cuobjdump, "--extract-ptx", "all", "image.fatbin"], cwd=str(folder))
        yield from (file.read_text(errors="replace") for file in sorted(folder.glob("*.ptx")))


def hash_of(cubin: bytes) -> str:
    """As hook.py names the PTX that it keeps."""
    return hashlib.sha256(cubin.rstrip(b"\0")).hexdigest()


def _embedded(cubin: bytes) -> str:
    """-lineinfo leaves the text in the cubin, with a zero for each line's end."""
    try:
        section = ELFFile(io.BytesIO(cubin)).get_section_by_name(".nv_debug_ptx_txt")
    except ELFError:
        return ""
    return str(section.data().replace(b"\0", b"\n").decode(errors="replace")) if section else ""
