"""Ruling out, in one pass over a piece of log, nearly all of the phrases that it does not hold.

Searching a gigabyte once for each of some hundred phrases takes minutes. But wherever a literal lies in the text,
some of its 8-byte runs fall on multiples of 8. So the text's aligned words are hashed into a table, and a literal
is looked for only if, for one of its 8 alignments, all its runs are there.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

_RUNS = 3
_BITS = 20
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def _hashes(data: bytes, word: int) -> NDArray[np.int64]:
    words = np.frombuffer(data, f"<u{word}", len(data) // word)
    hashes: NDArray[np.uint64] = np.multiply(words, _MULTIPLIER, dtype=np.uint64)
    hashes >>= np.uint64(64 - _BITS)
    return hashes.view(np.int64)


class LiteralPrefilter:
    """A quick test for many literals at once."""

    def __init__(self, literals: Sequence[bytes]) -> None:
        self._count = len(literals)
        self._seen = np.zeros(2**_BITS, bool)
        self._groups = []
        # A literal shorter than two words can lie across both without filling either, so it needs smaller words.
        for word, lengths in ((8, range(15, 2**30)), (4, range(7, 15))):
            members = [index for index, literal in enumerate(literals) if len(literal) in lengths]
            runs = [np.resize(_hashes(literals[i][offset:], word), _RUNS) for i in members for offset in range(word)]
            self._groups.append((word, members, np.array(runs, np.int64).reshape(-1, word, _RUNS)))

    def possible(self, text: bytes) -> list[bool]:
        """For each literal: false only if `text` does not hold it."""
        possible = np.ones(self._count, bool)
        for word, members, runs in self._groups:
            hashes = _hashes(text, word)
            self._seen[hashes] = True
            possible[members] = np.any(np.all(self._seen[runs], axis=2), axis=1)
            self._seen.fill(False)
        return list(possible.tolist())
