"""Finding the GPUs whose results differ from those of their like."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from gpudoctor.commands.fleet.answers import GpuResults
from gpudoctor.commands.fleet.cases import digests_by_question


class WrongGpus(NamedTuple):
    """A node's GPUs that lost a vote or drew one."""

    # By each one's label, how it differs.
    how: dict[str, str]
    # After a draw between nodes, this one may be the one that is right.
    is_certain: bool


def wrong_gpus(nodes: Mapping[str, Sequence[GpuResults]], baseline: Sequence[GpuResults]) -> dict[str, WrongGpus]:
    """For each node that has any. A baseline's GPUs outvote the others."""
    # GPUs that agree on everything are counted together, and judged once.
    alike = Counter(gpu._replace(label="") for gpus in nodes.values() for gpu in gpus)
    votes = _votes(alike) | _votes(Counter(baseline))
    verdicts = {results: _how_it_differs(results, votes) for results in alike}
    wrong = {}
    for node, gpus in nodes.items():
        if how := {gpu.label: verdict for gpu in gpus if (verdict := verdicts[gpu._replace(label="")])}:
            disagree = any(len(digests) > 1 for digests in _votes(Counter(gpus)).values())
            wrong[node] = WrongGpus(how, disagree or any(_is_outvoted(gpu, votes) for gpu in gpus))
    return wrong


def _is_outvoted(results: GpuResults, votes: Mapping[tuple[str, str], Sequence[tuple[str, int]]]) -> bool:
    polls = (
        (digest, votes[results.kind, question]) for question, digest in digests_by_question(results.digests).items()
    )
    return any(dict(poll).get(digest, 0) < poll[0][1] for digest, poll in polls)


def _votes(alike: Counter[GpuResults]) -> dict[tuple[str, str], list[tuple[str, int]]]:
    """For each kind of GPU and question, the digests and their counts, the commonest first."""
    votes: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    for results, count in alike.items():
        for question, digest in digests_by_question(results.digests).items():
            votes[results.kind, question][digest] += count
    return {key: counted.most_common() for key, counted in votes.items()}


def _how_it_differs(results: GpuResults, votes: Mapping[tuple[str, str], Sequence[tuple[str, int]]]) -> str:
    lost = list(_lost_votes(results, votes))
    if not lost:
        return ""
    return f"differs in {lost[0]}" + (f"; and in {len(lost) - 1} more" if len(lost) > 1 else "")


def _lost_votes(results: GpuResults, votes: Mapping[tuple[str, str], Sequence[tuple[str, int]]]) -> Iterator[str]:
    for question, digest in digests_by_question(results.digests).items():
        (commonest, count), *others = votes[results.kind, question]
        case = question.rpartition("\t")[0]
        if others and others[0][1] == count:
            yield f"{case}, on which as many GPUs disagree as agree, so it is not known which are wrong"
        elif digest != commonest:
            yield f"{case}, with {digest} where {count} of its like gave {commonest}"
