"""`explain` claims no more than a log shows, and its remedies are for the machine that wrote the log."""

import shlex
from pathlib import Path

import pytest

from gpudoctor.checks.symptoms import SYMPTOMS
from gpudoctor.commands.explain.flow import conclude, explain_log, log_values, scan_log, symptom_of
from gpudoctor.commands.explain.here import set_against
from gpudoctor.commands.explain.outline import outline
from gpudoctor.rules.book import bundled
from support.machines import HEALTHY, machine, verdict

INSUFFICIENT = "CUDA driver version is insufficient for CUDA runtime version\n"
NO_CUBLAS = "ld: cannot find -lcublas: No such file or directory\n"
NVCC = "Cuda compilation tools, release 12.4, V12.4.131\n"
# One for each symptom, in their order.
AMBIGUOUS = (
    INSUFFICIENT,
    "ImportError: libcuda.so.1: cannot open shared object file",
    "RuntimeError: No CUDA GPUs are available",
    "RuntimeError: CUDA error: unknown error",
    "Triton Error [CUDA]: device kernel image is invalid",
    "CUDA error: invalid device function",
    "CUDA error: no kernel image is available for execution on the device",
    "ImportError: /env/grid/_grid.so: undefined symbol: grid_refine",
    "ImportError: DLL load failed while importing scan_cuda: The specified module could not be found.",
    "NameError: name '_C' is not defined",
    "OSError: CUDA_HOME environment variable is not set.",
    "app.cpp:3:10: fatal error: cuda_runtime.h: No such file or directory",
    "Failed to create CUDAExecutionProvider.",
    "XlaRuntimeError: DNN library initialization failed.",
    "CMake Error: Failed to detect a default CUDA architecture.",
    'h.cuh(2): error: more than one conversion function from "h" applies:\n  function "__half::operator int() const"',
    "ImportError: /scratch/k.so: failed to map segment from shared object",
    "ImportError: libc10.so: cannot open shared object file: No such file or directory",
    "ImportError: /env/ops.so: undefined symbol: _ZN2at4_ops5zeros4callEN3c108ArrayRefIlEE",
    "ImportError: /env/ops.so: undefined symbol: _ZN3c105ErrorC2ENS_14SourceLocationESs",
    "gemm.cu:(.text+0x1f): undefined reference to `cublasCreate_v2'",
    "ERROR: No matching distribution found for triton",
    "OSError: [Errno 28] No space left on device",
    "RuntimeError: CUDA error: an illegal memory access was encountered",
    "torch.OutOfMemoryError: CUDA out of memory.",
    "AssertionError: CUDA is not available",
    "RuntimeError: CUDA error: CUBLAS_STATUS_NOT_INITIALIZED when calling cublasCreate(handle)",
)


def explained(text):
    Path("log").write_text(text)
    return explain_log("log", bundled())


def explained_on(facts, text):
    Path("log").write_text(text)
    scan = scan_log("log", bundled(), facts)
    explanation = conclude("log", scan, bundled(), facts)
    here = [each for each in verdict(facts).findings if each.severity != "info" or each.subject == "gpu"]
    return set_against(explanation, symptom_of(explanation, log_values(scan, facts)), here, facts, bundled())


def commands(text):
    return [shlex.join(command) for remedy in explained(text).findings[0].remedies for command in remedy.commands]


@pytest.mark.parametrize(("symptom", "text"), list(zip(SYMPTOMS, AMBIGUOUS, strict=True)), ids=range(len(SYMPTOMS)))
def test_a_message_with_several_causes_lists_them_and_asserts_none(symptom, text):
    explanation = explained(text)
    assert [cause.summary for cause in explanation.causes] == [cause.summary for cause in symptom.causes]
    assert list(outline(explanation, True))[-1].text.startswith("The log does not show its cause")
    assert {cause.rule for cause in symptom.causes} <= {"", *bundled().rules}


@pytest.mark.parametrize(
    "text",
    [
        f"{NVCC}Driver Version: 470.57  CUDA Version: 11.4\n{INSUFFICIENT}",
        "The NVIDIA driver on your system is too old (found version 11040).",
        "NVIDIA B200 with CUDA capability sm_100 is not compatible with the current PyTorch installation.",
    ],
)
def test_a_log_that_shows_its_cause_gets_that_one(text):
    explanation = explained(text)
    assert explanation.findings and not explanation.causes


def test_the_machine_confirms_a_cause():
    hidden = machine(gpus=(), driver={"init_error": 100}, environment={"CUDA_VISIBLE_DEVICES": ""})
    for text in ("RuntimeError: No CUDA GPUs are available", "AssertionError: CUDA is not available"):
        explanation = explained_on(hidden, text)
        assert ([finding.id for finding in explanation.findings], explanation.causes) == (["gpu-hidden"], ())


