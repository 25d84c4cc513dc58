"""The project's policy file."""

import os
import shutil
from pathlib import Path

import pytest

from gpudoctor.engine.config import load_project
from gpudoctor.model.errors import UsageError
from gpudoctor.model.facts import Request
from gpudoctor.probe.request import with_options
from gpudoctor.rules.book import bundled
from support import PROGRAMS, REPOSITORY, as_json, gpudoctor

ASSUMED = ["--assume", "gcc=11.4", "--assume", "nvcc=12.8", "--assume", "gpu=9.0"]


def test_a_config_of_schema_1_opens_whole():
    folder = REPOSITORY / "tests/saved"
    options, book = load_project(folder / "config-1.toml", pytest.fail)
    request = with_options(Request(), options, {})
    assert (options.build_type, options.policy, options.fail_on, options.timeout) == (
        "debug",
        "conservative",
        "warning",
        30,
    )
    assert options.fix and options.require_gpu and options.no_cache
    assert (options.nvcc.value, options.host_compiler.value) == (str(folder / "tools/nvcc"), "g++-12")
    assert (request.archs, request.std, request.flags) == (("80", "90"), 17, ("-DNAME=a b", "--extended-lambda"))
    assert (set(options.waivers), options.enforce) == ({"fast-math", "cuda-home-invalid"}, ("gcc-ivopts",))
    assert book.rule("our-overflow").cure[0].host_flags == ("-fwrapv",)


def test_a_rule_may_hold_under_the_conservative_policy_alone():
    Path("gpudoctor.toml").write_text("[[rule]]\nid = 'wary'\ntitle = 'Wary'\nconservative = { gcc = '>=11' }\n")
    runs = [as_json("check", *ASSUMED, "--policy", policy) for policy in ("evidence", "conservative")]
    assert ["wary" in run.problems for run in runs] == [False, True]


def test_flags_beat_the_file_and_the_file_beats_the_environment():
    env = {"CUDAARCHS": "75"}
    assert as_json("check", *ASSUMED, env=env).plan["archs"] == ["75"]
    Path("pyproject.toml").write_text("[tool.gpudoctor]\narch = 80\nfail-on = 'warning'\n")
    Path("sub").mkdir()
    assert as_json("check", *ASSUMED, env=env, cwd="sub").plan["archs"] == ["80"]
    assert as_json("check", *ASSUMED, "--arch", "sm_86", env=env).plan["archs"] == ["86"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_as_windows_saves_it(encoding):
    Path("gpudoctor.toml").write_bytes(
        'Build_Type = "Debug"\r\nARCH = 8.6\r\nignore = "Fast-Math"\r\n'.encode(encoding)
    )
    options, _ = load_project(None, pytest.fail)
    assert (options.build_type, options.arch.value, list(options.waivers)) == ("debug", "8.6", ["fast-math"])


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("bild-type = 'debug'", "did you mean 'build-type'"),
        ("ignore = ['fast-maths']", "did you mean 'fast-math'"),
        ("fix = 'yes'", "true or false"),
        ("schema = 2", "upgrade gpudoctor"),
        ("enforce = ['nvcc-missing']", "not an optimiser exposure"),
        ("[[waiver]]\nid = 'fast-math'", "lacks 'reason'"),
        ("[[rule]]\nid = 'mine'\ntitle = 't'\nwhen = { gxx = '>5' }", "unknown fact 'gxx'"),
        ("[[rule]]\nid = 'mine'\ntitle = 't'\nwhen = { gcc = 'new' }", "not a version range"),
        ("[[rule]]\nid = 'mine'\ntitle = 't'", "can never fire"),
        ("[[rule]]\nid = 'fast-math'\ntitle = 't'\n" * 2, "given twice"),
        ("[[trial]]\nid = 'mine'\nsource = 'gone.cpp'", "not an existing"),
        ("policy = ", "not valid TOML"),
        ("a = " + "[" * 100_000, "nested"),
        ("a." * 100_000 + "a = 1", "nested"),
        ("#" * 2**21, "larger than the limit"),
    ],
    ids=lambda value: value[:24],
)
def test_a_bad_config_names_the_file_and_the_cause(content, words):
    Path("gpudoctor.toml").write_text(content)
    with pytest.raises(UsageError, match=r"gpudoctor\.toml") as error:
        load_project(None, pytest.fail)
    assert words in str(error.value)


