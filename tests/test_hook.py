"""`run` and `env`: real builds must obey the plan."""

import json
import shlex
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from gpudoctor.report import registry
from gpudoctor.watch.guard import conflicts
from gpudoctor.watch.variables import original_environment, plan_variables
from machines import HEALTHY, machine, verdict
from support import GPUDOCTOR, PROGRAMS, REPOSITORY, as_json, environment, gpudoctor, needs_gcc_12_2, script

BUILD = "cmake -B build >/dev/null && cmake --build build >/dev/null && build/app"


def shell(text, **env):
    return subprocess.run(["sh", "-c", text], capture_output=True, text=True, env=environment(**env))


def project(*lines, source="app.cpp"):
    shutil.copy(PROGRAMS / "miscompile_store_merge.cpp", source)
    languages = "CXX CUDA" if source.endswith(".cu") else "CXX"
    head = ["cmake_minimum_required(VERSION 3.22)", f"project(app {languages})"]
    Path("CMakeLists.txt").write_text("\n".join([*head, *lines, f"add_executable(app {source})"]))


def cached_type():
    return Path("build/CMakeCache.txt").read_text().split("CMAKE_BUILD_TYPE:STRING=")[1].split()[0]


@needs_gcc_12_2
def test_a_cmake_project_is_wrong_in_release_and_right_under_run():
    project()
    assert "WRONG" in shell(BUILD, CMAKE_BUILD_TYPE="Release").stdout
    for options, build_type in (([], "Debug"), (["--fix"], "Release")):
        shutil.rmtree("build")
        assert "OK" in gpudoctor("run", *options, "--", "sh", "-c", BUILD).out
        assert cached_type() == build_type


@needs_gcc_12_2
def test_a_reused_release_folder_is_refused_and_cmake_c_repairs_it():
    project()
    assert "WRONG" in shell(BUILD, CMAKE_BUILD_TYPE="Release").stdout
    for arguments in (
        ["--", "sh", "-c", BUILD],
        ["--fix", "--", "cmake", "--build", "build"],
        ["--", "make", "-Cbuild"],
    ):
        run = gpudoctor("run", *arguments)
        assert (run.code, run.out) == (1, "")
        assert "CMakeCache.txt" in run.err
    assert (
        "warning: " + str(Path.cwd() / "build") in gpudoctor("run", "--", script(Path("go.sh").absolute(), BUILD)).err
    )
    Path("plan.cmake").write_text(gpudoctor("env", "--format", "cmake").out)
    assert "OK" in shell(BUILD.replace("-B", "-C plan.cmake -B")).stdout


@needs_gcc_12_2
@pytest.mark.parametrize("source", ["app.cpp", "app.cu"])
def test_a_project_that_sets_release_itself_is_still_right(source):
    project("set(CMAKE_BUILD_TYPE Release)", source=source)
    assert "OK" in gpudoctor("run", "--", "sh", "-c", BUILD).out


@needs_gcc_12_2
@pytest.mark.parametrize(
    "rule",
    [
        "CXXFLAGS += -O2\napp: app.cpp",
        "CXXFLAGS = -O2\napp: app.cpp",
        "app: ; nvcc -x cu -O3 -Xcompiler -O3 app.cpp -o app",
    ],
)
def test_a_makefile_that_optimises_is_still_right(rule):
    project()
    Path("Makefile").write_text(rule + "\n")
    assert "OK" in gpudoctor("run", "--", "sh", "-c", "make && ./app").out


def test_the_example_project_builds_and_runs():
    command = f"cmake -S {shlex.quote(str(REPOSITORY / 'examples/project'))} -B b && cmake --build b && b/example"
    assert "host: right" in gpudoctor("run", "--", "sh", "-c", command).out


def test_exit_codes_and_signals_pass_through():
    assert gpudoctor("run", "--", "sh", "-c", "exit 42").code == 42
    assert gpudoctor("run", "--", "no-such-command").code == 127
    command = [*GPUDOCTOR, "run", "--", "sh", "-c", "trap 'exit 7' TERM; echo ready; while :; do sleep 0.1; done"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGTERM)
    assert process.returncode == 7


def test_an_error_stops_the_command_and_fails_eval_and_cmake():
    assert gpudoctor("run", "--nvcc", "/none", "--", "touch", "ran").code == 1
    assert not Path("ran").exists()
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
    assert environ["CXXFLAGS"] == "-Wall -DNDEBUG -O3"
    assert not any("-O0" in value for name, value in environ.items() if name != "GPUDOCTOR_APPLIED")


def test_an_awkward_folder_and_quoted_flags_reach_a_real_build(tmp_path):
    compiler = script(tmp_path / "Kim's tools" / "g++", f'exec {shutil.which("g++")} "$@"')
    Path("greet.cu").write_text("#include <cstdio>\nint main() { puts(GREETING); }")
    Path("plain.cpp").write_text("int main() {}")
    Path("CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.22)\nproject(p CXX CUDA)\nadd_executable(app greet.cu)"
    )
    options = ["--host-compiler", compiler, "--flags", shlex.quote('-DGREETING="it\'s a b"')]
    run = gpudoctor("run", *options, "--", "sh", "-c", f"make plain >/dev/null && {BUILD}")
    assert run.out == "it's a b\n", run


