"""`check` with this machine's real compilers."""

import json
import re
import shutil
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
    assert gpudoctor("check").out.splitlines()[-2] == "Build type: Debug, forced by gcc-store-merging"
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


@needs_gcc_12_2
@pytest.mark.parametrize(("ending", "status"), [("exit 0", "passed"), ("echo 'error: no'; exit 1", "build-failed")])
def test_remedies_are_tried_while_the_heavy_headers_are_parsed(ending, status, tmp_path):
    after_the_cure = f"timeout 60 sh -c 'until test -e {tmp_path}/cured; do sleep 0.1; done' || kill $$"
    cases = f"*-fsyntax-only*.cudafe1.cpp*) {after_the_cure}; {ending};;"
    cases += f" *-fno-store-merging*store_merging.cpp*) touch {tmp_path}/cured;;"
    compiler = script(tmp_path / "bin" / "g++", f'case "$*" in {cases} esac\nexec {shutil.which("g++")} "$@"')
    run = as_json("check", "--host-compiler", compiler)
    (heavy,) = (outcome for outcome in run.json["facts"]["trials"] if outcome["trial"] == "heavy")
    assert (heavy["status"], "error: no" in heavy["output"]) == (status, status != "passed")
    assert (len(run.problems) > 1) == (status != "passed")
    assert run.finding("gcc-store-merging")["remedies"][0]["verified"]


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


@needs_gcc_12_2
@pytest.mark.parametrize(
    "flags", ["-std=c++98", "-std=gnu++11 -march=x86-64-v3", "-march=x86-64-v4", "-std=c++03 -march=x86-64-v4"]
)
def test_store_merging_is_found_under_wide_vectors_and_old_standards(flags):
    needed = "avx512f" if "v4" in flags else "avx2"
    if needed not in Path("/proc/cpuinfo").read_text():
        pytest.skip(f"this processor has no {needed}")
    # Both sides get the flags, or the other one would show the bug.
    env = {"CXXFLAGS": flags, "CUDAFLAGS": "-Xcompiler " + ",".join(flags.split())}
    assert as_json("check", "--assume=nvcc=13.0", env=env).plan["forced_by"] == ["gcc-store-merging"]


@pytest.mark.parametrize(
    "options",
    [
        ["--flags=-arch=sm_80 -dlto -rdc=true"],
        ["--flags=-dlto", "--arch=80,86"],
        ["--flags=-gencode arch=compute_80,code=lto_80 -rdc=true"],
    ],
)
@pytest.mark.slow
def test_link_time_optimisation_is_a_fault_only_if_a_real_link_fails(options):
    run = as_json("check", "--fix", "--assume=gpu=8.6", *options)
    Path("k.cu").write_text("__global__ void k() {}\nint main() {}")
    links = (
        subprocess.run([run.plan["nvcc"], "-arch=sm_80", "-dlto", "k.cu", f"-L{run.plan['library_path']}"]).returncode
        == 0
    )
    assert (run.code, run.problems) == (0, [] if links else ["lto-library-missing"]), run
    assert any("lto" in flag for flag in run.plan["cuda_flags"])


def test_flags_inside_the_compiler_variables_count(report):
    for variable, compiler in (("CXX", "g++"), ("CC", "gcc")):
        assert "fast-math" in as_json("check", "--assume=nvcc=13.0", env={variable: f"{compiler} -ffast-math"}).problems
    run = as_json("check", "--assume=gcc=13.3", env={"CUDACXX": f"{report.plan['nvcc']} --use_fast_math -arch=sm_35"})
    assert run.problems == ["arch-unsupported", "fast-math"]


def test_flags_in_response_and_options_files_count():
    Path("host.rsp").write_text("-ffast-math")
    Path("nvcc.txt").write_text("-std=c++14\n-gencode arch=compute_80,code=sm_86 -Xcompiler @host.rsp")
    run = as_json("check", "--assume=gcc=13.3", "--assume=gpu=8.6", "--flags=--options-file nvcc.txt")
    assert (run.problems, run.plan["archs"], run.plan["std"]) == (["fast-math"], ["86-real"], 14)
    assert "arch=compute_80,code=sm_86" in run.plan["cuda_flags"]


def test_a_gnu_dialect_stays_on_the_host():
    assumed = ["--assume=gcc=13.3", "--assume=nvcc=13.0"]
    for run in (
        as_json("check", *assumed, "--std=gnu++20"),
        as_json("check", *assumed, "--std=20", env={"CXXFLAGS": "-std=gnu++17"}),
    ):
        assert [flag for flag in run.plan["cxx_flags"] if "std" in flag][-1] == "-std=gnu++20"
        assert "-std=c++20" in run.plan["cuda_flags"]


def test_vv_logs_each_command_with_its_time_and_whether_the_cache_answered(tmp_path):
    # A GPU's free memory would differ between the runs.
    env = {"XDG_CACHE_HOME": tmp_path, "CUDA_VISIBLE_DEVICES": ""}
    cold, warm = (as_json("check", "--assume=nvcc=13.0", "-vv", env=env) for _ in range(2))
    assert re.search(r"(?m)^gpudoctor: +[0-9.]+ s  exit 0 .*ieee\.cpp", cold.err) and "cached" not in cold.err
    assert re.search(r"(?m)^gpudoctor: +[0-9.]+ s  cached .*ieee\.cpp", warm.err)
    assert cold.json == warm.json
    assert as_json("check", "--assume=nvcc=13.0", "-v").err == ""
