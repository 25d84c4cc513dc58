"""What `verify` decides without a GPU: reading PTX, finding a module's PTX, verdicts, and the report."""

import os
import struct
import subprocess
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, strategies

from gpudoctor.commands.verify.assemblers import Ptxas, likeliest_first
from gpudoctor.commands.verify.judging import Verifier, known_rule, readable
from gpudoctor.commands.verify.outline import outline
from gpudoctor.commands.verify.program import Image, Region
from gpudoctor.commands.verify.ptx import Kernel, Ptx
from gpudoctor.commands.verify.reach import without
from gpudoctor.commands.verify.result import KernelResult, NotJudgedError, Verification
from gpudoctor.commands.verify.sources import Sources, hash_of
from gpudoctor.commands.verify.verdict import OPTIMISED, PLAIN, UNFUSED, Difference, first_values, judge
from gpudoctor.engine.config import load_project
from gpudoctor.report.formats import Reporter
from gpudoctor.system.workspace import open_workspace
from support import PROGRAMS, REPOSITORY, gpudoctor, needs, needs_no_gpu, seeded

pytestmark = needs("nvcc")
OLD, NEW = Ptxas("old", "13.0.88"), Ptxas("new", "13.5.37")


def compiled(source, *flags):
    with tempfile.NamedTemporaryFile() as output:
        subprocess.run(["nvcc", "-w", *flags, source, "-o", output.name], check=True)
        return Path(output.name).read_bytes()


@pytest.fixture(scope="module")
def kernels():
    sources = (PROGRAMS / "verify" / f"{name}.cu" for name in ("app", "awkward", "known_bugs", "indirect"))
    modules = [Ptx(compiled(source, "-ptx", "-arch=sm_90", "-lineinfo").decode()) for source in sources]
    return {readable(name).partition("(")[0]: Kernel(module, name) for module in modules for name in module.entries}


def test_ptx_shows_what_cannot_be_replayed_or_compared(kernels):
    def those(quality):
        return {name for name, kernel in kernels.items() if getattr(kernel, quality)}

    assert those("why_not_replayed") == {"prints", "allocates", "calls_virtually", "calls_a_pointer", "recurses"}
    assert those("why_unordered") == {"unordered_sum", "tickets", "cooperates"}
    assert {"waits", "cooperates"} <= those("may_wait") and "deepest" not in those("may_wait")
    assert those("is_inexact") == {"fused", "approximate"}
    assert kernels["through_pointers"].may_follow_pointers and not kernels["deepest"].may_follow_pointers
    assert kernels["with_globals"].variables == ["weights", "launches"]
    assert [each[1:] for each in kernels["unset_local"].parameters] == [(0, 8), (8, 8), (16, 4)]
    assert kernels["deepest"].source_line.endswith("app.cu:10")


def test_each_instrumented_kernel_assembles(kernels):
    for name in ("deepest", "shared_race", "unset_local", "warp_without_sync", "with_globals", "rotate_sub"):
        Path("k.ptx").write_text(kernels[name].instrumented())
        assert compiled("k.ptx", "-cubin", "-arch=sm_90").startswith(b"\x7fELF")


def test_a_known_bug_is_named_only_for_its_instructions_and_its_versions(kernels):
    book = load_project(None, print)[1]
    for name in ("minmax_negation", "packed_add", "rotate_sub", "shift_range", "negated_mulhi", "relu_compare"):
        assert known_rule(kernels[name], "13.0.88", "90", book) == f"ptxas-{name.replace('_', '-')}"
        assert known_rule(kernels[name], "13.5.37", "90", book) is None
    assert known_rule(kernels["in_place"], "13.0.88", "90", book) is None


@pytest.fixture
def sources(tmp_path):
    with open_workspace(os.environ, 60, False) as workspace:
        wheel = next(REPOSITORY.glob(".venv/lib/*/site-packages/nvidia/*/bin/cuobjdump"), "")
        yield Sources(workspace.which("cuobjdump") or str(wheel), tmp_path, [f"{tmp_path}/triton"], workspace)