def test_the_machine_withdraws_the_causes_that_it_refutes():
    explanation = explained_on(HEALTHY, "RuntimeError: CUDA error: unknown error")
    assert explanation.findings == () and "driver-broken" in explanation.notes[0]
    assert [cause.command for cause in explanation.causes] == ["compute-sanitizer PROGRAM"]
    alone = explained_on(HEALTHY, "app.cpp:3:10: fatal error: cuda_runtime.h: No such file or directory")
    assert ([finding.id for finding in alone.findings], alone.causes) == (["cuda-headers-unsearched"], ())
    none_left = explained_on(HEALTHY, INSUFFICIENT)
    assert (none_left.findings, none_left.causes, none_left.first_error.line) == ((), (), 1)


def test_a_python_that_was_not_examined_refutes_nothing():
    text = "AssertionError: CUDA is not available"
    assert [cause.rule for cause in explained_on(HEALTHY, text).causes] == ["cpu-only-package"]
    assert explained_on(machine(python={"named": True}), text).causes == ()


@pytest.mark.parametrize(
    ("text", "first"),
    [
        (NO_CUBLAS, None),
        ("/usr/local/cuda-11.8/bin /usr/local/cuda-12.4/bin\n" + NO_CUBLAS, None),
        (NVCC + NO_CUBLAS, "conda install -c conda-forge libcublas-dev cuda-version=12.4"),
        ("OS: Rocky Linux release 9.4\n" + NVCC + NO_CUBLAS, "dnf install libcublas-devel-12-4"),
        ("-L/usr/lib/x86_64-linux-gnu/ -L/usr/local/cuda-12.6/lib64\n" + NO_CUBLAS, "apt install libcublas-dev-12-6"),
        (
            "/srv/env/lib/python3.12/site-packages/a.py torch 2.5.1+cu118\nlibnccl.so.2: cannot open shared object",
            "/srv/env/bin/python -m pip install nvidia-nccl-cu11",
        ),
        ("Ubuntu 22.04\nio.c:1:10: fatal error: png.h: No such file or directory", "apt install libpng-dev"),
        ("io.c:1:10: fatal error: png.h: No such file or directory", None),
        ("sh: 1: nvcc: not found", None),
    ],
)
def test_a_command_follows_the_log_and_not_the_reader(text, first):
    assert next(iter(commands(text)), None) == first


def test_a_driver_that_is_new_enough_gets_no_older_toolkit():
    (finding,) = explained(f"{NVCC}Driver Version: 570.26  CUDA Version: 12.8\n{INSUFFICIENT}").findings
    assert not any(remedy.commands or "older toolkit" in remedy.text for remedy in finding.remedies)


@pytest.mark.parametrize(
    ("text", "rule", "words"),
    [
        (
            "CMake Error at my_json-subbuild/my_json-populate-prefix/src/my_json-populate-stamp/"
            "download-my_json-populate.cmake:170 (message):\n  Each download failed!",
            "download-failed",
            "-DFETCHCONTENT_SOURCE_DIR_MY_JSON=",
        ),
        (
            "fatal: unable to access 'https://example.test/'\nCMake Error at /b/CMakeFiles/fc-tmp/cub/"
            "cub-gitclone.cmake:55 (message):\n  Failed to clone repository:",
            "download-failed",
            "-DFETCHCONTENT_SOURCE_DIR_CUB=",
        ),
        (
            "CMake Error at fft-prefix/src/fft-stamp/download-fft.cmake:170 (message):\n  Each download failed!",
            "download-failed",
            "fft-prefix/src",
        ),
        (
            'The link interface of target "Signal::core" contains:\n\n  CUDA::cufft\n\n  but the target was not found.',
            "cuda-library-missing",
            "cuFFT",
        ),
        (
            "ptxas k.ptx, line 21; error   : Instruction 'wgmma.fence' not supported on .target 'sm_90'",
            "arch-too-old-for-feature",
            "sm_90a",
        ),
        ("k.cpp:2:8: error: 'uint32_t' does not name a type", "source-predates-toolkit", "<cstdint>"),
        ("make: autoreconf: No such file or directory", "dependency-missing", "autoconf automake"),
        ('Error loading "...fbgemm.dll" or one of its dependencies.', "dependency-missing", "Redistributable"),
    ],
)
def test_the_name_in_a_message_gives_its_remedy(text, rule, words):
    (finding,) = explained(text).findings
    assert finding.id == rule and words in finding.remedies[0].text
