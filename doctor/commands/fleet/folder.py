"""A folder of answers: NODE.json for a report, and NODE.unanswered for why the last run got none."""

import json
import os
import signal
import sys
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import cast, get_args

from gpudoctor.commands.fleet.answers import NOT_WAITED_FOR, Answer, Reason, Summary, Unanswered, read_answer
from gpudoctor.engine.saved import SIZE_LIMIT
from gpudoctor.model.errors import UsageError
from gpudoctor.model.secrets import masked_data
from gpudoctor.system.files import read_text, write_whole
from gpudoctor.system.foreground import die_with_parent
from gpudoctor.system.process import STOP_SIGNALS, cores

_REPORT, _UNANSWERED = ".json", ".unanswered"
_FILES_PER_TASK = 50
_MOST_READERS = 4


def start_saving(folder: Path, nodes: Sequence[str]) -> None:
    """Make the folder. Until a node answers, a report of its from an earlier run does not count."""
    folder.mkdir(parents=True, exist_ok=True)
    for node in nodes:
        save(folder, node, NOT_WAITED_FOR)


def save(folder: Path, node: str, answer: str | Unanswered) -> None:
    """Keep a node's report, or why there is none."""
    if isinstance(answer, Unanswered):
        write_whole(folder / f"{node}{_UNANSWERED}", f"{answer}\n".encode(errors="replace"))
        return
    # A node with an older release has not masked its own.
    document = json.loads(answer)
    if (safe := masked_data(document)) != document:
        answer = json.dumps(safe, indent=2) + "\n"
    write_whole(folder / f"{node}{_REPORT}", answer.encode(errors="replace"))
    (folder / f"{node}{_UNANSWERED}").unlink(missing_ok=True)


def read_baseline(path: Path) -> Summary:
    """A report that cannot serve as a standard raises UsageError."""
    answer = read_answer(read_text(path, SIZE_LIMIT))
    if isinstance(answer, Unanswered):
        raise UsageError(f"{path} cannot be the baseline: {answer.detail}")
    if not answer.ok:
        raise UsageError(f"{path} cannot be the baseline: it is the report of a failure")
    return answer


def read_folder(folder: Path, nodes: Sequence[str] = ()) -> dict[str, Answer]:
    """The answers of these nodes, or else of all that have a file."""
    files = _files(folder)
    if not files and not nodes:
        raise UsageError(f"{folder} has no report; it should hold one NODE.json for each node")
    answers: dict[str, Answer] = dict.fromkeys(nodes, Unanswered("no report", f"it has no file in {folder}"))
    wanted = {node: path for node, path in files.items() if not nodes or node in answers}
    return answers | dict(zip(wanted, map(sharing_memory, _read_all(list(wanted.values()))), strict=True))


def sharing_memory(answer: Answer) -> Answer:
    """The same, with one copy of each text that most nodes have."""
    if isinstance(answer, Unanswered):
        return answer
    traits = {sys.intern(name): sys.intern(value) for name, value in answer.traits.items()}
    gpus = tuple(gpu._replace(kind=sys.intern(gpu.kind), digests=sys.intern(gpu.digests)) for gpu in answer.gpus)
    return answer._replace(traits=traits, gpus=gpus)


def _files(folder: Path) -> Mapping[str, Path]:
    try:
        paths = [folder / name for name in os.listdir(folder) if not name.startswith(".")]
    except OSError as error:
        raise UsageError(f"cannot read the folder {folder}: {error.strerror}") from error
    return {path.stem: path for suffix in (_REPORT, _UNANSWERED) for path in paths if path.suffix.lower() == suffix}


def _read_all(paths: Sequence[Path]) -> Iterator[Answer]:
    readers = min(cores(), _MOST_READERS, len(paths) // _FILES_PER_TASK)
    if readers < 2:
        yield from map(_read, paths)
        return
    pool = ProcessPoolExecutor(readers, get_context("fork"), _leave_signals_to_parent)
    try:
        yield from pool.map(_read, paths, chunksize=_FILES_PER_TASK)
    finally:
        pool.shutdown(cancel_futures=True)


def _leave_signals_to_parent() -> None:
    die_with_parent()
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)


def _read(path: Path) -> Answer:
    if not path.is_file():
        return Unanswered("garbled", f"{path} is not a file")
    try:
        text = read_text(path, SIZE_LIMIT)
    except UsageError as error:
        return Unanswered("garbled", str(error))
    if path.suffix.lower() == _REPORT:
        return read_answer(text)
    reason, _, detail = text.strip().partition(": ")
    return (
        Unanswered(cast(Reason, reason), detail)
        if reason in get_args(Reason)
        else Unanswered("no report", text.strip())
    )
