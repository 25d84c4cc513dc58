"""What the system's package index has. It is asked as it lies on disk: nothing is fetched."""

import glob
import re
from collections.abc import Sequence

from gpudoctor.system.cache import signature
from gpudoctor.system.workspace import Workspace

# In every distribution's index and on few machines: if the index lacks it, the index is empty.
_ALWAYS_THERE = {"apt": "hello", "dnf": "bash", "pacman": "bash"}
_QUESTIONS = {
    # Without that option apt takes a name that it lacks for a pattern, and finds clang-15 for g++-15.
    "apt": ("apt-cache", "-o", "APT::Cmd::Pattern-Only=true", "policy"),
    "dnf": ("dnf", "-q", "--cacheonly", "repoquery", "--queryformat", "%{name} %{version}\n"),
    "pacman": ("pacman", "-Si"),
}
_ANSWERS = {
    "apt": r"(?m)^(\S+):\n.*\n +Candidate: (?!\(none\))(\S+)",
    "dnf": r"(?m)^(\S+) (\S+)$",
    "pacman": r"(?m)^Name +: (\S+)\nVersion +: (\S+)",
}
_LONGEST_WAIT = 15


def ask_package_index(manager: str, names: Sequence[str], workspace: Workspace) -> dict[str, str]:
    """Each name's version, or "" if the index lacks it. Nothing if there is no index to ask."""
    program = workspace.which(_QUESTIONS[manager][0])
    if not program:
        return {}
    lists = sorted(glob.glob("/var/lib/apt/lists/*Packages*")) if manager == "apt" else []
    identity = [signature(path) for path in (program, "/var/lib/dpkg/status", *lists)] if lists else None
    if "APT_CONFIG" in workspace.environ:
        identity = None
    command = [program, *_QUESTIONS[manager][1:], _ALWAYS_THERE[manager], *names]
    found = dict(re.findall(_ANSWERS[manager], workspace.run_cached(command, identity, _LONGEST_WAIT).output))
    return {name: found.get(name, "") for name in names} if _ALWAYS_THERE[manager] in found else {}
