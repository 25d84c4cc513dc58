"""Rare miscompiles are proved where they are, and cost no toolchain its Release."""

import json
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

from gpudoctor.checks.repairs import miscompiling
from gpudoctor.model.facts import Gpu, JitCompiler, Outcome
from gpudoctor.model.lock import LockInUse
from gpudoctor.rules.book import bundled
from gpudoctor.trials.patterns import HOST_SOURCE
from support import (
    LATER_PTXAS,
    as_json,
    gpudoctor,
    needs,
    needs_gcc_12_2,
    needs_gpu,
    needs_hopper_and_13_0,
    needs_later_ptxas,
    toolchains,
    toolkit_copy,
)
from support.machines import machine, verdict

BIT_FIELD, BY_VALUE, EMPTY, TAIL = HOST = [rule.id for rule in bundled().with_patterns("host")]
OF_13_0 = {rule.id for rule in bundled().with_patterns("device")} - {"ptxas-clamp-abs"}
MEASURED = {
    "9.5.0": [],
    "10.4.0": [BY_VALUE, EMPTY],
    "11.4.0": [BY_VALUE, EMPTY],
    "12.3.0": [BIT_FIELD, BY_VALUE, EMPTY],
    "12.4.0": [BIT_FIELD, BY_VALUE],
    "13.2.0": [BIT_FIELD, BY_VALUE, EMPTY],
    "13.3.0": [BIT_FIELD, BY_VALUE],
    "13.4.0": [],
    "14.2.0": [BY_VALUE],
    "14.3.0": [],
    "15.2.0": [],
    "16.2.0": [],
}


def on_host(*arguments):
    """The check before one quick test, which needs no nvcc."""
    return as_json("test", "--cpu-only", "-k", "optimizer", *arguments)


def proved(run):
    return [finding["id"] for finding in run.json["findings"] if finding["proved"] and finding["exposure"]]


def wrong_through(run, route):
    trials = run.json["facts"]["trials"]
    assert all(trial["status"] != "built" for trial in trials if trial["through"] == route), run
    return {trial["trial"] for trial in trials if trial["through"] == route and trial["status"] == "run-failed"}


@needs_gcc_12_2
def test_a_proved_bug_shows_its_values_and_takes_one_row():
    run = as_json("check")
    assert proved(run) == HOST and run.plan["forced_by"] == ["gcc-store-merging"]
    assert run.finding(BY_VALUE)["evidence"][1] == "gcc 12.2.0: it gave 0, and 7 is right"
    assert [(each["rules"], each["absent_from"]) for each in run.json["miscompiles"]] == [(HOST, "gcc 13.4")]
    text = gpudoctor("check").out
    assert "has 4 rare miscompiles" in text and BY_VALUE not in text
    Path("saved.json").write_text(run.out)
    assert proved(as_json("check", "--from", "saved.json")) == HOST
    assumed = as_json("check", "--from", "saved.json", "--assume", "gcc=14.2")
    assert (proved(assumed), [name for name in assumed.ids() if name in HOST]) == ([], [BY_VALUE])


@needs_gcc_12_2
def test_fix_adds_the_cheap_cures_and_no_warning_is_left():
    run = as_json("check", "--fix", "--fail-on=warning", "--ignore=gcc-store-merging")
    assert (run.code, run.plan["build_type"], proved(run)) == (0, "Release", [BY_VALUE])
    assert run.plan["precautions"] == ["-fno-ipa-modref", "-fno-optimize-strlen", "-fno-builtin-strncpy"]
    assert "-fno-strict-aliasing" not in run.plan["cxx_flags"]


@needs_gcc_12_2
def test_a_build_gets_the_precautions_and_may_escape_them():
    Path("a.cpp").write_text("int main() {}")
    options = ("--fix", "--ignore=gcc-store-merging", "--record=calls.json")
    run = gpudoctor(
        "run",
        *options,
        "--",
        "sh",
        "-c",
        "env -i PATH=/usr/bin g++ -O2 -g -c a.cpp && g++ -O2 a.cpp -c -o b.o && g++ a.o",
    )
    assert run.code == 0, run
    assert "-fno-ipa-modref" in json.loads(Path("calls.json").read_text())["calls"][0]["added"]


@needs_gcc_12_2
def test_each_host_pattern_is_right_with_its_cure_and_without_optimisation():
    def wrong(*flags):
        subprocess.run(["g++", "-std=c++98", *flags, HOST_SOURCE], check=True)
        said = {name: subprocess.check_output(["./a.out", name], text=True).split() for name in HOST}
        return [name for name, words in said.items() if words[1] != words[3]]

    assert wrong("-O0", "-fsanitize=address,undefined", "-fno-sanitize-recover=all") == []
    for rule in bundled().with_patterns("host"):
        assert wrong("-O3", *rule.cure[0].host_flags) == [name for name in HOST if name != rule.id]