def variant(number, *flags):
    Path("k.cu").write_text(f'extern "C" __global__ void k(int* x) {{ *x = {number}; }}')
    return compiled("k.cu", *flags)


def test_ptx_is_matched_to_the_loaded_image_and_never_by_name(sources, tmp_path):
    cubins = {number: variant(number, "-cubin", "-arch=sm_90") for number in (1111, 2222, 3333, 4444)}
    for number in (1111, 2222):
        (folder := tmp_path / f"triton/{number}").mkdir(parents=True)
        (folder / "k.cubin").write_bytes(cubins[number])
        (folder / "k.ptx").write_bytes(variant(number, "-ptx", "-arch=sm_90"))
    (tmp_path / hash_of(cubins[3333])).write_bytes(variant(3333, "-ptx", "-arch=sm_90"))
    for number in (1111, 2222, 3333):
        assert str(number) in sources.kernel("k", Image(cubins[number]), 90).code
    with pytest.raises(NotJudgedError, match="it has no PTX"):
        sources.kernel("k", Image(cubins[4444]), 90)


def test_a_fat_binary_gives_only_the_ptx_that_its_machine_code_came_from(sources):
    image = Image(variant(5555, "-fatbin", "-gencode=arch=compute_90,code=sm_90", "-arch=compute_80"))
    assert "5555" in sources.kernel("k", image, 80).code
    with pytest.raises(NotJudgedError, match="compute_90"):
        sources.kernel("k", image, 90)


def test_the_ptxas_that_an_image_names_is_tried_first_and_one_too_old_never():
    assemblers, stated = [NEW, OLD, Ptxas("older", "12.8.93")], b"release 13.0, V13.0.88"
    assert likeliest_first(assemblers, ".version 9.0", stated) == [OLD, NEW]


class Scripted:
    """Stands for the GPU: `outcome` says what each way of running the launch leaves in memory."""

    def __init__(self, outcome, values=(2, -2), form="<i"):
        self.assembled = lambda ptxas, flags, knobs=None: outcome(ptxas, flags, knobs)
        self.own = lambda: outcome(None, OPTIMISED, None)
        self.differences = lambda *_: [Difference("", 0, *(struct.pack(form, value) for value in values))]


def miscompiled(ptxas, flags, knobs):
    return "right" if flags == PLAIN or ptxas == NEW else "real"


def test_a_steady_difference_is_the_assemblers(kernels):
    judgement = judge(kernels["deepest"], "real", [OLD, NEW], Scripted(miscompiled))
    assert (judgement.culprit, judgement.cure) == (OLD, NEW)
    assert [each[1:] for each in first_values(judgement.differences, kernels["deepest"], 3)] == [(0, "2", "-2")]


def test_a_newer_ptxas_that_lacks_the_gpu_takes_no_verdict_away(kernels):
    def outcome(ptxas, flags, knobs):
        if ptxas == NEW:
            raise NotJudgedError("it does not know sm_70")
        return miscompiled(ptxas, flags, knobs)

    assert judge(kernels["deepest"], "real", [OLD, NEW], Scripted(outcome))[2:] == (OLD, None)


def test_pointers_that_are_indexed_or_lead_to_another_variable_are_seen(kernels):
    assert kernels["void indexed<1>"].indexed_offsets == list(range(8, 520, 8))
    assert {"buffer", "current"} <= set(kernels["through_a_variable"].variables)


def test_a_function_with_the_name_of_an_instruction_does_not_recurse():
    Path("k.cu").write_text('extern "C" __global__ void k(int* x) { x[0] = max(x[1], x[2]); }')
    module = Ptx(compiled("k.cu", "-ptx", "-G").decode())
    assert (module.called_by("k"), Kernel(module, "k").why_not_replayed) == (["max"], "")


SPANS = strategies.builds(Region, strategies.integers(0, 60), strategies.integers(0, 20))


@seeded
@given(SPANS, strategies.lists(SPANS, max_size=5))
def test_what_is_left_of_a_region_is_what_no_hole_holds(region, holes):
    left = [at for part in without([region], holes) for at in range(part.address, sum(part) + 1)]
    assert left == [at for at in range(81) if region.holds(at) and not any(hole.holds(at) for hole in holes)]


