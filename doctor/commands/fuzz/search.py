"""Trying batches of programs on every core until the time is up."""

import re
import threading
import time
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from gpudoctor.commands.fuzz.expressions import Expression
from gpudoctor.commands.fuzz.subject import PER_KERNEL, BatchError, BreakdownError, Subject
from gpudoctor.system.process import cores
from gpudoctor.system.workspace import Progress

# Starting the compiler costs as much as some hundred programs, and gcc slows down on very large files.
_FIRST_BATCH, _LARGEST_BATCH = {"device": 256, "host": 64}, {"device": 2048, "host": 256}
_SMALLEST_BATCH = 32
# With a GPU, the host gets one part in this many of the time.
_HOST_SHARE = 8
_MOST_FAILED_BATCHES = 3
# A batch takes at most this part of the time, so that a hang is noticed while there is time to narrow it down.
_BATCH_SHARE = 1 / 6
# Once there is something to shrink, the search leaves it half the time, up to this.
_SECONDS_TO_SHRINK = 20
# What is allowed for the compiler's start, for a program before any has been timed, and for being slower than usual.
_SECONDS_TO_START, _SECONDS_FOR_A_PROGRAM, _SLACK = 2, 0.02, 2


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
    # Those on which the compiler crashed, and then those that it did not finish in time.
    broken: list[range] = field(default_factory=list)

    @property
    def is_hopeless(self) -> bool:
        """Whether it has only ever failed."""
        return not self.programs and self.troubles.total() >= _MOST_FAILED_BATCHES

    def time_limit(self, count: int) -> float:
        """For the compiler, on that many programs."""
        each = self.seconds / self.programs if self.programs else _SECONDS_FOR_A_PROGRAM
        return _SECONDS_TO_START + _SLACK * count * each

    def next_batch(self, seconds_left: float) -> range:
        """As many programs as one core can do in that time, within limits."""
        side = self.subject.side
        affordable = int(seconds_left * self.programs / self.seconds) if self.programs else _FIRST_BATCH[side]
        # Whole kernels, so that a part of a batch has the same kernels as the batch.
        affordable -= affordable % PER_KERNEL
        first, self.handed_out = self.handed_out, self.handed_out + max(0, min(affordable, _LARGEST_BATCH[side]))
        self.batches += 1
        return range(first, self.handed_out)


def search(subjects: Sequence[Subject], seconds: float, progress: Progress) -> list[Tally]:
    """Each side gets at least one batch, however short the time."""
    tallies, lock, deadline = [Tally(subject) for subject in subjects], threading.Lock(), time.monotonic() + seconds

    def take() -> tuple[Tally, range] | None:
        with lock:
            has_found = any(tally.wrong or tally.broken for tally in tallies)
            left = deadline - time.monotonic() - has_found * min(seconds / 2, _SECONDS_TO_SHRINK)
            open_sides = [tally for tally in tallies if not tally.is_hopeless and (left > 0 or not tally.batches)]
            if not open_sides:
                return None
            tally = min(open_sides, key=lambda each: each.batches * (_HOST_SHARE if each.subject.side == "host" else 1))
            numbers = tally.next_batch(min(left, max(seconds * _BATCH_SHARE, _SECONDS_TO_START)))
        return (tally, numbers) if len(numbers) >= _SMALLEST_BATCH else None

    def work() -> None:
        while job := take():
            (tally, numbers), started = job, time.monotonic()
            try:
                wrong = tally.subject.search(numbers, tally.time_limit(len(numbers)))
            except BatchError as error:
                with lock:
                    tally.troubles[re.sub(r" in [0-9.]+ s", " in time", str(error))] += 1
                    if isinstance(error, BreakdownError):
                        tally.broken.insert(len(tally.broken) if error.is_hang else 0, numbers)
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