@needs("clang")
def test_clang_is_shown_none_of_gccs():
    assert not set(on_host("--host-compiler=clang++").ids()) & set(HOST)


@pytest.mark.toolchains
@pytest.mark.parametrize("version", MEASURED)
def test_each_gcc_is_shown_exactly_its_own(version):
    run = on_host("--host-compiler", toolchains.host(f"gcc-{version}"), "--fail-on=warning")
    assert (run.code, run.plan["build_type"], proved(run)) == (0, "Release", MEASURED[version])


@pytest.mark.parametrize("version", MEASURED)
def test_the_versions_say_what_was_measured(version):
    report = verdict(machine(f"gcc={version}"))
    assert [finding.id for finding in report.findings if finding.id in HOST] == MEASURED[version]


def test_a_pattern_settles_only_the_architecture_that_it_ran_on():
    def shown(*archs, status="passed", through="nvcc"):
        outcome = Outcome("ptxas-minmax-negation", "Release", status, "gave 2", True, 0, through=through)
        request = {"archs": archs, "archs_from": "--arch", "archs_chosen": True}
        facts = machine(toolkit={"version": "13.0.88"}, gpus=(Gpu(0, "H100", 90),), request=request, trials=(outcome,))
        return [finding.proved for finding in verdict(facts).findings if finding.id == outcome.trial]

    assert shown("90") == [] and shown("90", "100") == shown("90", status="built") == [False]
    assert shown("90", through="nvrtc") == [False] and shown("90", status="run-failed") == [True]


@needs_gpu
@needs_hopper_and_13_0
def test_the_bugs_of_13_0_are_proved_through_every_compiler():
    run = as_json("check", "--require-gpu", "--fail-on=warning")
    assert (run.code, run.plan["build_type"], run.plan["device_debug"]) == (0, "Release", False)
    assert wrong_through(run, "nvcc") == wrong_through(run, "nvrtc") == OF_13_0
    assert "ptxas-minmax-negation" in wrong_through(run, "driver")
    assert "-G" not in as_json("check", "--fix").plan["cuda_flags"]


@needs_gpu
def test_every_kernel_is_right_with_optimisation_off():
    assert wrong_through(as_json("check", "--flags=-Xptxas -O0"), "nvcc") == set()


@needs_gpu
@needs_later_ptxas
def test_a_later_ptxas_has_none_of_them(tmp_path):
    run = as_json("check", "--nvcc", toolkit_copy(tmp_path, {"ptxas": LATER_PTXAS}))
    assert (run.code, wrong_through(run, "nvcc")) == (0, set()), run


def test_the_ptxas_that_repair_put_in_place_is_no_mixed_toolkit():
    facts = machine(toolkit={"parts": {"ptxas": "13.9.0"}})
    assert "toolkit-mixed" in [each.id for each in verdict(facts).findings]
    locked = replace(facts, lock=LockInUse("gpudoctor.lock", nvcc_cure="13.5"))
    assert "toolkit-mixed" not in [each.id for each in verdict(locked).findings]


@pytest.mark.parametrize(
    ("compiler", "through", "replaced"),
    [
        (JitCompiler("ptxas", "/wrong", "12.8.93", ("Triton", "JAX")), "jit", {"triton"}),
        (JitCompiler("ptxas", "/wrong", "13.0.88", ("JAX",)), "jit", set()),
        (JitCompiler("ptxas", "/right", "13.0.88", ("Triton",)), "jit", set()),
        (JitCompiler("nvJitLink", "/wrong", "13.0", ("numba-cuda",)), "jit", {"nvjitlink"}),
        (JitCompiler("NVRTC", "/any", "13.0", ("CuPy",)), "nvrtc", {"nvrtc"}),
        (JitCompiler("NVRTC", "/any", "12.8", ("CuPy",)), "nvrtc", set()),
        (JitCompiler("NVRTC", "/any", "13.0", ("CuPy",)), "nvcc", {"nvcc"}),
    ],
)
def test_only_a_compiler_that_was_wrong_and_whose_replacement_would_run_is_replaced(compiler, through, replaced):
    wrong = Outcome("ptxas-minmax-negation", "Release", "run-failed", on_gpu=True, through=through, compiler="/wrong")
    facts = machine(jit_compilers=(compiler,), trials=(wrong,))
    assert miscompiling(facts, bundled()) == replaced
    assert miscompiling(replace(facts, driver=replace(facts.driver, cuda="12.9")), bundled()) == set()
    assert miscompiling(replace(facts, gpus=(Gpu(0, "V100", 70),)), bundled()) == set()
