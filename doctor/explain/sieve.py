"""Ruling out, in one pass over a piece of log, nearly all of the phrases that it does not hold.

Searching a gigabyte once for each of some hundred phrases takes minutes. But wherever a literal lies in the text,
some of its 8-byte runs fall on multiples of 8. So the text's aligned words are hashed into a table, and a literal
is looked for only if, for one of its 8 alignments, all its runs are there.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

_WORD = 8
_RUNS = 3
_BITS = 21
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def _hashes(data: bytes) -> NDArray[np.int64]:
    words = np.frombuffer(data, "<u8", len(data) // _WORD)
    hashes: NDArray[np.uint64] = (words * _MULTIPLIER) >> np.uint64(64 - _BITS)
    return hashes.view(np.int64)


class Sieve:
    def __init__(self, literals: Sequence[bytes]) -> None:
        self._seen = np.zeros(2**_BITS, bool)
        self._runs = np.zeros((len(literals), _WORD, _RUNS), np.int64)
        # A shorter literal can lie across two words without filling either.
        self._too_short = np.array([len(literal) < 2 * _WORD - 1 for literal in literals], bool)
        for index in map(int, np.flatnonzero(~self._too_short)):
            for offset in range(_WORD):
                self._runs[index, offset] = np.resize(_hashes(literals[index][offset:]), _RUNS)

    def candidates(self, text: bytes) -> list[int]:
        """The indices of all literals that are in `text`, and of a few that are not."""
        hashes = _hashes(text)
        self._seen[hashes] = True
        possible = np.any(np.all(self._seen[self._runs], axis=2), axis=1) | self._too_short
        self._seen[hashes] = False
        return [int(index) for index in np.flatnonzero(possible)]
