"""The calls of a setup.py."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from gpudoctor.model.errors import UsageError
from gpudoctor.model.facts import Facts
from gpudoctor.project.tools import BuildTools
from gpudoctor.project.watch import watch_build

# They would put the stand-ins for compiled files where they outlast the check.
_INSTALLING = ("install", "develop", "upload", "easy_install", "install_lib", "editable_wheel")


def read_setup_script(script: Path, arguments: Sequence[str], facts: Facts, tools: BuildTools) -> None:
    """setup.py has no dry run, so it is watched."""
    if installing := next((word for word in arguments if word in _INSTALLING), None):
        raise UsageError(f"gpudoctor runs `setup.py build_ext` itself, and installs nothing; leave out '{installing}'")
    # Ninja and make would take the user's objects for up to date.
    built = script.parent / "build"
    if built.is_symlink():
        built.unlink()
    for earlier in (*built.glob("temp*"), *built.glob("lib*")):
        shutil.rmtree(earlier, ignore_errors=True)
    command = [facts.python.path, script.name, "build_ext", "--force", *arguments]
    watch_build(script.name, command, script.parent, facts, tools)
