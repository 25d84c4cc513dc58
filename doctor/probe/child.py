"""Running a probe script in another interpreter."""

import json
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from gpudoctor.system.limits import raise_if_tool_exhausted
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
    return _answer_in(result.output), result


def ask_child_that_ends_slowly(
    python: Sequence[str], script: str, arguments: Sequence[str], workspace: Workspace, timeout: float
) -> tuple[Any, Result]:
    """The same, as soon as the script closes the descriptor that is its first argument."""
    reading, writing = os.pipe()
    with open(reading, "rb"):
        with open(writing, "wb"):
            command = script_command(python, Path(__file__).with_name(script), str(writing), *arguments)
            child = workspace.processes.start(command, workspace.tool_environment(), pass_fds=[writing])
        result = child.wait(timeout, until_readable=reading)
    if (answer := _answer_in(child.output_so_far())) is not None:
        workspace.processes.leave_to_end(child)
        return answer, Result("exited", 0, child.output)
    result = result or child.wait(timeout)
    assert result is not None
    if result.ended == "exited":
        raise_if_tool_exhausted(os.path.basename(python[0]), result.output, crashed=not 0 <= result.code < 127)
    return None, result


def _answer_in(output: str) -> Any:
    match = re.search(r"(?m)^gpudoctor:(\{.*\})$", output)
    try:
        return json.loads(match[1]) if match else None
    except ValueError:
        return None
