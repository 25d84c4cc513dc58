"""`inspect` and `repair --python` with the real uv, on small wheels that have the names of GPU packages."""

import base64
import hashlib
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from gpudoctor.commands.repair.journal import Journal
from support import as_json, gpudoctor, needs, needs_no_gpu
from support.binaries import Environment

H100 = ("--assume=gpu=H100", "--assume=driver=580")
OLD_DRIVER = ("--assume=gpu=H100", "--assume=driver=535")


def publish(name, version, files=None, requires=()):
    stem = f"{name.replace('-', '_')}-{version}"
    head = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    members = {
        **(files or {}),
        f"{stem}.dist-info/METADATA": "\n".join([*head, *(f"Requires-Dist: {each}" for each in requires), ""]),
        f"{stem}.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    digests = {path: base64.urlsafe_b64encode(hashlib.sha256(text.encode()).digest()) for path, text in members.items()}
    rows = [f"{path},sha256={digests[path].decode().rstrip('=')},{len(text)}\n" for path, text in members.items()]
    with zipfile.ZipFile(f"index/{stem}-py3-none-any.whl", "w") as wheel:
        for path, text in {
            **members,
            f"{stem}.dist-info/RECORD": "".join(rows) + f"{stem}.dist-info/RECORD,,\n",
        }.items():
            wheel.writestr(path, text)


@pytest.fixture
def venv(tmp_path, monkeypatch):
    Path("index").mkdir()
    for name, value in {
        "PIP_CONFIG_FILE": "/dev/null",
        "PIP_NO_INDEX": "1",
        "PIP_FIND_LINKS": tmp_path / "index",
    }.items():
        monkeypatch.setenv(name, str(value))
    subprocess.run([sys.executable, "-m", "uv", "venv", "-q", "-p", sys.executable, "env"], check=True)
    return tmp_path / "env"


def install(*requirements):
    options = ["-q", "-p", "env", "--no-index", "--no-deps", "--no-cache", "-f", "index"]
    for requirement in requirements:
        subprocess.run([sys.executable, "-m", "uv", "pip", "install", *options, requirement], check=True)


def installed():
    return sorted(each.stem for each in Path("env").glob("lib/*/site-packages/*.dist-info"))


def files_of(venv):
    return {path: path.read_bytes() for path in venv.glob("lib/**/*") if path.is_file() and path.suffix != ".pyc"}


def with_jax(plugin_of_1="", requires=()):
    for version, code in (("1.0", plugin_of_1), ("2.0", "")):
        publish("jax-cuda13-plugin", version, {"plugin/__init__.py": code}, requires)
    pin = 'jax-cuda13-plugin==1.0; extra == "cuda13-local"'
    publish("jax", "1.0", {"jax/__init__.py": "import plugin"}, [pin])
    install("jax", "jax-cuda13-plugin==2.0")


@needs_no_gpu
def test_a_wheel_that_overwrote_another_is_found_in_the_active_environment_repaired_and_put_back(venv):
    for name in ("onnxruntime-gpu", "onnxruntime"):
        publish(name, "1.0", {"onnxruntime/__init__.py": f"build = {name!r}"})
        install(name)
    before, run = files_of(venv), as_json("inspect", *H100, env={"VIRTUAL_ENV": venv})
    assert (run.code, run.ids("error")) == (1, ["wheel-files-lost"])
    assert run.finding("wheel-files-lost")["remedies"][0]["commands"][0][:3] == ["uv", "pip", "uninstall"]
    assert gpudoctor("repair", "--python", venv, *H100, stdin=subprocess.DEVNULL).code == 1
    assert files_of(venv) == before
    assert as_json("repair", "--python", venv, "--yes", *H100).json["cured"] == ["wheel-files-lost"]
    assert installed() == ["onnxruntime_gpu-1.0"]
    assert gpudoctor("repair", "--python", venv, "--undo").code == 0
    assert files_of(venv) == before


@needs_no_gpu
def test_jaxs_plugin_is_held_to_the_pin_of_an_extra_that_nothing_records(venv):
    with_jax()
    assert as_json("inspect", "--python", venv, *H100).ids("error") == ["pin-broken"]
    assert gpudoctor("repair", "--python", venv, "--yes", *H100).code == 0
    assert installed() == ["jax-1.0", "jax_cuda13_plugin-1.0"]


@needs_no_gpu
def test_a_change_after_which_a_framework_fails_is_taken_back(venv):
    with_jax("raise ImportError('broken')")
    before, run = files_of(venv), gpudoctor("repair", "--python", venv, "--yes", *H100)
    assert (run.code, "JAX stopped working" in run.out, files_of(venv)) == (1, True, before)


@needs_no_gpu
def test_a_wheel_that_another_framework_needs_is_not_removed_for_its_twin(venv):
    publish("nvidia-cufft", "12.0", {"nvidia/cu13/x": ""})
    publish("nvidia-cufft-cu12", "11.0", {"nvidia/cufft/x": ""})
    publish("xformers", "1.0", requires=["nvidia-cufft"])
    with_jax(requires=["nvidia-cufft-cu12"])
    install("xformers", "nvidia-cufft")
    assert gpudoctor("repair", "--python", venv, "--yes", *H100).code == 0
    assert {"nvidia_cufft-12.0", "nvidia_cufft_cu12-11.0"} <= set(installed())


@needs_no_gpu
def test_run_imports_each_framework_and_says_that_no_more_was_done(venv):
    with_jax()
    publish("bitsandbytes", "1.0", {"bitsandbytes/__init__.py": "import os; os.abort()"})
    install("bitsandbytes")
    run = as_json("inspect", "--run", "--python", venv)
    assert {each["name"]: each["status"] for each in run.json["frameworks"]} == {
        "JAX": "skipped",
        "bitsandbytes": "failed",
    }


def test_requirements_are_resolved_under_their_constraints(venv):
    for version in ("2.10.0", "2.14.0"):
        publish("torch", version)
    Path("requirements.txt").write_text("torch>=2  # any\n")
    assert as_json("inspect", "requirements.txt", *OLD_DRIVER).ids("error") == ["driver-too-old"]
    Path("constraints.txt").write_text("torch<2.11")
    Path("requirements.txt").write_text("-c constraints.txt\ntorch>=2\n")
    assert gpudoctor("inspect", "requirements.txt", *OLD_DRIVER).code == 0
    Path("requirements.txt").write_text("unheard-of\n")
    assert gpudoctor("inspect", "requirements.txt", *OLD_DRIVER).code == 1


@pytest.mark.skipif(not Path("/usr/bin/python3").exists(), reason="needs a system Python")
def test_a_system_python_is_refused():
    run = gpudoctor("repair", "--python", "/usr/bin/python3", "--yes")
    assert (run.code, "is a system Python" in run.err) == (2, True)


@needs("nvcc")
def test_check_finds_tritons_own_ptxas_and_judges_it_by_version():
    venv, root = Environment(), as_json("check").json["facts"]["toolkit"]["root"]
    (folder := venv.site / "triton/backends/nvidia/bin").mkdir(parents=True)
    shutil.copy(f"{root}/bin/ptxas", folder)
    (compiler,) = as_json("check", "--python", venv.python, *H100).json["jit_compilers"]
    assert (compiler["path"], compiler["used_by"]) == (str(folder / "ptxas"), ["Triton"])
    assert ("ptxas-minmax-negation" in compiler["miscompiles"]) == (compiler["version"] < "13.4")


def test_a_lock_cannot_bring_a_wheel_that_its_toolchain_does_not_ask_for(venv):
    publish("stranger", "1.0", {"nvidia/cu13/bin/nvcc": "#!/bin/sh"})
    publish("cuda-toolkit", "13.0.0")
    digest = hashlib.sha256(next(Path("index").glob("stranger*")).read_bytes()).hexdigest()
    lock = f'schema = 1\n[install]\nnvcc = true\ncuda = "13.0"\n[wheels]\nstranger = "1.0 {digest}"\n'
    Path("gpudoctor.lock").write_text(lock)
    run = gpudoctor("repair", "--yes")
    assert (run.code, "names the wheel stranger" in run.err) == (2, True), run


def test_what_a_user_mended_after_a_repair_was_killed_stays(venv):
    for version in ("1", "9"):
        publish("xformers", version, {"xformers/__init__.py": version})
    install("xformers==1")
    Journal(venv, [str(site) for site in venv.glob("lib/*/site-packages")]).begin([], {"xformers": "2"})
    install("xformers==9")
    assert gpudoctor("repair", "--python", venv, stdin=subprocess.DEVNULL).code == 1
    assert "has changed since" in gpudoctor("repair", "--python", venv, "--yes").err
    assert installed() == ["xformers-9"]
