"""The fuzzer's programs are right by its reference, and what it reports stands by itself."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from gpudoctor.commands.fuzz.expressions import COLUMN_BYTES, Apply, Inputs, operations_in, wrong_rows
from gpudoctor.commands.fuzz.generator import Generator, Target
from gpudoctor.commands.fuzz.shrinking import size, smaller
from gpudoctor.commands.fuzz.source import device_batch, host_batch, stand_alone
from support import (
    LATER_PTXAS,
    as_json,
    gpudoctor,
    needs,
    needs_gcc_12_2,
    needs_gpu,
    needs_hopper_and_13_0,
    needs_later_ptxas,
    needs_no_gpu,
    script,
    toolkit_copy,
)

COUNT = int(os.environ.get("GPUDOCTOR_EXAMPLES", 300))
CHECKED = ("-O0", "-w", "-fsanitize=undefined,float-cast-overflow", "-fno-sanitize-recover=all")
ON_HOPPER = Target("device", 0, (13, 0), 90)


def programs_of(target, count=COUNT):
    generator = Generator(target)
    return [generator.program(number) for number in range(count)]


def exit_codes_of_its_commands(reproducer, nvcc="nvcc"):
    """Follows the file's own instructions, in a folder of its own."""
    Path("alone").mkdir(exist_ok=True)
    shutil.copy(reproducer, "alone")
    commands = re.findall(r"(?m)^// +(.* && \./a\.out)$", Path(reproducer).read_text())
    runs = [
        subprocess.run(re.sub("^nvcc", str(nvcc), each), shell=True, cwd="alone", capture_output=True)
        for each in commands
    ]
    return [(run.returncode, run.stdout.split()[:1]) for run in runs]


FAILS_ONLY_OPTIMISED = [(1, [b"got"]), (0, [b"right"])]


def test_the_reference_agrees_with_unoptimised_code_and_ubsan_finds_nothing():
    programs, inputs = programs_of(Target("host", 1)), Inputs(1)
    Path("all.cpp").write_text(host_batch(programs, inputs))
    Path("inputs").write_bytes(inputs.data)
    subprocess.run(["g++", *CHECKED, "all.cpp"], check=True)
    subprocess.run(["./a.out", "inputs", "results", str(inputs.uniform)], check=True)
    results = Path("results").read_bytes()
    assert [p for at, p in enumerate(programs) if wrong_rows(results[at * COLUMN_BYTES :], inputs.evaluate(p))] == []
    kinds = {operation.kind for program in programs for operation in operations_in(program)}
    assert kinds >= {"record", "loop", "select", "fadd", "min", "shr", "mulhi"}
    # The comparison can fail.
    assert wrong_rows(results[COLUMN_BYTES:], inputs.evaluate(programs[0]))


@pytest.mark.parametrize("result", ["float", "double", "signed char", "long long"])
def test_a_stand_alone_program_is_right_on_every_row(result):
    inputs = Inputs(2)
    program = next(program for program in programs_of(Target("host", 2)) if program.type.cpp == result)
    Path("alone.cpp").write_text(stand_alone(program, "host", inputs, range(256), ["heading"]))
    subprocess.run(["g++", *CHECKED, "alone.cpp"], check=True)
    assert subprocess.check_output(["./a.out"]) == b"right\n"


@needs("nvcc")
def test_the_devices_programs_compile():
    programs = programs_of(ON_HOPPER)
    kinds = {operation.kind for program in programs for operation in operations_in(program)}
    Path("all.cu").write_text(device_batch(programs, 16))
    subprocess.run(["nvcc", "-w", "-cubin", "-arch=sm_90", "all.cu"], check=True)
    assert kinds >= {"packed-add", "packed-minmax", "relu", "fmul", "loop"} and "__half" in Path("all.cu").read_text()


def test_every_step_of_shrinking_is_smaller_and_well_typed():
    inputs = Inputs(3)
    for program in programs_of(Target("host", 3), 60):
        for step in smaller(program):
            assert isinstance(step, Apply) and size(step) < size(program)
            assert tuple(operand.type for operand in step.operands) == step.operation.operands
            assert inputs.evaluate(step).dtype == step.type.dtype


