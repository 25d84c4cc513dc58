"""A limit on how many compilers run at once."""

import contextlib
import threading
from collections.abc import Iterator

from gpudoctor.system.process import cores


class CompilerSlots:
    """One for each core. With more, the longest build shares its core at first, and runs on alone at the end."""

    def __init__(self, count: int | None = None) -> None:
        self._free = count or max(2, cores())
        self._changed = threading.Condition()

    @contextlib.contextmanager
    def taking_one(self, *, at_once: bool) -> Iterator[None]:
        """`at_once` takes one even if none is free. The others then wait until that is made up for."""
        with self._changed:
            self._changed.wait_for(lambda: at_once or self._free > 0)
            self._free -= 1
        try:
            yield
        finally:
            with self._changed:
                self._free += 1
                self._changed.notify()
