"""Saving a launch that differs, as a folder that needs nothing of gpudoctor's or of the program's."""

import json
import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from gpudoctor.commands.verify.device import pieces_of
from gpudoctor.commands.verify.replay import Replay
from gpudoctor.commands.verify.result import KernelResult


def save_reproducer(parent: Path, replay: Replay, options: Sequence[str], result: KernelResult) -> str:
    """Returns the new folder, or why there is none."""
    stem = re.sub(r"\W+", "_", result.name.partition("(")[0]).strip("_")[:60]
    folder = next(each for n in range(1, 10**6) if not (each := parent / f"{stem}-{n}").exists())
    launch = {
        "kernel": replay.kernel.name,
        "seen": [result.compiler, *result.values],
        "ptxas": list(options),
        "shape": replay.launch.shape,
        "arguments": replay.arguments.hex(),
        "memory": replay.regions,
        "variables": {name: value.hex() for name, value in replay.variables_before.items()},
        "follows_pointers": replay.kernel.may_follow_pointers,
    }
    try:
        # It holds the user's data.
        folder.mkdir(0o700, parents=True)
        (folder / "launch.json").write_text(json.dumps(launch, indent=2))
        (folder / "kernel.ptx").write_text(replay.kernel.module.text)
        shutil.copyfile(Path(__file__).with_name("reproduce.py"), folder / "reproduce.py")
        for number, region in enumerate(replay.before):
            with (folder / f"memory-{number}.bin").open("wb") as file:
                file.writelines(map(replay.device.download, pieces_of([region])))
    except OSError as error:
        shutil.rmtree(folder, ignore_errors=True)
        return f"nothing, since {folder} could not be written: {error.strerror}"
    return str(folder)
