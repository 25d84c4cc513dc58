"""Run as a script, so that many cores can do it at once: writes a batch's source, and the results that are right."""

import json
import sys
from pathlib import Path

from gpudoctor.commands.fuzz.expressions import COLUMN_BYTES, Inputs
from gpudoctor.commands.fuzz.generator import Generator, Target
from gpudoctor.commands.fuzz.source import device_batch, host_batch


def main(target: Target, numbers: range, per_kernel: int, source: Path, wanted: Path) -> None:
    """`numbers` are those of the programs."""
    generator, inputs = Generator(target), Inputs(target.seed)
    programs = [generator.program(number) for number in numbers]
    source.write_text(device_batch(programs, per_kernel) if target.side == "device" else host_batch(programs, inputs))
    wanted.write_bytes(b"".join(inputs.evaluate(each).tobytes().ljust(COLUMN_BYTES, b"\0") for each in programs))


if __name__ == "__main__":
    side, seed, cuda, capability = json.loads(sys.argv[1])
    first, end, per_kernel = map(int, sys.argv[2:5])
    main(Target(side, seed, tuple(cuda), capability), range(first, end), per_kernel, *map(Path, sys.argv[5:]))
