"""Where a wrong setting comes from, and remedies that are followed as they are printed."""

import subprocess

import pytest

from support import as_json, needs, slow_but
from support.trees import follow, snapshot, write

pytestmark = needs("nvcc")
KERNEL = "__global__ void k() {}\n"
TARGET = ("--assume", "gpu=8.6", "--assume", "driver=620")
CMAKE = "cmake_minimum_required(VERSION 3.22)\n"
# The files, the place of the setting, and the first command of the first remedy.
OLD_ARCHITECTURE = {
    "make variable": (
        {"Makefile": "# The GPU.\nDEVICE_SM = 35\nk.o: k.cu\n\tnvcc -arch=sm_$(DEVICE_SM) -c k.cu\n"},
        {"file": "Makefile", "line": 2, "variable": "DEVICE_SM"},
        ["make", "DEVICE_SM=86"],
    ),
    "among other flags": (
        {"Makefile": "FLAGS = -DKEPT -arch=sm_35\nk.o: k.cu\n\tnvcc $(FLAGS) -c k.cu\n"},
        {"file": "Makefile", "line": 1, "variable": "FLAGS"},
        ["make", "FLAGS=-DKEPT -arch=sm_86"],
    ),
    "recipe": (
        {"Makefile": "k.o: k.cu\n\tnvcc -arch=sm_35 -c k.cu\n"},
        {"file": "Makefile", "line": 2, "variable": None},
        ["gpudoctor", "run", "--arch", "86", "--", "make"],
    ),
    "cmake cache": (
        {
            "CMakeLists.txt": CMAKE + 'project(p CXX CUDA)\nset(SM 35 CACHE STRING "")\nadd_library(k k.cu)\n'
            "set_property(TARGET k PROPERTY CUDA_ARCHITECTURES ${SM})"
        },
        {"file": "CMakeLists.txt", "line": 3, "variable": "SM"},
        ["cmake", "-B", "build", "-DSM=86"],
    ),
}


@pytest.mark.parametrize("kind", slow_but(OLD_ARCHITECTURE, "make variable", "recipe"))
def test_the_remedy_is_the_override_that_the_project_obeys(kind):
    files, location, command = OLD_ARCHITECTURE[kind]
    folder = write({"k.cu": KERNEL, **files})
    before = snapshot(folder)
    finding = as_json("check", folder, *TARGET).finding("arch-unsupported")
    remedy = finding["remedies"][0]
    assert (finding["location"], remedy["commands"][0], remedy["verified"]) == (location, command, True)
    assert snapshot(folder) == before
    follow(remedy, folder)
    assert b"sm_86" in next(folder.rglob("k*.o")).read_bytes()


@pytest.mark.slow
def test_a_variable_that_the_project_overwrites_is_not_offered():
    text = CMAKE + "set(CMAKE_CUDA_ARCHITECTURES 35)\nproject(p CXX CUDA)\nadd_library(k k.cu)"
    folder = write({"k.cu": KERNEL, "CMakeLists.txt": text})
    remedies = as_json("check", folder, *TARGET).finding("arch-unsupported")["remedies"]
    assert not any("-DCMAKE_CUDA_ARCHITECTURES" in remedy["text"] for remedy in remedies)
    follow(remedies[0], folder)


@pytest.mark.slow
def test_one_command_gets_past_a_toolkit_that_is_not_there_and_the_architecture_behind_it():
    makefile = "HOME_OF = /opt/cuda-9.1\nSM = 30\nk.o: k.cu\n\t$(HOME_OF)/bin/nvcc -arch=sm_$(SM) -c k.cu\n"
    folder = write({"k.cu": KERNEL, "Makefile": makefile})
    follow(as_json("check", folder, *TARGET).finding("nvcc-missing")["remedies"][0], folder)


CURABLE = {
    "lambda": ("void f() { auto l = [] __device__() {}; }", "", "--extended-lambda"),
    "header": ("int f(int* p) { return std::accumulate(p, p + 2, 0); }", "", "-include numeric"),
    "standard": ("#include <optional>\nstd::optional<int> o;", "-std=c++14", "-std=c++17"),
}


@pytest.mark.parametrize("kind", slow_but(CURABLE, "lambda"))
def test_a_cure_is_tried_on_the_call_that_fails_by_check_and_by_run(kind):
    source, flags, cure = CURABLE[kind]
    folder = write({"k.cu": source, "Makefile": f"k.o: k.cu\n\tnvcc {flags} -c k.cu\n"})
    assert subprocess.run(["make"], cwd=folder, capture_output=True).returncode
    foreseen = next(f for f in as_json("check", folder).json["findings"] if f["severity"] == "error")["remedies"][0]
    follow(foreseen, folder)
    (folder / "k.o").unlink()
    failed = as_json("run", "--record", "../record.json", "--", "make", cwd=folder)
    assert (failed.code, cure in failed.err, (folder / "k.o").exists()) == (2, True, False), failed


def test_an_ordinary_mistake_gets_no_cure():
    folder = write({"k.cu": "int f() { return tile; }", "Makefile": "k.o: k.cu\n\tnvcc -c k.cu\n"})
    run = as_json("check", folder)
    assert run.ids("error") == ["source-does-not-compile"]
    assert not any(remedy["verified"] for remedy in run.finding("source-does-not-compile")["remedies"])
