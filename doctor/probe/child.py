"""Running a probe script in another interpreter."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from gpudoctor.system.process import Result
from gpudoctor.system.workspace import Workspace

# Run through -c with the working folder taken off the path, so that no file there or beside the script
# can shadow a module, while PYTHONPATH and the user's site-packages still count.
_BOOTSTRAP = (
    "import sys; sys.path[:] = [p for p in sys.path if p]; del sys.argv[0]; "
    "exec(compile(open(sys.argv[0], 'rb').read(), sys.argv[0], 'exec'), {'__name__': '__main__'})"
)


def script_command(python: Sequence[str], script: Path, *arguments: str) -> list[str]:
    """The command that runs one of our scripts in an interpreter."""
    return [*python, "-c", _BOOTSTRAP, str(script), *arguments]


def ask_child(
    python: Sequence[str], script: str, arguments: Sequence[str], workspace: Workspace, timeout: float | None = None
) -> tuple[Any, Result]:
    """The script's answer, or None if it gave none."""
    result = workspace.run(script_command(python, Path(__file__).with_name(script), *arguments), timeout)
    match = re.search(r"(?m)^gpudoctor:(\{.*\})$", result.output)
    try:
        return json.loads(match[1]) if match else None, result
    except ValueError:
        return None, result
