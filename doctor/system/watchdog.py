"""Cleaning up after a gpudoctor that is killed outright, and so can do nothing itself."""

import contextlib
import os
import subprocess
from collections.abc import Iterable
from pathlib import Path

# Each line lists the process groups that are alive. The input ends when gpudoctor does, however that happens.
_SCRIPT = """
while read -r line; do groups=$line; done
for group in $groups; do kill -KILL "-$group"; done
PATH=$PATH:/usr/bin:/bin; rm -rf -- "$1" || { sleep 1; rm -rf -- "$1"; }
"""


class Watchdog:
    """A shell that outlives us, kills the process groups that it was last told of, and removes the scratch folder."""

    def __init__(self, scratch: Path) -> None:
        reading, self._writing = os.pipe()
        try:
            self._shell = subprocess.Popen(
                ["/bin/sh", "-c", _SCRIPT, "gpudoctor-watchdog", scratch],
                stdin=reading,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env={"PATH": os.environ.get("PATH", os.defpath)},
                cwd="/",
                start_new_session=True,
            )
        finally:
            os.close(reading)

    def guard(self, groups: Iterable[int]) -> None:
        """Replace the list of process groups."""
        with contextlib.suppress(BrokenPipeError):
            os.write(self._writing, f"{' '.join(map(str, groups))}\n".encode())

    def dismiss(self) -> None:
        """End it, with nothing done."""
        self._shell.kill()
        self._shell.wait()
        os.close(self._writing)
