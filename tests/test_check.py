"""`check` with this machine's real compilers."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from support import as_json, first_on_path, gpudoctor, needs_gcc_12_2, needs_no_gpu, script


@pytest.fixture(scope="module")
def report():
    run = as_json("check", cwd="/")
    assert run.code == 0, run
    return run


def test_the_report_follows_the_contract(report):
    assert (report.json["schema"], report.json["ok"]) == (1, True)
    assert {"build_type", "forced_by", "nvcc", "host_compiler", "archs", "cuda_flags", "cxx_flags"} <= set(report.plan)
    for finding in report.json["findings"]:
        assert {"id", "severity", "title", "evidence", "remedies", "sources"} <= set(finding)


def test_facts_are_those_of_the_real_tools(report):
    facts = report.json["facts"]
    assert facts["host"]["version"] == subprocess.check_output(["gcc", "-dumpfullversion"], text=True).strip()
    assert f"V{facts['toolkit']['version']}" in subprocess.check_output([report.plan["nvcc"], "--version"], text=True)
    assert facts["toolkit"]["max_gcc"] >= 11
    assert "80" in facts["toolkit"]["archs"]


@needs_gcc_12_2
def test_gcc_12_2_falls_back_is_refused_or_is_fixed(report):
    assert (report.plan["build_type"], report.plan["forced_by"]) == ("Debug", ["gcc-store-merging"])
    assert report.finding("gcc-store-merging")["remedies"][0]["verified"]
    assert gpudoctor("check").out.splitlines()[-1] == "Build type: Debug, forced by gcc-store-merging"
    refused = as_json("check", "--build-type", "release")
    assert (refused.code, refused.plan) == (1, None)
    assert gpudoctor("check", "--fail-on", "warning").code == 1
    fixed = as_json("check", "--fix")
    assert (fixed.plan["build_type"], fixed.problems) == ("Release", [])
    assert "-fno-store-merging" in fixed.plan["cxx_flags"]


@needs_gcc_12_2
def test_a_cure_given_to_one_compiler_reaches_both():
    plan = as_json("check", env={"CXXFLAGS": "-fno-store-merging"}).plan
    assert plan["build_type"] == "Release"
    assert "-fno-store-merging" in plan["cuda_flags"]


def test_what_was_tried_with_a_replaced_tool_is_not_used():
    run = as_json("check", "--assume", "gcc=5.4", "--assume", "nvcc=8.0")
    assert (run.plan["forced_by"], run.json["facts"]["trials"]) == (["gcc-release-segfault"], [])
    assert "gcc 5.4 (assumed)" in gpudoctor("check", "--assume", "gcc=5.4").out


def test_a_named_tool_is_never_swapped():
    assert as_json("check", "--nvcc", "/no/such/nvcc").ids("error") == ["nvcc-missing"]
    assert as_json("check", env={"CUDACXX": "/no/such/nvcc"}).plan is None
    assert as_json("check", "--host-compiler", "/no/such/g++").ids("error") == ["host-compiler-missing"]


def test_a_dead_cuda_home_is_a_warning():
    run = as_json("check", env={"CUDA_HOME": "/no/such/cuda"})
    assert (run.code, run.finding("cuda-home-invalid")["severity"]) == (0, "warning")


def test_the_host_is_the_one_that_nvcc_picks(tmp_path):
    script(tmp_path / "bin/gcc", "echo \"gcc: fatal error: cannot execute 'cc1plus': execvp\" >&2; exit 1")
    run = as_json("check", env={"PATH": first_on_path(tmp_path / "bin")})
    assert run.ids("error") == ["host-compiler-incomplete"]
    assert run.finding("host-compiler-incomplete")["remedies"][0]["verified"]
    assert run.json["facts"]["toolkit"]["max_gcc"] >= 11


def test_a_link_to_nvcc_from_another_folder_is_named(report, tmp_path):
    (tmp_path / "nvcc").symlink_to(Path(report.json["facts"]["toolkit"]["root"], "bin/nvcc"))
    assert as_json("check", "--nvcc", tmp_path / "nvcc").ids("error") == ["toolkit-incomplete"]


def test_an_unknown_failure_is_reported_in_the_compilers_words():
    run = as_json("check", "--flags=-fPIC")
    assert run.code == 1
    assert "Unknown option '-fPIC'" in " ".join(run.finding("trial-failed")["evidence"])


def test_a_dropped_architecture_or_standard_is_one_error():
    assert as_json("check", "--arch", "3.5").ids("error") == ["arch-unsupported"]
    assert as_json("check", "--std", "71").ids("error") == ["std-unsupported"]


@needs_no_gpu
def test_no_gpu_is_fine_unless_it_is_needed():
    assert as_json("check", "--arch", "native").ids("error") == ["arch-undetectable"]
    assert "driver-missing" in as_json("check", "--require-gpu").ids("error")


def test_host_fast_math_is_proved_by_running():
    run = as_json("check", "--assume", "nvcc=13.0", env={"CXXFLAGS": "-ffast-math"})
    assert "isnan" in " ".join(run.finding("fast-math")["evidence"])


def test_another_python_environment_is_read_and_not_imported(tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", "other"], check=True)
    packages = next(tmp_path.glob("other/lib/*/site-packages"))
    for name in ("torch", "cupy", "cupy_cuda12x-13.0.0.dist-info", "cupy_cuda11x-13.0.0.dist-info"):
        (packages / name).mkdir()
        (packages / name / "__init__.py").write_text(f"open({str(tmp_path / 'imported')!r}, 'w')")
    (packages / "torch/version.py").write_text("__version__ = '1.10.0+cu102'\ncuda: Optional[str] = '10.2'\n")
    run = as_json("check", "--python", "other")
    assert {"cupy-duplicated", "torch-cuda-mismatch"} <= set(run.ids("error"))
    assert not (tmp_path / "imported").exists()


def test_check_imports_nothing_heavy():
    imported = gpudoctor("check", env={"PYTHONPROFILEIMPORTTIME": "1"}).err
    assert "| gpudoctor" in imported
    assert not any(f" {name}\n" in imported for name in ("numpy", "cupy", "torch", "rich"))


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--ignore", "gcc-store-mergin"], "did you mean 'gcc-store-merging'"),
        (["--assume", "gcc"], "KEY=VALUE"),
        (["--assume", "gxx=5"], "unknown --assume key"),
        (["--assume", "gcc=five"], "not a version"),
        (["--assume", "driver=12.4"], "driver's own version"),
        (["--arch", "fast"], "not a GPU architecture"),
        (["--build-type", "relase"], "did you mean 'release'"),
        (["--flags", "'-O2"], "cannot split --flags"),
        (["--flags", "-DX=$(touch pwned)"], "shell code"),
        (["--flags", "-Xcompiler '-O2;touch pwned'"], "shell code"),
        (["--host-compiler", "/tmp/$(touch pwned)/g++"], "through a shell"),
        (["--timeout", "0"], "positive"),
        (["--format", "yaml"], "unknown format"),
        (["--python", "/no/python"], "not a Python"),
    ],
)
def test_bad_usage_names_its_cause(arguments, words):
    run = gpudoctor("check", *arguments)
    assert (run.code, run.out) == (2, "")
    assert words in run.err
    assert not Path("pwned").exists()


def test_a_saved_report_gives_the_same_verdict_with_no_tools(report):
    Path("report.json").write_text(report.out)
    again = as_json("check", "--from", "report.json", env={"PATH": "/nowhere"})
    assert again.json == report.json
    assert as_json("check", "--from", "report.json", "--fix").plan["build_type"] == "Release"
    assert as_json("check", "--from", "report.json", "--arch", "35").ids("error") == ["arch-unsupported"]


def test_only_listed_variables_are_recorded():
    run = as_json("check", env={"MY_TOKEN": "s3cret", "CUDA_SECRET": "s3cret", "CC": "gcc"})
    assert run.json["facts"]["environment"]["CC"] == "gcc"
    assert "s3cret" not in json.dumps(run.json)