def test_a_launch_that_is_not_judged_is_not_hidden_by_one_that_is():
    verifier = Verifier((), (), 2, None, (), None, None, None)
    captured = "it was launched only while a graph was being captured"
    for verdict, why in (("not judged", captured), ("same", ""), ("same", ""), ("not judged", "it faulted")):
        verifier.note(KernelResult("k", verdict, why, symbol="k"))
    assert [each.why for each in verifier.kernels] == ["", "it faulted"]


def test_fused_multiply_adds_are_the_same(kernels):
    runs = Scripted(lambda ptxas, flags, knobs: "real" if flags == OPTIMISED else "unfused")
    assert judge(kernels["fused"], "real", [OLD], runs).differences == ()


@pytest.mark.parametrize(
    ("name", "runs", "why"),
    [
        ("unordered_sum", Scripted(miscompiled), "atomically"),
        ("global_race", Scripted(lambda ptxas, flags, knobs: "other"), "from run to run"),
        ("shared_race", Scripted(lambda ptxas, flags, knobs: knobs or miscompiled(ptxas, flags, 0)), "never set"),
        ("warp_without_sync", Scripted(lambda p, flags, knobs: "right" if knobs else miscompiled(p, flags, 0)), "move"),
        ("approximate", Scripted(miscompiled, (1.0, 1.0000001), "<f"), "last bits"),
        ("fused", Scripted(lambda ptxas, flags, knobs: "other" if ptxas else "real"), "no ptxas here"),
        ("by_name_and_through_an_argument", Scripted(lambda p, flags, knobs: "other" if p else "real"), "address"),
        ("passes_nans", Scripted(miscompiled, (0xFFFFFF12, 0x7FFFFFFF), "<I"), "NaNs"),
    ],
)
def test_what_may_be_the_programs_doing_is_not_judged(kernels, name, runs, why):
    with pytest.raises(NotJudgedError, match=why):
        judge(kernels[name], "real", [OLD], runs)


def test_a_large_error_in_floats_is_not_excused(kernels):
    runs = Scripted(miscompiled, (2.0, -2.0), "<f")
    assert runs.assembled(OLD, UNFUSED) == "real" and judge(kernels["fused"], "real", [OLD], runs).differences


@pytest.mark.parametrize(
    ("name", "values"), [("fused", (-3, -2)), ("passes_nans", (-3, -2)), ("passes_nans", (0, 2**31 - 1))]
)
def test_negative_integers_and_a_nan_in_place_of_a_number_are_not_excused(kernels, name, values):
    assert judge(kernels[name], "real", [OLD], Scripted(miscompiled, values)).differences


def test_the_report_ends_with_the_counts_and_judging_none_is_no_pass():
    wrong = KernelResult("deepest(int*)", "differs", rule="ptxas-minmax-negation", values=("byte 0 is 2",))
    skipped = KernelResult("prints()", "not judged", "it prints")
    text = Reporter("text", outline).render(Verification(False, (wrong, skipped, KernelResult("k", "same"))), False)
    assert all(words in text for words in ("deepest(int*)", "byte 0 is 2", "ptxas-minmax-negation", "it prints"))
    assert text.endswith("Kernels: 1 the same, 1 differed, 1 not judged")
    assert Reporter("text", outline).render(Verification(False, (skipped,)), False).endswith("no pass")


@needs_no_gpu
@pytest.mark.parametrize(("env", "why"), [({}, "no usable GPU"), ({"CUDA_INJECTION64_PATH": "x.so"}, "a profiler")])
def test_what_prevents_judging_is_said_before_the_command_starts(env, why):
    run = gpudoctor("verify", "--", "touch", "ran", env=env)
    assert (run.code, why in run.err, os.path.exists("ran")) == (2, True, False)


def test_the_agent_builds_without_a_warning():
    source = REPOSITORY / "doctor/commands/verify/agent.c"
    assert subprocess.run(["gcc", "-Wall", "-Werror", "-shared", "-fPIC", source, "-o", "agent.so"]).returncode == 0