def test_a_waiver_shows_its_reason():
    Path("gpudoctor.toml").write_text("[[waiver]]\nid = 'gcc-release-segfault'\nreason = 'We have no Eigen'")
    shown = gpudoctor("check", "--assume", "gcc=5.4", "--assume", "nvcc=8.0").out
    assert "We have no Eigen" in shown
    assert shown.endswith("Build type: Release\n")


def test_a_projects_own_trial_forces_debug_and_its_cure_is_verified():
    shutil.copy(PROGRAMS / "ub_overflow.cpp", "wrap.cpp")
    Path("gpudoctor.toml").write_text(
        "[[trial]]\nid = 'wrap'\nsource = 'wrap.cpp'\n"
        "[[rule]]\nid = 'our-wrap'\ntitle = 'It wraps'\ntrial = 'wrap'\ncure = [{ host-flags = ['-fwrapv'] }]"
    )
    assert "our-wrap" in as_json("check", "--assume", "nvcc=13.0").plan["forced_by"]
    fixed = as_json("check", "--assume", "nvcc=13.0", "--fix").plan
    assert (fixed["build_type"], "-fwrapv" in fixed["cxx_flags"]) == ("Release", True)


@pytest.mark.parametrize(
    "content",
    [
        "[tool.gpudoctor]\narch = 86",
        '[ tool . "gpudoctor" ]\narch = 86',
        "['tool'.'gpudoctor']\narch = 86",
        "[tool]\ngpudoctor = { arch = 86 }",
        "[tool]\ngpudoctor.arch = 86",
        "tool = { gpudoctor = { arch = 86 } }",
        '[tool."gpu\\u0064octor"]\narch = 86',
        "[tool.GPUdoctor]\narch = 86",
    ],
)
def test_every_spelling_of_our_table_is_read(content):
    Path("pyproject.toml").write_text(content)
    assert load_project(None, pytest.fail)[0].arch.value == "86"


@pytest.mark.parametrize("content", ['# see tool.gpudoctor\n[project]\ndependencies = ["gpudoctor"]', "[broken"])
def test_a_pyproject_that_is_not_for_us_does_not_hide_the_config_above_it(content, monkeypatch):
    Path("gpudoctor.toml").write_text("arch = 86")
    Path("sub").mkdir()
    Path("sub/pyproject.toml").write_text(content)
    monkeypatch.chdir("sub")
    assert load_project(None, pytest.fail)[0].arch.value == "86"


@pytest.mark.parametrize(
    "content", ["[tool]\ngpudoctor = { arch = }", "tool = { gpudoctor = {", '"tool"."gpudoctor".a = [']
)
def test_a_broken_pyproject_that_is_for_us_is_an_error(content):
    Path("pyproject.toml").write_text(content)
    with pytest.raises(UsageError, match="not valid TOML"):
        load_project(None, pytest.fail)


def test_a_config_in_a_folder_that_anyone_can_write_is_read(tmp_path, monkeypatch):
    Path("gpudoctor.toml").write_text("arch = 86")
    Path("build").mkdir()
    tmp_path.chmod(0o777)
    monkeypatch.chdir("build")
    assert load_project(None, pytest.fail)[0].arch.value == "86"


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to give files away")
@pytest.mark.parametrize("as_link", [False, True])
def test_another_users_config_above_the_working_folder_is_named_and_not_read(as_link):
    Path("real.toml").write_text("arch = 86")
    (os.symlink if as_link else shutil.copy)("real.toml", "gpudoctor.toml")
    os.lchown("gpudoctor.toml", 4321, -1)
    Path("mine").mkdir()
    run = as_json("check", *ASSUMED, cwd="mine")
    assert (run.code, run.plan["archs"]) == (0, ["90"])
    assert "gpudoctor.toml belongs to another user" in run.err and "--config" in run.err
    assert as_json("check", *ASSUMED, "--config=../gpudoctor.toml", "--ignore=no-kernel-image", cwd="mine").plan[
        "archs"
    ] == ["86"]
    os.chown("mine", 4321, -1)
    assert as_json("check", *ASSUMED, cwd="mine").plan["archs"] == ["86"]


