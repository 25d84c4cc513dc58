"""A file's dynamic symbols. pyelftools takes seconds over tables that this reads in milliseconds."""

import functools
import operator
import struct
from collections.abc import Callable, Iterable

from gpudoctor.model.binaries import Span, SymbolTable

_LOCAL, _GLOBAL, _UNDEFINED = 0, 1, 0
_MASK = 2**32 - 1
# Longer names are hashed by a slower way.
_POWERS = [pow(33, exponent, 2**32) for exponent in range(512)]


class Symbols:
    """A framework defines some hundred thousand long names, so they are known only by the loader's hashes of them.

    Those have 31 bits that count. So about one missing symbol in ten thousand is taken for one that is there.
    """

    def __init__(self, defined: Iterable[int] = (), undefined: Iterable[bytes] = ()) -> None:
        self._defined = frozenset(defined)
        # Those that it cannot do without.
        self.undefined = tuple(undefined)

    def defines(self, name: bytes) -> bool:
        """Whether it has this symbol."""
        hashed = gnu_hash(name)
        return hashed | 1 in self._defined or hashed & ~1 in self._defined


@functools.lru_cache(2**15)
def gnu_hash(name: bytes) -> int:
    """The hash of .gnu.hash."""
    if len(name) >= len(_POWERS):
        return functools.reduce(lambda hashed, byte: (hashed * 33 + byte) & _MASK, name, 5381)
    return int(5381 * _POWERS[len(name)] + sum(map(operator.mul, reversed(name), _POWERS))) & _MASK


def read_table(table: SymbolTable, read: Callable[[Span], bytes]) -> Symbols:
    """`read` gives a part of the file."""
    order, layout = table.byte_order, table.byte_order + ("IBxH16x" if table.word_size == 8 else "I8xBxH")
    (start, size), names = table.entries, read(table.names)
    hashes: list[int] = []
    if table.hashes:
        # The symbols that it defines come last, and the table ends with a hash for each of them.
        data = read(table.hashes)
        buckets, _, filter_words = struct.unpack_from(f"{order}3I", data)
        chains = data[16 + filter_words * table.word_size + buckets * 4 :]
        hashes += struct.unpack(f"{order}{len(chains) // 4}I", chains)
        size -= len(hashes) * struct.calcsize(layout)
    undefined = []
    for at, kind, section in struct.iter_unpack(layout, read((start, max(size, 0)))):
        name = names[at : names.index(b"\0", at)]
        if section != _UNDEFINED and kind >> 4 != _LOCAL:
            hashes.append(gnu_hash(name))
        elif section == _UNDEFINED and kind >> 4 == _GLOBAL:
            undefined.append(name)
    return Symbols(hashes, undefined)
