"""The harness must catch every kind of broken kernel, and survive it."""

import runpy
import shlex
import shutil
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

from gpudoctor import ADD_TO, Dense, FunctionCompare, Sequence, SequenceIds, Sparse
from gpudoctor.checks.operators import cross_map_normal, sigmoid, softmax
from gpudoctor.harness.compare import problems
from gpudoctor.harness.data import make_data
from support import PROGRAMS, REPOSITORY, as_json, gpudoctor, needs_gpu, needs_no_gpu

OPERATORS = REPOSITORY / "checks/operators"
EXAMPLE = REPOSITORY / "examples/operator"
CAUGHT = {
    "none": ("passed", ""),
    "off-by-one": ("failed", "32 of 33 elements differ"),
    "unwritten": ("failed", "1 were never written"),
    "unwritten-where-nan-is-right": ("failed", "1 were never written"),
    "assigns": ("failed", "the kernel assigned, but the output is ADD_TO"),
    "accumulates": ("failed", "accumulates into an ASSIGN_TO output"),
    "past-the-end": ("failed", "wrote past the end of output 0, at element 33 of 33"),
    "before-the-start": ("failed", "wrote before the start of output 0"),
    "changes-input": ("failed", "changed input 0"),
    "nan": ("failed", "got nan"),
    "one-in-a-million": ("failed", "1 of 1000000 elements differ from the reference; the worst is at [654321]"),
    "infinity-for-nan": ("failed", "got inf, expected nan"),
    "sparse-indices": ("failed", "changed the indices of output 0"),
    "hang": ("crashed", "hung"),
    "abort": ("crashed", "SIGABRT"),
    "wrong-dtype": ("failed", "does not take the float64 argument"),
    "wrong-shape": ("failed", "returned the shape (3,), and the case declares (4,)"),
    "after-the-crashes": ("passed", ""),
}


def where(place):
    return ["--cpu-only", "-k", "/cpu"] if place == "cpu" else ["--require-gpu", "-k", "/gpu"]


def mutated(name, before, after):
    for file in (*OPERATORS.glob(f"{name}.*"), *OPERATORS.glob("*.h")):
        shutil.copy(file, ".")
    source = Path(f"{name}.cu")
    assert before in source.read_text()
    source.write_text(source.read_text().replace(before, after))
    return f"{name}.py"


@pytest.mark.parametrize("place", ["cpu", pytest.param("gpu", marks=needs_gpu)])
def test_each_planted_fault_is_caught(place):
    run = as_json(
        "test", PROGRAMS / "planted.py", *where(place), "--build-type=debug", "--timeout=15", "--junit=out.xml"
    )
    cases = {case["id"]: case for case in run.json["cases"]}
    wild = ("crashed", "SIGSEGV" if place == "cpu" else "cudaErrorIllegalAddress")
    assert (run.code, len(cases)) == (1, len(CAUGHT) + 1)
    for name, (status, words) in {**CAUGHT, "wild-address": wild}.items():
        case = cases[f"planted[{name}]/{place}"]
        assert case["status"] == status and words in case["detail"], case
    suite = ElementTree.parse("out.xml").find("testsuite")
    assert (suite.get("tests"), suite.get("errors"), len(suite.findall("testcase/failure"))) == ("19", "3", 14)


@pytest.mark.parametrize("place", ["cpu", pytest.param("gpu", marks=needs_gpu)])
def test_the_unmirrored_gradient_window_is_caught_at_even_sizes(place):
    run = as_json("test", mutated("cross_map_normal", "window(call, true)", "window(call, false)"), *where(place))
    failed = [case["id"] for case in run.json["cases"] if case["status"] == "failed"]
    assert len(failed) == 4
    assert all("_grad" in name and any(f"size={size}" in name for size in (2, 4, 6)) for name in failed)


@needs_gpu
def test_a_missing_wait_is_caught():
    test = mutated("tensor_copy", "return gd::check(cudaStreamSynchronize(call.stream()));", "return;")
    assert as_json("test", test, "-k", "2097152").json["cases"][0]["status"] == "failed"


@needs_gpu
def test_one_wrong_half_pair_in_four_billion_is_caught():
    test = mutated("float16", "  result[7] /= b;", "  result[7] /= a_bits == 0x1234 && b_bits == 0x4321 ? a : b;")
    assert "1 of 983040 elements" in as_json("test", test, "-k", "every-pair").json["cases"][0]["detail"]


