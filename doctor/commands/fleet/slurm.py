"""Slurm's commands: one job for each node, since one down or busy node would hold up a job for all."""

import math
import os
import re
import subprocess
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field

from gpudoctor.commands.fleet.answers import Reason, Unanswered
from gpudoctor.model.errors import UsageError
from gpudoctor.model.text import first_errors

_MOST_WAIT = 5
# By the names and suffixes of the states in sinfo(1). The first that fits counts, so that a drained node stays drained
# when it stops answering, and one that is off to save power is not taken for dead.
_REASONS: dict[str, Reason] = {
    r"^inval": "invalid",
    r"^down": "unreachable",
    r"^(drain|fail|future|maint|reboot)|[$@^]$": "drained",
    r"^power|[~#%!]$": "powered down",
    r"^unknown|\*$": "unreachable",
    r"^(alloc|mixed|completing|reserved|planned|perfctrs|blocked)|-$": "busy",
}


@dataclass(frozen=True, slots=True)
class Slurm:
    """The jobs of one run."""

    deadline: float
    partition: str = ""
    gres: str = ""
    options: Sequence[str] = ()
    job_name: str = field(default_factory=lambda: f"gpudoctor-{uuid.uuid4().hex[:12]}")

    def nodes(self, *, must_have_some: bool) -> list[str]:
        """Those of the partition, or of the default one."""
        chosen = [f"--partition={self.partition}"] if self.partition else []
        rows = _sinfo("%N|%P", chosen, timeout=min(self.deadline, 30))
        nodes = [node for node, partition in rows if self.partition or partition.endswith("*")]
        if must_have_some and not nodes:
            where = f"the partition '{self.partition}'" if self.partition else "a default partition"
            raise UsageError(f"Slurm has no node in {where}; `sinfo` lists the partitions")
        return list(dict.fromkeys(nodes))

    def srun(self) -> list[str]:
        """The start of the command, less the node."""
        wait = max(1, min(_MOST_WAIT, int(self.deadline / 8)))
        # The submitter's PATH would mask a node's own compiler, and its folder may hold a config or not exist there.
        own = ["--nodes=1", "--ntasks=1", "--export=NONE", "--chdir=/", f"--immediate={wait}", "--quiet"]
        chosen = [f"--{name}={value}" for name, value in (("partition", self.partition), ("gres", self.gres)) if value]
        limit = f"--time={math.ceil(self.deadline / 60) + 1}"
        return ["srun", *own, limit, *chosen, *self.options, f"--job-name={self.job_name}"]

    def why_not_started(self, said: dict[str, Unanswered]) -> dict[str, Unanswered]:
        """srun says the same of nodes that are down, drained, off and busy, so their states have to tell."""
        try:
            rows = _sinfo("%N|%T|%E", ["--all"], self._time_to_tidy) if said else []
        except UsageError:
            return said
        better = {}
        for node, state, why in rows:
            reason = next((reason for words, reason in _REASONS.items() if re.search(words, state)), None)
            # A full node does not explain a job that was refused, or that hung.
            if node in said and reason and (reason != "busy" or said[node].reason == "busy"):
                better[node] = Unanswered(reason, f"Slurm has it as {state}" + (f" ({why})" if why != "none" else ""))
        return said | better

    def cancel(self) -> None:
        """A job outlives an srun that is killed."""
        _run(["scancel", "--quiet", f"--user={os.getuid()}", f"--name={self.job_name}"], self._time_to_tidy)

    @property
    def _time_to_tidy(self) -> float:
        """For a command that comes after the nodes have had their time."""
        return max(2, self.deadline / 30)


def _sinfo(form: str, options: Sequence[str], timeout: float) -> list[list[str]]:
    columns = form.count("|") + 1
    lines = _run(["sinfo", "--noheader", "--Node", f"--format={form}", *options], timeout).splitlines()
    return [row for line in lines if len(row := line.split("|", columns - 1)) == columns]


def _run(command: Sequence[str], timeout: float) -> str:
    try:
        ended = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace", timeout=timeout
        )
    except subprocess.TimeoutExpired:
        raise UsageError(f"Slurm's controller did not answer {command[0]} in {timeout:g} s") from None
    if ended.returncode:
        raise UsageError(f"{command[0]} failed: {' '.join(first_errors(ended.stderr, 1))}")
    return ended.stdout
