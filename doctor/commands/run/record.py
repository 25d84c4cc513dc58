"""The file of `run --record`. Calls wait in scratch space, so that none is kept in memory, and no half is ever seen."""

import itertools
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from gpudoctor.commands.run.result import BuildReport
from gpudoctor.model.errors import UsageError
from gpudoctor.model.records import to_data
from gpudoctor.model.release import RECORD_SCHEMA, VERSION
from gpudoctor.model.secrets import masked_data
from gpudoctor.system.files import require_writable, write_whole


class Record:
    """A JSON document that is written when it is closed."""

    def __init__(self, path: Path, scratch: Path) -> None:
        require_writable(path, "the record")
        self._path, self._separator = Path(os.path.abspath(path)), ""
        self._trouble: OSError | None = None
        self._calls = (scratch / "calls").open("w+b")

    def add(self, call: Mapping[str, Any]) -> None:
        """Append one call."""
        # A full disk must not stop the watching.
        try:
            self._calls.write(f"{self._separator}\n{json.dumps(masked_data(call))}".encode())
        except OSError as error:
            self._trouble = error
        self._separator = ","

    def close(self, report: BuildReport) -> None:
        """Write it, with the findings and the rest of the report. If that cannot be done, raise UsageError."""
        if self._trouble:
            raise UsageError(f"cannot write the record {self._path}: {self._trouble.strerror}")
        head = f'{{"schema": {RECORD_SCHEMA}, "gpudoctor": "{VERSION}", "calls": ['
        tail = "\n],\n" + json.dumps(masked_data(to_data(report)), indent=2)[2:] + "\n"
        with self._calls as calls:
            calls.seek(0)
            write_whole(self._path, itertools.chain([head.encode()], calls, [tail.encode()]))
