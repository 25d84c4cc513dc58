import gzip
import textwrap
from pathlib import Path

import pytest

from gpudoctor.rules.book import bundled
from gpudoctor.system.log_files import PIECE
from gpudoctor.workflows.explain import explain_log
from support import as_json, gpudoctor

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
    "across-two-pieces": lambda text: b"compiling\n" * ((PIECE - 40) // 10) + text.encode(),
    "one-long-line": lambda text: b"x" * (2 * PIECE - 40) + b" " + text.encode(),
}


def explain(content):
    Path("build.log").write_bytes(content)
    return explain_log("build.log", bundled()).findings


@pytest.mark.parametrize("disguise", DISGUISES)
def test_the_root_cause_survives_how_the_log_was_saved(disguise):
    # A name in capitals is another name.
    logs = {rule: text for rule, text in LOGS.items() if disguise != "upper" or bundled().rules[rule].log}
    found = {rule: [finding.id for finding in explain(DISGUISES[disguise](text + "\n"))] for rule, text in logs.items()}
    assert found == {rule: [rule] for rule in logs}


@pytest.mark.parametrize(
    "text",
    [
        "",
        'kernel.cu(12): error: identifier "blockidx" is undefined',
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
