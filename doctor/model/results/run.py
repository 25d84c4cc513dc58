"""What `run` concludes."""

from dataclasses import dataclass

from gpudoctor.model.facts import WatchedBuild
from gpudoctor.model.results import Result
from gpudoctor.model.results.check import Finding


@dataclass(frozen=True, slots=True)
class BuildReport(Result):
    """The result of `run`."""

    # The command's exit code, or minus its signal; None if it was not started.
    command_exit: int | None
    build: WatchedBuild | None = None
    findings: tuple[Finding, ...] = ()
    refusals: tuple[str, ...] = ()

    @property
    def exit_code(self) -> int:
        """The command's, unless it was refused something, or succeeded with code that escaped the plan."""
        escaped = any(finding.id == "plan-escaped" and finding.severity == "error" for finding in self.findings)
        if self.command_exit is None or (self.refusals and self.command_exit >= 0):
            return 1
        return 1 if escaped and self.command_exit == 0 else self.command_exit
