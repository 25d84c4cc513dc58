"""The project's policy file."""

import shutil
from pathlib import Path

import pytest

from gpudoctor.model.errors import UsageError
from gpudoctor.model.options import make_request
from gpudoctor.workflows.config import load_project
from support import PROGRAMS, REPOSITORY, as_json, gpudoctor

ASSUMED = ["--assume", "gcc=11.4", "--assume", "nvcc=12.8", "--assume", "gpu=9.0"]


def test_a_config_of_schema_1_opens_whole():
    folder = REPOSITORY / "tests/saved"
    options, book = load_project(folder / "config-1.toml")
    request = make_request(options, {})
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
    options, _ = load_project()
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
        ("[[rule]]\nid = 'fast-math'\ntitle = 't'", "already taken"),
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
        load_project()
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
