"""`env`: the plan as variables, for builds that are not watched."""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from gpudoctor.commands.env.formats import EXPORTS
from gpudoctor.intercept.variables import original_environment, plan_variables
from support import GPUDOCTOR, as_json, gpudoctor, needs, needs_gcc_12_2, script
from support.machines import machine, verdict
from support.projects import SETUP, miscompiled_project, shell

BUILD = "cmake -B build >/dev/null && cmake --build build >/dev/null && build/app"


def under_env(text, options="", **env):
    return shell(f'eval "$({shlex.join(GPUDOCTOR)} env {options})" && {text}', **env)


@needs_gcc_12_2
@pytest.mark.parametrize("options", ["", "--fix"])
@pytest.mark.parametrize(
    "rule",
    [
        "CXXFLAGS += -O2\napp: app.cpp",
        "CXXFLAGS = -O2\napp: app.cpp",
        "CFLAGS += -O3\napp: ; nvcc -x cu $(CFLAGS) -Xcompiler -O3 app.cpp -o app",
    ],
)
def test_a_makefile_that_optimises_is_still_right(rule, options):
    miscompiled_project()
    Path("Makefile").write_text(rule + "\n")
    assert "OK" in under_env("make && ./app", options).stdout


@needs_gcc_12_2
def test_cmake_c_repairs_a_release_folder_whose_project_pins_its_type():
    miscompiled_project("set(CMAKE_BUILD_TYPE Release)")
    assert "WRONG" in shell(BUILD).stdout
    Path("plan.cmake").write_text(gpudoctor("env", "--format", "cmake").out)
    assert "OK" in shell(BUILD.replace("-B", "-C plan.cmake -B")).stdout


def test_cmake_c_beats_cudahostcxx(tmp_path):
    miscompiled_project(source="app.cu")
    Path("plan.cmake").write_text(gpudoctor("env", "--format", "cmake").out)
    assert shell("cmake -C plan.cmake -B build", CUDAHOSTCXX=script(tmp_path / "broken", "exit 1")).returncode == 0


def test_release_lowers_no_level_and_keeps_asserts():
    check = "#if !defined __OPTIMIZE__\n#error lowered\n#endif\n"
    Path("setup.py").write_text(SETUP)
    for name in ("a.c", "b.cpp"):
        Path(name).write_text(check)
    assert under_env(f"{shlex.quote(sys.executable)} setup.py build_ext", "--fix").returncode == 0
    Path("setup.py").unlink()
    own = {"CXXFLAGS": "-Ofast -fno-fast-math", "CFLAGS": "-Os", "CUDAFLAGS": "-Xcompiler -O2"}
    variables = as_json("env", "--fix", env=own).json["env"]
    for name, flags in own.items():
        assert [word for word in variables.get(name, flags).split() if "-O" in word] == [
            w for w in flags.split() if "-O" in w
        ]
    assert "NDEBUG" not in json.dumps(variables)


@pytest.mark.parametrize(
    ("changes", "archs"), [({"gpus": ()}, None), ({}, "90"), ({"gpus": (), "request": {"archs": ("80",)}}, "80")]
)
def test_cmake_gets_no_blind_architecture(changes, archs):
    report = verdict(machine(**changes))
    variables = plan_variables(report.plan, report.facts, {})
    assert (variables.get("CUDAARCHS"), "TORCH_CUDA_ARCH_LIST" in variables) == (archs, True)
    assert ("set(CMAKE_CUDA_ARCHITECTURES" in EXPORTS["cmake"](report, variables)) == bool(archs)


@needs("fish")
@pytest.mark.parametrize("output", ["sh", "fish"])
def test_fish_reads_the_same_values(output):
    report = verdict(machine(request={"cxxflags": ("-DA=\"it's \\\\ $HOME (id)\\",)}), build_type="debug")
    variables = plan_variables(report.plan, report.facts, {"PATH": "/usr/bin:/bin"})
    Path("plan").write_text(EXPORTS[output](report, variables))
    for command in (["fish", "-N", "-c", "source plan; env -0"], ["sh", "-c", ". ./plan; env -0"]):
        if command[0] in ("fish", output):
            shown = subprocess.run(command, capture_output=True, text=True, check=True).stdout
            assert {f"{name}={value}" for name, value in variables.items()} <= set(shown.split("\0"))


def test_an_error_fails_eval_and_cmake():
    assert shell(f'eval "$({shlex.join(GPUDOCTOR)} env --nvcc /none)"').returncode == 1
    Path("plan.cmake").write_text(gpudoctor("env", "--nvcc", "/none", "--format", "cmake").out)
    assert shell("cmake -P plan.cmake").returncode == 1
    assert as_json("env", "--nvcc", "/none").json["env"] is None


def test_applying_the_plan_twice_changes_nothing():
    first = as_json("env")
    second = as_json("env", env=first.json["env"])
    assert (second.plan, second.json["env"]) == (first.plan, first.json["env"])


