"""Writing a bug down as a stand-alone program, which has been seen to fail."""

import hashlib
import os
import time
from collections.abc import Container, Mapping
from pathlib import Path
from typing import NamedTuple

from gpudoctor.commands.fuzz.expressions import ROWS, Expression, describe, operations_in
from gpudoctor.commands.fuzz.result import Mismatch
from gpudoctor.commands.fuzz.source import SUFFIXES, stand_alone
from gpudoctor.commands.fuzz.subject import Subject
from gpudoctor.commands.fuzz.triage import Group
from gpudoctor.model.errors import UsageError
from gpudoctor.model.secrets import masked
from gpudoctor.system.files import read_if_present, write_whole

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
                program, subject.side, subject.inputs, chosen, [masked(" ".join(x.splitlines())) for x in heading]
            )
            result, in_debug = subject.run_alone(text)
            if result.code == 1 and result.output.startswith("got ") and in_debug.ok:
                return Mismatch(
                    side=subject.side,
                    expression=expression,
                    rule=group.rule,
                    reproducer=save(text, folder / name),
                    seen=result.output.strip(),
                    operations=len(operations_in(program)),
                    programs=len(group.programs),
                    in_ptxas=program in shrunk.cured_by_ptxas,
                )
        if time.monotonic() > subject.deadline:
            break
    return None


def save(text: str, wanted: Path) -> str:
    """A file of that name with other text is from another run, or was edited, and so it stays."""
    try:
        wanted.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UsageError(f"cannot write {wanted}: {error.strerror}") from error
    path, copies = wanted, 1
    while os.path.lexists(path) and read_if_present(path) != text.replace(wanted.name, path.name):
        copies += 1
        path = wanted.with_stem(f"{wanted.stem}-{copies}")
    # Its heading has the commands that build it.
    write_whole(path, text.replace(wanted.name, path.name).encode(errors="replace"))
    return str(path)
