"""What only a real GPU can show. Skipped elsewhere."""

import fcntl
import importlib.util
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support import GPUDOCTOR, PROGRAMS, as_json, environment, gpudoctor, needs_gpu

pytestmark = needs_gpu


@pytest.fixture
def sole_sanitizer(tmp_path_factory):
    """Tests run side by side, and compute-sanitizer's instances share their ports."""
    with open(tmp_path_factory.getbasetemp().parent / "sanitizer.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def test_a_healthy_machine_has_no_warning_and_launches_a_kernel():
    run = as_json("check", "--require-gpu", "--fix")
    assert (run.code, run.problems) == (0, [])
    assert any(trial["on_gpu"] and trial["status"] == "passed" for trial in run.json["facts"]["trials"])
    assert run.json["facts"]["gpus"][0]["free_mib"] > 0


@pytest.mark.parametrize("suite", ["quick", "full"])
@pytest.mark.parametrize("build_type", ["release", "debug"])
def test_the_suite_passes_with_nothing_skipped(suite, build_type):
    run = as_json("test", "--require-gpu", "--fix", "--device=all", "--suite", suite, "--build-type", build_type)
    assert [case for case in run.json["cases"] if case["status"] != "passed"] == []
    assert run.code == 0


def test_twenty_seeds_give_no_false_failure():
    assert [gpudoctor("test", "--require-gpu", "--seed", seed).code for seed in range(1, 21)] == [0] * 20


def test_a_device_side_fallback_passes_with_device_optimisation_off():
    Path("gpudoctor.toml").write_text(
        "[[rule]]\nid='x'\ntitle='x'\nwhen={nvcc='>1'}\nforbids-release=true\nside='device'"
    )
    run = as_json("test", "--require-gpu")
    assert (run.code, "-G" in run.plan["cuda_flags"]) == (0, True), run


@pytest.mark.skipif(not shutil.which("compute-sanitizer"), reason="needs compute-sanitizer")
def test_the_quick_suite_is_clean_under_memcheck(sole_sanitizer):
    def memcheck(*arguments):
        command = ["compute-sanitizer", "--tool=memcheck", "--target-processes=all", *GPUDOCTOR, "test", *arguments]
        return subprocess.run(command, capture_output=True, text=True, timeout=600).stdout

    clean = memcheck("--require-gpu")
    assert "ERROR SUMMARY: 0 errors" in clean
    assert int(re.findall(r"Tests: (\d+) passed", clean)[0]) > 30 and "failed" not in clean and "crashed" not in clean
    # The same set-up does see into the workers.
    assert "Invalid __global__ write" in memcheck(
        PROGRAMS / "planted.py", "-k", "wild-address]/gpu", "--build-type=debug"
    )


def test_a_fused_kernel_is_compiled_once():
    details = [case["detail"] for case in as_json("test", "-k", "relu_of_sum").json["cases"] if case["place"] == "gpu"]
    assert sorted(details) == ["NVRTC compiled relu_of_sum", *["relu_of_sum came from the pool"] * 2]


@pytest.mark.parametrize("command", ["check", "test"])
def test_hidden_gpus_are_named(command):
    run = as_json(command, "--require-gpu", env={"CUDA_VISIBLE_DEVICES": ""})
    assert (run.code, run.ids("error")) == (1, ["gpu-hidden"])


def test_the_stub_driver_is_named(tmp_path):
    stub = Path(as_json("check").json["facts"]["toolkit"]["root"], "lib64/stubs/libcuda.so")
    if not stub.exists():
        pytest.skip("this toolkit has no stubs")
    (tmp_path / "libcuda.so.1").symlink_to(stub)
    path = f"{tmp_path}:{environment().get('LD_LIBRARY_PATH', '')}"
    run = as_json("check", "--require-gpu", env={"LD_LIBRARY_PATH": path})
    assert (run.code, run.ids("error")) == (1, ["driver-stub"])


def test_machine_code_for_another_gpu_is_named_and_ptx_runs():
    other = "120-real" if as_json("check").json["facts"]["gpus"][0]["capability"] // 10 == 10 else "100-real"
    run = as_json("check", "--require-gpu", "--arch", other)
    assert (run.code, run.ids("error")) == (1, ["no-kernel-image"])
    assert gpudoctor("test", "--require-gpu", "--arch", "75-virtual", "-k", "float16").code == 0


def test_a_cupy_that_cannot_be_imported_names_the_extra(tmp_path):
    (tmp_path / "cupy.py").write_text("raise ImportError('gone')")
    run = as_json("test", "-k", "sgd", env={"PYTHONPATH": f"{tmp_path}:{environment().get('PYTHONPATH', '')}"})
    assert run.code == 1
    assert "`cuda13`" in run.json["cases"][1]["detail"]


@pytest.mark.parametrize(
    ("program", "cure", "remove"),
    [("fastmath_denormal.cu", ["--ftz=false"], []), ("fastmath_sine.cu", [], ["--use_fast_math"])],
)
def test_bisect_traces_fast_math_to_the_device_switch(program, cure, remove, sole_sanitizer):
    result = as_json("bisect", PROGRAMS / program, "--flags=--use_fast_math -lineinfo").json
    assert [result[key] for key in ("side", "cure", "remove", "verdict")] == ["device", cure, remove, "flag-semantics"]
    assert "compute-sanitizer memcheck finds nothing" in result["evidence"] or not shutil.which("compute-sanitizer")


@pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="needs torch")
@pytest.mark.parametrize(("option", "optimised"), [("--fix", "1"), ("--policy=conservative", "0")])
def test_a_torch_extension_gets_the_plan_and_gives_right_results(option, optimised):
    level = "#ifdef __OPTIMIZE__\nconst int optimised = 1;\n#else\nconst int optimised = 0;\n#endif\n"
    Path("host.cpp").write_text(
        f"#include <torch/extension.h>\n{level}int scale(float* x, int n);\n"
        'PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) { m.def("optimised", [] { return optimised; });'
        ' m.def("scale", [](torch::Tensor x) { return scale(x.data_ptr<float>(), x.numel()); }); }'
    )
    Path("device.cu").write_text(
        f"{level}__global__ void k(float* x) {{ x[threadIdx.x] *= FACTOR; }}\n"
        "int scale(float* x, int n) { k<<<1, n>>>(x); cudaDeviceSynchronize(); return optimised; }"
    )
    Path("setup.py").write_text(
        "from setuptools import setup\nfrom torch.utils.cpp_extension import BuildExtension, CUDAExtension\n"
        "setup(name='e', cmdclass={'build_ext': BuildExtension}, ext_modules=["
        "CUDAExtension('e', ['host.cpp', 'device.cu'], extra_compile_args={'nvcc': ['-O3'], 'cxx': []})])"
    )
    built = gpudoctor("run", option, "--flags=-DFACTOR=3", "--", sys.executable, "setup.py", "build_ext", "--inplace")
    assert built.code == 0 and "saw 2 compiles, 1 link" in built.err, built
    use = "import torch, e; x = torch.rand(999, device='cuda'); y = x.clone(); "
    use += "print(e.optimised(), e.scale(y), torch.equal(y, 3 * x))"
    assert subprocess.check_output([sys.executable, "-c", use], text=True).split() == [optimised, optimised, "True"]


def test_bisect_of_a_command_finds_the_file_and_the_projects_own_device_flag(sole_sanitizer):
    shutil.copy(PROGRAMS / "fastmath_denormal.cu", "guilty.cu")
    Path("other.cu").write_text("__global__ void other() {}")
    Path("Makefile").write_text(
        "all: other.o guilty.o ; nvcc $^ && ./a.out\n%.o: %.cu ; nvcc -O2 --use_fast_math -c $<"
    )
    result = as_json("bisect", "--", "make").json
    assert [result[key] for key in ("side", "cure", "files")] == ["device", ["--ftz=false"], ["guilty.cu"]], result
