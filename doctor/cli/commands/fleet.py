"""`gpudoctor fleet`."""

import importlib.util
import itertools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Literal

import click

from gpudoctor.cli.deadline import parse_deadline
from gpudoctor.cli.declare import PATH, Command, F, examples, finish, format_option, option, switch, together
from gpudoctor.cli.terminal import counting_line, notify
from gpudoctor.model.errors import UsageError
from gpudoctor.model.node_sets import fold
from gpudoctor.model.records import from_data
from gpudoctor.model.results.fleet import Fleet
from gpudoctor.model.text import printable
from gpudoctor.report import registry
from gpudoctor.toolchain.quoting import split
from gpudoctor.workflows.fleet.compare import compare
from gpudoctor.workflows.fleet.folder import read_baseline, read_folder
from gpudoctor.workflows.fleet.slurm import Slurm

Via = Literal["ssh", "slurm"]
# These are the fleet's to set, or leave nothing to compare.
_NOT_FOR_NODES = ("--format", "--deadline", "--list", "--from", "--assume", "--help")
_MOST_FANOUT = 1000


@click.group("fleet", epilog=examples("gpudoctor fleet check -w 'gpu[001-128]'", "gpudoctor fleet compare reports/"))
def command() -> None:
    """Check many nodes, and name those that differ."""


