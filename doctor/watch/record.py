"""The file of `run --record`. Calls are written as they end, so that none has to be kept in memory."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from gpudoctor.model.errors import UsageError
from gpudoctor.model.records import to_data
from gpudoctor.model.release import RECORD_SCHEMA, VERSION
from gpudoctor.model.results.run import BuildReport


class Record:
    """A JSON document that is whole once it is closed."""

    def __init__(self, path: Path) -> None:
        self._path, self._separator = path, ""
        self._trouble: OSError | None = None
        try:
            self._file = path.open("w", encoding="ascii")
        except OSError as error:
            raise UsageError(f"cannot write the record {path}: {error.strerror}") from error
        self._write(f'{{"schema": {RECORD_SCHEMA}, "gpudoctor": "{VERSION}", "calls": [')

    def add(self, call: Mapping[str, Any]) -> None:
        """Append one call."""
        self._write(f"{self._separator}\n{json.dumps(call)}")
        self._separator = ","

    def close(self, report: BuildReport) -> None:
        """Append the findings and the rest of the report. If any part could not be written, raise UsageError."""
        self._write("\n],\n" + json.dumps(to_data(report), indent=2)[2:] + "\n")
        try:
            self._file.close()
        except OSError as error:
            self._trouble = error
        if self._trouble:
            raise UsageError(f"cannot write the record {self._path}: {self._trouble.strerror}")

    def _write(self, text: str) -> None:
        # A full disk must not stop the watching.
        try:
            self._file.write(text)
        except OSError as error:
            self._trouble = error
