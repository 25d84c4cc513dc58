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

from gpudoctor.engine.saved import load_report
from gpudoctor.model.records import to_data
from gpudoctor.report.formats import Reporter
from gpudoctor.report.machine import outline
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
    assert contains(json.loads(Reporter("json", outline).render(load_report(SAVED / name), False)), sample)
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
    # So that nothing is newer than the times that are set below.
    options += ["-DCMAKE_CXX_FLAGS=-nostdinc", "-DCMAKE_SUPPRESS_REGENERATION=ON", "-DCMAKE_CXX_COMPILER_WORKS=1"]
    subprocess.run(["cmake", "-B", "build", *options], check=True)
    assert "-fno-store-merging" in subprocess.check_output(["cmake", "--build", "build", "-v"], text=True)

    # Without the plan, only the ledger tells that the object was built with the cure.
    plan.write_text("")
    subprocess.run(["cmake", "-B", "build"], check=True)
    for file in Path().rglob("*"):
        os.utime(file, (1e9, 1e9))
    build = ("run", "--fix", "--", "cmake", "--build", "build")
    assert gpudoctor(*build).code == 1
    shutil.copy(SAVED / "gpudoctor-watched.json", "build/CMakeFiles")
    assert gpudoctor(*build).code == 0


def contains(whole, part):
    if isinstance(part, dict):
        return all(contains(whole[key], value) for key, value in part.items())
    if isinstance(part, list):
        return len(whole) == len(part) and all(map(contains, whole, part))
    return whole == part


@pytest.mark.parametrize("path", sorted(REPOSITORY.glob("tests/saved/report-*.json")), ids=lambda path: path.name)
def test_reports_of_every_released_schema_open_whole(path):
    stored = json.loads(path.read_text())
    assert contains(to_data(load_report(path).facts), stored["facts"])
    assert as_json("check", "--from", path).plan["build_type"] == stored["plan"]["build_type"]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("", "not valid JSON"),
        ("[1]", "not a report"),
        ('{"schema": 9, "facts": {}}', "upgrade gpudoctor"),
        ('{"schema": 1, "facts": {"system": 3}}', "report.facts.system must be a table"),
        ("[" * 200_000, "nested too deeply"),
        (" " * 2**25, "larger than the limit"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_report_is_refused_with_its_cause(content, words):
    Path("bad.json").write_text(content)
    run = gpudoctor("check", "--from", "bad.json")
    assert run.code == 2
    assert words in run.err
