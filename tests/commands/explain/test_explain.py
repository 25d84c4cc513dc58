import gzip
import json
import sys
import textwrap
from pathlib import Path

import pytest

from gpudoctor.commands.explain.flow import explain_log
from gpudoctor.commands.explain.log_files import PIECE
from gpudoctor.logs.recognise import find_in_output
from gpudoctor.rules.book import bundled
from support import as_json, gpudoctor, needs, needs_no_gpu, slow_but
from support.binaries import Environment, calling, cc

LOGS = {rule.id: example.log for rule in bundled().rules.values() for example in rule.fires_on if example.log}
DISGUISES = {
    "plain": lambda text: text.encode(),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "utf-16": lambda text: text.encode("utf-16"),
    "utf-16-no-bom": lambda text: text.encode("utf-16-le"),
    "utf-16-be-no-bom": lambda text: text.encode("utf-16-be"),
    "utf-32": lambda text: text.encode("utf-32"),
    "after-a-hole": lambda text: bytes(PIECE + 7) + text.encode(),
    "gzip": lambda text: gzip.compress(text.encode()),
    "upper": lambda text: text.upper().encode(),
    "colour": lambda text: text.replace(" ", "\x1b[0m \x1b[01;31m\x1b[K").encode(),
    "buildkit-wrapped": lambda text: "".join(f"#12 3.456 {line}\n" for line in textwrap.wrap(text, 30)).encode(),
    "timestamps-cut": lambda text: "".join(
        f"2031-01-02T03:04:05.678Z {text[i : i + 17]}\n" for i in range(0, len(text), 17)
    ).encode(),
    "cr-only": lambda text: f"compiling\n{text}".replace("\n", "\r").encode(),
    "docker-json": lambda text: "".join(
        json.dumps({"log": line, "stream": "stderr"}) + "\n" for line in text.splitlines(keepends=True)
    ).encode(),
    "notebook": lambda text: notebook("!make", {"output_type": "stream", "text": text.splitlines(keepends=True)}),
    "gh-wrapped": lambda text: "".join(
        f"linux\tBuild it\t2031-01-02T03:04:05.678Z {line}\n"
        for line in textwrap.wrap(text, 60, break_on_hyphens=False)
    ).encode(),
    "compose": lambda text: "".join(f"trainer-1  | {line}\n" for line in text.splitlines()).encode(),
    "across-two-pieces": lambda text: b"compiling\n" * ((PIECE - 40) // 10) + text.encode(),
    "one-long-line": lambda text: b"x" * (2 * PIECE - 40) + b" " + text.encode(),
}


def notebook(source, *outputs):
    return json.dumps({"cells": [{"cell_type": "code", "source": [source], "outputs": outputs}]}).encode()


def found_by_phrase(text):
    return find_in_output(text, bundled().rules.values())


def explanation(content):
    Path("build.log").write_bytes(content)
    return explain_log("build.log", bundled())


def explain(content):
    return explanation(content).findings


@pytest.mark.parametrize("disguise", slow_but(DISGUISES, *DISGUISES.keys() - {"one-long-line", "across-two-pieces"}))
def test_the_root_cause_survives_how_the_log_was_saved(disguise):
    # A name in capitals is another name.
    logs = {rule: text for rule, text in LOGS.items() if disguise != "upper" or found_by_phrase(text)}
    found = {rule: [finding.id for finding in explain(DISGUISES[disguise](text + "\n"))] for rule, text in logs.items()}
    assert found == {rule: [rule] for rule in logs}


@pytest.mark.parametrize(
    "text",
    [
        "",
        'kernel.cu(12): error: identifier "blockidx" is undefined',
        'k.cu(7): error: identifier "thrust::device_vector<int> ::size const" is undefined in device code',
        "RuntimeError: CUDA error: an illegal memory access was encountered",
        "torch.OutOfMemoryError: CUDA out of memory. cudaErrorMemoryAllocation",
        "ptxas error   : Entry function 'k' uses too much shared data",
        "mine.h:9:3: error: parameter packs not expanded with '...'",
        "/usr/include/c++/12/bits/std_function.h:435:9: note: candidate: 'template<class _Functor>'",
        "/usr/include/c++/12/bits/std_function.h:435:145: note: candidate",
        "test_gpu.py::test_sum SKIPPED (No CUDA GPUs are available)",
        "main.cpp:1:10: fatal error: cuda_helpers.h: No such file or directory",
        "-- The CUDA compiler identification is NVIDIA 12.4.131\n[100%] Built target app",
    ],
)
def test_the_users_own_faults_are_not_blamed_on_the_toolchain(text):
    assert explain(text.encode()) == ()


def test_the_line_and_the_versions_come_from_the_log():
    head = "-- The CXX compiler identification is GNU 14.2.0\n-- The CUDA compiler identification is NVIDIA 12.4.131\n"
    (finding,) = explain((head + "noise\n" * 300_000 + LOGS["host-compiler-unsupported"]).encode())
    assert finding.title == "The host compiler (gcc 14.2.0) is too new for nvcc 12.4.131"
    assert finding.evidence[0].startswith("line 300003: crt/host_config.h")
    assert "gcc 13 or older" in finding.remedies[0].text


def test_a_hint_comes_after_a_fault_and_the_earlier_fault_first():
    text = "\n".join(["multiple CuPy packages are installed", LOGS["toolkit-mixed"], LOGS["arch-unsupported"]])
    assert [finding.id for finding in explain(text.encode())] == [
        "toolkit-mixed",
        "arch-unsupported",
        "cupy-duplicated",
    ]


def test_exit_codes_and_standard_input():
    assert as_json("explain", "-", input=LOGS["arch-unsupported"]).code == 1
    clean = as_json("explain", "-", input="all good")
    assert (clean.code, clean.json["schema"], clean.ids()) == (0, 1, [])
    Path("cut.gz").write_bytes(gzip.compress(b"text" * 1000)[:20])
    assert [gpudoctor("explain", name).code for name in ("missing.log", ".", "cut.gz")] == [2, 2, 2]


def test_escape_sequences_do_not_reach_the_terminal():
    shown = gpudoctor("explain", "-", input="\x1bc\x1b]0;owned\x07\x9b2J\x08" + LOGS["arch-unsupported"]).out
    assert "sm_61" in shown
    assert not set(shown) & set("\x1b\x07\x9b\x08")


@pytest.mark.parametrize(
    ("text", "rule", "remedy"),
    [
        (
            "ImportError: libcusolver.so.11: cannot open shared object file",
            "cuda-library-missing",
            "nvidia-cusolver-cuNN",
        ),
        (
            "Could not locate cudnn_ops64_9.dll.",
            "cuda-library-missing",
            "folder on PATH; its wheel is nvidia-cudnn-cuNN==9.*",
        ),
        ("OSError: libc10_cuda.so: cannot open shared object file", "extension-torch-mismatch", "this torch"),
        ("ImportError: ops.so: undefined symbol: _ZN2at4_ops3add4callEv", "extension-torch-mismatch", "this torch"),
        ("ImportError: libtorch_cuda.so: undefined symbol: ncclCommSplit", "cuda-library-version-mismatch", "copy"),
        ("ImportError: DLL load failed while importing scan_cuda: not found", "extension-torch-mismatch", "rebuild"),
        ("LINK : fatal error LNK1181: cannot open input file 'cufft.lib'", "cuda-library-missing", "cuFFT"),
        (r"C:\k\n.cpp(9): error C3861: 'AT_CHECK': identifier not found", "source-predates-toolkit", "before 1.5"),
        ("Check failed: status == cudaSuccess (209 vs. 0)", "no-kernel-image", "architecture"),
        ("Could not load dynamic library 'libcufft.so.10'", "cuda-library-missing", "nvidia-cufft-cu11"),
        ("ld : k.o : référence indéfinie vers « cufftPlan1d »", "cuda-library-unlinked", "-lcufft"),
        ("k.cu:1:10: fatal error: filesystem: No such file or directory", "host-compiler-too-old", "newer"),
        ("/usr/bin/ld: cannot find -lprofiler", "dependency-missing", "instructions"),
        ("a.c:3:9: error: implicit declaration of function 'cudaThreadSynchronize'", "source-predates-toolkit", "13"),
        ("/usr/bin/ld: cannot find -lboost_system", "dependency-missing", "libboost-system-dev"),
    ],
)
def test_the_name_in_an_error_is_looked_up(text, rule, remedy):
    (finding,) = explain(text.encode())
    assert finding.id == rule and finding.evidence[0].startswith("line 1: ")
    assert remedy in " ".join(each.text for each in finding.remedies)


def test_a_windows_log_gets_no_linux_commands():
    (finding,) = explain(rb"C:\work> nvcc k.cu" + b"\n'nvcc' is not recognized as an internal or external command")
    assert finding.id == "nvcc-missing" and not any("apt" in remedy.text for remedy in finding.remedies)


def test_an_unknown_cause_is_called_unknown_with_the_first_real_error():
    log = "error: subprocess-exited-with-error\nk.cu(3): warning: unused\n"
    log += "k.cu(9): error: expected a name\nmake: *** [k] Error 1"
    run = gpudoctor("explain", "-", input=log)
    assert (
        run.code == 0 and "line 3" in run.out and "expected a name" in run.out and "`gpudoctor check PATH`" in run.out
    )
    assert run.out.splitlines()[-1].startswith("The cause is not known") and "code" not in run.out
    late = explanation(b"-Werror: on\n" * 500_000 + b"KeyError: 'depth'").first_error
    assert (late.line, late.lines) == (500_001, ("KeyError: 'depth'",))


def test_a_warning_that_the_program_went_on_after_is_not_the_cause_of_an_unrelated_error():
    warning = b"cuda.py:9: UserWarning: Found no NVIDIA driver on your system.\n"
    assert explain(warning + b"KeyError: 'depth'") == ()
    assert [each.id for each in explain(warning + b"RuntimeError: no GPU to train on")] == ["driver-missing"]


def test_empty_logs_binary_files_and_notebooks_that_only_quote_an_error():
    assert "The log is empty" in gpudoctor("explain", "-", input=" \n").out
    refused = gpudoctor("explain", sys.executable)
    assert refused.code == 2 and "binary file" in refused.err
    assert explanation(notebook(LOGS["arch-unsupported"])).is_empty


@needs("nvcc")
@needs_no_gpu
def test_here_chooses_between_causes_and_makes_the_remedy_exact():
    insufficient = "CUDA driver version is insufficient for CUDA runtime version"
    assert as_json("explain", "-", input=insufficient).ids() == ["driver-too-old"]
    assert as_json("explain", "-", "--here", input=insufficient).ids() == ["driver-missing"]
    off_path = as_json("explain", "-", "--here", input="sh: 1: nvcc: not found").finding("nvcc-missing")
    assert "export CUDA_HOME=/" in off_path["remedies"][0]["text"]

    venv = Environment()
    _, c10 = venv.with_torch("2.8.0", "12.6")
    venv.register(
        "torchvision", "0.19.1", cc(venv.site / "torchvision/_C.so", calling("_ZN3c104cuda9SetDeviceEi"), c10)
    )
    run = as_json("explain", "-", "--here", "--python", venv.python, input=LOGS["extension-torch-mismatch"])
    assert "torch==2.8.0 torchvision==0.23.0" in run.finding("extension-torch-mismatch")["remedies"][0]["text"]
    assert gpudoctor("explain", "-", "--python", venv.python, input="").code == 2


@pytest.mark.parametrize(
    ("module", "expected"),
    [("tensorrt", ["dependency-missing"]), ("ops.scatter_gpu", ["extension-not-built"]), ("utils", []), ("jax.x", [])],
)
def test_a_module_that_is_not_found_is_judged_by_its_name(module, expected):
    assert [finding.id for finding in explain(f"ModuleNotFoundError: No module named '{module}'".encode())] == expected
