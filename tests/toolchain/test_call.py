"""The one model of a compiler call: what it reads, what it keeps, and that the real compilers agree."""

import re
import shlex
import subprocess
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpudoctor.system.files import read_response_file
from gpudoctor.toolchain import gencode, option_tables
from gpudoctor.toolchain.archs import parse_arch
from gpudoctor.toolchain.arguments import behind_xcompiler
from gpudoctor.toolchain.call import CompilerCall
from support import as_json, seeded

FILES = {"host.rsp": "-O2 '-DA=b c' @inner.rsp", "inner.rsp": "-g x.cpp", "nvcc.txt": '-O3 -I"a b"', "loop": "@loop"}
PIECES = [
    *("-O2", "-O", "-g", "-DX", "-D", "-I", "a", "k.cu", "-c", "-o", "-Xcompiler", "-O2,-g", "'", "--", "-x", "cu"),
    *("@host.rsp", "@loop", "@gone", "-optf", "nvcc.txt", "-gencode", "arch=compute_80,code=sm_80", "-arch=sm_86", ""),
]
some_words = st.lists(st.sampled_from(PIECES) | st.text(max_size=6), max_size=8)
some_family = st.sampled_from(["nvcc", "gcc", "clang"])


def call(text):
    return CompilerCall.of_command(shlex.split(text), read=FILES.get)


@pytest.fixture(scope="module")
def nvcc():
    return as_json("check", "--assume=gcc=13.3", cwd="/").plan["nvcc"]


@seeded
@given(some_family, some_words)
def test_any_words_are_printed_back_as_they_were(family, words):
    parsed = CompilerCall.of_flags(family, words, FILES.get)
    assert parsed.flags == tuple(words)
    assert parsed.rewriting(lambda option: None, host_too=True) == parsed
    assert parsed.stage in ("query", "preprocess", "compile", "link")


@seeded
@given(some_family, some_words)
def test_an_added_flag_is_read_as_a_flag_and_moves_no_other_word(family, words):
    printed = CompilerCall.of_flags(family, words, FILES.get).adding(["-DADDED"]).flags
    assert "ADDED" in CompilerCall.of_flags(family, printed, FILES.get).values("-D")
    assert [word for word in printed if word != "-DADDED"] == words


@seeded
@given(st.lists(st.text("ab-=, '\"$", min_size=1, max_size=8), max_size=5))
def test_host_flags_survive_xcompiler(words):
    assert CompilerCall.of_flags("nvcc", behind_xcompiler(words)).passed_to_host.flags == tuple(words)


@seeded
@given(*[st.lists(st.sampled_from(["-O2", "-g", "-DX", "-Xcompiler -O2", "-I a"]), max_size=5).map(" ".join)] * 2)
def test_ending_with_flags_twice_changes_nothing_and_loses_nothing(own, extra):
    once = call(f"nvcc {own}").ending_with(extra.split())
    assert once.ending_with(extra.split()) == once
    assert set(once.options) == set(call(f"nvcc {own} {extra}").options)


def test_options_that_repeat_on_purpose_all_stay():
    flags = shlex.split("-Werror a -Werror b -Xlinker -z -Xlinker now -Xlinker -z -Xlinker relro -lm -lx -lm")
    assert CompilerCall("nvcc").ending_with(flags).flags == tuple(flags)
    assert call("nvcc -Xlinker -z -Xlinker now").ending_with(flags[-10:]).flags[:4] == (
        "-Xlinker",
        "-z",
        "-Xlinker",
        "now",
    )


@pytest.mark.parametrize(
    ("text", "family", "stage", "sources", "level"),
    [
        ("ccache distcc /opt/x86_64-linux-gnu-g++-12 -O1 -Os -c a.cc -o b.c", "gcc", "compile", ["a.cc"], "-Os"),
        ("clang++-18 -Xclang -O3 -MT t.c -x c++ a -x none b.o", "clang", "link", ["a"], None),
        ("cc -MM a.c", "gcc", "preprocess", ["a.c"], None),
        ("gcc -O -Wl,-O2 --version", "gcc", "query", [], "-O"),
        ("g++ -c @host.rsp", "gcc", "compile", ["x.cpp"], "-O2"),
        ("sccache nvcc a.cpp.in -x cu -dc --optimize 2", "nvcc", "compile", ["a.cpp.in"], "-O2"),
        ("nvcc -Xptxas -O3 -Xlinker -O1 -Ofc max -ptx a.cu", "nvcc", "compile", ["a.cu"], None),
        ("nvcc --options-file nvcc.txt a.cu", "nvcc", "link", ["a.cu"], "-O3"),
    ],
)
def test_questions(text, family, stage, sources, level):
    parsed = call(text)
    assert (parsed.family, parsed.stage, parsed.sources, parsed.level) == (family, stage, sources, level)


