"""Writing a bug down as a stand-alone program, which has been seen to fail."""

import hashlib
from collections.abc import Container, Mapping
from pathlib import Path
from typing import NamedTuple

from gpudoctor.fuzz.expressions import ROWS, Expression, describe, operations_in
from gpudoctor.fuzz.source import SUFFIXES, stand_alone
from gpudoctor.fuzz.subject import Subject
from gpudoctor.model.errors import UsageError
from gpudoctor.model.results.fuzz import Mismatch
from gpudoctor.workflows.fuzz.triage import Group

_MOST_MEMBERS = 3


class Shrunk(NamedTuple):
    """What is known of the shrunk programs."""

    wrong_rows: Mapping[Expression, list[int] | None]
    cured_by_ptxas: Container[Expression]


def reproduce(subject: Subject, group: Group, shrunk: Shrunk, who: str, folder: Path) -> Mismatch | None:
    """The first of the group that is wrong by itself in Release, and right in Debug. `who` names the compiler."""
    for program in list(dict.fromkeys(group.programs))[:_MOST_MEMBERS]:
        expression = describe(program)
        digest = hashlib.sha256(f"{who} {expression}".encode()).hexdigest()[:8]
        name = f"{group.rule or subject.side}-{digest}{SUFFIXES[subject.side]}"
        heading = (
            f"Wrong code from {who}:",
            f"  {expression}",
            "This exits 1:",
            f"  {subject.command(name, 'Release')} && ./a.out",
            "With optimisation off it is right:",
            f"  {subject.command(name, 'Debug')} && ./a.out",
        )
        # One row is easier to read, but a vectorised loop needs them all.
        for chosen in filter(None, ((shrunk.wrong_rows[program] or [])[:1], range(ROWS))):
            text = stand_alone(
                program, subject.side, subject.inputs, chosen, [" ".join(x.splitlines()) for x in heading]
            )
            result = subject.run_alone(text, "Release")
            if result.code == 1 and result.output.startswith("got ") and subject.run_alone(text, "Debug").ok:
                return Mismatch(
                    side=subject.side,
                    expression=expression,
                    rule=group.rule,
                    reproducer=_save(text, folder / name),
                    seen=result.output.strip(),
                    operations=len(operations_in(program)),
                    programs=len(group.programs),
                    in_ptxas=program in shrunk.cured_by_ptxas,
                )
    return None


def _save(text: str, path: Path) -> str:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from error
    return str(path)
