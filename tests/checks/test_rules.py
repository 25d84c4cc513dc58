"""Every rule has a machine or a log on which it fires, and a near miss on which it stays silent."""

from pathlib import Path

import pytest

from gpudoctor.checks import examples
from gpudoctor.commands.explain.flow import explain_log
from gpudoctor.engine.judge import judge
from gpudoctor.model.facts import Attempt, Gpu, Outcome
from gpudoctor.model.options import Options, SourcedValue
from gpudoctor.rules.book import bundled, check_rule, check_trial
from gpudoctor.rules.conditions import fill
from gpudoctor.rules.failed_trials import UNEXPLAINED
from support import REPOSITORY, gpudoctor
from support.machines import HEALTHY, failing, machine, machine_of, severities, verdict

WRONG = failing("store-merging", "read back 0", "run-failed", Outcome("store-merging", "Debug", "passed"))


def asking(*archs, **changes):
    return machine_of(examples.asking(*archs, **changes))


def findings_in(example):
    if example.log is not None:
        Path("log").write_text(example.log)
        return [finding.id for finding in explain_log("log", bundled()).findings]
    requires = SourcedValue(example.requires, "--requires") if example.requires else None
    options = Options(runs_operators=True, requires=requires, expect_gpus=example.expect_gpus)
    report = judge(machine_of(example), options, bundled(), example.cases)
    return [finding.id for finding in report.findings]


def test_a_healthy_machine_has_no_finding():
    assert severities(HEALTHY) == {}


@pytest.mark.parametrize("rule", bundled().rules.values(), ids=lambda rule: rule.id)
def test_rule_fires_on_its_examples_and_not_on_its_near_misses(rule):
    assert (rule.fires_on and rule.silent_on) or rule.messages or rule.subject == "fleet"
    for example in rule.fires_on:
        assert rule.id in findings_in(example) if example.log is None else findings_in(example) == [rule.id], example
    for example in rule.silent_on:
        assert rule.id not in findings_in(example) if example.log is None else findings_in(example) == [], example


def test_the_bundled_book_passes_the_checks_that_a_projects_does():
    book = bundled()
    for trial in book.trials.values():
        check_trial(trial)
    for rule in book.rules.values():
        if rule.id != UNEXPLAINED and rule.subject != "fleet":
            check_rule(rule, book)
    assert len(book.trials) >= 4 and len(book.rules) >= 76


@pytest.mark.parametrize("rule", bundled().rules.values(), ids=lambda rule: rule.id)
def test_rule_has_a_cause_a_source_and_words_that_need_no_facts(rule):
    assert rule.cause and rule.sources
    assert fill(rule.title, {})
    assert any(fill(advice.text, {"extra": ("x",)}) for advice in rule.remedy)


def test_the_rule_reference_is_made_from_the_rule_files():
    assert (REPOSITORY / "docs/rules.md").read_text().endswith(gpudoctor("rules", "-v", "--format", "markdown").out)


@pytest.mark.parametrize(
    ("assumed", "options", "build_type"),
    [
        ("gcc=5.4 nvcc=8.0", {}, "Debug"),
        ("gcc=4.9 nvcc=8.0", {}, "Debug"),
        ("gcc=4.8.5 nvcc=8.0", {}, "Release"),
        ("gcc=5.4 nvcc=9.0", {}, "Release"),
        ("gcc=12.2", {}, "Debug"),
        ("gcc=4.9", {"policy": "conservative"}, "Debug"),
        ("gcc=14", {"policy": "conservative"}, "Debug"),
        ("gcc=4.8.5 nvcc=8.0", {"policy": "conservative"}, "Release"),
        ("clang=18", {"policy": "conservative"}, "Release"),
        ("gcc=5.4 nvcc=8.0", {"waivers": {"gcc-release-segfault": "no Eigen"}}, "Release"),
        ("gcc=14", {"build_type": "debug"}, "Debug"),
        ("gcc=5.4 nvcc=8.0", {"build_type": "release"}, None),
    ],
)
def test_build_type(assumed, options, build_type):
    report = verdict(machine(assumed), **options)
    assert (report.plan and report.plan.build_type, report.ok) == (build_type, build_type is not None)


def test_the_founding_rule_says_why_it_does_not_apply():
    assert "nvcc < 9" in verdict(HEALTHY).notes[0]
    assert verdict(machine("clang=18")).notes == ()


def test_an_enforced_device_exposure_turns_device_optimisation_off():
    facts = machine("nvcc=13.0")
    assert verdict(facts).plan.build_type == "Release"
    plan = verdict(facts, enforce=("nvcc-nested-divergence",)).plan
    assert (plan.build_type, plan.forced_by, "-G" in plan.cuda_flags) == ("Debug", ("nvcc-nested-divergence",), True)


def test_a_trial_that_fails_in_debug_too_does_not_blame_the_optimiser():
    trials = failing("store-merging", "wrong", "run-failed", Outcome("store-merging", "Debug", "run-failed", "wrong"))
    assert severities(machine(trials=trials)) == {"trial-failed": "error"}


def test_only_a_remedy_that_passed_is_verified_and_carried():
    def attempt(flag, status):
        return Attempt("gcc-store-merging", (flag,), outcomes=(Outcome("store-merging", "Release", status),))

    report = verdict(machine(trials=WRONG, attempts=(attempt("-fuseless", "run-failed"), attempt("-fcure", "passed"))))
    assert [remedy.text.split()[1] for remedy in report.findings[0].remedies if remedy.verified] == ["-fcure"]
    assert report.plan.host_cures == ("-fcure",)


def test_heavy_headers_alone_are_a_warning_and_one_cause_is_one_finding():
    clash = 'mathcalls.h(79): error: exception specification is incompatible with that of previous function "sinpi"'
    assert severities(machine(trials=failing("heavy", clash))) == {"glibc-header-clash": "warning"}
    both = (
        Outcome("stdlib", "Release", "build-failed", clash),
        Outcome("heavy", "Release", "build-failed", "error: x"),
    )
    assert severities(machine(trials=both)) == {"glibc-header-clash": "error"}


@pytest.mark.parametrize(
    ("archs", "gpu", "expected"),
    [
        (("80-real",), 87, None),
        (("86-real",), 80, "error"),
        (("90a",), 100, "error"),
        (("100f-real",), 103, None),
        (("100f",), 120, "error"),
        (("75-virtual",), 120, None),
        (("all-major",), 89, None),
        ((), 121, None),
        ((), 61, "error"),
    ],
)
def test_architecture_coverage(archs, gpu, expected):
    assert severities(asking(*archs, gpus=(Gpu(0, "card", gpu),))).get("no-kernel-image") == expected


def test_an_old_driver_is_an_error_only_where_the_gpu_depends_on_ptx():
    assumed = "nvcc=12.4 gcc=11.4 driver=535 gpu=8.6"
    assert severities(asking("86", assumed=assumed))["ptx-newer-than-driver"] == "warning"
    assert severities(asking("75", assumed=assumed))["ptx-newer-than-driver"] == "error"


def test_no_gpu_is_an_error_only_on_request():
    facts = machine(gpus=(), driver={"state": "absent"})
    assert (verdict(facts).ok, verdict(facts, require_gpu=True).ok) == (True, False)


def test_a_toolkit_newer_than_the_tables_raises_nothing():
    assert (
        severities(
            machine("nvcc=15.0 gcc=18", driver={"state": "unknown", "cuda": ""}, request={"archs": ("150",)}, gpus=())
        )
        == {}
    )
