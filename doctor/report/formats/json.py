"""JSON for programs. Keys are only ever added."""

import json
from typing import Any, TextIO

from gpudoctor.model.records import to_data
from gpudoctor.model.release import REPORT_SCHEMA, VERSION
from gpudoctor.report.blocks import Outline


def document(result: object) -> dict[str, Any]:
    """The result as plain data, with its schema."""
    data = to_data(result)
    if data.get("cases", ()) is None:
        del data["cases"]
    return {"schema": REPORT_SCHEMA, "gpudoctor": VERSION, **data}


def render(result: object, outline: Outline, verbose: bool, stream: TextIO | None = None) -> str:
    """The document as text. It is always in full."""
    return json.dumps(document(result), indent=2)
