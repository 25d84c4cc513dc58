"""JSON for programs. Keys are only ever added."""

import json
from typing import Any

from gpudoctor import __version__
from gpudoctor.model.records import to_data
from gpudoctor.model.results import Result
from gpudoctor.workflows.saved import SCHEMA


def document(result: Result) -> dict[str, Any]:
    data = to_data(result)
    if data.get("cases", ()) is None:
        del data["cases"]
    return {"schema": SCHEMA, "gpudoctor": __version__, **data}


def render(result: Result, verbose: bool) -> str:
    return json.dumps(document(result), indent=2)
