"""Ruling out, in one pass over a piece of log, nearly all of the phrases that it does not hold.

Searching a gigabyte once for each of some hundred phrases takes minutes. But wherever a literal lies in the text,
some of its 4-byte runs fall on multiples of 4. So the text's aligned words are hashed into a table, and a literal
is looked for only if, for one of its 4 alignments, all its runs are there.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

_WORD = 4
_RUNS = 8
_BITS = 20
_MULTIPLIER = np.uint32(0x9E3779B1)


def _hashes(data: bytes) -> NDArray[np.intp]:
    hashes = np.frombuffer(data, np.uint32, len(data) // _WORD) * _MULTIPLIER
    hashes >>= np.uint32(32 - _BITS)
    return hashes.astype(np.intp)


class LiteralPrefilter:
    """A quick test for many literals at once."""

    def __init__(self, literals: Sequence[bytes]) -> None:
        self._count = len(literals)
        self._seen = np.zeros(2**_BITS, bool)
        # A shorter literal can lie across two words without filling either.
        self._long = [index for index, literal in enumerate(literals) if len(literal) >= 2 * _WORD - 1]
        runs = [np.resize(_hashes(literals[i][offset:]), _RUNS) for i in self._long for offset in range(_WORD)]
        self._runs = np.array(runs, np.intp).reshape(-1, _WORD, _RUNS)

    def possible(self, text: bytes) -> list[bool]:
        """For each literal: false only if `text` does not hold it."""
        self._seen.fill(False)
        self._seen[_hashes(text)] = True
        possible = np.ones(self._count, bool)
        possible[self._long] = np.any(np.all(self._seen[self._runs], axis=2), axis=1)
        return list(possible.tolist())
