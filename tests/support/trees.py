"""Writing a project for `check PATH`, and seeing what became of it."""

import subprocess
from pathlib import Path

from support import environment

NEEDS_TENSORRT = "// The second line is the one.\n#include <NvInfer.h>\nint b() { return 2; }\n"
CMAKE = "cmake_minimum_required(VERSION 3.18)\nproject(p CXX)\n"


def write(files, folder="a project"):
    for name, text in files.items():
        Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
        Path(folder, name).write_text(text)
    return Path(folder)


def snapshot(folder):
    return {
        path: (path.stat().st_mtime_ns, path.is_file() and path.read_bytes()) for path in [folder, *folder.rglob("*")]
    }


def evidence(run, rule):
    return "\n".join(run.finding(rule)["evidence"])


def follow(remedy, folder, env=None):
    """Run a remedy's commands as they are printed."""
    assert remedy["commands"], remedy
    for command in remedy["commands"]:
        done = subprocess.run(command, cwd=folder, env=environment(**env or {}), capture_output=True, text=True)
        assert done.returncode == 0, (command, done.stdout, done.stderr)
