"""The headers that a source really reaches, as its own preprocessor finds them."""

import os
import re
from typing import NamedTuple

from gpudoctor.compile.inputs import parse_dependencies
from gpudoctor.project.units import Compilers, Expansion, Unit, bare
from gpudoctor.system.workspace import Workspace
from gpudoctor.toolchain.call import CompilerCall


class Scan(NamedTuple):
    """What preprocessing one unit showed."""

    unit: Unit
    expansion: Expansion
    # Absolute paths, the source among them.
    files: tuple[str, ...] = ()
    # As they are written in the #include.
    missing: tuple[str, ...] = ()
    errors: str = ""
    timed_out: bool = False


def scan_headers(unit: Unit, compilers: Compilers, workspace: Workspace) -> Scan:
    """-MG lists a header that is missing and goes on, so one pass finds them all."""
    expansion = compilers.expand(unit.call, unit.directory, os.path.splitext(unit.source)[1])
    files: dict[str, None] = {}
    missing: dict[str, None] = {}
    errors = ""
    listing = workspace.new_folder() / "headers.d"
    for command in _passes(expansion.commands):
        words = [*bare(command).command, "-w", "-M", "-MG", "-MT", "x", "-MF", str(listing), unit.source]
        result = compilers.run(words, unit.directory)
        if result.ended == "timeout":
            return Scan(unit, expansion, timed_out=True)
        if not result.ok:
            errors = errors or result.output or f"{command.program} {result.ending}"
        for name in parse_dependencies(os.fsdecode(listing.read_bytes())) if listing.exists() else ():
            path = os.path.join(unit.directory, name)
            if path in files or os.path.exists(path):
                files[path] = None
            else:
                missing[name] = None
    listing.unlink(missing_ok=True)
    return Scan(unit, expansion, tuple(map(os.path.normpath, files)), tuple(missing), errors)


def _passes(commands: list[CompilerCall]) -> list[CompilerCall]:
    """The host's, and the oldest architecture's, which is the one that headers refuse."""

    def arch(command: CompilerCall) -> int:
        return max(
            (int(number) for number in re.findall(r"-D__CUDA_ARCH__=([0-9]+)", " ".join(command.flags))), default=0
        )

    return sorted(commands, key=arch)[:2]
