"""What a prolog or a health check needs of one node: a deadline, a count of GPUs, one line, and the GPUs' state."""

import json
import socket
import subprocess
from pathlib import Path

import pytest

from support import PROGRAMS, REPOSITORY, as_json, gpudoctor, needs_gpu, needs_no_gpu, script

QUICK = ["--assume", "gcc=14.3", "--assume", "nvcc=13.0"]
HANGING_REFERENCE = """import time
from gpudoctor import Dense, FunctionCompare
time.sleep(600)
"""


def driver(folder, *sources, behaviour="0"):
    options = ["-shared", "-fPIC", f'-DFAKE_DRIVER="{behaviour}"', "-o", folder / "libcuda.so.1"]
    subprocess.run(["g++", *options, *(PROGRAMS / source for source in sources)], check=True)
    return {"LD_LIBRARY_PATH": folder}


def test_a_driver_that_hangs_is_named_in_one_line(tmp_path):
    env = driver(tmp_path, "fake_driver.cpp", behaviour="hang")
    run = gpudoctor("check", *QUICK, "--deadline=8", "--expect-gpus=8", "--format=line", env=env, timeout=60)
    line = "gpudoctor failed: tool-timeout: A tool did not answer in time; loading libcuda.so.1 did not finish in 4 s\n"
    assert (run.code, run.out) == (1, line)


def test_a_run_that_is_cut_short_fails_blames_no_tool_and_stays_failed(tmp_path):
    compiler = script(tmp_path / "g++", 'case "$*" in *ieee.cpp*) sleep 600;; esac; exec g++ "$@"')
    (tmp_path / "scratch").mkdir()
    options = ["--host-compiler", compiler, "--assume=nvcc=13.0", "--deadline=4"]
    run = as_json("check", *options, env={"TMPDIR": tmp_path / "scratch"}, timeout=60)
    assert (run.code, run.ids("error"), run.plan) == (1, ["deadline-exceeded"], None), run
    assert not list((tmp_path / "scratch").iterdir())
    Path("late.json").write_text(run.out)
    assert as_json("check", "--from", "late.json").ids("error") == ["deadline-exceeded"]


def test_the_deadline_also_ends_a_users_own_code():
    Path("op.py").write_text(HANGING_REFERENCE)
    run = as_json("test", "op.py", "--deadline=2", "--junit=junit.xml", timeout=60)
    assert (run.code, run.ids("error"), run.json["cases"]) == (1, ["deadline-exceeded"], [])
    assert "deadline-exceeded" in Path("junit.xml").read_text()


@pytest.mark.parametrize("option", ["--deadline=0", "--deadline=nan", "--deadline=inf", "--expect-gpus=-1"])
def test_a_number_that_makes_no_sense(option):
    run = gpudoctor("check", option)
    assert run.code == 2 and option.partition("=")[0] in run.err


@needs_no_gpu
def test_a_gpu_that_has_gone_and_one_that_is_sick(tmp_path):
    env = driver(tmp_path, "fake_driver.cpp", "fake_gpus.cpp")
    (tmp_path / "libnvidia-ml.so.1").symlink_to("libcuda.so.1")
    run = as_json("check", *QUICK, "--expect-gpus=3", env=env)
    assert run.finding("too-few-gpus")["evidence"] == ["CUDA sees 2 of 3", "NVML counts 3"]
    sick = "GPU 1 (GPU-01010101-0101-0101-0101-010101010101)"
    rules = ("gpu-ecc-errors", "gpu-remap-pending", "gpu-hardware-slowdown", "gpu-remap-failed")
    assert [run.finding(rule)["evidence"] for rule in rules] == [
        [f"{sick}: 5 since the driver was loaded"],
        [sick],
        [sick],
        [f"{sick}: a row could not be remapped"],
    ]
    slowdown = run.finding("gpu-hardware-slowdown")["remedies"][0]
    assert slowdown["commands"] == [["nvidia-smi", "-q", "-d", "PERFORMANCE"]]
    older = as_json("check", *QUICK, env=env | {"BEFORE_AMPERE": "1"})
    assert older.finding("gpu-remap-pending")["evidence"] == [f"{sick}: a page waits to be retired"]
    assert older.finding("gpu-remap-failed")["evidence"] == [f"{sick}: 61 pages are retired"]
    line = gpudoctor("check", *QUICK, "--expect-gpus=2", "--deadline=60", "--format=line", env=env)
    assert (line.code, line.out) == (0, "gpudoctor ok: Build type: Release\n")

    assert run.json["facts"]["system"]["hostname"] == socket.gethostname()
    elsewhere = run.json
    elsewhere["facts"]["system"]["hostname"] = "secret7.example.org"
    elsewhere["facts"]["environment"] = {"CUDA_HOME": "/nfs/secret7/cuda", "CUDA_VISIBLE_DEVICES": "GPU-01010101"}
    Path("saved.json").write_text(json.dumps(elsewhere))
    markdown = gpudoctor("check", "--from", "saved.json", "--format=markdown").out
    assert "/nfs/HOST/cuda" in markdown and "GPU-UUID" in markdown and "0101" not in markdown


def digests(*arguments):
    cases = as_json("test", *arguments).json["cases"]
    return {case["id"]: (case["input_digest"], case["digest"]) for case in cases if case["digest"]}


def test_digests_follow_the_inputs_and_a_users_operator_has_them_only_if_it_says_so():
    first, again, other = (digests("--cpu-only", "-k", "sigmoid[", "--seed", seed) for seed in (0, 0, 1))
    assert first and first == again
    assert any(first[case][0] != other[case][0] and first[case][1] != other[case][1] for case in first)
    source = str(REPOSITORY / "checks/operators/mean.cu")
    declared = [
        f"FunctionCompare({name!r}, kernel='mean', source={source!r}, reference=lambda x: x.mean(){more})"
        ".case([Dense(5)], [Dense(1)])"
        for name, more in (("unsaid", ""), ("said", ", deterministic=True"))
    ]
    Path("op.py").write_text("\n".join(["from gpudoctor import Dense, FunctionCompare", *declared]))
    assert [case.partition("[")[0] for case in digests("op.py", "--cpu-only")] == ["said"]


@needs_gpu
def test_a_real_gpu_gives_the_same_bits_ten_times_and_a_planted_error_is_named():
    Path("saved").mkdir()
    reports = [as_json("test", "--require-gpu", "--expect-gpus=1").json for _ in range(10)]
    for number, report in enumerate(reports):
        Path(f"saved/n{number}.json").write_text(json.dumps(report))
    on_gpu = [[case for case in report["cases"] if case["place"] == "gpu" and case["digest"]] for report in reports]
    assert len(on_gpu[0]) > 100 and all(cases == on_gpu[0] for cases in on_gpu)
    assert gpudoctor("fleet", "compare", "saved").code == 0
    uuid = reports[3]["facts"]["gpus"][0]["uuid"]
    assert uuid.startswith("GPU-") and uuid in subprocess.check_output(["nvidia-smi", "-L"], text=True)
    on_gpu[3][40]["digest"] = f"{int(on_gpu[3][40]['digest'], 16) ^ 1:016x}"
    Path("saved/n3.json").write_text(json.dumps(reports[3]))
    run = gpudoctor("fleet", "compare", "saved")
    assert run.code == 1 and f"n3: wrong GPUs: GPU 0 ({uuid})" in run.out, run
