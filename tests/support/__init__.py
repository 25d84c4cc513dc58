"""Running gpudoctor as a user does."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

REPOSITORY = Path(__file__).resolve().parents[2]
PROGRAMS = REPOSITORY / "tests" / "programs"
GPUDOCTOR = [sys.executable, "-m", "gpudoctor"]


class Run:
    def __init__(self, completed):
        self.code, self.out, self.err = completed.returncode, completed.stdout, completed.stderr
        assert "Traceback" not in self.err, self.err

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def plan(self):
        return self.json["plan"]

    def ids(self, *severities):
        return [f["id"] for f in self.json["findings"] if not severities or f["severity"] in severities]

    @property
    def problems(self):
        return self.ids("error", "warning")

    def finding(self, rule_id):
        return next(finding for finding in self.json["findings"] if finding["id"] == rule_id)

    def __repr__(self):
        return f"exit {self.code}\n{self.out[-6000:]}\n{self.err[-3000:]}"


def environment(**changes):
    """This process's environment with changes; None removes a variable."""
    return {name: str(value) for name, value in {**os.environ, **changes}.items() if value is not None}


def gpudoctor(*arguments, env=None, **options):
    command = [*GPUDOCTOR, *map(str, arguments)]
    return Run(subprocess.run(command, env=environment(**env or {}), capture_output=True, text=True, **options))


def as_json(command, *arguments, **options):
    return gpudoctor(*command.split(), "--format", "json", *arguments, **options)


def script(path, body):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return path


def copy_of_the_source(folder):
    """To build from, since pip leaves files in the folder that it builds."""
    return shutil.copytree(REPOSITORY, folder, ignore=shutil.ignore_patterns(".*", "build", "*.egg-info"))


def first_on_path(*folders):
    return os.pathsep.join([*map(str, folders), os.environ["PATH"]])


def needs(program):
    """Skips without it, except where every tool is required."""
    return pytest.mark.needs(program)


def _output(*command):
    return subprocess.run(command, capture_output=True, text=True).stdout if shutil.which(command[0]) else ""


HAS_GPU = "GPU 0" in _output("nvidia-smi", "-L")
MISCOMPILES = _output("g++", "-dumpfullversion").startswith("12.2.")
seeded = settings(derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))
needs_gpu = pytest.mark.gpu
needs_gcc_12_2 = pytest.mark.gcc_12_2
needs_no_gpu = pytest.mark.skipif(HAS_GPU, reason="is about machines with no GPU")


def slow_but(values, *in_ci):
    """Parameters, of which only these are not marked as slow."""
    return [pytest.param(value, marks=() if value in in_ci else pytest.mark.slow) for value in values]


def toolkit_copy(folder, programs):
    """The nvcc of a toolkit like this machine's, in which these programs are other files, or with None are gone."""
    root, copy = Path(as_json("check").json["facts"]["toolkit"]["root"]), folder / "toolkit"
    (copy / "bin").mkdir(parents=True)
    for path in (*root.iterdir(), *(root / "bin").iterdir()):
        source = programs.get(path.name, path)
        if path.name == "nvcc":
            # It finds its toolkit from where it really lies.
            shutil.copy(path, copy / "bin")
        elif source and path != root / "bin":
            (copy / path.relative_to(root)).symlink_to(source)
    return copy / "bin" / "nvcc"


# The path of a ptxas 13.5, for the GPU machines that cannot install one.
LATER_PTXAS = os.environ.get("GPUDOCTOR_PTXAS_13_5")
needs_later_ptxas = pytest.mark.skipif(not LATER_PTXAS, reason="needs GPUDOCTOR_PTXAS_13_5")
needs_hopper_and_13_0 = pytest.mark.skipif(
    "9.0" not in _output("nvidia-smi", "--query-gpu=compute_cap", "--format=csv")
    or "V13.0" not in _output("nvcc", "--version"),
    reason="is about nvcc 13.0 on sm_90",
)
