"""The calls of a crate's build scripts."""

import contextlib
import json
import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from gpudoctor.model.facts import Facts
from gpudoctor.project.steps import Command
from gpudoctor.project.tools import BuildTools
from gpudoctor.project.watch import watch_build
from gpudoctor.system.files import read_if_present


def read_crate(folder: Path, arguments: Sequence[str], facts: Facts, tools: BuildTools) -> None:
    """`cargo check` runs the build scripts, and tells what they would have linked."""
    if not (cargo := tools.find("cargo")):
        return
    target = tools.workspace.new_folder()
    messages = target / "messages"
    command = ["/bin/sh", "-c", 'exec "$@" > "$0"', str(messages), cargo, "check", *arguments]
    command += ["--message-format=json-render-diagnostics"]
    watch_build("cargo", command, folder, facts, tools, CARGO_HOME=_own_home(tools), CARGO_TARGET_DIR=str(target))
    scripts = [json.loads(line) for line in read_if_present(messages).splitlines() if '"build-script-executed"' in line]
    # Each is such as `native=/usr/local/cuda/lib64` or `dylib=cudart`.
    words = [f"-L{path.split('=', 1)[-1]}" for script in scripts for path in script.get("linked_paths", ())]
    libraries = [
        name.split("=", 1)[-1].rpartition(":")[2] for script in scripts for name in script.get("linked_libs", ())
    ]
    tools.steps.note_made(str(file) for file in target.glob("*/build/*/out/**/lib*"))
    if libraries:
        tools.steps.add(
            Command(["cc", "crate.o", *words, *(f"-l{name}" for name in libraries), "-o", folder.name], str(folder))
        )


def _own_home(tools: BuildTools) -> str:
    """Cargo locks and unpacks in its home. This one has the user's settings, and what they have downloaded."""
    users = Path(tools.environ.get("CARGO_HOME") or os.path.join(tools.environ.get("HOME", "/"), ".cargo"))
    own = tools.workspace.new_folder()
    for name in ("config", "config.toml", "credentials", "credentials.toml", "bin"):
        if (users / name).exists():
            (own / name).symlink_to(users / name)
    for name, copy in (("registry/index", shutil.copy), ("git/db", shutil.copy), ("registry/cache", os.symlink)):
        with contextlib.suppress(FileNotFoundError):
            shutil.copytree(users / name, own / name, copy_function=copy)
    return str(own)