def test_lists_libraries_and_the_host_side():
    parsed = call("nvcc --library cublas,m -lz -lineinfo -Ia,b --pre-include=x.h -Xcompiler -isystem -Xcompiler /y")
    assert parsed.libraries == ["cublas", "m", "z"]
    assert parsed.host_side.flags == ("-Ia", "-Ib", "-include", "x.h", "-isystem", "/y")
    assert parsed.host_side.values("-isystem") == ["/y"]


def test_a_response_file_is_kept_until_something_in_it_changes():
    assert str(call("g++ @host.rsp -w").without("-w")) == "g++ @host.rsp"
    assert call("g++ @host.rsp").without("-O").flags == ("-DA=b c", "@inner.rsp")
    assert call("nvcc -Xcompiler @host.rsp -optf nvcc.txt").response_files == ["host.rsp", "inner.rsp", "nvcc.txt"]


def test_every_option_of_this_nvcc_is_in_the_tables(nvcc):
    usage = subprocess.check_output([nvcc, "--help"], text=True)
    listed = re.findall(r"(?m)^(--\S+)( \S.*?)? +\((-\S+)\) *$", usage)
    assert len(listed) > 100
    for long, value, short in listed:
        table = option_tables.NVCC_WITH_VALUE if value or short in ("-MF",) else option_tables.NVCC_SWITCHES
        assert table[long] == table[short], long


@pytest.mark.parametrize(
    "flags",
    [
        "-O2 -Xcompiler -O1",
        "-O0 -Xcompiler=-O1,-Os -arch=sm_90a",
        "--compiler-options '-O3 -fPIC' -gencode arch=compute_100f,code=sm_100",
        """-Xcompiler ',"-Wall","-O2"' --generate-code=arch=compute_75,code=[sm_80,compute_75]""",
        """-gencode 'arch=compute_80,code="sm_80,sm_86"' -arch sm_75 -arch sm_89 -Xcompiler @host.rsp""",
        "-arch=compute_80 -code=sm_86,compute_80 --optimize=3 -O1",
        "-optf nvcc.txt",
    ],
)
def test_nvcc_agrees_on_the_level_and_the_targets(flags, nvcc):
    Path("host.rsp").write_text("-O2")
    Path("nvcc.txt").write_text('-Xcompiler "-O1 -g"\n-arch=compute_86')
    parsed = CompilerCall.of_flags("nvcc", shlex.split(flags), read_response_file)
    steps = subprocess.run([nvcc, "--dryrun", "-c", "k.cu", *parsed.flags], capture_output=True, text=True).stderr
    host_step = next(line for line in steps.splitlines() if " -c -x c++" in line).replace("@host.rsp", "-O2")
    assert parsed.level == re.findall(r"-O\w+", host_step)[-1]
    images = {
        f"{sm}-{'virtual' if kind == 'ptx' else 'real'}" for kind, sm in re.findall(r"kind=(\w+),sm=(\w+)", steps)
    }
    assert {target.arch.cmake for target in gencode.targets_of(parsed)} == (
        images if parsed.has("-arch", "-gencode") else set()
    )


def test_targets_that_are_kept_stay_as_written_and_only_missing_ones_are_added():
    parsed = call("nvcc -gencode arch=compute_75,code=sm_86 -gencode=arch=compute_70,code=[sm_70,sm_75] -arch=sm_60")
    kept = gencode.keeping_targets(parsed, lambda target: target.arch.number >= 75)
    assert gencode.adding_archs(kept, [parse_arch("86")]).flags == (
        *("-gencode", "arch=compute_75,code=sm_86"),
        "-gencode=arch=compute_70,code=sm_75",
        "-gencode=arch=compute_86,code=compute_86",
    )
