"""The `check` report, with the variables under "env"."""

import json
from collections.abc import Mapping

from gpudoctor.model.results.check import Report
from gpudoctor.report.formats.json import document


def render(report: Report, variables: Mapping[str, str] | None) -> str:
    """The report and the variables."""
    return json.dumps({**document(report), "env": variables}, indent=2)
