"""gpudoctor as it is installed: from a wheel, from git, and with the oldest libraries that it allows."""

import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from gpudoctor.cli.app import COMMANDS
from support import PROGRAMS, REPOSITORY, copy_of_the_source, environment, first_on_path, toolchains

# Each with words of its output.
USES = {
    "check": "Build type:",
    "check project -- -DA=1": "2 sources (1 CUDA)",
    "check --format json > reports/n1.json": "",
    "test -k add": "passed",
    "test operator --cpu-only -v": "axpy",
    "run --fix --record calls.json -- cmake -S project -B build": "gpudoctor: saw",
    "run --fix -- cmake --build build": "2 compiles",
    "env --format fish": "set -gx CUDACXX",
    "inspect build/example --assume gpu=9.0 --assume driver=580": "No fault was found",
    "inspect": "No fault was found",
    "explain build.log || true": "Root cause: arch-unsupported",
    "bisect ub_overflow.cpp": "Verified fix: add -fwrapv",
    "repair --undo": "Nothing to undo",
    "verify --help": "--launches",
    "fuzz --seconds 1 || true": "programs in",
    "fleet compare reports -w n1": "All passed",
    "fleet check -w n1 --via-options '-o ProxyCommand=false' || true": "1 unanswered (n1)",
    "diff reports/n1.json reports/n1.json": "The reports agree",
    "rules plan-escaped": "gpudoctor manual hook",
    "manual hook": "# ",
    "cmake": "gpudoctor/cmake",
    "completion zsh": "#compdef gpudoctor",
    "check --no-such-option || true": "No such option",
}


def test_the_wheel_adds_only_gpudoctor_and_runs_outside_the_checkout(tmp_path):
    source = copy_of_the_source(tmp_path / "source")
    # Without isolation where setuptools can do it, so that a machine with no network can run this too.
    command = [sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", source]
    if subprocess.run([*command, "--no-build-isolation"], capture_output=True).returncode:
        subprocess.run(command, check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        names = set(wheel.namelist())
        wheel.extractall("site")
    assert {name.split("/")[0] for name in names if not re.search(r"\.(dist-info|data)/", name)} == {"gpudoctor"}
    assert any(name.endswith(".data/data/share/cmake/gpudoctor/gpudoctor-config.cmake") for name in names)
    for folder, installed in (("doctor", "gpudoctor"), ("checks", "gpudoctor/checks"), ("docs", "gpudoctor/docs")):
        files = (path for path in (source / folder).rglob("*") if path.is_file() and path.suffix != ".pyc")
        assert {f"{installed}/{path.relative_to(source / folder)}" for path in files} <= names
    env = environment(PYTHONPATH=f"{tmp_path / 'site'}:{environment().get('PYTHONPATH', '')}".rstrip(":"))
    result = subprocess.run(
        [sys.executable, "-m", "gpudoctor", "test", "--cpu-only", "-k", "sgd"], env=env, capture_output=True
    )
    assert b"Tests: 5 passed" in result.stdout


def test_every_command_has_a_use_below():
    assert {use.split()[0] for use in USES} == set(COMMANDS)


@pytest.mark.toolchains
@pytest.mark.parametrize(("way", "python"), [("wheel", "3.15"), ("git", "3.13"), ("lowest", "3.10")])
def test_every_command_runs_once_it_is_installed(way, python, tmp_path):
    def run(*command):
        subprocess.run(command, check=True)

    source, pip = copy_of_the_source(tmp_path / "source"), ["venv/bin/python", "-m", "pip", "-q"]
    run(toolchains.python(python), "-m", "venv", "venv")
    if way == "wheel":
        run(*pip, "wheel", "--no-deps", source)
        run(*pip, "install", f"{next(tmp_path.glob('*.whl'))}[fleet]")
    elif way == "git":
        git = ["git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        for step in (["init", "-q"], ["add", "."], ["commit", "-qm", "All"]):
            run(*git, *step)
        run(*pip, "install", f"gpudoctor[fleet] @ git+file://{source}")
    else:
        # pip cannot choose the lowest versions, and uv can.
        oldest_builder = re.search(r'"setuptools>=([0-9.]+)"', (source / "pyproject.toml").read_text())[1]
        run(*pip, "install", "uv", f"setuptools=={oldest_builder}", "wheel")
        run(*pip, "wheel", "--no-deps", "--no-build-isolation", source)
        lowest = ["--python=venv/bin/python", "--resolution=lowest-direct", "--extra=fleet"]
        run("venv/bin/uv", "pip", "install", *lowest, "-r", source / "pyproject.toml")
        run(*pip, "install", "--no-deps", next(tmp_path.glob("*.whl")))
        assert list(tmp_path.glob("venv/lib/*/site-packages/numpy-1.*"))
    shutil.rmtree(source)

    for example in ("project", "operator"):
        shutil.copytree(REPOSITORY / "examples" / example, example, ignore=shutil.ignore_patterns("build"))
    with open("project/CMakeLists.txt", "a") as lists:
        # The example chooses Release, which a plain call refuses under a gcc that miscompiles.
        lists.write("find_package(gpudoctor CONFIG REQUIRED)\ngpudoctor_check(FIX)\n")
    shutil.copy(PROGRAMS / "ub_overflow.cpp", ".")
    os.mkdir("reports")
    Path("build.log").write_text("nvcc fatal   : Unsupported gpu architecture 'compute_35'\n")
    env = environment(PATH=first_on_path(tmp_path / "venv/bin"), PYTHONWARNINGS="error::DeprecationWarning:gpudoctor")
    for use, words in USES.items():
        result = subprocess.run(f"gpudoctor {use}", shell=True, env=env, capture_output=True, text=True)
        said = result.stdout + result.stderr
        assert result.returncode == 0 and words in said and "Traceback" not in said, f"{use}\n{said}"