@pytest.mark.parametrize("output", ["sh", "github", "json", "cmake"])
def test_awkward_text_survives_every_format(output):
    folder, flag = "/opt/Kim's tools;x", '-DA="$(touch pwned) ${HOME} `id` \\ #"'
    facts = machine(host={"path": f"{folder}/g++", "cxx": f"{folder}/g++"}, request={"cxxflags": (flag,)})
    report = verdict(facts)
    text = registry.load("exports", output).render(report, plan_variables(report.plan, facts, {}))
    if output == "sh":
        Path("plan.sh").write_text(text)
        compiler, flags = shell('. ./plan.sh; printf "%s\\n" "$CUDAHOSTCXX" "$CXXFLAGS"').stdout.splitlines()
    elif output == "cmake":
        Path("plan.cmake").write_text(text + '\nmessage("${CMAKE_CUDA_HOST_COMPILER}\\n${CMAKE_CXX_FLAGS}")')
        compiler, flags = shell("cmake -P plan.cmake").stderr.splitlines()
    else:
        variables = (
            json.loads(text)["env"] if output == "json" else dict(line.split("=", 1) for line in text.splitlines())
        )
        compiler, flags = variables["CUDAHOSTCXX"], variables["CXXFLAGS"]
    assert (compiler, shlex.split(flags)[0]) == (f"{folder}/g++", flag)
    assert not Path("pwned").exists()


@pytest.mark.parametrize(
    ("command", "refused"),
    [
        ("cmake -B b -DCMAKE_BUILD_TYPE=Release", True),
        ("cmake -B b -D CMAKE_BUILD_TYPE:STRING=relwithdebinfo", True),
        ("bash -ec 'cmake -B b; cmake --build b --config Release'", True),
        ("make 'CXXFLAGS=-Wall -O2'", True),
        ("g++ -O2 a.cpp", True),
        ("cmake -B b -DCMAKE_CXX_COMPILER=/other/g++", True),
        ("make CXX=/other/g++", True),
        ("make LDFLAGS=-O1", False),
        ("cmake -B b -DCMAKE_BUILD_TYPE=Debug", False),
        ("make -j8 -Otarget", False),
        ("python -O2 setup.py build", False),
        ("echo Release", False),
    ],
)
def test_a_command_that_contradicts_debug_is_refused(command, refused, tmp_path):
    plan = verdict(HEALTHY, policy="conservative").plan
    assert any(conflict.refuse for conflict in conflicts(plan, shlex.split(command), tmp_path)) == refused


def test_a_pinned_build_type_is_refused_where_no_cure_flag_would_outlive_it(tmp_path):
    plan, command = verdict(HEALTHY, policy="conservative").plan, ["cmake", "-B", "b"]
    project("if(NOT CMAKE_BUILD_TYPE)", "set(CMAKE_BUILD_TYPE Release)", "endif()")
    assert conflicts(plan, command, tmp_path) == []
    project("set(CMAKE_BUILD_TYPE Release)")
    assert conflicts(plan, command, tmp_path)[0].refuse


def test_the_exported_cmake_file_overcomes_a_pinned_type_and_a_reused_folder(tmp_path):
    report = verdict(HEALTHY, policy="conservative")
    Path("plan.cmake").write_text(registry.load("exports", "cmake").render(report, {}))
    project("set(CMAKE_BUILD_TYPE RelWithDebInfo)")
    Path("b").mkdir()
    Path("b/CMakeCache.txt").write_text("CMAKE_BUILD_TYPE:STRING=Release\n")
    assert conflicts(report.plan, ["cmake", "-C", "plan.cmake", "-B", "b"], tmp_path) == []


@pytest.mark.parametrize(
    ("cached", "text", "refused"),
    [
        ("CMAKE_BUILD_TYPE:STRING=Release", "rm -f log.txt; cmake --build b", True),
        ("CMAKE_BUILD_TYPE:STRING=Release", "rm -rf b && cmake -B b", False),
        ("CMAKE_BUILD_TYPE:STRING=Release", "cd b && make", True),
        ("CMAKE_CUDA_ARCHITECTURES:STRING=80", "cmake -B b", True),
        ("CMAKE_CUDA_ARCHITECTURES:STRING=90-real", "cmake -B b", False),
    ],
)
def test_a_build_folder_that_contradicts_the_plan(cached, text, refused, tmp_path):
    plan = verdict(machine(request={"archs": ("90",), "archs_chosen": True}), build_type="debug").plan
    Path("b").mkdir()
    Path("b/CMakeCache.txt").write_text(cached)
    assert any(conflict.refuse for conflict in conflicts(plan, ["sh", "-c", text], tmp_path)) == refused


def test_a_makefile_that_would_lose_flags_or_use_another_compiler_is_not_silent(tmp_path):
    Path("Makefile").write_text("CXX = /other/g++\nCXXFLAGS ?= -O2 -Iinclude\n")
    found = conflicts(verdict(HEALTHY).plan, ["make"], tmp_path)
    assert [(conflict.problem.split("`")[1], conflict.refuse) for conflict in found] == [
        ("CXX = /other/g++", False),
        ("CXXFLAGS ?= -O2 -Iinclude", False),
    ]


def test_a_makefile_that_calls_nvcc_gets_the_architecture():
    Path("k.cu").write_text("#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ != 860\n#error wrong\n#endif\n")
    Path("Makefile").write_text("CXXFLAGS = -O2\nk.o: ; nvcc $(CXXFLAGS) -c k.cu\n")
    assert gpudoctor("run", "--arch", "86", "--", "make").code == 0
