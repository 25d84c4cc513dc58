"""From a batch on which the compiler crashed or hung to a small source on which it does so again."""

import hashlib
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from gpudoctor.commands.fuzz.reproducers import save
from gpudoctor.commands.fuzz.search import Tally
from gpudoctor.commands.fuzz.source import SUFFIXES
from gpudoctor.commands.fuzz.subject import PER_KERNEL, BatchError, BreakdownError
from gpudoctor.model.rule import Fault, RuleMatch
from gpudoctor.model.secrets import masked
from gpudoctor.system.process import cores

_LEAST_PARTS = 4
_MOST_BATCHES = 2


def breakdown_fault(tally: Tally, who: str, folder: Path) -> Fault | None:
    """None if the batch was only slow. `who` names the compiler."""
    narrowed = (_narrowed(tally, numbers) for numbers in tally.broken[:_MOST_BATCHES])
    subject, error = tally.subject, next(filter(None, narrowed), None)
    if error is None:
        return None
    name = f"{subject.side}-breakdown-{hashlib.sha256(error.source.encode()).hexdigest()[:8]}{SUFFIXES[subject.side]}"
    heading = (f"With {who}, {error}:", f"  {subject.command(name, 'Release')} -c")
    text = "".join(f"// {masked(' '.join(line.splitlines()))}\n" for line in heading) + error.source
    title = f"{who.partition(',')[0]} {'hangs' if error.is_hang else 'crashes'} on correct code"
    evidence = (str(error), f"{save(text, folder / name)} shows it")
    return "compiler-crashed", RuleMatch(evidence, "error", title, remedies=("report it, with that file",))


def _narrowed(tally: Tally, numbers: range) -> BreakdownError | None:
    """Each round builds the parts of what broke in the last, until the time is up."""
    found, count = None, max(_LEAST_PARTS, cores())
    while len(numbers) > 1 and (found is None or time.monotonic() < tally.subject.deadline):
        step = -(-len(numbers) // count)
        step += -step % PER_KERNEL if len(numbers) > PER_KERNEL else 0
        parts = [numbers[start : start + step] for start in range(0, len(numbers), step)]
        with ThreadPoolExecutor(cores()) as pool:
            tried = list(pool.map(lambda part: _tried(tally, part), parts))
        # On a busy machine they are all slow. A hang is one that takes far longer than its like.
        usual = min(seconds for _, seconds in tried)
        broken = (
            (part, error)
            for part, (error, seconds) in zip(parts, tried, strict=True)
            if error and (not error.is_hang or seconds > 2 * usual)
        )
        if (first := next(broken, None)) is None:
            break
        numbers, found = first
    return found


def _tried(tally: Tally, numbers: range) -> tuple[BreakdownError | None, float]:
    started = time.monotonic()
    try:
        tally.subject.search(numbers, tally.time_limit(len(numbers)) + 1)
    except BatchError as error:
        return error if isinstance(error, BreakdownError) else None, time.monotonic() - started
    return None, time.monotonic() - started