class _PassingOn(Command):
    """Takes the options of `check` or `test` for its arguments, with their values, whatever those look like."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ours, theirs = _whether_each_takes_a_value(self), _whether_each_takes_a_value(_on_node(self.name or ""))
        kept: list[str] = []
        passed: list[str] = []
        words = iter(args)
        for word in words:
            name, equals, _ = word.partition("=")
            if word == "--":
                passed += words
                break
            is_theirs = name not in ours and (name in theirs or not word.startswith("-"))
            side, takes_value = (passed, theirs) if is_theirs else (kept, ours)
            side.append(word)
            if takes_value.get(name) and not equals:
                side += itertools.islice(words, 1)
        return super().parse_args(ctx, [*kept, "--", *passed] if passed else kept)


def _on_node(name: str) -> click.Command:
    found: click.Command = importlib.import_module(f"gpudoctor.cli.commands.{name}").command
    return found


def _whether_each_takes_a_value(command: click.Command) -> dict[str, bool]:
    options = [each for each in command.params if isinstance(each, click.Option)]
    return {name: not (each.is_flag or each.count) for each in options for name in (*each.opts, *each.secondary_opts)}


def _comparing_options() -> Callable[[F], F]:
    return together(
        [
            option("-w --nodes", "NODES", "Such as 'gpu[001-128]' or @group; repeatable.", multiple=True),
            option("--baseline", "REPORT", "Compare with this report, and not with the majority.", type=PATH),
            format_option("text|json|markdown|line|nodes"),
            switch("-v --verbose", "Show everything in full."),
        ]
    )


def _add_asking(name: Literal["check", "test"], summary: str) -> None:
    @command.command(
        name,
        cls=_PassingOn,
        help=f"{summary}\n\nARGS are options of `gpudoctor {name}`, and are passed on to each node.",
        epilog=examples(
            f"gpudoctor fleet {name} -w 'gpu[001-128]' --expect-gpus 8",
            f"gpudoctor fleet {name} --via slurm --gres gpu:8 --save reports/",
        ),
    )
    @click.argument("arguments", metavar="[ARGS]", nargs=-1)
    @_comparing_options()
    @option("--via", "ssh|slurm", "How to reach the nodes (ssh).", default="ssh")
    @option("-p --partition", "NAME", "Slurm's partition. With no -w, its nodes are asked.", default="")
    @option("--gres", "GRES", "What each job asks Slurm for, such as gpu:8.", default="")
    @option("--via-options", "TEXT", "More options for ssh or srun; repeatable.", multiple=True)
    @option("--gpudoctor program", "PATH", "Where gpudoctor is on the nodes.", default="")
    @option("--fanout", "N", "How many nodes to ask at a time (64).", type=int, default=64)
    @option("--deadline seconds", "SECONDS", "The time that each node has (300).", type=float, default=300)
    @option("--save save_in", "DIR", "Keep each report as NODE.json.", type=PATH)
    def ask_nodes(
        arguments: Sequence[str],
        nodes: Sequence[str],
        baseline: Path | None,
        output: str,
        verbose: bool,
        via: str,
        partition: str,
        gres: str,
        via_options: Sequence[str],
        program: str,
        fanout: int,
        seconds: float,
        save_in: Path | None,
    ) -> None:
        render = _renderer(output)
        transport: Via = from_data(Via, via, "--via")  # type: ignore[arg-type]
        is_slurm = transport == "slurm"
        if not is_slurm and (partition or gres):
            raise UsageError("--partition and --gres are Slurm's, so they need --via slurm")
        if not is_slurm and not nodes:
            raise UsageError("name the nodes, as in -w 'gpu[001-128]'; or take a partition's with --via slurm")
        if not 1 <= fanout <= _MOST_FANOUT:
            raise UsageError(f"--fanout must be from 1 to {_MOST_FANOUT}")
        parse_deadline(seconds)
        _need_clustershell()
        from gpudoctor.workflows.fleet.ask import Query, ask

        words = [word for text in via_options for word in split(text, "--via-options")]
        query = Query(
            _for_nodes(name, arguments),
            seconds,
            fanout,
            slurm=Slurm(seconds, partition, gres, words) if is_slurm else None,
            ssh_options=words,
            program=program,
            save_in=save_in,
        )
        standard = read_baseline(baseline) if baseline else None
        with counting_line() as progress:
            fleet = compare(ask(nodes, query, progress), standard)
        finish(render(fleet, verbose), fleet.ok)


_add_asking("check", "Run `check` on each node, and compare.")
_add_asking("test", "Run `test` on all GPUs of each node, and compare.")


@command.command(
    "compare",
    cls=Command,
    epilog=examples(
        "gpudoctor fleet compare reports/", "gpudoctor fleet compare reports/ --baseline good.json --format nodes"
    ),
)
@click.argument("folder", metavar="DIR", type=PATH)
@_comparing_options()
def compare_saved(folder: Path, nodes: Sequence[str], baseline: Path | None, output: str, verbose: bool) -> None:
    """Compare the reports that are saved in a folder.

    DIR holds one NODE.json for each node, from `check` or `test` with `--format json`. With -w, a node that has none is
    named.
    """
    render, expected = _renderer(output), []
    if nodes:
        _need_clustershell()
        from gpudoctor.workflows.fleet.engine import expand

        expected = expand(nodes)
    standard = read_baseline(baseline) if baseline else None
    fleet = compare(read_folder(folder, expected), standard)
    finish(render(fleet, verbose), fleet.ok)


def _need_clustershell() -> None:
    if not importlib.util.find_spec("ClusterShell"):
        raise UsageError("this needs ClusterShell: install gpudoctor's extra `fleet`, or `pip install ClusterShell`")


def _for_nodes(name: str, arguments: Sequence[str]) -> list[str]:
    given = {argument.partition("=")[0] for argument in arguments}
    if refused := given.intersection(_NOT_FOR_NODES):
        raise UsageError(f"{min(refused)} cannot be passed on to the nodes")
    # What every node would refuse is better refused here.
    _on_node(name).make_context(f"gpudoctor {name}", list(arguments))
    every_gpu = ["--device=all"] if name == "test" and not given & {"--device", "--cpu-only"} else []
    return [name, *every_gpu, *arguments]


def _renderer(output: str) -> Callable[[Fleet, bool], str]:
    if output.lower() == "nodes":
        return _bad_nodes
    return registry.load("formats", output, also=["nodes"]).render  # type: ignore[no-any-return]


def _bad_nodes(fleet: Fleet, verbose: bool) -> str:
    if not fleet.groups and fleet.unanswered and not fleet.bad:
        node, why = next(iter(fleet.unanswered.items()))
        notify(f"no node gave a verdict, so none is listed; {node}: {why}")
    elif fleet.standard == "none":
        notify("there is no majority, so no node is listed for differing; --baseline names the standard")
    return printable(fold(fleet.bad, for_slurm=True))