@needs_gcc_12_2
@needs_no_gpu
def test_a_real_bug_of_gcc_is_found_shrunk_named_and_written_down():
    run = as_json("fuzz", "--seconds=1e-9", "--seed=0")
    (mismatch,) = run.json["mismatches"]
    assert (run.code, mismatch["side"], mismatch["rule"], mismatch["operations"]) == (
        1,
        "host",
        "gcc-bit-field-call",
        1,
    )
    assert exit_codes_of_its_commands(mismatch["reproducer"]) == FAILS_ONLY_OPTIMISED
    assert run.json["notes"] == ["Only the host side was fuzzed: there is no usable GPU."]
    subprocess.run(["g++", "-fsanitize=address,undefined", "-fno-sanitize-recover", mismatch["reproducer"]], check=True)
    assert subprocess.run(["./a.out"]).returncode == 0
    cured = as_json("fuzz", "--seconds=1e-9", "--seed=0", "--flags=-Xcompiler -fno-ipa-modref")
    assert (cured.code, cured.json["programs"]) == (0, run.json["programs"])


@needs("clang")
@needs_no_gpu
def test_a_compiler_with_no_mismatch_passes_and_nothing_is_written():
    run = gpudoctor("fuzz", "--seconds=1e-9", "--host-compiler=clang++")
    assert (run.code, os.listdir()) == (0, []) and run.out.splitlines()[-1].startswith("No mismatch (64 programs")


@needs_no_gpu
def test_a_compiler_that_builds_nothing_is_not_qualified(tmp_path):
    refusing = script(
        tmp_path / "bin/g++", 'case "$*" in *batch.cpp*) echo "error: no" >&2; exit 1;; esac; exec g++ "$@"'
    )
    run = as_json("fuzz", "--seconds=60", "--host-compiler", refusing)
    assert (run.code, run.json["programs"]) == (1, 0) and "error: no" in run.json["notes"][-1]


@needs_no_gpu
def test_a_gpu_that_is_required_and_missing_is_named():
    run = as_json("fuzz", "--require-gpu")
    assert (run.code, run.json["programs"], run.ids()[0]) == (1, 0, "driver-missing")


@pytest.mark.parametrize("argument", ["--seconds=0", "--seconds=nan", "--seed=-1", "--out=/dev/null/x"])
def test_bad_arguments_are_refused(argument):
    run = gpudoctor("fuzz", argument)
    assert run.code == 2 and argument.partition("=")[0] in run.err


@needs_gpu
def test_the_reference_agrees_with_unoptimised_kernels():
    run = as_json("fuzz", "--require-gpu", "--seconds=5", "--flags=-Xptxas -O0")
    assert [side["wrong"] for side in run.json["sides"] if side["side"] == "device" and side["programs"]] == [0], run


@needs_gpu
@needs_hopper_and_13_0
def test_several_bugs_of_ptxas_13_0_are_found_and_shrunk():
    run = as_json("fuzz", "--require-gpu", "--seconds=30")
    found = [mismatch for mismatch in run.json["mismatches"] if mismatch["side"] == "device"]
    assert run.code == 1 and sum(each["in_ptxas"] and each["operations"] <= 4 for each in found) >= 3, run
    assert all(exit_codes_of_its_commands(each["reproducer"]) == FAILS_ONLY_OPTIMISED for each in found)


@needs_gpu
@needs_later_ptxas
def test_whatever_is_reported_of_a_later_ptxas_fails_by_itself(tmp_path):
    nvcc = toolkit_copy(tmp_path, {"ptxas": LATER_PTXAS})
    run = as_json("fuzz", "--require-gpu", "--seconds=30", "--nvcc", nvcc)
    assert "ptxas 13.5" in run.json["sides"][0]["compiler"] and run.json["sides"][0]["programs"]
    for each in run.json["mismatches"]:
        assert exit_codes_of_its_commands(each["reproducer"], nvcc) == FAILS_ONLY_OPTIMISED


@pytest.mark.parametrize(("breaking", "verb"), [("sleep 600", "hangs"), ("kill -SEGV $$", "crashes")])
def test_a_compiler_that_breaks_down_is_a_finding_with_a_reproducer(tmp_path, breaking, verb):
    programs = [Generator(Target("host", 0)).program(number) for number in range(8)]
    (tmp_path / "fatal").write_text(re.findall(r"(?m)^void p7\(.*?\{(.*)", host_batch(programs, Inputs(0)))[0])
    on_that_one = (
        f'for word; do case $word in */batch.cpp) grep -qFf {tmp_path}/fatal "$word" && {breaking};; esac; done'
    )
    compiler = script(tmp_path / "bin/g++", f'{on_that_one}\nexec {shutil.which("g++")} "$@"')
    run = as_json("fuzz", "--seconds=10", "--host-compiler", compiler, timeout=100)
    finding = run.finding("compiler-crashed")
    assert (run.code, verb in finding["title"]) == (1, True)
    (reproducer,) = Path("gpudoctor-fuzz").glob("host-breakdown-*.cpp")
    assert (tmp_path / "fatal").read_text() in reproducer.read_text()
    assert reproducer.read_text().count("\nvoid p") <= 16
