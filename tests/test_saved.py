"""What users saved with 0.2.0 opens whole, and what their programs read from it is still written.

The samples are real output, with the names of hosts, GPUs and environments replaced; node2 is a copy of node1, and
node3's reason is made up. They are never edited.
"""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from test_reports import contains

from gpudoctor.report.formats.json import render
from gpudoctor.workflows.saved import load_report
from support import REPOSITORY, as_json, gpudoctor, needs, needs_gcc_12_2, needs_no_gpu

SAVED = REPOSITORY / "tests/saved/0.2.0"
TARGET = ("--assume=gpu=7.5", "--assume=driver=580")


def stored(name):
    sample = json.loads((SAVED / name).read_text())
    del sample["gpudoctor"]
    return sample


def keys_and_types(value, path=()):
    if isinstance(value, dict):
        return {each for key, inner in value.items() for each in keys_and_types(inner, (*path, key))}
    if isinstance(value, list):
        return {(path, list)}.union(*(keys_and_types(item, (*path, "[]")) for item in value))
    return {(path, type(value))}


@pytest.mark.parametrize("name", ["report-project.json", "fleet/node1.json"])
def test_a_report_opens_whole_and_is_judged_as_it_was(name):
    sample = stored(name)
    assert contains(json.loads(render(load_report(SAVED / name), False)), sample)
    errors = [finding["id"] for finding in sample["findings"] if finding["severity"] == "error"]
    assert as_json("check", "--from", SAVED / name).ids("error") == errors


def test_a_folder_of_a_fleet_gives_the_same_answer():
    assert contains(as_json("fleet compare", SAVED / "fleet").json, stored("fleet.json"))


def test_a_config_keeps_its_libraries():
    run = as_json("check", "--from", SAVED / "report-project.json", "--config", SAVED / "config.toml")
    assert "cuBLAS, NCCL" in run.finding("cuda-library-missing")["title"]


@needs_gcc_12_2
@needs_no_gpu
@needs("nvcc")
def test_a_record_and_an_inspection_keep_their_keys():
    shutil.copy(REPOSITORY / "examples/project/scale.cu", ".")
    gpudoctor("run", "--record=record.json", "--", "nvcc", "-arch=sm_86", "-c", "scale.cu")
    assert keys_and_types(stored("record.json")) <= keys_and_types(json.loads(Path("record.json").read_text()))
    assert keys_and_types(stored("inspect.json")) <= keys_and_types(as_json("inspect", "scale.o", *TARGET).json)


@needs_gcc_12_2
@needs_no_gpu
def test_a_search_for_miscompiles_keeps_its_keys():
    assert keys_and_types(stored("fuzz.json")) <= keys_and_types(as_json("fuzz", "--seconds=1e-9").json)


@needs_gcc_12_2
def test_a_build_folder_keeps_its_plan_and_is_not_refused():
    Path("CMakeLists.txt").write_text("cmake_minimum_required(VERSION 3.24)\nproject(p CXX)\nadd_executable(p p.cpp)")
    Path("p.cpp").write_text("int main() {}")
    os.mkdir("build")
    plan = Path(shutil.copy(SAVED / "gpudoctor-plan.cmake", "build")).absolute()
    options = [f"-DCMAKE_PROJECT_TOP_LEVEL_INCLUDES={plan}", "-DCMAKE_BUILD_TYPE=Release"]
    subprocess.run(["cmake", "-B", "build", *options], check=True)
    assert "-fno-store-merging" in subprocess.check_output(["cmake", "--build", "build", "-v"], text=True)

    # Without the plan, only the ledger tells that the object was built with the cure.
    plan.write_text("")
    subprocess.run(["cmake", "-B", "build"], check=True)
    os.utime("build/CMakeFiles/p.dir/p.cpp.o", (1e9, 1e9))
    build = ("run", "--fix", "--", "cmake", "--build", "build")
    assert gpudoctor(*build).code == 1
    shutil.copy(SAVED / "gpudoctor-watched.json", "build/CMakeFiles")
    assert gpudoctor(*build).code == 0
