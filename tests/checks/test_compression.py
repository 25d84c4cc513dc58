"""Compressed GPU code: what nvcc really writes, and the drivers that cannot read it."""

from pathlib import Path

import pytest

from gpudoctor.binaries.elf import read_binary
from gpudoctor.checks.compression import zstd_mode
from gpudoctor.toolchain.call import CompilerCall
from support import as_json, toolchains
from support.binaries import Environment, cc, fatbin_source, gencode, kernel_object

RULE = "compressed-code-newer-than-driver"


def problems(*arguments, driver):
    return as_json("inspect", *arguments, "--assume=gpu=8.6", f"--assume=driver={driver}").problems


@pytest.mark.toolchains
@pytest.mark.parametrize("targets", [["sm_86"], ["sm_86", "compute_86"]], ids=" ".join)
@pytest.mark.parametrize(
    "flags",
    [
        "",
        *(f"--compress-mode={mode}" for mode in ("size", "balance", "speed")),
        "-Xfatbin -compress-all",
        "-Xfatbin -compress-all,--compress-mode=balance",
        "-Xfatbin -compress-mode=size --compress-mode=speed",
        "--compress-mode=size -no-compress",
        "--compress-mode=size -Xfatbin -compress=false",
        "--compress-mode=balance -G",
    ],
)
def test_the_flags_foretell_what_cuda_12_writes(flags, targets):
    built = kernel_object("k.o", *flags.split(), *gencode(*targets), nvcc=toolchains.nvcc("12.8"))
    foretold = zstd_mode(CompilerCall.of_flags("nvcc", flags.split()), has_ptx=len(targets) > 1)
    assert read_binary(str(built)).gpu_code.has_zstd == bool(foretold)


def test_only_zstandard_needs_driver_550():
    zstd, lz4 = cc("libzstd_ops.so", fatbin_source(0x8000)), cc("liblz4_ops.so", fatbin_source(0x2000))
    assert (problems(zstd, driver=535), problems(zstd, driver=550), problems(lz4, driver=535)) == ([RULE], [], [])


def test_a_package_with_a_file_for_each_cuda_needs_only_one_that_the_driver_reads():
    venv = Environment()
    venv.register("ops", "1", cc(venv.site / "ops/libops_cuda128.so", fatbin_source(0x8000)))
    assert problems("--python", venv.python, driver=535) == [RULE]
    cc(venv.site / "ops/libops_cuda121.so", fatbin_source(0x2000))
    assert problems("--python", venv.python, driver=535) == []


@pytest.mark.toolchains
def test_a_projects_own_flags_count():
    Path("k.cu").write_text("__global__ void k() {}")
    Path("Makefile").write_text(f"k.o: k.cu\n\t{toolchains.nvcc('12.8')} -arch=sm_86 --compress-mode=size -c k.cu\n")
    options = ["--nvcc", toolchains.nvcc("12.8"), "--assume=gpu=8.6", "--assume=driver=535"]
    assert RULE in as_json("check", ".", *options).ids("error")
