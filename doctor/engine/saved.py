"""Reading the reports that `check` and `test` saved with `--format json`."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

from gpudoctor.model.errors import UsageError
from gpudoctor.model.records import from_data
from gpudoctor.model.release import REPORT_SCHEMA
from gpudoctor.model.report import Report
from gpudoctor.system.files import read_text
from gpudoctor.toolchain import archs, gencode, requested

SIZE_LIMIT = 16 * 2**20
# Version 0.1.0 kept only the words for where a choice came from.
_ORIGINS_OF_0_1 = {"nvcc's default": "default", "nvcc itself": "imposed", "-ccbin in NVCC_APPEND_FLAGS": "imposed"}


def load_report(path: Path) -> Report:
    """A saved report of any released schema. Anything else raises a UsageError that names the file."""
    return load_with_document(path)[0]


def load_with_document(path: Path) -> tuple[Report, dict[str, Any]]:
    """The same, and its JSON, which shows what its release recorded and what is only a default."""
    text = read_text(path, SIZE_LIMIT)
    try:
        document = json.loads(text)
        return report_from(document), document
    except RecursionError:
        raise UsageError(f"{path} is nested too deeply to be a report") from None
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None
    except ValueError as error:
        raise UsageError(f"{path} is not valid JSON: {error}") from error


def report_from(data: Any) -> Report:
    """The report in a JSON document, which is changed. Anything else raises UsageError."""
    if not isinstance(data, dict) or "facts" not in data or type(data.get("schema")) is not int:
        raise UsageError("not a report from `gpudoctor check --format json`: it needs `schema`, a number, and `facts`")
    if data["schema"] != REPORT_SCHEMA:
        raise UsageError(
            f"schema {data['schema']} is not one that this release reads ({REPORT_SCHEMA}); upgrade gpudoctor"
        )
    _add_origins(data["facts"])
    report = from_data(Report, data, "report", strict=False)
    request = report.facts.request
    gencode.archs_of(requested.nvcc_flags(request))
    for name in (*report.facts.toolkit.archs, *report.facts.python.torch_archs):
        archs.parse_arch(name)
    if request.archs:
        request = replace(request, archs=archs.parse_list(" ".join(request.archs)))
    return replace(report, facts=replace(report.facts, request=request))


def _add_origins(node: Any) -> None:
    """Fill in, at any depth of the facts, the keys that version 0.1.0 did not write."""
    if isinstance(node, dict):
        source = node.get("found_by") if "family" in node else node.get("name") if "value" in node else None
        if isinstance(source, str):
            is_named = source.startswith("--") or source.endswith(".toml")
            node.setdefault("origin", _ORIGINS_OF_0_1.get(source, "named" if is_named else "environment"))
        if "archs_from" in node:
            node.setdefault("archs_chosen", node["archs_from"] not in ("", "CUDAARCHS", "TORCH_CUDA_ARCH_LIST"))
        node = list(node.values())
    if isinstance(node, list):
        for item in node:
            _add_origins(item)
