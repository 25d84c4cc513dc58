"""`test --sanitize` fails the cases whose faults a plain run hides, and no others."""

import re

import pytest

from support import PROGRAMS, as_json, needs, needs_gpu, script, slow_but, toolkit_copy

HIDDEN = PROGRAMS / "hidden_faults.py"


def failures(run, place):
    cases = (case for case in run.json["cases"] if case["place"] == place and case["status"] != "passed")
    return {re.search(r"\[(.*)\]", case["id"])[1]: case for case in cases}


def names_its_line(case, place, fault):
    lines = HIDDEN.with_suffix(".cu").read_text().splitlines()
    named = re.findall(r"hidden_faults\.cu:([0-9]+)", case["detail"])
    return any(f"{place} {fault}" in lines[int(number) - 1] for number in named)


@pytest.mark.parametrize("compiler", slow_but(["g++", "clang++"], "g++"))
def test_asan_and_ubsan_fail_their_own_cases_with_the_line(compiler):
    assert as_json("test", HIDDEN, "--cpu-only", "--host-compiler", compiler).code == 0
    run = as_json("test", HIDDEN, "--cpu-only", "--host-compiler", compiler, "--sanitize")
    failed = failures(run, "cpu")
    assert (run.code, sorted(failed)) == (1, ["overflows", "reads-past-input"])
    assert all(names_its_line(case, "cpu", fault) and "--sanitize" in case["replay"] for fault, case in failed.items())


@pytest.mark.slow
@needs("nvcc")
def test_the_bundled_operators_are_clean_on_the_cpu():
    run = as_json("test", "--sanitize", "--fix", "-k", "/cpu")
    assert run.code == 0 and sum(case["sanitizers"] == ["ASan and UBSan"] for case in run.json["cases"]) > 100


def test_a_missing_asan_is_an_error_that_names_the_package(tmp_path):
    without = 'case "$1" in -print-file-name=libasan.so) echo libasan.so;; *) exec g++ "$@";; esac'
    run = as_json("test", HIDDEN, "--cpu-only", "--sanitize", "--host-compiler", script(tmp_path / "g++", without))
    assert (run.code, run.ids("error"), run.json["cases"]) == (1, ["sanitizer-missing"], [])
    assert "libasan" in run.finding("sanitizer-missing")["remedies"][0]["text"]


@needs_gpu
@needs("compute-sanitizer")
def test_each_gpu_fault_fails_its_own_case_with_the_kernel_and_the_line():
    assert failures(as_json("test", HIDDEN, "-k", "/gpu"), "gpu") == {}
    run = as_json("test", HIDDEN, "-k", "/gpu", "--sanitize")
    failed = failures(run, "gpu")
    assert {fault: case["detail"].partition(":")[0] for fault, case in failed.items()} == {
        "no-barrier": "racecheck",
        "reads-past-input": "memcheck",
        "reads-unset": "initcheck",
        "divergent-barrier": "synccheck",
    }, run
    for fault, case in failed.items():
        assert names_its_line(case, "gpu", fault) and re.search("tiles|half_waits", case["detail"]), case


@needs_gpu
@needs("compute-sanitizer")
def test_the_bundled_operators_are_clean_on_the_gpu():
    run = as_json("test", "--sanitize", "--require-gpu")
    assert [case for case in run.json["cases"] if case["status"] != "passed"] == []
    assert {len(case["sanitizers"]) for case in run.json["cases"] if case["place"] == "gpu"} == {4}


@needs_gpu
def test_a_missing_compute_sanitizer_is_an_error_that_names_the_package(tmp_path):
    nvcc = toolkit_copy(tmp_path, {"compute-sanitizer": None})
    run = as_json("test", HIDDEN, "--sanitize", "--nvcc", nvcc, env={"PATH": "/usr/bin:/bin"})
    assert (run.code, run.ids("error")) == (1, ["sanitizer-missing"]), run
    assert "cuda-sanitizer-" in run.finding("sanitizer-missing")["remedies"][0]["text"]
