"""One pass over a log of any size, for phrases, for the names in errors, and for its first error."""

import bisect
import functools
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from gpudoctor.checks import windows
from gpudoctor.checks.faults.load_errors import UNKNOWN_SYMBOL
from gpudoctor.checks.faults.names import DEPENDENCY_MISSING, fault_of_diagnostic
from gpudoctor.checks.shapes import DIAGNOSTIC_LITERALS, SHAPES
from gpudoctor.commands.explain.first_error import FirstError, first_error, may_have_error
from gpudoctor.commands.explain.log_files import Piece
from gpudoctor.commands.explain.prefilter import LiteralPrefilter
from gpudoctor.commands.explain.stated import Signs
from gpudoctor.logs.phrases import squeeze
from gpudoctor.logs.recognise import LogMatch, LogSignature, find, lower
from gpudoctor.logs.shapes import diagnostics, missing_names
from gpudoctor.model.facts import Facts
from gpudoctor.model.log import NamedFault, Shape
from gpudoctor.model.rule import Fault
from gpudoctor.rules.output import fault_of_missing

# Shapes and errors are slow to search for. The first ones are those that count, and the log's end is always read.
_MOST_PIECES = 8
# A name this near the end of a piece may go on in the next, which reads it again.
_MAY_BE_CUT = 400
_SHAPE_LITERALS = frozenset((*DIAGNOSTIC_LITERALS, *(shape.literal for shape in SHAPES)))


class LogScan:
    """What a log holds. `facts` are those of the machine that it is from, if they are known."""

    def __init__(self, log: Iterable[Piece], wanted: Sequence[LogSignature], facts: Facts | None) -> None:
        self.by_phrase: dict[LogSignature, LogMatch] = {}
        self.named: list[NamedFault] = []
        self.first_error: FirstError | None = None
        self.is_empty, self.is_from_windows = True, False
        self.signs = Signs()
        self._wanted, self._facts = wanted, facts
        self._literals = list(_SHAPE_LITERALS.union(*(each.phrase.literals for each in wanted)))
        self._prefilter = LiteralPrefilter(self._literals)
        self._searches, self._error_searches = Counter[bytes](), 0
        last = None
        for piece in log:
            if last:
                self._read(last, is_last=False)
            last = piece
        if last:
            self._read(last, is_last=True)

    def _read(self, piece: Piece, *, is_last: bool) -> None:
        self.is_empty = self.is_empty and not piece.data.strip()
        squeezed = squeeze(piece.data)
        possible = set(itertools.compress(self._literals, self._prefilter.possible(squeezed)))
        contains = functools.cache(squeezed.__contains__)
        text = functools.cache(lambda: piece.data.decode(errors="replace"))
        count = len(self.by_phrase) + len(self.named)

        candidates = (each for each in self._wanted if possible.issuperset(each.phrase.literals))
        if likely := [s for s in candidates if s not in self.by_phrase and all(map(contains, s.phrase.literals))]:
            lowered = lower(text())
            self.by_phrase |= {
                each: match for each in likely if (match := find(each, text(), lowered, piece.first_line))
            }

        unspent = (each for each in possible & _SHAPE_LITERALS if is_last or self._searches[each] < _MOST_PIECES)
        if literals := set(filter(contains, unspent)):
            self._searches.update(literals)
            self.named += self._named_in(text(), piece.first_line, literals, 0 if is_last else _MAY_BE_CUT)

        if len(self.by_phrase) + len(self.named) > count:
            self.is_from_windows = self.is_from_windows or re.search(windows.SIGNS, text()) is not None
        if len(self.by_phrase) + len(self.named) > count or piece.first_line == 1 or is_last:
            self.signs.read(text())
        lacks_error = self.first_error is None or self.first_error.is_weak
        if lacks_error and (is_last or (self._error_searches < _MOST_PIECES and may_have_error(piece.data))):
            self._error_searches += 1
            errors = filter(None, (self.first_error, first_error(text(), piece.first_line)))
            self.first_error = min(errors, default=None)

    def _named_in(self, text: str, first_line: int, literals: set[bytes], margin: int) -> list[NamedFault]:
        """As the lines stand; or else with them joined, in case a terminal wrapped them within or between words."""
        lines = text.split("\n")
        shapes = [shape for shape in SHAPES if shape.literal in literals]
        inconclusive: list[NamedFault] = []
        for line_break in ("\n", "", " "):
            ends = list(itertools.accumulate(len(line) + len(line_break) for line in lines))
            faults = self._faults(line_break.join(lines), shapes, not literals.isdisjoint(DIAGNOSTIC_LITERALS))
            found = [
                NamedFault(first_line + bisect.bisect(ends, at), *fault)
                for at, fault in faults
                if at < ends[-1] - margin
            ]
            # Half of a wrapped name is no name of CUDA's.
            if any(fault.rule not in (DEPENDENCY_MISSING, UNKNOWN_SYMBOL) for fault in found):
                return found
            inconclusive = inconclusive or found
        return inconclusive

    def _faults(self, text: str, shapes: Sequence[Shape], has_diagnostics: bool) -> Iterator[tuple[int, Fault]]:
        for missing in missing_names(text, shapes):
            fault = fault_of_missing(missing, self._facts)
            # Unless it is a known dependency's, a module or a header with no folder may be the project's own.
            may_be_own = missing.kind == "module" or (missing.kind == "header" and not re.match(r"\w.*/", missing.name))
            if fault and not (may_be_own and fault[0] == DEPENDENCY_MISSING and not fault[1].remedies):
                yield missing.position, fault
        for error in diagnostics(text) if has_diagnostics else ():
            if fault := fault_of_diagnostic(error, self._facts):
                yield error.position, fault
