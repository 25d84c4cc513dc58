"""Running one command on many nodes, with ClusterShell."""

import re
import shlex
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ClusterShell.Event import EventHandler
from ClusterShell.NodeSet import NodeSet, NodeSetException
from ClusterShell.NodeUtils import GroupResolverError, GroupSourceError
from ClusterShell.Task import task_self
from ClusterShell.Worker.Exec import ExecWorker
from ClusterShell.Worker.Ssh import WorkerSsh

from gpudoctor.engine.saved import SIZE_LIMIT
from gpudoctor.model.errors import UsageError

MOST_NODES = 100_000
# A name goes into a command line and a file's name.
_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.:@-]{0,199}")


class Ended(NamedTuple):
    """What a node's command printed, and its exit code; None if its time ran out."""

    code: int | None
    output: str
    errors: str


OnEnd = Callable[[str, Ended], None]


def expand(patterns: Sequence[str]) -> list[str]:
    """The nodes in sets such as gpu[001-128] and @group."""
    for pattern in patterns:
        _refuse_huge(pattern)
    try:
        nodes = [str(node) for node in NodeSet.fromlist([word for pattern in patterns for word in pattern.split()])]
    except (NodeSetException, GroupResolverError, GroupSourceError) as error:
        raise UsageError(f"-w: {error}") from error
    if not nodes:
        raise UsageError("-w names no node")
    return checked(nodes)


def checked(nodes: list[str]) -> list[str]:
    """The same nodes. One whose name could be taken for anything else raises UsageError."""
    if odd := [node for node in nodes if not _NAME.fullmatch(node)]:
        raise UsageError(f"'{odd[0]}' is not a node's name")
    return nodes


def _refuse_huge(pattern: str) -> None:
    """ClusterShell would make every name before it could be asked how many there are."""
    for name in re.findall(r"(?:\[[^\]]*\]|[^,\s\[])+", pattern):
        count = 1
        for ranges in re.findall(r"\[([^\]]*)\]", name):
            ends = re.findall(r"([0-9]{1,100})(?:-([0-9]{1,100}))?", ranges)
            count *= sum(abs(int(last or first) - int(first)) + 1 for first, last in ends)
        if count > MOST_NODES:
            raise UsageError(f"-w: {name} names more than {MOST_NODES:,} nodes")


def over_ssh(
    nodes: Sequence[str], command: Sequence[str], options: Sequence[str], timeout: float, fanout: int, on_end: OnEnd
) -> None:
    """`options` are ssh's own."""
    task_self().set_info("ssh_options", shlex.join(options))
    task_self().set_info("connect_timeout", max(1, min(15, int(timeout / 4))))
    _run(WorkerSsh, nodes, shlex.join(command), timeout, fanout, on_end)


def through(
    launcher: Sequence[str], nodes: Sequence[str], command: Sequence[str], timeout: float, fanout: int, on_end: OnEnd
) -> None:
    """Run `LAUNCHER --nodelist=NODE COMMAND` here, for each node."""
    # ClusterShell puts the node's name for %h, and hands the line to a shell.
    before, after = (shlex.join(words).replace("%", "%%") for words in (launcher, command))
    _run(ExecWorker, nodes, f"exec {before} --nodelist=%h {after}", timeout, fanout, on_end)


def _run(worker: Any, nodes: Sequence[str], line: str, timeout: float, fanout: int, on_end: OnEnd) -> None:
    task = task_self()
    task.set_info("fanout", fanout)
    for stream in ("stdout", "stderr"):
        task.set_default(f"{stream}_msgtree", False)
    task.schedule(worker(NodeSet.fromlist(nodes), _Collector(on_end), timeout, command=line, stderr=True))
    task.resume()


class _Collector(EventHandler):  # type: ignore[misc]
    def __init__(self, on_end: OnEnd) -> None:
        super().__init__()
        self._on_end = on_end
        self._printed: dict[tuple[str, str], bytearray] = defaultdict(bytearray)

    def ev_read(self, worker: Any, node: str, sname: str, msg: bytes) -> None:
        if len(self._printed[node, sname]) < SIZE_LIMIT:
            self._printed[node, sname] += msg + b"\n"

    def ev_hup(self, worker: Any, node: str, rc: int | None) -> None:
        output, errors = (
            self._printed.pop((node, name), b"").decode(errors="replace") for name in ("stdout", "stderr")
        )
        self._on_end(node, Ended(rc, output, errors))

    def ev_close(self, worker: Any, timedout: bool) -> None:
        for node in worker.iter_keys_timeout() if timedout else ():
            self.ev_hup(worker, node, None)
