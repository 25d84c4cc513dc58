"""The flow behind `env`, and behind a `run` that cannot watch."""

from collections.abc import Mapping
from pathlib import Path

from gpudoctor.intercept.variables import plan_variables
from gpudoctor.model.report import Report
from gpudoctor.system.workspace import Workspace
from gpudoctor.toolchain.arguments import Flags
from gpudoctor.toolchain.quoting import split

_ASKING_PYTHON = "import sysconfig; print(sysconfig.get_config_var('CFLAGS'))"


def unwatched_variables(report: Report, environ: Mapping[str, str], workspace: Workspace) -> dict[str, str | None]:
    """The changes to `environ` for a build in the working folder. None unsets."""
    plan, python = report.plan, report.facts.python
    assert plan is not None
    defaults = () if plan.sets_level else _default_flags(python.path if python.named else None, workspace)
    return plan_variables(plan, report.facts, environ, defaults)


def _default_flags(python: str | None, workspace: Workspace) -> Flags:
    """setuptools and autoconf have their flags only while CFLAGS and CXXFLAGS are not set."""

    def has(*names: str) -> bool:
        return any(Path(name).is_file() for name in names)

    # These two add the variables to their own flags.
    if has("CMakeLists.txt", "meson.build"):
        return ()
    if has("setup.py") and (python := python or workspace.which("python") or workspace.which("python3")):
        result = workspace.run([python, "-I", "-c", _ASKING_PYTHON])
        return split(result.output, "Python's CFLAGS") if result.ok else ()
    return ("-g", "-O2") if has("configure.ac", "configure.in") else ()
