"""A file's dynamic symbols. pyelftools takes seconds over tables that this reads in milliseconds."""

import array
import functools
import operator
import struct
import sys
from collections.abc import Callable, Iterator
from typing import NamedTuple

from gpudoctor.model.binaries import Span, SymbolTable

_LOCAL, _GLOBAL, _UNDEFINED = 0, 1, 0
# In .gnu.version: the index of no version and of a library's oldest, and the mark of one that is not the default.
_UNVERSIONED, _OLDEST, _HIDDEN = 1, 2, 0x8000
_MASK = 2**32 - 1
# Longer names are hashed by a slower way.
_POWERS = [pow(33, exponent, 2**32) for exponent in range(512)]


class Reference(NamedTuple):
    """A symbol that a file cannot do without."""

    name: bytes
    version: str = ""


class Symbols:
    """A framework defines some hundred thousand long names, so they stay packed, and are found as the loader does."""

    def __init__(self, table: SymbolTable, read: Callable[[Span], bytes], name_at: Callable[[int], bytes]) -> None:
        """`read` gives a part of the file, and `name_at` the name at an offset in its table of names."""
        self._table, self._name_at = table, name_at
        self._entry = struct.Struct(table.byte_order + ("IBxH16x" if table.word_size == 8 else "I8xBxH"))
        self._entries = read(table.entries)
        self._versions = self._numbers("H", read(table.versions))
        self._count = len(self._entries) // self._entry.size
        # The symbols that .gnu.hash covers come last. It has a chain of their hashes for each bucket.
        self._first_hashed, self._buckets, self._chains = self._count, array.array("I"), array.array("I")
        if data := read(table.hashes):
            buckets, first, filter_words = struct.unpack_from(f"{table.byte_order}3I", data)
            words = self._numbers("I", data[16 + filter_words * table.word_size :])
            self._buckets, self._chains = words[:buckets], words[buckets:]
            self._first_hashed = first if self._chains else self._count
        hashed = self._count - self._first_hashed
        if not 0 <= hashed <= len(self._chains) or len(self._versions) not in (0, self._count):
            raise ValueError("its tables of symbols differ in length")
        self._unhashed: dict[bytes, list[int]] = {}
        needed = [index for index in table.copied if index < self._count]
        for index, (_, kind, section) in enumerate(self._entry.iter_unpack(self._entries)):
            if section == _UNDEFINED:
                if kind >> 4 == _GLOBAL:
                    needed.append(index)
            elif index < self._first_hashed:
                self._unhashed.setdefault(self._name(index), []).append(index)
        self.references = tuple(Reference(self._name(index), self._version(index)) for index in needed)

    def defines(self, reference: Reference) -> bool:
        """Whether the loader would bind a reference to this file."""
        for index in self._candidates(reference.name):
            _, kind, section = self._entry.unpack_from(self._entries, index * self._entry.size)
            is_definition = section != _UNDEFINED and kind >> 4 != _LOCAL
            if is_definition and self._name(index) == reference.name and self._has_version(index, reference.version):
                return True
        return False

    def _has_version(self, index: int, version: str) -> bool:
        """As check_match in glibc's dl-lookup.c decides."""
        number = self._versions[index] if self._versions else _UNVERSIONED
        if version:
            return number <= _UNVERSIONED or self._version(index) == version
        return not number & _HIDDEN or number & ~_HIDDEN <= _OLDEST

    def _candidates(self, name: bytes) -> Iterator[int]:
        yield from self._unhashed.get(name, ())
        hashed = _gnu_hash(name)
        start = self._buckets[hashed % len(self._buckets)] if self._buckets else 0
        for index in range(start, self._count) if start and start >= self._first_hashed else ():
            # The lowest bit of a hash marks the end of its chain.
            link = self._chains[index - self._first_hashed]
            if link | 1 == hashed | 1:
                yield index
            if link & 1:
                return

    def _name(self, index: int) -> bytes:
        return self._name_at(self._entry.unpack_from(self._entries, index * self._entry.size)[0])

    def _version(self, index: int) -> str:
        return self._table.version_names.get(self._versions[index] & ~_HIDDEN, "") if self._versions else ""

    def _numbers(self, code: str, data: bytes) -> "array.array[int]":
        numbers = array.array(code, data)
        if (self._table.byte_order == "<") != (sys.byteorder == "little"):
            numbers.byteswap()
        return numbers


NO_SYMBOLS = Symbols(SymbolTable(), lambda span: b"", lambda offset: b"")


@functools.lru_cache(2**15)
def _gnu_hash(name: bytes) -> int:
    if len(name) >= len(_POWERS):
        return functools.reduce(lambda hashed, byte: (hashed * 33 + byte) & _MASK, name, 5381)
    return int(5381 * _POWERS[len(name)] + sum(map(operator.mul, reversed(name), _POWERS))) & _MASK
