"""What a new user types works, and what comes back is short."""

from pathlib import Path

import pytest

from gpudoctor.cli.app import COMMANDS
from support import gpudoctor, needs, needs_gcc_12_2, needs_no_gpu

SOUND = ("--assume=gcc=13.4", "--assume=cuda=13.5", "--assume=gpu=H100", "--assume=driver=620")


def test_help_and_the_manual_take_the_name_of_a_command():
    assert "--assume" in gpudoctor("help", "check").out
    listed = gpudoctor("help").out
    assert listed.index("Find what is wrong") < listed.index("repair") < listed.index("Compare machines")
    for name in COMMANDS:
        assert f"gpudoctor {name}" in gpudoctor("manual", name).out, name


@needs("nvcc")
def test_json_is_a_flag_but_not_in_the_users_command():
    assert gpudoctor("check", "--json", *SOUND).json["facts"]["toolkit"]["version"] == "13.5"
    assert gpudoctor("run", "printf", "%s", "--json").out == "--json"


def test_a_piped_log_needs_no_dash():
    assert (
        "arch-unsupported" in gpudoctor("explain", input="nvcc fatal : Unsupported gpu architecture 'compute_35'").out
    )


@needs("nvcc")
def test_one_source_is_a_project():
    Path("one.cu").write_text("#ifdef MANY\n#include <NvInfer.h>\n#endif\n")
    assert gpudoctor("check", "one.cu").code == 0
    run = gpudoctor("check", "one.cu", "--", "-DMANY")
    assert (run.code, "TensorRT" in run.out, "torch" in run.out) == (1, True, False)


def test_a_package_goes_by_its_name():
    assert gpudoctor("inspect", "NumPy", "--json").json["examined"][0].startswith("numpy ")
    assert "nor a package" in gpudoctor("inspect", "no-such-thing").err


def test_a_sound_machine_takes_seven_lines_and_one_fault_ten():
    sound = gpudoctor("check", *SOUND).out
    assert len(sound.splitlines()) <= 7 and "unconfirmed" not in sound
    for fault in (["--assume=gpu=6.1"], ["--arch=35"], ["--assume=driver=470"]):
        run = gpudoctor("check", *SOUND[:2], *fault)
        assert (run.out.count("error["), len(run.out.splitlines()) <= 10) == (1, True), run


@needs("nvcc")
def test_the_next_step_repeats_what_was_asked():
    Path("one.cu").write_text("")
    last = gpudoctor("check", "--requires=cudnn>=99", "--assume=gpu=8.6", "one.cu", "--", "-DX").out.splitlines()[-1]
    assert "`gpudoctor repair '--requires=cudnn>=99' --assume gpu=8.6 one.cu -- -DX`" in last


def test_the_bug_that_breaks_llama_cpp_is_a_warning():
    run = gpudoctor("check", "--assume=gcc=13.4", "--assume=cuda=13.2.78", "--assume=gpu=12.0")
    assert "warning[nvcc-packed-byte-reads]" in run.out and "13.2.86" in run.out


@needs_gcc_12_2
@needs("nvcc")
@pytest.mark.parametrize("options", [(), ("--fix",), ("--ignore=gcc-store-merging",)])
def test_a_compiler_with_a_proved_bug_gets_no_tick(options):
    lines = gpudoctor("check", *options).out.splitlines()
    assert [line[0] for line in lines if "Host compiler" in line] == ["!"]


@needs_no_gpu
@needs("nvcc")
def test_a_run_of_the_tests_ends_by_saying_that_no_gpu_ran():
    lines = gpudoctor("test", "-k", "sgd").out.splitlines()
    assert lines[-1].startswith("Nothing ran on a GPU") and len(lines) <= 12 and "Operator" not in "".join(lines)
