"""Trying batches of programs on every core until the time is up."""

import threading
import time
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from gpudoctor.fuzz.expressions import Expression
from gpudoctor.fuzz.subject import BatchError, Subject
from gpudoctor.system.process import cores
from gpudoctor.system.workspace import Progress

# Starting the compiler costs as much as some hundred programs, and gcc slows down on very large files.
_FIRST_BATCH, _LARGEST_BATCH = {"device": 512, "host": 64}, {"device": 2048, "host": 256}
_SMALLEST_BATCH = 32
# With a GPU, the host gets one part in this many of the time.
_HOST_SHARE = 8
_MOST_FAILED_BATCHES = 3


@dataclass(slots=True)
class Tally:
    """How the search went on one side."""

    subject: Subject
    programs: int = 0
    wrong: list[Expression] = field(default_factory=list)
    # Why batches gave no results, and how often.
    troubles: Counter[str] = field(default_factory=Counter)
    handed_out: int = 0
    seconds: float = 0.0
    # Batches that were handed out, finished or not.
    batches: int = 0

    @property
    def is_hopeless(self) -> bool:
        """Whether it has only ever failed."""
        return not self.programs and self.troubles.total() >= _MOST_FAILED_BATCHES

    def next_batch(self, seconds_left: float) -> range:
        """As many programs as one core can do in that time, within limits."""
        side = self.subject.side
        affordable = int(seconds_left * self.programs / self.seconds) if self.programs else _FIRST_BATCH[side]
        first, self.handed_out = self.handed_out, self.handed_out + max(0, min(affordable, _LARGEST_BATCH[side]))
        self.batches += 1
        return range(first, self.handed_out)


def search(subjects: Sequence[Subject], seconds: float, progress: Progress) -> list[Tally]:
    """Each side gets at least one batch, however short the time."""
    tallies, lock, deadline = [Tally(subject) for subject in subjects], threading.Lock(), time.monotonic() + seconds

    def take() -> tuple[Tally, range] | None:
        left = deadline - time.monotonic()
        with lock:
            open_sides = [tally for tally in tallies if not tally.is_hopeless and (left > 0 or not tally.batches)]
            if not open_sides:
                return None
            tally = min(open_sides, key=lambda each: each.batches * (_HOST_SHARE if each.subject.side == "host" else 1))
            numbers = tally.next_batch(left)
        return (tally, numbers) if len(numbers) >= _SMALLEST_BATCH else None

    def work() -> None:
        while job := take():
            (tally, numbers), started = job, time.monotonic()
            try:
                wrong = tally.subject.search(numbers)
            except BatchError as error:
                with lock:
                    tally.troubles[str(error)] += 1
                continue
            with lock:
                tally.programs += len(numbers)
                tally.seconds += time.monotonic() - started
                tally.wrong += wrong
                tried, suspects = sum(each.programs for each in tallies), sum(len(each.wrong) for each in tallies)
            progress(f"Fuzzing: {tried:,} programs, {suspects} wrong")

    with ThreadPoolExecutor(cores()) as pool:
        for worker in [pool.submit(work) for _ in range(cores())]:
            worker.result()
    return tallies
