"""Choosing the cases to run."""

import contextlib
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from gpudoctor.checks import FOLDER
from gpudoctor.harness.cases import DeclaredCase, Place
from gpudoctor.harness.collection import collect
from gpudoctor.model.errors import UsageError
from gpudoctor.model.records import from_data
from gpudoctor.model.report import CaseResult
from gpudoctor.model.rule import RuleBook, Trial

Suite = Literal["quick", "full"]
OPTIMIZER = "optimizer"


@dataclass(frozen=True, slots=True)
class Selection:
    """What to run, and where."""

    cases: dict[DeclaredCase, tuple[Place, ...]]
    # The programs that prove optimiser rules, which run as cases too; and those of them that do not apply here.
    trials: tuple[Trial, ...] = ()
    idle_trials: tuple[str, ...] = ()
    seed: int = 0
    # None means every GPU.
    device: int | None = 0
    device_named: bool = False
    # The user's own tests; none means the bundled ones.
    paths: tuple[Path, ...] = ()
    # Entered while a case's own Python code runs.
    around_reference: Callable[[DeclaredCase], contextlib.AbstractContextManager[object]] = contextlib.nullcontext

    def listing(self) -> tuple[CaseResult, ...]:
        """The results that a run would have."""
        named = [(case.id, case.operator.name, place) for case, places in self.cases.items() for place in places]
        named += [(trial_id(trial), OPTIMIZER, trial_place(trial)) for trial in self.trials]
        return tuple(
            CaseResult(f"{name}/{place}", of, place, "skipped", "listed", case=name) for name, of, place in named
        )


def trial_id(trial: Trial) -> str:
    """A trial's id as a case."""
    return f"{OPTIMIZER}[{trial.id}]"


def trial_place(trial: Trial) -> Place:
    """The column of the report that a trial belongs in."""
    return "gpu" if trial.action == "run-on-gpu" else "cpu"


def select(paths: Sequence[Path], keyword: str, suite: str, seed: int, device: str | None, book: RuleBook) -> Selection:
    """The cases that the command line asks for. This runs the files that declare them."""
    size: Suite = from_data(Suite, suite, "--suite")  # type: ignore[arg-type]
    if seed < 0:
        raise UsageError("--seed must not be negative")
    if device is not None and not re.fullmatch(r"all|[0-9]{1,5}", device.lower()):
        raise UsageError(f"--device takes a GPU's index or 'all', not '{device}'")
    wanted = keyword.lower()
    cases = {
        case: places
        for case in collect(paths or [FOLDER / "operators"])
        if size == "full" or case.suite == "quick"
        if (places := tuple(place for place in case.places if wanted in f"{case.id}/{place}".lower()))
    }
    trials = [] if paths else [t for t in book.optimiser_trials() if wanted in f"{trial_id(t)}/{trial_place(t)}"]
    if not cases and not trials:
        where = ", ".join(map(str, paths)) or "the bundled tests"
        raise UsageError(f"no test{f' matches {keyword!r}' if keyword else ''} in the {size} suite of {where}")
    index = None if device and device.lower() == "all" else int(device or 0)
    is_named = device is not None and index is not None
    return Selection(cases, tuple(trials), seed=seed, device=index, device_named=is_named, paths=tuple(paths))
