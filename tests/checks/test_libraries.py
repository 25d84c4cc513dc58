"""The catalogue, `requires`, and libraries that lie off the search path."""

import shutil
import subprocess
from pathlib import Path

import pytest

from gpudoctor.checks import catalogue
from support import as_json, gpudoctor

PROGRAM = "#include <NvInfer.h>\nint main() { return getInferLibVersion() != 10; }"


def conda_with_tensorrt(prefix, cuda):
    """Laid out as conda does it. test_remedies_installed.py has the real packages."""
    for folder in ("include", "lib", "conda-meta"):
        (prefix / folder).mkdir(parents=True)
    (prefix / f"conda-meta/cuda-version-{cuda}.0-0.json").write_text("{}")
    (prefix / "include/NvInfer.h").write_text('extern "C" int getInferLibVersion();')
    (prefix / "include/stdio.h").write_text("#error nothing else of the environment may be searched")
    command = ["gcc", "-xc", "-", "-shared", "-Wl,-soname=libnvinfer.so.10", "-o", prefix / "lib/libnvinfer.so.10.3.0"]
    subprocess.run(command, input="int getInferLibVersion() { return 10; }", text=True, check=True)
    (prefix / "lib/libnvinfer.so.10").symlink_to("libnvinfer.so.10.3.0")
    return {"CONDA_PREFIX": prefix}


@pytest.fixture(scope="module")
def cuda():
    return int(as_json("check").json["facts"]["toolkit"]["version"].split(".")[0])


@pytest.mark.parametrize("entry", catalogue.LIBRARIES.values(), ids=lambda entry: entry.id)
def test_each_name_of_a_library_leads_back_to_it(entry):
    assert catalogue.with_cmake_name(entry.id) is entry
    assert all(catalogue.with_link_name(f"lib{name}_static.a") is entry for name in entry.links)
    assert not entry.headers or catalogue.with_header(entry.header) is entry
    assert entry.id == "tensorrt" or not entry.function or catalogue.with_symbol(entry.function) is entry


def test_a_missing_library_is_an_error_only_once_it_is_required():
    assert "Libraries" in gpudoctor("check", "-v").out
    assert as_json("check").ids("error") == []
    Path("gpudoctor.toml").write_text('requires = ["cudart>=11", "TensorRT"]')
    run = as_json("check")
    assert (run.code, run.ids("error")) == (1, ["cuda-library-missing"])
    assert run.finding("cuda-library-missing")["title"].endswith(": TensorRT")
    assert as_json("check", "--config", "/dev/null", "--requires", "cudart<11").ids("error") == [
        "cuda-library-version-mismatch"
    ]


@pytest.mark.parametrize(("wanted", "cause"), [("cublass", "cublas"), ("nccl>=", ">="), ("nccl@2", "@2")])
def test_a_bad_requirement_is_refused(wanted, cause):
    run = gpudoctor("check", "--requires", wanted)
    assert (run.code, cause in run.err) == (2, True), run


def test_fix_leads_the_build_to_a_library_off_the_path_and_to_nothing_beside_it(cuda, tmp_path):
    env = conda_with_tensorrt(tmp_path / "conda env", cuda)
    Path("p").mkdir()
    Path("p/app.cpp").write_text("#include <stdio.h>\n" + PROGRAM)
    Path("p/Makefile").write_text("app: app.cpp ; g++ app.cpp -lnvinfer -o app")
    assert as_json("check", "p", env=env).finding("cuda-library-missing")["remedies"][0]["verified"]
    assert as_json("check", "p", "--fix", env=env).code == 0
    assert gpudoctor("run", "--fix", "--requires", "tensorrt>=10.3", "--", "make", "-C", "p", env=env).code == 0
    assert subprocess.run(["p/app"]).returncode == 0


def test_a_copy_for_another_cuda_or_one_that_does_not_link_is_no_remedy(cuda, tmp_path):
    other = conda_with_tensorrt(tmp_path / "other", cuda + 1)
    broken = conda_with_tensorrt(tmp_path / "broken", cuda)
    shutil.copy("/etc/passwd", tmp_path / "broken/lib/libnvinfer.so.10.3.0")
    for env in (other, broken):
        run = as_json("check", "--fix", "--requires", "tensorrt", env=env)
        assert run.code == 1
        assert not any(remedy["verified"] for remedy in run.finding("cuda-library-missing")["remedies"])
