"""Finding the way to change a setting that a project really obeys, by learning its calls again with each."""

import itertools
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from gpudoctor.checks.settings import Change
from gpudoctor.model.errors import UsageError
from gpudoctor.model.facts import Facts
from gpudoctor.plan.edits import Edits, edit_call
from gpudoctor.project.build import Build, Words
from gpudoctor.project.learn import ProjectCalls
from gpudoctor.project.origins import Alternative, Origin, Origins
from gpudoctor.system.workspace import Workspace
from gpudoctor.toolchain.call import CompilerCall
from gpudoctor.toolchain.gencode import TARGET_OPTIONS
from gpudoctor.toolchain.standards import Standard

# A dry run of make takes a moment, and configuring takes seconds.
_MOST_DRY_RUNS = 12
_MOST_CONFIGURINGS = 4


class Outcome(NamedTuple):
    """What was found out about one setting."""

    change: Change
    origin: Origin | None
    # What the user does, if anything was seen to work.
    how: str = ""
    needs_edit: bool = False
    # With which `run` makes the change in each call.
    run_options: Words = ()


@dataclass(slots=True)
class Overrides:
    """Each override that works is kept, so that the last build has them all."""

    build: Build
    learnt: ProjectCalls
    learn: Callable[[Build], ProjectCalls]
    facts: Facts
    workspace: Workspace
    outcomes: list[Outcome] = field(default_factory=list)

    def try_change(self, change: Change) -> None:
        """Note its outcome, and keep the build that obeys it."""
        origins, run_options = Origins(change, self.build, self.learnt, self.workspace), self._run_options(change)
        for alternative in self._alternatives(origins):
            self.workspace.progress(f"Trying to {alternative.how}")
            try:
                learnt = self.learn(alternative.build)
            except UsageError:
                continue
            if _obeys(self.learnt, learnt, change):
                needs_edit = alternative.build.edits != self.build.edits
                origin = alternative.origin or origins.likeliest
                self.outcomes.append(Outcome(change, origin, alternative.how, needs_edit, run_options))
                self.build, self.learnt = alternative.build, learnt
                return
        self.outcomes.append(Outcome(change, origins.likeliest, run_options=run_options))

    def _alternatives(self, origins: Origins) -> Iterator[Alternative]:
        if self.build.located.configured:
            return
        distinct: list[Build] = []
        new = (each for each in origins.overrides() if each.build not in distinct)
        for each in itertools.islice(
            new, _MOST_DRY_RUNS if self.build.located.system == "make" else _MOST_CONFIGURINGS
        ):
            distinct.append(each.build)
            yield each
        yield from origins.edits()

    def _run_options(self, change: Change) -> Words:
        if change.arch:
            target = CompilerCall.of_flags("nvcc", [f"-arch=sm_{change.arch}"])
            edits, options = Edits(targets=target, buildable=self.facts.toolkit.archs), ("--arch", str(change.arch))
        elif change.std:
            edits, options = Edits(standard=Standard(change.std)), ("--std", str(change.std))
        else:
            return ()
        wrong = [known.call for known in self.learnt.steps.calls if change.is_wrong(known.call)]
        # A link has no use for a standard, so `run` leaves its own.
        wrong = [call for call in wrong if call.sources or not change.std]
        is_cured = wrong and not any(change.is_wrong(edit_call(call, edits)) for call in wrong)
        return options if is_cured and not self.learnt.steps.failures else ()


def _obeys(before: ProjectCalls, after: ProjectCalls, change: Change) -> bool:
    """The wrong value is gone, and the build has lost no source and no other flag."""
    calls = [known.call for known in after.steps.calls]
    if not calls or any(map(change.is_wrong, calls)) or len(after.steps.failures) > len(before.steps.failures):
        return False
    had, has = _flags_by_source(before, change), _flags_by_source(after, change)
    if not had:
        # It must not have got past configuring by leaving CUDA out.
        return any(call.family == "nvcc" for call in calls)
    return all(source in has and flags <= has[source] for source, flags in had.items())


def _flags_by_source(learnt: ProjectCalls, change: Change) -> dict[str, set[str]]:
    """Less those that name a file of the build, or that may follow from the setting."""
    following = [*map(re.escape, change.replacements), r"\$TMPDIR", r"\$BUILD", "^-o", "^-M"]
    following += ["^-[IL] ?/(include|lib|lib64)(/|$)", change.context.removeprefix("(?i)")]
    found: dict[str, set[str]] = {}
    for known in learnt.steps.calls:
        call = known.call.without(*TARGET_OPTIONS) if change.arch else known.call
        options = (learnt.in_users_words(" ".join(o.words)) for o in call.all_options() if o.words[0].startswith("-"))
        kept = {option for option in options if not re.search("|".join(following), option, re.IGNORECASE)}
        for source in (learnt.in_users_words(known.absolute(name)) for name in call.sources):
            if "$" not in source:
                found.setdefault(source, set()).update(kept)
    return found
