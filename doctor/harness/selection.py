"""Finding the cases to run."""

import importlib.util
import os
import sys
import traceback
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from gpudoctor.checks import FOLDER
from gpudoctor.harness import declare
from gpudoctor.harness.declare import Case, Place
from gpudoctor.model.errors import UsageError
from gpudoctor.model.records import from_data
from gpudoctor.model.results import CaseResult, Listing
from gpudoctor.model.text import read_if_present
from gpudoctor.rules.book import RuleBook, Trial

Suite = Literal["quick", "full"]
OPTIMIZER = "optimizer"


@dataclass(frozen=True, slots=True)
class Selection:
    cases: dict[Case, tuple[Place, ...]]
    # The programs that prove optimiser rules, which run as cases too.
    trials: tuple[Trial, ...] = ()
    seed: int = 0
    # None means every GPU.
    device: int | None = 0
    device_named: bool = False
    # The user's own tests; none means the bundled ones.
    paths: tuple[Path, ...] = ()

    def listing(self) -> Listing:
        named = [(case.id, case.operator.name, place) for case, places in self.cases.items() for place in places]
        named += [(trial_id(trial), OPTIMIZER, trial_place(trial)) for trial in self.trials]
        return Listing(
            tuple(CaseResult(f"{name}/{place}", of, place, "skipped", "listed") for name, of, place in named)
        )


def trial_id(trial: Trial) -> str:
    return f"{OPTIMIZER}[{trial.id}]"


def trial_place(trial: Trial) -> Place:
    return "gpu" if trial.action == "run-on-gpu" else "cpu"


def select(paths: Sequence[Path], keyword: str, suite: str, seed: int, device: str | None, book: RuleBook) -> Selection:
    size: Suite = from_data(Suite, suite, "--suite")  # type: ignore[arg-type]
    if seed < 0:
        raise UsageError("--seed must not be negative")
    if (
        device is not None
        and device.lower() != "all"
        and not (device.isascii() and device.isdigit() and len(device) < 6)
    ):
        raise UsageError(f"--device takes a GPU's index or 'all', not '{device}'")
    found: dict[tuple[Path, str, str], Case] = {}
    for file in dict.fromkeys(file for path in paths or [FOLDER / "operators"] for file in _files(path)):
        for case in _load(file):
            # A file that imports another declares that one's cases again.
            found.setdefault((case.operator.source, case.operator.kernel, case.id), case)
    wanted = keyword.lower()
    cases = {
        case: places
        for case in found.values()
        if size == "full" or case.suite == "quick"
        if (places := tuple(place for place in case.places if wanted in f"{case.id}/{place}".lower()))
    }
    trials = [] if paths else [t for t in book.optimiser_trials() if wanted in f"{trial_id(t)}/{trial_place(t)}"]
    if not cases and not trials:
        where = ", ".join(map(str, paths)) or "the bundled tests"
        raise UsageError(f"no test{f' matches {keyword!r}' if keyword else ''} in the {size} suite of {where}")
    index = None if device and device.lower() == "all" else int(device or 0)
    return Selection(cases, tuple(trials), seed, index, device is not None and index is not None, tuple(paths))


def _files(path: Path) -> Iterator[Path]:
    if path.is_dir():
        for folder, subfolders, names in os.walk(path):
            subfolders[:] = sorted(n for n in subfolders if not n.startswith(".") and n != "site-packages")
            files = (Path(folder, name) for name in sorted(names) if name.endswith(".py"))
            # Loading a file runs it, so setup.py and its like are left alone.
            yield from (file.resolve() for file in files if "FunctionCompare" in read_if_present(file))
    elif not path.exists():
        raise UsageError(f"{path} does not exist")
    elif path.suffix in (".py", ".cu") and path.with_suffix(".py").is_file():
        yield path.with_suffix(".py").resolve()
    else:
        raise UsageError(f"{path} is neither a folder nor an operator's .py file")


def _load(file: Path) -> list[Case]:
    spec = importlib.util.spec_from_file_location(f"gpudoctor_operator_{len(sys.modules)}_{file.stem}", file)
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    start = len(declare.declared)
    # Last on the path: its neighbours can be imported, but shadow nothing.
    sys.path.append(str(file.parent))
    try:
        exec(compile(file.read_bytes(), file, "exec"), vars(module))
    except (Exception, SystemExit) as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(file)]
        where = f"{file}, line {lines[-1]}" if lines else file
        raise UsageError(f"{where}: {error if isinstance(error, UsageError) else repr(error)}") from error
    finally:
        sys.path.remove(str(file.parent))
    return [case for operator in declare.declared[start:] for case in operator.cases]
