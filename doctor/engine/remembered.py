"""Remembering that a Python extension's build was sound. Learning that again takes torch's import and its headers."""

import itertools
import os
import time
from collections.abc import Iterable, Mapping

from gpudoctor.model.facts import Facts, ProjectBuild
from gpudoctor.model.options import Options
from gpudoctor.model.records import from_data, to_data
from gpudoctor.project.build import Build
from gpudoctor.system.workspace import Workspace

_MOST_FILES = 20_000
# The shell's own, which change from one call to the next.
_PASSING = ("_", "SHLVL", "OLDPWD", "PWD")


class Remembered:
    """One project, under one set of tools, options and variables."""

    def __init__(
        self, build: Build, environ: Mapping[str, str], facts: Facts, options: Options, workspace: Workspace
    ) -> None:
        self._build, self._facts, self._cache, self._started = build, facts, workspace.cache, time.time_ns()
        variables = {name: value for name, value in environ.items() if name not in _PASSING}
        machine = [to_data(each) for each in (facts.toolkit, facts.host, facts.python, facts.libraries, facts.driver)]
        gpus = [gpu.capability for gpu in facts.gpus]
        self._key = ["project", repr(build), repr(options), variables, machine, gpus]

    def recall(self) -> ProjectBuild | None:
        """What was seen, if no file that it rests on has changed."""
        entry = self._cache.get(self._key) if self._build.located.system == "setup.py" else None
        return from_data(ProjectBuild, entry.value, "the cache") if entry else None

    def keep(self, project: ProjectBuild, headers: Iterable[str]) -> None:
        """Only a build in which nothing was missing: what is missing may appear anywhere."""
        if self._build.located.system != "setup.py" or project.needs or project.failures or project.gaps.count:
            return
        walked = ((place, *(os.path.join(place, name) for name in names)) for place, _, names in os.walk(project.path))
        own = list(itertools.islice(itertools.chain.from_iterable(walked), _MOST_FILES))
        files = [os.path.join(project.path, name) for name in headers if "$" not in name]
        folders = [*self._facts.python.site_packages, *self._facts.host.library_path, *self._facts.toolkit.library_path]
        if len(own) < _MOST_FILES:
            self._cache.put(self._key, to_data(project), {*own, *files, *folders}, self._started)