def test_a_later_plan_undoes_an_earlier_one_and_keeps_the_users_flags():
    facts = machine(request={"cxxflags": ("-Wall",)})
    environ = {"CXXFLAGS": "-Wall", "PATH": "/bin"}
    environ |= plan_variables(verdict(facts, build_type="debug").plan, facts, environ)
    assert original_environment(environ | {"CXXFLAGS": environ["CXXFLAGS"] + " -Wextra"})["CXXFLAGS"] == "-Wall -Wextra"
    environ |= plan_variables(verdict(facts).plan, facts, environ)
    assert (environ["CXXFLAGS"], environ["CFLAGS"], environ["CMAKE_BUILD_TYPE"]) == ("-Wall", None, None)
    assert not any("-O0" in (value or "") for name, value in environ.items() if name != "GPUDOCTOR_APPLIED")


def test_a_permission_exports_no_flag_and_no_build_type():
    permitted, asked = (verdict(machine(), build_type=choice) for choice in ("auto", "release"))
    names = {"CFLAGS", "CXXFLAGS", "CUDAFLAGS", "MAKEFLAGS", "CMAKE_BUILD_TYPE"}
    assert names.isdisjoint(plan_variables(permitted.plan, permitted.facts, {}))
    variables = plan_variables(asked.plan, asked.facts, {})
    assert (variables["CXXFLAGS"], variables["CMAKE_BUILD_TYPE"]) == ("-O3", "Release")


@needs_gcc_12_2
def test_each_makefile_keeps_its_own_flags_and_what_it_starts_gets_the_cure():
    Path("Makefile").write_text(
        "CXXFLAGS ?= -DTOP\n%.x: CXXFLAGS += -DPATTERN\n"
        "all: a.x ; @echo $$CXXFLAGS; $(MAKE) -sf sub.mk; $(MAKE) -sf exporting.mk\na.x: ; @echo $(CXXFLAGS)"
    )
    Path("sub.mk").write_text("CXXFLAGS ?= -DSUB\nall: ; @echo $(CXXFLAGS)")
    Path("exporting.mk").write_text("export CXXFLAGS = -DEXPORTED\nall: ; @$(MAKE) -sf sub.mk")
    lines = under_env(
        "make; make -f sub.mk CXXFLAGS=-DGIVEN; CXXFLAGS=-DSET make -f sub.mk", "--fix"
    ).stdout.splitlines()
    own = [" ".join(re.findall(r"-D\w+", line)) for line in lines]
    assert own == ["-DTOP -DPATTERN", "-DTOP", "-DSUB", "-DEXPORTED", "-DGIVEN", "-DSET"]
    assert all("-fno-store-merging" in line for line in lines)


@needs_gcc_12_2
def test_copies_of_the_flags_get_the_cure_and_makeflags_can_go_through_a_shell():
    Path("Makefile").write_text("all: ; @$(MAKE) -sf sub.mk $(MAKEFLAGS)")
    Path("sub.mk").write_text(
        "CXXFLAGS ?= -O2\nA := -Wall \\\n ${CXXFLAGS}\nB := $(A)\nNV := -Xcompiler $(CXXFLAGS)\n"
        "all: ; @echo $(B); echo $(NV)"
    )
    copy, for_nvcc = under_env("make", "--fix").stdout.splitlines()
    assert copy.startswith("-Wall -O2 -fno-store-merging") and for_nvcc == "-Xcompiler -O2"


@needs_gcc_12_2
def test_cmake_c_takes_back_a_debug_plan_and_keeps_the_users_flags():
    miscompiled_project()
    for name, options in (("debug", []), ("cured", ["--fix"])):
        Path(f"{name}.cmake").write_text(gpudoctor("env", "--format=cmake", *options).out)
    shell("cmake -C debug.cmake -B a; cmake -B b -DCMAKE_CXX_FLAGS=-DOWN; cmake -C debug.cmake -B b")
    a, b = (shell(f"cmake -C cured.cmake -B {folder} && cmake --build {folder} -v").stdout for folder in "ab")
    assert "-fno-store-merging" in a and " -O" not in a and "-DOWN -fno-store-merging" in b and " -O" not in b


@pytest.mark.parametrize("output", ["sh", "github", "json", "cmake"])
def test_awkward_text_survives_every_format(output):
    folder, flag = "/opt/Kim's tools;x", '-DA="$(touch pwned) ${HOME} `id` \\ #"'
    facts = machine(host={"path": f"{folder}/g++", "cxx": f"{folder}/g++"}, request={"cxxflags": (flag,)})
    report = verdict(facts)
    text = EXPORTS[output](report, plan_variables(report.plan, facts, {}))
    if output == "sh":
        Path("plan.sh").write_text(text)
        compiler, flags = shell('. ./plan.sh; printf "%s\\n" "$CUDAHOSTCXX" "$CXXFLAGS"').stdout.splitlines()
    elif output == "cmake":
        Path("plan.cmake").write_text(text + '\nmessage("${CMAKE_CUDA_HOST_COMPILER}\\n${CMAKE_CXX_FLAGS}")')
        compiler, flags = shell("cmake -P plan.cmake").stderr.splitlines()
    else:
        variables = (
            json.loads(text)["env"]
            if output == "json"
            else dict(line.partition("=")[::2] for line in text.splitlines())
        )
        compiler, flags = variables["CUDAHOSTCXX"], variables["CXXFLAGS"]
    assert (compiler, shlex.split(flags)[0]) == (f"{folder}/g++", flag)
    assert not Path("pwned").exists()
