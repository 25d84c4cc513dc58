"""Running a project's build tools, in the environment that its build will have."""

import os
import re
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from gpudoctor.model.errors import UsageError
from gpudoctor.model.project import EXAMINING, OWN_CHECK, WOULD_STOP, FailedStep, Need
from gpudoctor.project.steps import Steps
from gpudoctor.system.process import Result
from gpudoctor.system.workspace import Workspace

# Configuring is many tool calls in one.
_CONFIGURE_TIMEOUTS = 5
_OUTPUT_KEPT = 40_000
_MOST_REFUSED = 100


@dataclass(frozen=True, slots=True)
class BuildTools:
    """Runs them, and notes in `steps` what goes wrong."""

    environ: Mapping[str, str]
    workspace: Workspace
    steps: Steps
    # What has their compiler calls edited.
    loading: Mapping[str, str] = field(default_factory=dict)

    def find(self, program: str) -> str | None:
        """Its path. If there is none, that is noted as a need."""
        path = shutil.which(program, path=self.environ["PATH"])
        if not path:
            self.steps.needs.append(Need("program", program, "the build"))
        return path

    def attempt(self, command: Sequence[str], folder: Path, **variables: str) -> Result:
        """Run it for as long as configuring may take."""
        limit = self.workspace.timeout * _CONFIGURE_TIMEOUTS
        return self.workspace.processes.run(command, limit, {**self.environ, **self.loading, **variables}, str(folder))

    def run(self, command: Sequence[str], folder: Path, **variables: str) -> Result:
        """Run it to its end. One that takes too long raises UsageError, since nothing is known then."""
        result = self.attempt(command, folder, **variables)
        if result.ended in ("timeout", "flooded"):
            name = os.path.basename(command[0])
            raise UsageError(f"{name} {result.ending}; --timeout allows it {_CONFIGURE_TIMEOUTS} times its value")
        self.steps.note_refused(result.refused)
        return result

    def listing(self, command: Sequence[str], folder: Path) -> tuple[Result, str]:
        """Like `run`, with all of the standard output, which can be far longer than a result holds."""
        file = self.workspace.new_folder() / "listing"
        result = self.run(["/bin/sh", "-c", 'exec "$@" > "$0"', str(file), *command], folder)
        return result, os.fsdecode(file.read_bytes())

    def configure(self, command: Sequence[str], folder: Path, **variables: str) -> bool:
        """Run it, and note its output if it fails."""
        result = self.run(command, folder, **variables, **{EXAMINING: "1"})
        for verdict in dict.fromkeys(re.findall(f"{WOULD_STOP}(.*)", result.output)):
            self.failed(OWN_CHECK, verdict)
        if not result.ok:
            self.failed(os.path.basename(command[0]), result.output or f"it {result.ending}", result.refused)
        return result.ok

    def failed(self, tool: str, output: str, refused: tuple[str, ...] = ()) -> None:
        """Note that configuring failed. The cause is at the end."""
        self.steps.failures.append(
            FailedStep("configure", tool, output[-_OUTPUT_KEPT:], refused=refused[:_MOST_REFUSED])
        )