@needs_gpu
def test_running_out_of_gpu_memory_is_reported_as_that():
    test = mutated("mean", "blocks * sizeof(double)", "1ull << 42")
    assert as_json("test", test, "-k", "[33]/gpu").json["cases"][0]["detail"].startswith("out of memory on the GPU")


@pytest.mark.slow
def test_the_replay_command_gives_the_same_failure():
    first = as_json("test", PROGRAMS / "planted.py", "--cpu-only", "-k", "off-by-one", "--seed", "5").json["cases"][0]
    assert as_json(*shlex.split(first["replay"])[1:]).json["cases"][0]["detail"] == first["detail"]
    other = as_json("test", PROGRAMS / "planted.py", "--cpu-only", "-k", "off-by-one").json["cases"][0]
    assert other["detail"] != first["detail"]


def test_a_kernel_that_does_not_compile_shows_the_first_error():
    shown = gpudoctor("test", mutated("sgd", "param[i] - rate", "param[i] - speed"), "--cpu-only")
    assert shown.code == 1
    assert shown.out.count("'speed' was not declared") == 1


def test_a_gpu_result_is_held_against_the_cpus_too():
    operator = FunctionCompare("axpy", source=EXAMPLE / "axpy.cu", reference=lambda x: x * 0)
    case = operator.case([Dense(1)], [Dense(1)])
    buffers = make_data(case, 0).buffers
    cpu, gpu = ([buffer.guarded.copy() for buffer in buffers] for _ in range(2))
    buffers[1].payload(cpu[1])[:], buffers[1].payload(gpu[1])[:] = 9e-6, -9e-6
    assert problems(case, buffers, gpu, None) == []
    assert "differ from the CPU" in problems(case, buffers, gpu, cpu)[0]


def test_the_example_runs_from_the_command_and_from_pytest():
    run = as_json("test", EXAMPLE)
    assert (run.code, {case["operator"] for case in run.json["cases"]}) == (0, {"axpy"})
    assert set(runpy.run_path(str(EXAMPLE / "axpy.py"))["axpy"].run(places=["cpu"]).values()) == {"passed"}
    wrong = FunctionCompare("axpy", source=EXAMPLE / "axpy.cu", reference=lambda x, y, alpha: x + y)
    with pytest.raises(AssertionError, match="5 of 5 elements differ"):
        wrong.case([Dense(5), Dense(5)], [Dense(5)], {"alpha": 3}).run(places=["cpu"])


@needs_no_gpu
def test_insisting_on_a_gpu_that_is_not_there_fails():
    with pytest.raises(AssertionError, match="driver-missing"):
        runpy.run_path(str(EXAMPLE / "axpy.py"))["axpy"].run(places=["gpu"])


@pytest.mark.parametrize(
    ("declare", "words"),
    [
        (lambda op: SequenceIds(4, offsets=[0]), "at least two offsets"),
        (lambda op: Sequence(4, 2, offsets=[0, 3, 2, 4]), "must increase"),
        (lambda op: Sparse(2, 2, nnz=5), "cannot have 5 non-zeros"),
        (lambda op: Dense(2, dtype="complex64"), "dtype must be one of"),
        (lambda op: op.case([Dense(1), Dense(1)], [Dense(1)]), "does not take 2 inputs"),
        (lambda op: op.case([np.zeros(1)], [Dense(1)]), "must be Dense"),
        (lambda op: op.case([Dense(1)], [Dense(1, mode=ADD_TO)]), "no ADD_TO mode"),
        (lambda op: FunctionCompare("gone", reference=abs), "does not exist"),
    ],
)
def test_a_bad_declaration_is_a_clear_error(declare, words):
    with pytest.raises(ValueError, match=words):
        declare(FunctionCompare("axpy", source=EXAMPLE / "axpy.cu", reference=lambda x: x))


def central_differences(function, x, dy, step=1e-6):
    gradient = np.zeros_like(x)
    for index in np.ndindex(x.shape):
        nudge = np.zeros_like(x)
        nudge[index] = step
        gradient[index] = ((function(x + nudge) - function(x - nudge)) * dy).sum() / (2 * step)
    return gradient


@pytest.mark.parametrize("module", [sigmoid, softmax])
def test_gradient_references_match_central_differences(module):
    x, dy = np.random.default_rng(0).uniform(-2, 2, (2, 3, 7))
    np.testing.assert_allclose(
        module.backward(module.forward(x), dy), central_differences(module.forward, x, dy), atol=1e-8
    )


