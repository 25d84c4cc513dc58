"""Where the Python packages that no index supplied came from."""

import json
import os
import re
import shlex
from collections.abc import Iterator, Sequence
from urllib.parse import unquote, urlsplit

from gpudoctor.system.files import read_if_present


def read_sources(folders: Sequence[str]) -> dict[str, str]:
    """By normalised name, the arguments with which pip installs each again; empty if no place was recorded."""
    found: dict[str, str | None] = {}
    for folder in filter(os.path.isdir, folders):
        for entry, source in _in_folder(folder):
            # Importing packaging.utils for this would slow every `check`.
            found.setdefault(re.sub(r"[_.]+", "-", entry.partition("-")[0]).lower(), source)
    return {name: source for name, source in found.items() if source is not None}


def is_from_conda(info: str) -> bool:
    """Whether conda installed the package whose metadata lies in this folder."""
    return read_if_present(f"{info}/INSTALLER").strip() == "conda"


def _in_folder(folder: str) -> Iterator[tuple[str, str | None]]:
    """Each package's name, which a hyphen and its version may follow; and its source, or None for an index."""
    if folder.endswith(".egg"):
        yield os.path.basename(folder), ""
    for entry in sorted(os.listdir(folder)) if os.access(folder, os.R_OK) else ():
        (stem, kind), path = os.path.splitext(entry), os.path.join(folder, entry)
        if kind == ".dist-info":
            yield stem, _direct_url(path)
        elif kind == ".egg-link":
            # The folder of its metadata, and the way from there to setup.py.
            place = os.path.normpath(os.path.join(folder, *read_if_present(path).splitlines()))
            yield stem.replace("-", "_"), shlex.join(["-e", place])
        elif kind == ".egg-info":
            is_project = any(os.path.exists(f"{folder}/{name}") for name in ("setup.py", "pyproject.toml"))
            yield stem, shlex.join(["-e", folder]) if is_project else ""


def _direct_url(info: str) -> str | None:
    """As PEP 610 records it. In conda's packages, it names a folder on the machine that built them."""
    text = read_if_present(f"{info}/direct_url.json")
    if not text or is_from_conda(info):
        return None
    try:
        record = json.loads(text)
        url, part = urlsplit(record["url"]), record.get("subdirectory", "")
        if vcs := record.get("vcs_info"):
            place = f"{vcs['vcs']}+{record['url']}@{vcs['commit_id']}"
        elif url.scheme == "file" and ("dir_info" in record or not part):
            place, part = os.path.normpath(os.path.join(unquote(url.path), part)), ""
        else:
            place = record["url"]
        editable = ["-e"] if record.get("dir_info", {}).get("editable") else []
        return shlex.join([*editable, f"{place}#subdirectory={part}" if part else place])
    except (ValueError, LookupError, TypeError, AttributeError):
        return ""
