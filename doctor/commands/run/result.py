"""What `run` concludes."""

from dataclasses import dataclass

from gpudoctor.model.facts import WatchedBuild
from gpudoctor.model.report import Finding


@dataclass(frozen=True, slots=True)
class BuildReport:
    """The result of `run`."""

    # The command's exit code, or minus its signal; None if it was not started.
    command_exit: int | None
    build: WatchedBuild | None = None
    findings: tuple[Finding, ...] = ()
    refusals: tuple[str, ...] = ()
    # Whether a finding fails a command that succeeded.
    fails_on_finding: bool = False

    @property
    def exit_code(self) -> int:
        """The command's, unless it was refused something, or succeeded and a finding fails it."""
        if self.command_exit is None or (self.refusals and self.command_exit >= 0):
            return 1
        return self.command_exit or int(self.fails_on_finding)
