"""The `check` report, with the variables under "env"."""

import json
from collections.abc import Mapping

from gpudoctor.report.formats.json import document
from gpudoctor.results import Report


def render(report: Report, variables: Mapping[str, str] | None) -> str:
    return json.dumps({**document(report), "env": variables}, indent=2)
