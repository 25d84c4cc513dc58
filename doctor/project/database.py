"""The calls in a compile_commands.json."""

import json
import os
from pathlib import Path

from gpudoctor.model.errors import UsageError
from gpudoctor.project.script import has_open_quote
from gpudoctor.project.shell import Shell
from gpudoctor.project.steps import Command
from gpudoctor.project.tools import BuildTools
from gpudoctor.system.files import read_text

SIZE_LIMIT = 2**28


def read_database(file: Path, tools: BuildTools) -> None:
    """Note its calls. One that is damaged raises UsageError."""
    text = read_text(file, SIZE_LIMIT)
    if not text.strip():
        raise UsageError(f"{file} is empty")
    try:
        entries = json.loads(text)
    except RecursionError:
        raise UsageError(f"{file} is nested too deeply") from None
    except json.JSONDecodeError as error:
        raise UsageError(f"{file} is not valid JSON: {error}") from error
    if not isinstance(entries, list):
        raise UsageError(f"{file} is no compilation database: it must be a list of calls")
    shell = Shell(tools, expands=False)
    for number, entry in enumerate(entries, 1):
        if not isinstance(entry, dict) or not _is_text(entry.get("directory")):
            raise UsageError(f"{file}: entry {number} lacks its 'directory'")
        directory = os.path.normpath(file.parent / entry["directory"])
        arguments, command = entry.get("arguments"), entry.get("command")
        if isinstance(arguments, list) and arguments and all(map(_is_text, arguments)):
            commands = [Command(arguments, directory)]
        elif isinstance(command, str) and _is_text(command) and command.strip():
            if has_open_quote(command):
                raise UsageError(f"{file}: the command of entry {number} has a quote that is never closed")
            commands = shell.commands(command, directory)
        else:
            raise UsageError(f"{file}: entry {number} has neither a 'command' nor a list of 'arguments'")
        if os.path.isdir(directory):
            for each in commands:
                tools.steps.add(each)
        else:
            tools.steps.gaps.append(f"the folder {directory}, in which a call was made, is gone")
    if tools.steps.gaps and not tools.steps.calls:
        raise UsageError(f"{file}: {tools.steps.gaps[0]}; configure the project again here")
    # It lists only the compiles.
    tools.steps.may_make_more = True


def _is_text(value: object) -> bool:
    return isinstance(value, str) and "\0" not in value
