"""The versions that a requirements file would install, with no package built or run."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from gpudoctor.checks import tables
from gpudoctor.model.errors import UsageError
from gpudoctor.model.options import Options
from gpudoctor.model.text import shorten
from gpudoctor.probe.python import find_interpreter
from gpudoctor.system import uv
from gpudoctor.system.files import TOML_LIMIT, read_text
from gpudoctor.system.workspace import Workspace

_MOST_FILES = 20
_MOST_LEFT_OUT = 5


def is_requirements_file(path: str) -> bool:
    """By its name."""
    return path.endswith((".txt", ".in")) and not os.path.isdir(path)


def resolve_files(paths: Sequence[str], options: Options, workspace: Workspace) -> tuple[dict[str, str], list[str]]:
    """Each package's version, and a sentence for what was not judged."""
    notes: list[str] = []
    constrained: list[Path] = []
    lines = list(_lines([Path(path) for path in paths], set(), constrained))
    python = find_interpreter(options.python, workspace)
    requirements = [each for each in _requirements(lines, notes) if _applies(each, python.version)]
    # PyTorch's indexes are named after the build that they hold.
    tags = re.findall(r"(?m)^-.*/whl/(?:nightly/)?(cu[0-9]+|cpu)\b", "\n".join(text for _, text in lines))
    exact: dict[str, str] = {canonicalize_name(each.name): pin for each in requirements if (pin := _exact(each))}
    constraints = list(map(str, _requirements(list(_lines(constrained, set(), [])), [])))
    constraints += [f"torch<={last}.999" for tag in tags[:1] if (last := tables.last_torch_in(tag))]
    bounds = uv.constraining((re.sub(r"\+[\w.]+", "", each) for each in constraints), workspace)
    versions: dict[str, str] = {}
    if requirements:
        workspace.progress("Resolving the requirements")
        try:
            versions = _resolved(requirements, ["--python", python.python.path, *bounds], notes, workspace)
        except UsageError as error:
            if isinstance(error, uv.NoSolutionError) and not (tags or any("+" in pin for pin in exact.values())):
                raise
            notes.append(f"Only the exact pins were judged: {error}")
    versions |= exact.items()
    if tags and "+" not in versions.get("torch", "+"):
        versions["torch"] += f"+{tags[0]}"
    return versions, notes


def _resolved(
    requirements: Sequence[Requirement], options: Sequence[str], notes: list[str], workspace: Workspace
) -> dict[str, str]:
    """From the user's own index: one that the file names may be anyone's."""
    # The index has that release under the same number, for another CUDA.
    texts: list[tuple[str, str]] = [
        (canonicalize_name(each.name), re.sub(r"\+[\w.]+", "", str(each).partition(";")[0])) for each in requirements
    ]
    for _ in range(_MOST_LEFT_OUT):
        try:
            return {each.name: each.version for each in uv.resolve([text for _, text in texts], workspace, *options)}
        except uv.NoSolutionError as error:
            unbuilt = re.search(r"(?:Wheels are required for `|Because )([\w.-]+)(?=`| was not found)", str(error))
            if not (unbuilt and unbuilt[1] in dict(texts)):
                raise
            notes.append(f"{unbuilt[1]} was not judged: your index has no wheel of it.")
            texts = [each for each in texts if each[0] != unbuilt[1]]
    raise UsageError("too many of them have no wheel")


def _lines(files: Sequence[Path], seen: set[Path], constrained: list[Path]) -> Iterator[tuple[str, str]]:
    """Each with its place, and with those of the files that it includes. Files of constraints are only noted."""
    for file in files:
        if file.resolve() in seen:
            continue
        seen.add(file.resolve())
        if len(seen) > _MOST_FILES:
            raise UsageError(f"the requirements lie in more than {_MOST_FILES} files")
        text = re.sub(r"(?m)(^|\s)#.*", "", read_text(file, TOML_LIMIT))
        for logical in re.finditer(r"(?:.*\\\n)*.+", text):
            line = " ".join(logical[0].replace("\\\n", " ").split())
            if included := re.fullmatch(r"(?:-r ?|--requirement[= ])(.+)", line):
                yield from _lines([file.parent / included[1]], seen, constrained)
            elif named := re.fullmatch(r"(?:-c ?|--constraint[= ])((?!\w+://).+)", line):
                constrained.append(file.parent / named[1])
            elif line:
                yield f"{file}, line {text.count(chr(10), 0, logical.start()) + 1}", line


def _requirements(lines: Sequence[tuple[str, str]], notes: list[str]) -> Iterator[Requirement]:
    for place, line in lines:
        if re.match(r"-e|--editable|-c|--constraint|[./]|[\w+]+://|[^;]*@|\S+\.whl$", line):
            notes.append(f"Not judged, since no index has it: {shorten(line, 100)}")
        elif not line.startswith("-"):
            try:
                yield Requirement(line.partition(" --")[0])
            except InvalidRequirement:
                raise UsageError(f"{place}: '{shorten(line, 100)}' is not a requirement") from None


def _applies(requirement: Requirement, python: str) -> bool:
    marker = requirement.marker
    return not marker or marker.evaluate({"python_full_version": python, "python_version": python.rpartition(".")[0]})


def _exact(requirement: Requirement) -> str:
    return next(
        (each.version for each in requirement.specifier if each.operator == "==" and "*" not in each.version), ""
    )
