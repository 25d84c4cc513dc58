"""`verify` on real programs. Skipped without a GPU."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from support import (
    LATER_PTXAS,
    PROGRAMS,
    first_on_path,
    gpudoctor,
    needs_gpu,
    needs_hopper_and_13_0,
    needs_later_ptxas,
    script,
)

pytestmark = [needs_gpu, needs_hopper_and_13_0]


def built(name, *flags):
    subprocess.run(["nvcc", "-arch=sm_90", "-w", *flags, PROGRAMS / "verify" / f"{name}.cu", "-o", name], check=True)
    return f"./{name}"


def verify(*arguments, **options):
    run = gpudoctor("verify", "--record=record.json", *arguments, **options)
    kernels = json.loads(Path("record.json").read_text())["kernels"]
    assert not [kernel for kernel in kernels if "a fault in gpudoctor" in kernel["why"]], run
    return run, kernels


def named(kernels, verdict):
    return [each["name"].partition("(")[0].removeprefix("void ") for each in kernels if each["verdict"] == verdict]


def alone(*command):
    return subprocess.run(command, capture_output=True, text=True).stdout


def test_the_one_wrong_kernel_is_named_every_time_and_the_program_sees_no_change():
    app = built("app", "-lineinfo")
    for _ in range(20):
        run, kernels = verify("--", "sh", "-c", app)
        assert (run.code, named(kernels, "differs")) == (1, ["deepest"]), run
        assert run.out == "deepest 2 (right: -2)\nstate 47104 24576 1\n"
    # with_globals goes unjudged, probably because its weights 1 and 2 together read as a reserved address.
    assert named(kernels, "same")[:3] == ["in_place", "through_pointers", "fused"]
    assert kernels[0]["rule"] == "ptxas-minmax-negation"
    assert "app.cu:" in run.err and "is 2, and -2 without optimisation" in run.err
    assert sorted(os.listdir()) == ["app", "record.json"]


def test_each_known_bug_is_caught_and_named():
    program = built("known_bugs")
    run, kernels = verify("--", program)
    assert named(kernels, "same") == ["sound"], run
    assert [each["rule"] for each in kernels[:-1]] == [
        f"ptxas-{name.replace('_', '-')}" for name in named(kernels, "differs")
    ]
    assert run.out == alone(program)


def test_races_and_the_like_are_neither_blamed_nor_disturbed():
    program = built("awkward")
    run, kernels = verify("--launches=2", "--", program)
    assert (run.code, named(kernels, "differs"), run.out) == (3, [], alone(program)), run
    assert {"fill", "histogram", "add<3>", "add<5>", "add<6>"} <= set(named(kernels, "same"))
    assert {"prints", "passes_nans", "add<1>", "add<2>", "add<4>", "waits"} <= set(named(kernels, "not judged"))


def test_memory_and_code_that_are_reached_indirectly_are_neither_blamed_nor_disturbed():
    program = built("indirect")
    run, kernels = verify("--launches=2", "--", program)
    assert (run.code, named(kernels, "differs"), run.out) == (0, [], alone(program)), run
    assert {"indexed<1>", "through_a_variable", "twice"} <= set(named(kernels, "same"))
    assert {"indexed<2>", "indexed<3>", "twice"} <= set(named(kernels, "not judged"))
    assert {"adds_through<1>", "adds_through<2>", "adds_on_the_heap"} <= set(named(kernels, "not judged"))


def test_a_replay_that_faults_is_owned_up_to_and_can_be_skipped():
    program = built("fragile")
    run, _ = verify("--", program)
    assert run.code and "replay of in_vain brought the program down" in run.err and "--skip 'in_vain'" in run.err, run
    assert verify("--skip=in_vain", "--", program)[0].out == alone(program) == "1\n"


def test_a_replay_that_does_not_end_in_time_is_ended():
    impatient = (
        "from gpudoctor.commands.verify import replay; replay._SECONDS_FOR_A_REPLAY = 0.1; "
        "from gpudoctor.cli.main import main; main()"
    )
    command = [sys.executable, "-c", impatient, "verify", "--", built("fragile"), "slowly"]
    run = subprocess.run(command, capture_output=True, text=True)
    assert run.returncode and "brought the program down (it did not end)" in " ".join(run.stderr.split()), run
    assert "1 not judged" in run.stderr


def test_a_newer_ptxas_that_lacks_the_gpu_changes_no_verdict():
    refusing = """case "$1" in --version) echo "Cuda compilation tools, release 13.9, V13.9.1";;
        *) echo "ptxas fatal   : Value 'sm_90' is not defined for option 'gpu-name'" >&2; exit 255;; esac"""
    app, folder = built("app"), script(Path("newer/ptxas").resolve(), refusing).parent
    run, kernels = verify("--", app, env={"PATH": first_on_path(folder)})
    assert named(kernels, "differs") == ["deepest"] and kernels[0]["newer"] == "", run


@pytest.mark.parametrize(("name", "package"), [("compiled", "torch"), ("elementwise", "cupy")])
def test_code_that_python_compiles(name, package):
    pytest.importorskip(package)
    command = [sys.executable, PROGRAMS / "verify" / f"{name}.py"]
    # This fills the caches.
    said = alone(*command)
    run, kernels = verify("--", *command)
    assert (run.code, len(named(kernels, "differs")), run.out) == (1, 1, said), run


@pytest.mark.parametrize(("name", "package"), [("numba_kernel", "numba.cuda"), ("triton_kernel", "triton")])
def test_a_sound_kernel_beside_one_that_is_wrong_with_some_compilers(name, package):
    pytest.importorskip(package)
    run, kernels = verify("--", sys.executable, PROGRAMS / "verify" / f"{name}.py")
    assert (len(named(kernels, "differs")), len(named(kernels, "same"))) == ("deepest 2" in run.out, 1), run


def test_a_torch_extension():
    pytest.importorskip("torch")
    run, kernels = verify("--", sys.executable, PROGRAMS / "verify" / "extension.py", env={"TORCH_EXTENSIONS_DIR": "."})
    assert (named(kernels, "differs"), run.out) == (["deepest"], "deepest 2 (right: -2)\n"), run


def test_training_passes_with_the_same_loss():
    pytest.importorskip("torch")
    command = [sys.executable, PROGRAMS / "verify" / "training.py"]
    run, kernels = verify("--", *command)
    assert (run.code, run.out) == (0, alone(*command)), run
    assert len(named(kernels, "same")) > 5


def test_machine_code_alone_is_no_pass():
    run, kernels = verify("--", built("app", "-arch=compute_90", "-code=sm_90"))
    assert (run.code, len(named(kernels, "not judged"))) == (1, 6)
    assert "no pass" in run.err.splitlines()[-1]


@needs_later_ptxas
def test_a_reproducer_stands_alone_and_a_newer_ptxas_is_tried():
    on_path = {"PATH": first_on_path(Path(LATER_PTXAS).parent)}
    run, kernels = verify("--kernel=deep", "--save=saved", "--", built("app"), env=on_path)
    assert len(kernels) == 1 and "ptxas 13.5" in run.err
    reproduce = [sys.executable, "-I", "-S", "saved/deepest-1/reproduce.py"]
    assert "0x00000002 at -O3, and 0xfffffffe at -O0" in alone(*reproduce)
    assert "agree" in alone(*reproduce, LATER_PTXAS)
