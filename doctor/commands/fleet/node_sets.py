"""Names of nodes, in the folded form that Slurm and ClusterShell read."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

# The last number before any domain. Other numbers are left unfolded, which every reader understands.
_NUMBERED = re.compile(r"([\w-]*?)([0-9]{1,9})([A-Za-z_-]*(?:\.[\w.-]+)?)", re.ASCII)


def in_order(nodes: Iterable[str]) -> tuple[str, ...]:
    """Sorted so that n2 comes before n10."""
    return tuple(sorted(nodes, key=lambda node: (re.sub(r"[0-9]+", lambda digits: digits[0].zfill(20), node), node)))


def fold(nodes: Iterable[str], *, for_slurm: bool = False) -> str:
    """Such as "gpu[001-003,007],login". Slurm 22.05 takes nothing after a closing bracket."""
    plain = []
    numbered: dict[tuple[str, str], list[str]] = defaultdict(list)
    for node in in_order(set(nodes)):
        if (match := _NUMBERED.fullmatch(node)) and not (for_slurm and match[3]):
            numbered[match[1], match[3]].append(match[2])
        else:
            plain.append(node)
    folded = [
        f"{prefix}[{','.join(_ranges(numbers))}]{suffix}" if len(numbers) > 1 else f"{prefix}{numbers[0]}{suffix}"
        for (prefix, suffix), numbers in numbered.items()
    ]
    return ",".join([*folded, *plain])


def _ranges(numbers: list[str]) -> Iterator[str]:
    first = last = numbers[0]
    for number in [*numbers[1:], ""]:
        # A range's first number sets the padding of the others.
        if number != str(int(last) + 1).zfill(len(first)):
            yield first if first == last else f"{first}-{last}"
            first = number
        last = number
