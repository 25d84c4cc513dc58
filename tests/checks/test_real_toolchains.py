"""`check` against what real compilers do. Run with `make test-toolchains`."""

import shlex
import subprocess
from pathlib import Path

import pytest

from support import PROGRAMS, as_json, environment, first_on_path, gpudoctor, needs_gcc_12_2, script, toolchains

pytestmark = pytest.mark.toolchains

NVCCS = ["12.0", "12.4", "12.6", "12.8", "13.0", "13.2", "13.5"]
HOSTS = [
    "gcc-7.5.0",
    "gcc-11.4.0",
    "gcc-12.4.0",
    "gcc-13.4.0",
    "gcc-14.4.0",
    "gcc-16.2.0",
    "clang-18.1.8",
    "clang-21.1.8",
]
PAIRS = [(nvcc, host) for nvcc in NVCCS for host in [*HOSTS, "glibc-2.41", "glibc-2.43"]] + [("mixed", "gcc-13.4.0")]

# Written apart from the trials, and compiled in full, as a project's source would be.
STDLIB = """
#include <functional>
#include <vector>
#include <cmath>
#include <cuda_fp16.h>
__global__ void kernel(float* x) { *x = sqrtf(*x); }
int main() { std::vector<int> v(1); std::function<int(int)> f = [](int i) { return i; }; return f(v[0]); }
"""
HEAVY = (
    "".join(f"#include <{name}>\n" for name in ("chrono", "memory", "random", "mutex", "string", "immintrin.h"))
    + STDLIB
)
CAUSES = {
    "unsupported GNU": "host-compiler-unsupported",
    "unsupported clang": "host-compiler-unsupported",
    "mathcalls.h": "glibc-header-clash",
    "__builtin_ia32": "intrinsics-header-clash",
    "include/c++/": "libstdcxx-header-clash",
    "Unsupported .version": "toolkit-mixed",
}
NOT_ABOUT_BUILDING = {"gcc-store-merging"}


def compile_for_real(source, nvcc, host, flags):
    Path("real.cu").write_text(source)
    command = [nvcc, "-ccbin", host, *flags, "-O3", "real.cu", f"-L{nvcc.parents[1]}/lib"]
    return subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


@pytest.mark.parametrize(("nvcc_name", "host_name"), PAIRS)
def test_check_agrees_with_a_real_compile(nvcc_name, host_name, record_property):
    nvcc, flags = toolchains.nvcc(nvcc_name), []
    if host_name.startswith("glibc"):
        host, flags = "/usr/bin/g++", ["-Xcompiler", f"--sysroot={toolchains.sysroot(host_name[6:])}"]
    else:
        host = toolchains.host(host_name)
    real, severity = compile_for_real(STDLIB, nvcc, host, flags), "error"
    if real.returncode == 0:
        real, severity = compile_for_real(HEAVY, nvcc, host, flags), "warning"
    record_property("real", severity if real.returncode else "builds")

    run = as_json("check", "--nvcc", nvcc, "--host-compiler", host, "--flags", shlex.join(flags))

    problems = [name for name in run.problems if name not in NOT_ABOUT_BUILDING]
    if real.returncode == 0:
        assert (run.code, problems) == (0, []), run
        return
    errors = [line for line in real.stdout.splitlines() if "error" in line or "fatal" in line]
    cause = next(rule for line in errors for sign, rule in CAUSES.items() if sign in line)
    assert problems == [cause], real.stdout
    assert (run.finding(cause)["severity"], run.code) == (severity, int(severity == "error"))
    assert as_json("explain", "-", input=real.stdout).ids()[:1] == [cause], real.stdout


def test_a_sound_gcc_gets_release_with_no_warning_and_passes():
    run = as_json("test", "--host-compiler", toolchains.host("gcc-13.4.0"))
    assert (run.code, run.plan["build_type"], run.problems) == (0, "Release", []), run


@pytest.mark.parametrize(("nvcc", "host"), [("12.0", "gcc-7.5.0"), ("12.6", "clang-18.1.8"), ("13.5", "gcc-16.2.0")])
def test_the_operators_pass_on_old_and_new_toolchains(nvcc, host):
    run = as_json("test", "--nvcc", toolchains.nvcc(nvcc), "--host-compiler", toolchains.host(host))
    assert run.code == 0, run


def test_fix_makes_nvcc_12_8_build_against_glibc_2_41():
    flags = f"-Xcompiler --sysroot={toolchains.sysroot('2.41')}"
    options = ["--nvcc", toolchains.nvcc("12.8"), "--flags", flags]
    Path("heavy.cu").write_text(HEAVY)
    broken = as_json("check", *options)
    assert broken.code == 1
    assert broken.finding("glibc-header-clash")["remedies"][0]["verified"]
    assert as_json("check", *options, "--fix").plan["build_type"] == "Release"
    assert gpudoctor("run", *options, "--fix", "--", "nvcc", "heavy.cu", "-o", "heavy").code == 0
    assert Path("heavy").exists()


