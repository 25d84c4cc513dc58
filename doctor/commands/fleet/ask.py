"""Having each node run gpudoctor in its own environment, and making sense of what comes back."""

import contextlib
import os
import re
import shutil
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from gpudoctor.commands.fleet import clustershell as engine
from gpudoctor.commands.fleet import folder
from gpudoctor.commands.fleet.answers import Answer, Unanswered, read_answer, report_in
from gpudoctor.commands.fleet.slurm import Slurm
from gpudoctor.model.errors import UsageError
from gpudoctor.model.text import first_errors
from gpudoctor.system.workspace import Progress

_REACHED = "gpudoctor: the node was reached"
_NOT_INSTALLED = 127
# It runs in a login shell. Its arguments are the program, a path to try in its place, and the program's arguments.
# Standard input ends when the submitter goes, however that happens, and the node's work ends with it.
_SCRIPT = f"""\
echo '{_REACHED}' >&2; cd; program=$(command -v -- "$1" || command -v -- "$2") || exit {_NOT_INSTALLED}; shift 2; \
exec 3<&0; "$program" "$@" 3<&- & work=$!; {{ read -r _ <&3; kill $work; }} >/dev/null 2>&1 & watcher=$!; \
wait $work; code=$?; kill $watcher 2>/dev/null; exit $code"""
# Seconds of the deadline that are left for reaching a node and for its report's way back.
_MOST_RESERVE = 20
_SLURM_IS_BUSY = r"(?i)nodes are busy|immediate|temporarily|required node not available|queued|priority"


@dataclass(frozen=True, slots=True)
class Query:
    """What to ask of each node, and how to reach it."""

    # Those of gpudoctor, from `check` or `test` on.
    arguments: Sequence[str]
    deadline: float
    fanout: int
    # Without it, ssh is used.
    slurm: Slurm | None = None
    ssh_options: Sequence[str] = ()
    program: str = ""
    save_in: Path | None = None

    @property
    def command(self) -> list[str]:
        """What a node runs."""
        # Nodes often share the submitter's folders, and not the virtual environment that it has activated.
        ours = os.path.join(os.path.dirname(sys.executable), "gpudoctor")
        programs = [self.program] * 2 if self.program else ["gpudoctor", ours]
        own_deadline = self.deadline - min(_MOST_RESERVE, self.deadline / 4)
        arguments = [self.arguments[0], "--format=json", f"--deadline={own_deadline:g}", *self.arguments[1:]]
        return ["/bin/bash", "-lc", _SCRIPT, "gpudoctor-fleet", *programs, *arguments]


def ask(patterns: Sequence[str], query: Query, progress: Progress) -> dict[str, Answer]:
    """The answer of each node in the patterns; with none, of each node in Slurm's partition."""
    slurm = query.slurm
    for tool in ("srun", "sinfo", "scancel") if slurm else ("ssh",):
        if not shutil.which(tool):
            raise UsageError(f"{tool} is not on PATH")
    nodes = engine.expand(patterns) if patterns else []
    if slurm:
        # Even for nodes that were named: a mistyped partition or a silent controller is no fault of theirs.
        in_partition = slurm.nodes(must_have_some=not nodes or bool(slurm.partition))
        nodes = nodes or engine.checked(in_partition)
    if query.save_in:
        folder.start_saving(query.save_in, nodes)
    answers: dict[str, Answer] = {}
    not_reached: dict[str, Unanswered] = {}

    def keep(node: str, answer: Answer, report: str | None = None) -> None:
        answers[node] = folder.sharing_memory(answer)
        if query.save_in and report:
            folder.save(query.save_in, node, report)
        elif query.save_in and isinstance(answer, Unanswered):
            folder.save(query.save_in, node, answer)

    def on_end(node: str, ended: engine.Ended) -> None:
        if report := report_in(ended.output):
            keep(node, read_answer(report), report)
        elif _REACHED in ended.errors or _REACHED in ended.output:
            keep(node, _why_no_report(ended, query))
        else:
            not_reached[node] = _why_not_reached(ended, query)
            keep(node, not_reached[node])
        progress(f"Nodes done: {len(answers)}/{len(nodes)}")

    progress(f"Nodes done: 0/{len(nodes)}")
    if not slurm:
        engine.over_ssh(nodes, query.command, query.ssh_options, query.deadline, query.fanout, on_end)
        return answers
    try:
        engine.through(slurm.srun(), nodes, query.command, query.deadline, query.fanout, on_end)
    finally:
        # The jobs have a time limit too, and a controller that does not answer must not cost the answers.
        with contextlib.suppress(UsageError):
            slurm.cancel()
    for node, unanswered in slurm.why_not_started(not_reached).items():
        keep(node, unanswered)
    return answers


def _why_no_report(ended: engine.Ended, query: Query) -> Unanswered:
    if ended.code is None:
        return Unanswered("timed out", f"it was reached, and gave no report in {query.deadline:g} s")
    errors = re.sub(r"(?m)^srun: .*Exited with exit code.*", "", ended.errors.rpartition(_REACHED)[2])
    said = " ".join(first_errors(errors.strip() or ended.output, 1))
    if ended.code == _NOT_INSTALLED:
        return Unanswered("no gpudoctor", "it is not on a login shell's PATH there; --gpudoctor gives its path")
    if ended.code in (0, 1) and ended.output.strip():
        return Unanswered("garbled", f"it printed no whole report: {said}")
    return Unanswered("could not run", f"exit {ended.code}: {said}")


def _why_not_reached(ended: engine.Ended, query: Query) -> Unanswered:
    if ended.code is None:
        return Unanswered("timed out", f"nothing had started on it after {query.deadline:g} s")
    said = " ".join(first_errors(ended.errors or ended.output, 1)) or f"exit {ended.code}"
    if not query.slurm:
        return Unanswered("unreachable" if ended.code == 255 else "could not run", said)
    if re.search(_SLURM_IS_BUSY, said):
        return Unanswered("busy", said)
    return Unanswered("unreachable" if re.search(r"(?i)launch|connect|socket", said) else "could not run", said)
