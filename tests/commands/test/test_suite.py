"""`gpudoctor test` with the bundled operators."""

import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest

from support import HAS_GPU, REPOSITORY, as_json, gpudoctor, needs_gcc_12_2, needs_no_gpu, script

OPERATORS = {
    *("add", "mul", "rowwise_add", "mean", "sigmoid", "sigmoid_grad", "softmax", "softmax_grad", "cross_entropy"),
    *("sgd", "cross_map_normal", "cross_map_normal_grad", "context_projection", "sparse_mul", "float16"),
    *("tensor_copy", "fusion_group", "optimizer"),
}
NEWER_OPERATORS = {"tensor_core", "warp_sum", "histogram", "peer_copy"}


def statuses(run, place=None):
    return {case["status"] for case in run.json["cases"] if place in (None, case["place"])}


def test_the_main_job():
    run = as_json("test", "--build-type", "auto")
    assert run.code == 0, run
    assert {case["operator"] for case in run.json["cases"]} == {*OPERATORS, *NEWER_OPERATORS}
    assert (statuses(run, "cpu"), statuses(run, "gpu")) == ({"passed"}, {"passed" if HAS_GPU else "skipped"})
    assert [case["id"] for case in run.json["cases"] if case["remark"]] == []
    assert [case["id"] for case in run.json["cases"]] == gpudoctor("test", "--list").out.splitlines()
    assert len(as_json("test", "--list").json["cases"]) == len(run.json["cases"])
    assert statuses(as_json("test", "--build-only")) == {"skipped"}


def test_cpu_only_needs_no_nvcc_and_passes_in_release():
    run = as_json("test", "--cpu-only", "--nvcc", "/none", "--fix", "--seed", "7")
    assert (run.code, run.plan["build_type"], run.plan["nvcc"]) == (0, "Release", None), run
    assert (statuses(run, "cpu"), statuses(run, "gpu")) == ({"passed"}, {"skipped"})


def test_the_full_suite_sweeps_270_cases_each_way():
    quick, full = (set(gpudoctor("test", "--list", "--suite", suite).out.splitlines()) for suite in ("quick", "full"))
    for name in ("cross_map_normal[", "cross_map_normal_grad["):
        assert sum(case.startswith(name) and case.endswith("/gpu") for case in full - quick) == 270


@needs_gcc_12_2
def test_release_is_refused_and_really_fails_when_forced():
    refused = as_json("test", "--cpu-only", "--build-type", "release", "--junit", "out.xml")
    assert (refused.code, refused.json["cases"]) == (1, [])
    assert ElementTree.parse("out.xml").find("testsuite").get("errors") == "1"
    forced = as_json(
        "test", "--cpu-only", "-k", "optimizer", "--build-type", "release", "--ignore", "gcc-store-merging"
    )
    (case,) = forced.json["cases"]
    assert (forced.code, case["status"], case["release_only"]) == (1, "failed", True)
    assert "gpudoctor bisect" in case["detail"]


@pytest.fixture
def bad_optimiser(tmp_path):
    """A compiler that gets one maths function wrong at -O3, which no rule or trial knows."""
    Path("wrong.h").write_text("#include <math.h>\n#define logf(x) log2f(x)\n")
    body = f'case "$*" in *-O3*cross_entropy*) set -- -include {tmp_path}/wrong.h "$@";; esac\n'
    return [
        "--cpu-only",
        "--host-compiler",
        script(tmp_path / "g++", body + f'exec {shutil.which("g++")} -fno-store-merging "$@"'),
    ]


def test_a_release_only_failure_falls_back_and_offers_a_rule_that_lasts(bad_optimiser):
    run = as_json("test", *bad_optimiser, "-k", "cross_entropy")
    assert (run.code, run.plan["forced_by"], statuses(run, "cpu")) == (0, ["release-test-failed"], {"passed"}), run
    finding = run.finding("release-test-failed")
    assert "elements differ" in finding["evidence"][0]
    Path("gpudoctor.toml").write_text(finding["remedies"][-1]["snippet"])
    assert as_json("test", *bad_optimiser, "-k", "cross_entropy").plan["forced_by"] == ["project-release-only-failure"]


def test_a_users_release_only_failure_stays_a_failure(bad_optimiser):
    run = as_json("test", *bad_optimiser, REPOSITORY / "checks/operators/cross_entropy.py")
    assert (run.code, run.plan["build_type"], run.ids("warning")) == (1, "Release", [])
    assert all("Release-only" in case["detail"] for case in run.json["cases"] if case["status"] == "failed")


@needs_no_gpu
def test_a_run_that_tested_nothing_is_no_pass():
    run = as_json("test", "--cpu-only", "-k", "every-pair")
    assert (run.code, run.ids("error")) == (1, ["no-test-ran"])


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["-k", "nothing-like-this"], "no test matches"),
        (["--cpu-only", "--require-gpu"], "builds no GPU code"),
        (["--cpu-only", "--device", "0"], "builds no GPU code"),
        (["--device", "99"], "there is no GPU 99"),
        (["--seed", "-1"], "negative"),
        (["--junit", "no/folder/out.xml"], "cannot write"),
        (["missing.py"], "does not exist"),
        (["broken.py"], "broken.py, line 2: ZeroDivisionError"),
    ],
)
def test_bad_usage_names_its_cause(arguments, words):
    Path("broken.py").write_text("import gpudoctor\n1 / 0\n")
    run = gpudoctor("test", *arguments)
    assert run.code == 2
    assert words in run.err