def test_fix_moves_to_a_compiler_that_was_proven(tmp_path):
    script(tmp_path / "bin" / "gcc", f'exec {toolchains.host("gcc-16.2.0")} "$@"')
    script(tmp_path / "bin" / "g++-14", f'exec {toolchains.host("gcc-14.4.0")} "$@"')
    options = {"env": {"PATH": first_on_path(tmp_path / "bin")}}
    nvcc = ["--nvcc", toolchains.nvcc("12.8")]
    remedy = as_json("check", *nvcc, **options).finding("host-compiler-unsupported")["remedies"][0]
    assert remedy["verified"] and "g++-14" in remedy["text"]
    fixed = as_json("check", *nvcc, "--fix", **options)
    assert (fixed.code, fixed.plan["host_compiler"]) == (0, str(tmp_path / "bin" / "g++-14"))


def test_a_standard_that_nvcc_silently_drops_is_an_error():
    run = as_json(
        "check", "--nvcc", toolchains.nvcc("12.8"), "--host-compiler", toolchains.host("gcc-7.5.0"), "--std", "20"
    )
    assert run.ids("error") == ["std-unsupported"], run


def test_the_cache_sees_a_new_compiler_behind_an_unchanged_wrapper(tmp_path):
    wrapper = script(tmp_path / "g++", 'exec "$(cat ' + str(tmp_path / "choice") + ')" "$@"')
    versions = []
    for host in ("gcc-13.4.0", "gcc-16.2.0"):
        (tmp_path / "choice").write_text(str(toolchains.host(host)))
        run = as_json("check", "--nvcc", toolchains.nvcc("12.8"), "--host-compiler", wrapper)
        versions.append((run.json["facts"]["host"]["version"], run.json["facts"]["trials"][0]["status"]))
    assert versions == [("13.4.0", "passed"), ("16.2.0", "build-failed")]


@needs_gcc_12_2
def test_bisect_tries_another_version_of_the_compiler():
    env = environment(PATH=f"{environment()['PATH']}:{toolchains.host('gcc-13.4.0').parent}")
    result = as_json("bisect", PROGRAMS / "miscompile_store_merge.cpp", env=env).json
    assert (result["verdict"], result["cure"]) == ("compiler-bug", ["-fno-store-merging"])
    assert "with gcc 13.4.0, Release passes" in result["evidence"]
    command = ["sh", "-c", f"g++ -O2 {PROGRAMS / 'miscompile_store_merge.cpp'} && ./a.out"]
    assert "with gcc 13.4.0, Release passes" in as_json("bisect", "--", *command, env=env).json["evidence"]


def test_bisect_tries_another_nvcc_for_a_device_fault():
    # The "test" reads the PTX, so that a fault of one nvcc's device code can be had without a GPU.
    Path("k.cu").write_text("__global__ void k(float* x) { *x = sinf(*x); }")
    text = "nvcc --use_fast_math -ptx k.cu && { ! grep -q sin.approx k.ptx || grep -q 'release 12' k.ptx; }"
    env = environment(PATH=f"{environment()['PATH']}:{toolchains.nvcc('12.8').parent}")
    result = as_json("bisect", "--", "sh", "-c", text, env=env).json
    assert result["side"] == "device"
    assert "with nvcc 12.8.93, Release passes" in result["evidence"]


def test_run_checks_another_nvcc_and_gives_an_old_one_the_named_host_compiler():
    Path("k.cu").write_text("#if __GNUC__ != 11\n#error another compiler\n#endif")
    host = toolchains.host("gcc-11.4.0")
    run = gpudoctor("run", "--host-compiler", host, "--", toolchains.nvcc("12.4"), "-c", "k.cu")
    assert (run.code, "Also checked, since the build calls it: nvcc 12.4" in run.err) == (0, True), run


def test_bisect_sees_past_the_trap_that_gcc_13_puts_on_a_missing_return():
    run = as_json("bisect", "--host-compiler", toolchains.host("gcc-13.4.0"), PROGRAMS / "ub_missing_return.cpp")
    assert (run.code, run.json["verdict"], run.json["cure"]) == (0, "undefined-behaviour", [])


def test_bisect_gives_clang_a_language_cure():
    result = as_json("bisect", "--host-compiler", toolchains.host("clang-18.1.8"), PROGRAMS / "ub_overflow.cpp").json
    assert (result["verdict"], result["cure"]) == ("undefined-behaviour", ["-fwrapv"])