@pytest.mark.parametrize("size", [1, 2, 3, 4, 5, 7])
def test_the_cross_map_gradient_reference_matches_central_differences(size):
    x, dy = np.random.default_rng(size).uniform(-1, 1, (2, 2, 5, 2, 3))
    numeric = central_differences(lambda x: cross_map_normal.forward(x, size, 1.5, 0.5)[0], x, dy)
    analytic = cross_map_normal.backward(x, *cross_map_normal.forward(x, size, 1.5, 0.5), dy, size, 1.5, 0.5)
    np.testing.assert_allclose(analytic, numeric, atol=1e-8)


def test_an_even_window_reaches_further_up_than_down():
    x = np.array([1.0, 2.0, 3.0]).reshape(1, 3, 1, 1)
    assert cross_map_normal.forward(x, 2, 1, 1)[1].ravel().tolist() == [6, 14, 10]


def run_own(kernel, declaration, *options):
    Path("k.cu").write_text(f"#include <gpudoctor.h>\n#include <unistd.h>\n{kernel}")
    Path("k.py").write_text(f"import numpy as np\nfrom gpudoctor import *\n{declaration}")
    run = as_json("test", "k.py", "--cpu-only", *options)
    return run, {} if run.code == 2 else {c["case"][2:-1]: c for c in run.json["cases"] if c["place"] == "cpu"}


def test_the_default_tolerance_follows_the_references_scale():
    kernel = """GD_CPU_KERNEL(k) {
      const float* x = call.in(0).data<float>(); float* y = call.out(0).data<float>();
      const int n = call.in(0).size, form = call.config("form");
      float powers = 0, mean = 0, left = 0;
      for (int i = 0; i < n; ++i) powers += expf(x[i]), mean += x[i] / n;
      for (int i = 0; i < n; ++i) left += x[i] - mean;
      for (int i = 0; i < n; ++i) {
        const float forms[] = {expf(x[i]) / powers, 0, 1.1f * expf(x[i]) / powers, left / n, logf(x[i] - 5), 0};
        y[i] = forms[form];
      }
    }"""
    declaration = """
softmax = lambda x: np.exp(x) / np.exp(x).sum()
FORMS = {"right": softmax, "zeros": softmax, "too-large": softmax, "cancels": lambda x: x * 0 + (x - x.mean()).mean(),
         "nan": lambda x: np.log(x - 5), "really-zero": lambda x: 0 * x}
k = FunctionCompare("k", reference=lambda x, form: list(FORMS.values())[form](x))
for number, name in enumerate(FORMS):
    k.case([Dense(256000)], [Dense(256000)], {"form": number}, name=name)
k.case([Dense(256000)], [Dense(256000)], {"form": 1}, name="own-atol", atol=1e-3)
"""
    _, cases = run_own(kernel, declaration)
    assert {name: case["status"] for name, case in cases.items()} == {
        **dict.fromkeys(("right", "cancels", "really-zero", "own-atol"), "passed"),
        "zeros": "failed",
        "too-large": "failed",
        "nan": "skipped",
    }
    assert [name for name, case in cases.items() if case["remark"]] == ["cancels", "own-atol"]
    assert "so atol is" in cases["zeros"]["detail"]


def test_cancelling_against_a_constant_passes_and_a_comparison_that_proves_nothing_is_remarked_on():
    kernel = """GD_CPU_KERNEL(k) {
      const float* x = call.in(0).data<float>(); float* y = call.out(0).data<float>();
      for (int i = 0; i < call.in(0).size; ++i) {
        const float forms[] = {1 - cosf(x[i]), 1 - tanhf(x[i]) * tanhf(x[i]), 0, y[i], 0, NAN};
        y[i] = forms[(int)call.config("form")];
      }
    }"""
    declaration = """
from gpudoctor import ADD_TO, ASSIGN_TO
FORMS = [lambda x: 1 - np.cos(x), lambda x: 1 - np.tanh(x) ** 2, lambda x: 1 - np.cos(x), lambda x: 1e-7 * x]
FORMS += [abs, np.log]
k = FunctionCompare("k", reference=lambda x, form: FORMS[form](x), modes=[ASSIGN_TO, ADD_TO])
k.case([Dense(256, low=-1e-3, high=1e-3)], [Dense(256)], {"form": 0}, name="cos")
k.case([Dense(256, low=7, high=10)], [Dense(256)], {"form": 1}, name="tanh")
k.case([Dense(256, low=-1e-3, high=1e-3)], [Dense(256)], {"form": 2}, name="zeros")
k.case([Dense(256)], [Dense(256, mode=ADD_TO)], {"form": 3}, name="small-step")
relu = FunctionCompare("r", kernel="k", reference=lambda x, form: np.maximum(x, 0))
relu.case([Dense(256, low=-2, high=-1)], [Dense(256)], {"form": 2}, name="relu")
k.case([Dense(256)], [Dense(256)], {"form": 4}, name="own-rtol", rtol=1)
k.case([Dense(256, fill=lambda random, shape: -1 - random.random(shape))], [Dense(256)], {"form": 5}, name="nan")
"""
    _, cases = run_own(kernel, declaration)
    assert [name for name, case in cases.items() if case["status"] != "passed"] == ["zeros"]
    remarks = {name: case["remark"].partition(" would pass")[0] for name, case in cases.items() if case["remark"]}
    assert remarks == {"small-step": "a kernel that does nothing", "own-rtol": "zeros", "relu": "zeros", "nan": "NaN"}


