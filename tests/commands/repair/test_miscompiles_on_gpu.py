"""`repair` replacing the compilers that miscompile on a real GPU, with wheels from the index that pip is set to."""

import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from support import PROGRAMS, as_json, gpudoctor, needs_gpu, needs_hopper_and_13_0

pytestmark = [needs_gpu, needs_hopper_and_13_0, pytest.mark.toolchains]
WRONG, RIGHT = "deepest 2 (right: -2)", "deepest -2 (right: -2)"


@pytest.fixture(autouse=True)
def own_caches(tmp_path, monkeypatch):
    for name in ("TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR", "CUPY_CACHE_DIR", "XDG_DATA_HOME"):
        monkeypatch.setenv(name, str(tmp_path / name))


def environment_with_torch_and_cupy():
    """It borrows this one's packages, which a repair cannot change from there."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", "env"], check=True)
    (borrowed := Path("borrowed").resolve()).mkdir()
    for package in Path(sysconfig.get_path("purelib")).iterdir():
        if not package.name.lstrip("_").startswith(("onnx", "numba", "jax", "bitsandbytes")):
            (borrowed / package.name).symlink_to(package)
    (next(Path("env").glob("lib/*/site-packages")) / "borrowed.pth").write_text(str(borrowed))
    return Path("env").resolve()


def test_torch_compile_and_cupy_are_cured_despite_their_caches_until_it_is_undone():
    pytest.importorskip("torch"), pytest.importorskip("cupy")
    venv = environment_with_torch_and_cupy()

    def answers():
        programs = (PROGRAMS / "verify" / f"{name}.py" for name in ("compiled", "elementwise"))
        active = {"VIRTUAL_ENV": venv}
        return [gpudoctor("run", "--", venv / "bin/python", each, env=active).out.strip() for each in programs]

    assert answers() == [WRONG, WRONG]
    run = as_json("repair", "--python", venv, "--yes")
    assert (run.code, "ptxas-minmax-negation" in run.json["cured"]) == (0, True), run
    assert answers() == [RIGHT, RIGHT]
    assert gpudoctor("repair", "--python", venv, "--undo").code == 0
    assert answers() == [WRONG, WRONG]


def test_nvcc_is_cured_and_its_toolkit_is_not_called_mixed():
    Path(".git").mkdir()
    venv = environment_with_torch_and_cupy()
    run = gpudoctor("repair", "--yes", env={"VIRTUAL_ENV": venv})
    assert run.code == 0, run
    build = ["nvcc", "-O3", "-arch=sm_90", "-w", PROGRAMS / "verify/app.cu", "-o", "app"]
    assert gpudoctor("run", "--", *build).code == 0
    assert RIGHT in subprocess.check_output("./app", text=True)
    assert as_json("check", env={"VIRTUAL_ENV": venv}).problems == []
