"""Writing gpudoctor.lock."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from gpudoctor.model.lock import Lock
from gpudoctor.model.records import to_data
from gpudoctor.system.files import write_whole

_HEAD = "# Written by `gpudoctor repair`. Commit it; `gpudoctor repair --yes` installs what it names."


def write_lock(file: Path, lock: Lock) -> None:
    """Whole or not at all. What is empty is left out."""
    data = to_data(lock)
    tables = {key: dict(sorted(table.items())) for key, table in data.items() if isinstance(table, dict)}
    lines = [_HEAD, *_assignments({key: value for key, value in data.items() if key not in tables})]
    for key, table in tables.items():
        if assignments := list(_assignments(table, are_names=key != "install")):
            lines += ["", f"[{key.replace('_', '-')}]", *assignments]
    write_whole(file, "\n".join([*lines, ""]).encode())


def _assignments(table: Mapping[str, Any], *, are_names: bool = False) -> Iterator[str]:
    for key, value in table.items():
        name = key.replace("_", "-") if not are_names else json.dumps(key) if "." in key else key
        if value:
            # JSON's strings, lists and truth values are TOML's too.
            yield f"{name} = {json.dumps(value, ensure_ascii=False)}"
