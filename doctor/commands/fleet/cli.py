"""`gpudoctor fleet`."""

import importlib.util
import itertools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from gpudoctor.cli.deadline import parse_deadline
from gpudoctor.cli.declare import Command, choice, examples, finish, format_option
from gpudoctor.cli.terminal import counting_line, notify
from gpudoctor.commands.fleet.compare import compare
from gpudoctor.commands.fleet.folder import read_baseline, read_folder
from gpudoctor.commands.fleet.node_sets import fold
from gpudoctor.commands.fleet.outline import outline
from gpudoctor.commands.fleet.result import Fleet
from gpudoctor.commands.fleet.slurm import Slurm
from gpudoctor.model.errors import UsageError
from gpudoctor.model.records import from_data
from gpudoctor.model.text import printable
from gpudoctor.report.formats import Reporter
from gpudoctor.toolchain.quoting import split

Via = Literal["ssh", "slurm"]
# These are the fleet's to set, or leave nothing to compare.
_NOT_FOR_NODES = ("--format", "--deadline", "--list", "--from", "--assume", "--help")


_Nodes = Annotated[
    list[str] | None,
    typer.Option("--nodes", "-w", metavar="NODES", help="Such as 'gpu[001-128]' or @group; repeatable."),
]
_Baseline = Annotated[
    Path | None, typer.Option(metavar="REPORT", help="Compare with this report, and not with the majority.")
]
_Format = Annotated[str, format_option(("text", "json", "markdown", "line", "nodes"))]
_Verbose = Annotated[bool, typer.Option("--verbose", "-v", help="Show everything in full.")]

app = typer.Typer(
    name="fleet",
    help="Check many nodes, and name those that differ.",
    add_completion=False,
    epilog=examples("gpudoctor fleet check -w 'gpu[001-128]'", "gpudoctor fleet compare reports/"),
)


