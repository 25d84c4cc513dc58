import shutil
import subprocess
import sys
import zipfile

from support import REPOSITORY, environment


def test_the_wheel_adds_only_gpudoctor_and_runs_outside_the_checkout(tmp_path):
    source = shutil.copytree(
        REPOSITORY, tmp_path / "source", ignore=shutil.ignore_patterns(".*", "build", "*.egg-info")
    )
    # Without isolation where setuptools can do it, so that a machine with no network can run this too.
    command = [sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", source]
    if subprocess.run([*command, "--no-build-isolation"], capture_output=True).returncode:
        subprocess.run(command, check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        names = set(wheel.namelist())
        wheel.extractall("site")
    assert {name.split("/")[0] for name in names if ".dist-info/" not in name} == {"gpudoctor"}
    for folder, installed in (("doctor", "gpudoctor"), ("checks", "gpudoctor/checks")):
        files = (path for path in (source / folder).rglob("*") if path.is_file() and path.suffix != ".pyc")
        assert {f"{installed}/{path.relative_to(source / folder)}" for path in files} <= names
    env = environment(PYTHONPATH=f"{tmp_path / 'site'}:{environment().get('PYTHONPATH', '')}".rstrip(":"))
    result = subprocess.run(
        [sys.executable, "-m", "gpudoctor", "test", "--cpu-only", "-k", "sgd"], env=env, capture_output=True
    )
    assert b"Tests: 5 passed" in result.stdout