def test_repeated_architectures_and_flags_add_up():
    words = ["--arch=80", "--arch", "9.0", "--flags=-DA -Xlinker -z", "--flags", "-Xlinker now -arch=sm_86"]
    plan = as_json("check", *ASSUMED, *words).plan
    assert plan["archs"] == ["80", "86", "90-real"]
    assert plan["cuda_flags"][:6] == ["-DA", "-Xlinker", "-z", "-Xlinker", "now", "-arch=sm_86"]


@pytest.mark.parametrize(
    ("files", "arguments", "env", "words"),
    [
        ({}, ["--std=17", "--std=20"], {}, "--std is given more than once"),
        ({}, ["--std=17", "--flags=-std=c++20"], {}, "not from -std=c++20"),
        ({"gpudoctor.toml": "flags = '-DA'"}, ["--flags=-DB"], {}, "in place of the value in gpudoctor.toml (-DA)"),
        ({"gpudoctor.toml": "flags = '-arch=sm_35'"}, ["--arch=90"], {}, "from --arch, not from gpudoctor.toml"),
        ({}, ["--flags=-arch=native", "--arch=90"], {}, "from --arch, not from --flags (native)"),
        ({}, ["--flags=-arch=sm_80", "--flags=-arch=sm_90"], {}, "nvcc takes the last -arch"),
        ({}, ["--std=17"], {"CXXFLAGS": "-std=c++20"}, "not -std=c++20 from CXXFLAGS"),
        ({}, ["--arch=90"], {"CUDAFLAGS": "-arch=sm_80"}, "not from nvcc flags in the environment (80)"),
        ({"gpudoctor.toml": "", "pyproject.toml": "[tool.gpudoctor]"}, [], {}, "pyproject.toml beside it is not"),
        ({"gpudoctor.toml": "std = 17\n[tool.gpudoctor]"}, [], {}, "'std' stands outside [tool.gpudoctor]"),
    ],
)
def test_a_setting_that_is_not_used_is_named(files, arguments, env, words):
    for name, content in files.items():
        Path(name).write_text(content)
    run = gpudoctor("check", *ASSUMED, *arguments, env=env)
    assert run.code == 0
    assert words in run.out + run.err


def test_a_rule_can_still_borrow_a_bundled_function():
    Path("gpudoctor.toml").write_text("[[rule]]\nid = 'ours'\ntitle = 't'\ncheck = 'arch_unsupported'")
    assert "ours" in as_json("check", *ASSUMED, "--arch=35").ids("warning")
    assert "ours" not in as_json("check", *ASSUMED).ids()


@pytest.mark.parametrize(("key", "range_", "runs"), [("when", ">1", 1), ("when", "<1", 0), ("unless", ">1", 0)])
def test_a_trial_says_when_it_applies(key, range_, runs):
    Path("t.cpp").write_text("int main() { return 1; }")
    Path("gpudoctor.toml").write_text(f"[[trial]]\nid = 't'\nsource = 't.cpp'\n{key} = {{ gcc = '{range_}' }}")
    assert as_json("check", "--assume=nvcc=13.0").code == runs


def book_of(text):
    Path("own.cpp").touch()
    Path("gpudoctor.toml").write_text(text)
    notices = []
    return load_project(None, notices.append)[1], notices


def test_a_projects_rule_wins_over_a_bundled_one_of_its_id_and_none_hides_it():
    hidden = next(other for rule in bundled().rules.values() for other in rule.supersedes)
    rule = "[[rule]]\nid = '{}'\ntitle = 'Ours'\nwhen = {{ gcc = '>1' }}\n"
    book, notices = book_of(rule.format(hidden) + rule.format("gcc-store-merging"))
    assert (book.rules[hidden].title, len(notices), bundled().rules[hidden].title != "Ours") == ("Ours", 2, True)
    assert not any(hidden in rule.supersedes for rule in book.rules.values())
    assert bundled().trials.keys() - book.trials.keys() == {"store-merging"}
    assert "store-merging" in book_of(rule.format("gcc-store-merging") + "trial = 'store-merging'")[0].trials


def test_a_projects_trial_wins_the_id_and_the_bundled_rule_keeps_its_own_program():
    book, _ = book_of("[[trial]]\nid = 'store-merging'\nsource = 'own.cpp'")
    assert book.trials["store-merging"].source.endswith("own.cpp")
    assert book.trials[book.rules["gcc-store-merging"].trial].source == bundled().trials["store-merging"].source