class _PassingOn(Command):
    """Takes the options of `check` or `test` for its arguments, with their values, whatever those look like."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        ours, theirs = _whether_each_takes_a_value(self), _whether_each_takes_a_value(_on_node(ctx))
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


def _on_node(ctx: Any) -> Any:
    """The command that the nodes run."""
    return ctx.find_root().command.get_command(ctx, ctx.info_name)


def _whether_each_takes_a_value(command: Any) -> dict[str, bool]:
    options = [each for each in command.params if each.param_type_name == "option"]
    return {name: not (each.is_flag or each.count) for each in options for name in (*each.opts, *each.secondary_opts)}


def _examples(name: str) -> str:
    return examples(
        f"gpudoctor fleet {name} -w 'gpu[001-128]' --expect-gpus 8",
        f"gpudoctor fleet {name} --via slurm --gres gpu:8 --save reports/",
    )


@app.command("test", cls=_PassingOn, help="Run `test` on all GPUs of each node, and compare.", epilog=_examples("test"))
@app.command("check", cls=_PassingOn, help="Run `check` on each node, and compare.", epilog=_examples("check"))
def ask_nodes(
    ctx: typer.Context,
    arguments: Annotated[
        list[str] | None, typer.Argument(metavar="[ARGS]", help="Options for the command on each node.")
    ] = None,
    nodes: _Nodes = None,
    baseline: _Baseline = None,
    output: _Format = "text",
    verbose: _Verbose = False,
    via: Annotated[str, choice(among=("ssh", "slurm"), help="How to reach the nodes")] = "ssh",
    partition: Annotated[
        str, typer.Option("--partition", "-p", metavar="NAME", help="Slurm's. With no -w, its nodes are asked.")
    ] = "",
    gres: Annotated[str, typer.Option(metavar="TEXT", help="What each job asks Slurm for, such as gpu:8.")] = "",
    via_options: Annotated[
        list[str] | None, typer.Option(metavar="TEXT", help="More options for ssh or srun; repeatable.")
    ] = None,
    program: Annotated[str, typer.Option("--gpudoctor", metavar="PATH", help="Where gpudoctor is on the nodes.")] = "",
    fanout: Annotated[int, typer.Option(metavar="N", min=1, max=1000, help="How many nodes to ask at a time.")] = 64,
    seconds: Annotated[float, typer.Option("--deadline", metavar="SECONDS", help="The time that each node has.")] = 300,
    save_in: Annotated[
        Path | None, typer.Option("--save", metavar="DIR", help="Keep each report as NODE.json.")
    ] = None,
) -> None:
    """Both `fleet check` and `fleet test`."""
    render = _renderer(output)
    transport: Via = from_data(Via, via, "--via")  # type: ignore[arg-type]
    is_slurm = transport == "slurm"
    if not is_slurm and (partition or gres):
        raise UsageError("--partition and --gres are Slurm's, so they need --via slurm")
    if not is_slurm and not nodes:
        raise UsageError("name the nodes, as in -w 'gpu[001-128]'; or take a partition's with --via slurm")
    parse_deadline(seconds)
    _need_clustershell()
    from gpudoctor.commands.fleet.ask import Query, ask

    words = [word for text in via_options or () for word in split(text, "--via-options")]
    query = Query(
        _for_nodes(ctx, arguments or []),
        seconds,
        fanout,
        slurm=Slurm(seconds, partition, gres, words) if is_slurm else None,
        ssh_options=words,
        program=program,
        save_in=save_in,
    )
    standard = read_baseline(baseline) if baseline else None
    with counting_line() as progress:
        fleet = compare(ask(nodes or [], query, progress), standard)
    finish(render(fleet, verbose), fleet.ok)


@app.command(
    "compare",
    cls=Command,
    epilog=examples(
        "gpudoctor fleet compare reports/", "gpudoctor fleet compare reports/ --baseline good.json --format nodes"
    ),
)
def compare_saved(
    folder: Annotated[Path, typer.Argument(metavar="DIR")],
    nodes: _Nodes = None,
    baseline: _Baseline = None,
    output: _Format = "text",
    verbose: _Verbose = False,
) -> None:
    """Compare the reports that are saved in a folder.

    DIR holds one NODE.json for each node, from `check` or `test`. With -w, a node that has none is named.
    """
    render, expected = _renderer(output), []
    if nodes:
        _need_clustershell()
        from gpudoctor.commands.fleet.clustershell import expand

        expected = expand(nodes)
    standard = read_baseline(baseline) if baseline else None
    fleet = compare(read_folder(folder, expected), standard)
    finish(render(fleet, verbose), fleet.ok)


def _need_clustershell() -> None:
    if not importlib.util.find_spec("ClusterShell"):
        raise UsageError("this needs ClusterShell: install gpudoctor's extra `fleet`, or `pip install ClusterShell`")


def _for_nodes(ctx: typer.Context, arguments: Sequence[str]) -> list[str]:
    name, given = str(ctx.info_name), {argument.partition("=")[0] for argument in arguments}
    if refused := given.intersection(_NOT_FOR_NODES):
        raise UsageError(f"{min(refused)} cannot be passed on to the nodes")
    # What every node would refuse is better refused here.
    _on_node(ctx).make_context(f"gpudoctor {name}", list(arguments))
    every_gpu = ["--device=all"] if name == "test" and not given & {"--device", "--cpu-only"} else []
    return [name, *every_gpu, *arguments]


def _renderer(output: str) -> Callable[[Fleet, bool], str]:
    if output.lower() == "nodes":
        return _bad_nodes
    return Reporter(output, outline, also=["nodes"]).render


def _bad_nodes(fleet: Fleet, verbose: bool) -> str:
    if not fleet.groups and fleet.unanswered and not fleet.bad:
        node, why = next(iter(fleet.unanswered.items()))
        notify(f"no node gave a verdict, so none is listed; {node}: {why}")
    elif others := {*fleet.odd, *fleet.failed, *fleet.unanswered}.difference(fleet.bad):
        notify(f"not listed, since no fault of theirs is known: {fold(others)}; --format text says what was seen")
    return printable(fold(fleet.bad, for_slurm=True))
