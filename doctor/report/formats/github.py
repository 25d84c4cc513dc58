"""For a step of GitHub Actions: the text, an annotation for each error and warning, and the job's summary."""

import os
import re
import secrets
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

from gpudoctor.model.report import Location, Report
from gpudoctor.model.text import printable
from gpudoctor.report.blocks import Entry, Line, Outline
from gpudoctor.report.formats import markdown, text


def render(result: object, outline: Outline, verbose: bool, stream: TextIO | None = None) -> str:
    """The step's output. The summary goes to the file that the runner names."""
    if summary := os.environ.get("GITHUB_STEP_SUMMARY"):
        with open(summary, "a", encoding="utf-8") as file:
            print(markdown.render(result, outline, verbose), end="\n\n", file=file)
    # The report quotes tools and files, and the runner must not obey a line of theirs.
    token = secrets.token_hex(16)
    lines = [f"::stop-commands::{token}", text.render(result, outline, verbose, stream), f"::{token}::"]
    return "\n".join([*lines, *_annotations(result, outline)])


def _annotations(result: object, outline: Outline) -> Iterator[str]:
    project = result.facts.project if isinstance(result, Report) else None
    # In full, since a job is not soon run again with -v.
    blocks = list(outline(result, True))
    entries = [block for block in blocks if isinstance(block, Entry) and block.tone in ("error", "warning")]
    for entry in entries:
        properties = {"title": f"gpudoctor: {entry.label}"}
        if project and entry.location:
            properties |= _place_of(entry.location, Path(project.path))
        yield _command(entry.tone, properties, [entry.headline, *(f"{label}: {said}" for label, said in entry.details)])
    if not any(entry.tone == "error" for entry in entries):
        verdicts = (block for block in blocks if isinstance(block, Line) and block.tone == "error")
        yield from (_command("error", {"title": "gpudoctor"}, [verdict.text]) for verdict in verdicts)


def _place_of(location: Location, project: Path) -> dict[str, str]:
    """GitHub shows the annotation there, if the file is in the repository."""
    repository = Path(os.environ.get("GITHUB_WORKSPACE", ".")).resolve()
    file = Path(os.path.realpath((project if project.is_dir() else project.parent) / printable(location.file)))
    is_shown = os.path.isfile(file) and file.is_relative_to(repository)
    return {"file": str(file.relative_to(repository)), "line": str(location.line)} if is_shown else {}


def _command(level: str, properties: dict[str, str], lines: list[str]) -> str:
    def escape(words: str, special: str) -> str:
        return re.sub(special, lambda found: f"%{ord(found[0]):02X}", printable(words))

    listed = ",".join(name + "=" + escape(value, "[%\n:,]") for name, value in properties.items())
    return f"::{level} {listed}::" + escape("\n".join(lines), "[%\n]")
