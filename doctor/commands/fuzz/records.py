"""The host's operation on memory: fill a struct in another function, copy it, and add up its members."""

import random
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from gpudoctor.commands.fuzz.expressions import U8, U16, U32, U64, Array, Operation

_COPIES = {
    "no copy": "{id}_record& copy = record;",
    "assigned": "{id}_record copy; copy = record;",
    "memcpy": "{id}_record copy; memcpy(&copy, &record, sizeof copy);",
    "by value": "{id}_record copy = {id}_pass(record);",
}
_LETTERS = "abcdefghijklmnopqrstuvwxyz" * 3
# Not zeros, which unset memory often holds by chance.
_ALL_ONES = 0xFFFFFFFF
_INTEGERS = {of.bits: of.cpp for of in (U8, U16, U32, U64)}


class Member(NamedTuple):
    """A member, and what is stored in it."""

    kind: Literal["bit-field", "integer", "text"]
    # Bits; or bytes, for text.
    width: int
    # An operand's name, a constant, or None if it keeps its initial bits. Text gets a constant string.
    stored: Literal["x", "y"] | int | None


@dataclass(frozen=True, slots=True)
class Record:
    """A struct's layout, and its way from being filled to being read."""

    members: tuple[Member, ...]
    copy: str

    def operation(self) -> Operation:
        """The operation that does all that."""
        layout = ", ".join(f"{member.kind} of {member.width}" for member in self.members)
        size = len(self.members) + (self.copy != "no copy") + sum(isinstance(m.stored, str) for m in self.members)
        return Operation(
            "record",
            U32,
            (U32, U32),
            "{id}_sum({0}, {1})",
            self._sum,
            shown=f"record({layout}; {self.copy}; {{0}}, {{1}})",
            declarations="\n".join(self._declarations()),
            size=size,
            simpler=lambda: (record.operation() for record in self._simpler()),
        )

    def _simpler(self) -> Iterator["Record"]:
        if self.copy != "no copy":
            yield replace(self, copy="no copy")
        for at, member in enumerate(self.members):
            before, after = self.members[:at], self.members[at + 1 :]
            if before or after:
                yield replace(self, members=(*before, *after))
            if isinstance(member.stored, str):
                yield replace(self, members=(*before, member._replace(stored=1), *after))

    def _sum(self, x: Array, y: Array) -> Array:
        total = np.zeros_like(x)
        for member in self.members:
            values: list[Array | int]
            if member.kind == "text":
                values = list(_text(member).encode() + b"\0")
            elif isinstance(member.stored, str):
                values = [x if member.stored == "x" else y]
            else:
                values = [_ALL_ONES if member.stored is None else member.stored]
            mask = np.uint32(2 ** (8 if member.kind == "text" else min(member.width, 32)) - 1)
            for value in values:
                total = total * np.uint32(31) + (np.asarray(value, np.uint32) & mask)
        return total

    def _declarations(self) -> Iterator[str]:
        fields, stores, reads = [], [], []
        for at, member in enumerate(self.members):
            name, stored = f"m{at}", member.stored
            value = stored if isinstance(stored, str) else f"{stored}u"
            if member.kind == "text":
                yield f"struct {{id}}_text{at} {{{{ char letters[{member.width}]; }}}};"
                yield f'static const {{id}}_text{at} {{id}}_string{at} = {{{{"{_text(member)}"}}}};'
                fields.append(f"{{id}}_text{at} {name};")
                value = f"{{id}}_string{at}"
                reads.append(f"for (int k = 0; k < {member.width}; ++k) sum = sum * 31u + copy.{name}.letters[k];")
            else:
                is_whole = member.kind == "integer"
                fields.append(
                    f"{_INTEGERS[member.width]} {name};" if is_whole else f"unsigned {name} : {member.width};"
                )
                reads.append(f"sum = sum * 31u + (unsigned)copy.{name};")
            if stored is not None:
                stores.append(f"record->{name} = {value};")
        yield f"struct {{id}}_record {{{{ {' '.join(fields)} }}}};"
        yield "__attribute__((noinline)) void {id}_fill({id}_record* record, unsigned x, unsigned y) {{"
        yield from (f"  {line}" for line in stores)
        yield "}}"
        if self.copy == "by value":
            yield "__attribute__((noinline)) {id}_record {id}_pass({id}_record record) {{ return record; }}"
        yield "static unsigned {id}_sum(unsigned x, unsigned y) {{"
        start = ("{id}_record record;", "memset(&record, 0xff, sizeof record);", "{id}_fill(&record, x, y);")
        yield from (f"  {line}" for line in (*start, _COPIES[self.copy], "unsigned sum = 0;", *reads, "return sum;"))
        yield "}}"


def _text(member: Member) -> str:
    return _LETTERS[: member.width - 1]


def random_record(chance: random.Random) -> Operation:
    """Bit-fields come in runs that fill a word, or nearly, as they do in real structs."""
    # Constant stores are those that a compiler merges.
    operands = chance.choice(((), ("x", "y")))
    members: list[Member] = []

    def add(kind: Literal["bit-field", "integer", "text"], width: int) -> None:
        constant = chance.getrandbits(min(width, 32))
        members.append(Member(kind, width, chance.choice((*[constant] * 4, None, *operands))))

    for kind in chance.choices(("bit-field", "integer", "text"), (3, 3, 2), k=chance.randint(2, 4)):
        if kind == "bit-field":
            cuts = sorted(chance.sample(range(1, 32), chance.randint(1, 3)))
            for start, end in zip([0, *cuts], [*cuts, 32][: len(cuts) + chance.getrandbits(1)], strict=False):
                add("bit-field", end - start)
        elif kind == "integer":
            add("integer", chance.choice(list(_INTEGERS)))
        else:
            members.append(Member("text", chance.choice((chance.randint(2, 64), 4 * chance.randint(1, 16))), 1))
    return Record(tuple(members), chance.choice(list(_COPIES))).operation()