def test_each_element_type_is_compared_to_its_last_bit():
    kernel = """template <class T> void copy(const gd::Call& call, int error) {
      for (int i = 0; i < call.in(0).size; ++i) call.out(0).data<T>()[i] = call.in(0).data<T>()[i] ^ (i == 7) * error;
    }
    GD_CPU_KERNEL(k) {
      const int error = call.config("error");
      switch (call.in(0).dtype) {
        case gd::kBFloat16: return copy<uint16_t>(call, error * 8);
        case gd::kInt64: return copy<int64_t>(call, error);
        case gd::kInt8: return copy<int8_t>(call, error);
        default: return copy<uint8_t>(call, error);
      }
    }"""
    declaration = """
k = FunctionCompare("k", reference=lambda x, error: x)
TYPES = {"bfloat16": {}, "int64": {"low": 2**61, "high": 2**62}, "int8": {}, "uint8": {"high": 256}}
for dtype, options in TYPES.items():
    for error in (0, 1):
        k.case([Dense(99, dtype=dtype, **options)], [Dense(99, dtype=dtype)], {"error": error}, name=f"{dtype},{error}")
edges = Dense(99, dtype="bfloat16", edges=True)
k.case([edges], [edges], {"error": 0}, name="edges,0", exact=True)
"""
    _, cases = run_own(kernel, declaration)
    assert len(cases) == 9
    for name, case in cases.items():
        assert "1 of 99 elements differ" in case["detail"] if name.endswith("1") else case["status"] == "passed", case


@pytest.mark.parametrize("guard", ["#ifdef __CUDACC__", "#if 1"])
def test_an_operator_with_only_a_gpu_kernel_needs_no_cpu_one(guard):
    kernel = f"{guard}\n__global__ void nothing() {{}}\nGD_GPU_KERNEL(k) {{}}\n#endif"
    _, cases = run_own(kernel, "FunctionCompare('k', reference=lambda x: x).case([Dense(1)], [Dense(1)], name='a')")
    assert (cases["a"]["status"], cases["a"]["detail"]) == ("skipped", "the operator has only a GPU kernel")


def test_a_kernel_that_forks_is_answered_once():
    kernel = "GD_CPU_KERNEL(k) { *call.out(0).data<float>() = *call.in(0).data<float>(); fork(); }"
    declaration = "k = FunctionCompare('k', reference=lambda x: x)\nfor n in range(9): k.case([Dense(1)], [Dense(1)])"
    run, cases = run_own(kernel, declaration)
    assert (run.code, len(cases)) == (0, 9)


@pytest.mark.parametrize(
    ("case", "named"),
    [
        ("[Dense(1)], [Dense(1)], atol='1e-3'", "atol"),
        ("[Dense(1)], [Dense(1)], rtol=[1, 2]", "rtol"),
        ("[Dense(1)], [Dense(1)], rtol=float('nan')", "rtol"),
        ("[Dense(1)], [Dense(1)], min_arch='sm_80'", "min_arch"),
        ("[Dense(1, dtype='uint8', low=-1)], [Dense(1)]", "uint8 cannot hold"),
    ],
)
def test_a_setting_of_the_wrong_kind_is_named(case, named):
    run, _ = run_own("", f"FunctionCompare('k', reference=lambda x: x).case({case})")
    assert run.code == 2 and named in run.err
