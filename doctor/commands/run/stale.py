"""Finding the code of a watched build that was compiled without the plan, earlier or out of sight."""

import functools
import os
import time
from collections.abc import Callable, Mapping
from pathlib import Path

from gpudoctor.commands.run.marks import is_as_needed, shows_it_obeys
from gpudoctor.commands.run.targets import Target, Targets
from gpudoctor.engine.compilers import Compilers
from gpudoctor.intercept import keeping
from gpudoctor.intercept.calls import SeenCall
from gpudoctor.intercept.folders import build_folder_of, compiler_of, watched_until
from gpudoctor.intercept.server import Process
from gpudoctor.model.errors import UsageError
from gpudoctor.model.facts import Facts, Sample
from gpudoctor.plan.edits import Edits
from gpudoctor.project.confine import confined
from gpudoctor.system.workspace import Workspace


class StaleCode:
    """Examines the targets of each build tool as it ends, and the loose objects that other commands link."""

    def __init__(self, compilers: Compilers, facts: Facts, workspace: Workspace) -> None:
        self._compilers, self._facts, self._workspace = compilers, facts, workspace
        self._started = time.time()
        self._compiler_of: Callable[[Path], str | None] = functools.cache(compiler_of)
        self._compiled: set[str] = set()
        self._linked: dict[str, None] = {}
        self._has_asked_a_tool = False
        self.escaped: dict[str, str] = {}
        self.unexamined: dict[str, None] = {}

    def is_possible(self, process: Process) -> bool:
        """Whether a tool may use a compiler whose code needs the plan. With sound ones, nothing is examined."""
        folder = build_folder_of(process)
        if folder and "/CMakeFiles/" in f"{folder}/":
            return False
        own = self._compilers.edits_for_program(self._compiler_of(folder) if folder else None)
        return bool(self._compilers.must_hold or own.must_hold)

    def note(self, seen: SeenCall, edits: Edits) -> None:
        """Note a call that succeeded."""
        if seen.is_probe:
            return
        if seen.call.sources:
            self._compiled.add(seen.absolute(seen.call.last("-o") or "a.out"))
        if seen.call.stage == "link" and (edits.must_hold or edits.must_hold_on_device):
            objects = (seen.absolute(name) for name in seen.call.inputs if name.endswith(".o"))
            self._linked |= dict.fromkeys(path for path in objects if _changed(path) < self._started)

    def examine(self, tool: str, process: Process, environ: Mapping[str, str]) -> bool:
        """Whether any target of a tool that has ended is stale."""
        self._has_asked_a_tool = True
        try:
            targets = self._targets.of(tool, process, environ)
        except UsageError as error:
            self.unexamined[f"{tool} ({error})"] = None
            return False
        stale = {target.path: why for target in targets if (why := self._why_stale(target))}
        for target in targets:
            self._linked.pop(target.path, None)
        self.escaped |= stale
        return bool(stale)

    def finish(self) -> Sample:
        """Examine the other objects that were linked, and give those that tell nothing of themselves."""
        silent = Sample()
        for path in self._linked:
            # One that the tool has no rule for is prebuilt.
            if not self._has_asked_a_tool or os.path.basename(path) in self._targets.made:
                verdict = shows_it_obeys(path, self._compilers.planned)
                if verdict is None:
                    silent = silent.plus(path)
                elif not verdict:
                    self.escaped[path] = f"{path} was linked, and says that it was optimised without the plan"
        return silent

    @functools.cached_property
    def _targets(self) -> Targets:
        return Targets(confined(self._workspace, Path.cwd(), self._facts))

    def _why_stale(self, target: Target) -> str | None:
        path, recipe, changed = target.path, target.recipe, _changed(target.path)
        if path in self._compiled and changed >= self._started:
            return None
        edits = self._compilers.edits_for_recipe(recipe, target.directory) if recipe else self._compilers.planned
        verdict = shows_it_obeys(path, edits, recipe) if edits.must_hold or edits.must_hold_on_device else True
        if verdict is not None:
            return None if verdict else f"{path} says that it was optimised without the plan"
        folder = keeping.build_folder_above(target.directory)
        if folder and changed <= watched_until(folder, edits.must_hold):
            return None
        if recipe is None:
            return f"{path} was not built under the plan"
        # make does not build an object again for the flags that a folder has kept since.
        if folder and changed < _changed(str(folder / keeping.KEPT_SCRIPT)):
            recipe = keeping.without_kept_flags(recipe, target.directory, edits)
        level = f", and its recipe has {recipe.level}" if recipe.optimises else ""
        return None if is_as_needed(recipe, edits) else f"{path} was not built under the plan{level}"


def _changed(path: str) -> float:
    try:
        return os.stat(path).st_mtime
    except OSError:
        return 0
