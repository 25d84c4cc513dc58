"""The commands of `fleet`."""

import importlib.util
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Literal, NoReturn

import typer

from gpudoctor.cli.deadline import parse_deadline
from gpudoctor.cli.shared import Command, option
from gpudoctor.cli.terminal import counting_line, emit, notify
from gpudoctor.model.errors import UsageError
from gpudoctor.model.node_sets import fold
from gpudoctor.model.records import from_data
from gpudoctor.model.results import Fleet
from gpudoctor.model.text import printable
from gpudoctor.report import registry
from gpudoctor.toolchain.quoting import split

app = typer.Typer(no_args_is_help=True, help="Check many nodes, and name those that differ.")

Via = Literal["ssh", "slurm"]
_Nodes = Annotated[list[str] | None, option("-w --nodes", "NODES", "Such as 'gpu[001-128]' or @group; repeatable.")]
_Baseline = Annotated[Path | None, option("--baseline", "REPORT", "Compare with this report, not with the majority.")]
_Format = Annotated[str, option("--format", "text|json|markdown|line|nodes", "`nodes` prints only the bad ones.")]
_Verbose = Annotated[bool, option("--verbose -v", None, "Show everything in full.")]
# These are the fleet's to set, or leave nothing to compare.
_NOT_FOR_NODES = ("--format", "--deadline", "--list", "--from", "--assume", "--help")
_MOST_FANOUT = 1000


def _asking(name: Literal["check", "test"]) -> Callable[..., None]:
    def command(
        arguments: Annotated[
            list[str] | None,
            typer.Argument(metavar="[ARGS]", help=f"Options of `gpudoctor {name}`, such as --expect-gpus 8."),
        ] = None,
        nodes: _Nodes = None,
        via: Annotated[str, option("--via", "ssh|slurm", "How to reach the nodes (ssh).")] = "ssh",
        partition: Annotated[str, option("--partition -p", "NAME", "Slurm's partition; with no -w, its nodes.")] = "",
        gres: Annotated[str, option("--gres", "GRES", "What each job asks Slurm for, such as gpu:8.")] = "",
        options: Annotated[list[str] | None, option("--via-options", "TEXT", "More options for ssh or srun.")] = None,
        program: Annotated[str, option("--gpudoctor", "PATH", "Where gpudoctor is on the nodes.")] = "",
        fanout: Annotated[int, option("--fanout", "N", "How many nodes to ask at a time (64).")] = 64,
        seconds: Annotated[float, option("--deadline", "SECONDS", "The time that each node has (300).")] = 300,
        save_in: Annotated[Path | None, option("--save", "DIR", "Keep each report as NODE.json.")] = None,
        baseline: _Baseline = None,
        output: _Format = "text",
        verbose: _Verbose = False,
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
        _need_clustershell()
        from gpudoctor.workflows.fleet.ask import Query, ask
        from gpudoctor.workflows.fleet.compare import compare
        from gpudoctor.workflows.fleet.folder import read_baseline
        from gpudoctor.workflows.fleet.slurm import Slurm

        words = [word for text in options or () for word in split(text, "--via-options")]
        query = Query(
            _for_nodes(name, arguments or []),
            parse_deadline(seconds).seconds,
            fanout,
            slurm=Slurm(partition, gres, words) if is_slurm else None,
            ssh_options=words,
            program=program,
            save_in=save_in,
        )
        standard = read_baseline(baseline) if baseline else None
        with counting_line() as progress:
            answers = ask(nodes or (), query, progress)
        _finish(compare(answers, standard), render, verbose)

    return command


_PASSING_ON = {"ignore_unknown_options": True}
app.command("check", cls=Command, context_settings=_PASSING_ON, help="Run `check` on each node, and compare.")(
    _asking("check")
)
app.command(
    "test", cls=Command, context_settings=_PASSING_ON, help="Run `test` on every GPU of each node, and compare."
)(_asking("test"))


@app.command("compare", cls=Command)
def compare_saved(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="One NODE.json for each node.")],
    nodes: _Nodes = None,
    baseline: _Baseline = None,
    output: _Format = "text",
    verbose: _Verbose = False,
) -> None:
    """Compare reports that were saved with `--format json`. With -w, a node that has none is named."""
    from gpudoctor.workflows.fleet.compare import compare
    from gpudoctor.workflows.fleet.folder import read_baseline, read_folder

    render, expected = _renderer(output), []
    if nodes:
        _need_clustershell()
        from gpudoctor.workflows.fleet.engine import expand

        expected = expand(nodes)
    standard = read_baseline(baseline) if baseline else None
    _finish(compare(read_folder(folder, expected), standard), render, verbose)


def _need_clustershell() -> None:
    if not importlib.util.find_spec("ClusterShell"):
        raise UsageError("this needs ClusterShell: install gpudoctor's extra `fleet`, or `pip install ClusterShell`")


def _for_nodes(name: str, arguments: Sequence[str]) -> list[str]:
    given = {argument.partition("=")[0] for argument in arguments}
    if refused := given.intersection(_NOT_FOR_NODES):
        raise UsageError(f"{min(refused)} cannot be passed on to the nodes")
    every_gpu = ["--device=all"] if name == "test" and not given & {"--device", "--cpu-only"} else []
    return [name, *every_gpu, *arguments]


def _renderer(output: str) -> Callable[[Fleet, bool], str]:
    if output.lower() == "nodes":
        return _bad_nodes
    return registry.load("formats", output, also=["nodes"]).render  # type: ignore[no-any-return]


def _bad_nodes(fleet: Fleet, verbose: bool) -> str:
    if fleet.standard == "none" and fleet.groups:
        notify(
            "there is no majority, so the largest groups are not listed for differing; --baseline names the standard"
        )
    return printable(fold(fleet.bad))


def _finish(fleet: Fleet, render: Callable[[Fleet, bool], str], verbose: bool) -> NoReturn:
    emit(render(fleet, verbose))
    raise typer.Exit(0 if fleet.ok else 1)
