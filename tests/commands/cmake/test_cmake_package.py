"""find_package(gpudoctor) and gpudoctor_check(), with real CMakes and compilers."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from gpudoctor import __version__
from support import PROGRAMS, as_json, environment, first_on_path, gpudoctor, needs, needs_gcc_12_2, script, toolchains

# CMake finds nvcc only on PATH, and not in NVIDIA's wheels.
pytestmark = needs("nvcc")
slow = pytest.mark.slow
FIND = "find_package(gpudoctor CONFIG REQUIRED)"


def project(*lines, before=(), languages="CXX CUDA", check="", sources=("app.cpp",)):
    """Each source becomes a program, which fails when gcc 12.2 optimises it with no cure."""
    for source in sources:
        shutil.copy(PROGRAMS / "miscompile_store_merge.cpp", source)
    head = ["cmake_minimum_required(VERSION 3.18)", *before, f"project(app {languages})", FIND]
    programs = [f"add_executable({source.replace('.', '_')} {source})" for source in sources]
    Path("CMakeLists.txt").write_text("\n".join([*head, f"gpudoctor_check({check})", *lines, *programs]))


def cmake(*arguments, program="cmake", **env):
    command = [program, *map(str, arguments)]
    result = subprocess.run(
        command, env=environment(**env), stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    assert "Traceback" not in result.stdout and "(dev)" not in result.stdout, result.stdout
    return result.returncode, result.stdout


def configure(*arguments, **options):
    return cmake("-S", ".", "-B", "b", "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON", *arguments, **options)


def build_type():
    return re.search(r"(?m)^CMAKE_BUILD_TYPE:\w+=(.*)$", Path("b/CMakeCache.txt").read_text())[1]


def commands():
    return {
        Path(call["file"]).name: call["command"] for call in json.loads(Path("b/compile_commands.json").read_text())
    }


def programs_are_right(program="cmake"):
    code, said = cmake("--build", "b", program=program)
    assert code == 0, said
    return {subprocess.run([path], capture_output=True).returncode for path in Path("b").glob("app_c*")} == {0}


@needs_gcc_12_2
def test_one_folder_goes_from_forced_debug_to_refused_release_to_cured_release():
    overrides = ['set(CMAKE_CXX_FLAGS "-O3")', "add_compile_options($<$<COMPILE_LANGUAGE:CUDA>:-Xcompiler=-O3>)"]
    project(*overrides, sources=("app.cpp", "app.cu"))
    code, said = configure()
    assert (code, build_type(), said.count("warning[gcc-store-merging]")) == (0, "Debug", 1), said
    assert "several times slower. gpudoctor_check(FIX) keeps Release" in said
    assert programs_are_right() and " -O0" in commands()["app.cpp"].partition("-O3")[2]

    code, said = configure("-DCMAKE_BUILD_TYPE=Release")
    assert code == 1 and "Release is refused, by gcc-store-merging" in said, said

    project(*overrides, sources=("app.cpp", "app.cu"), check="FIX")
    code, said = configure()
    assert (code, build_type(), "Warning" in said) == (0, "Release", False), said
    assert programs_are_right() and not any("-O0" in command for command in commands().values())


@needs_gcc_12_2
def test_without_the_check_that_project_is_wrong():
    project(sources=("app.cpp",))
    assert configure("-DCMAKE_BUILD_TYPE=Release", "-DGPUDOCTOR_OPTIONS=--ignore gcc-store-merging")[0] == 0
    assert not programs_are_right()


@needs_gcc_12_2
def test_a_forced_debug_is_taken_back_and_a_chosen_one_is_not():
    project(languages="CXX")
    assert (configure()[0], build_type()) == (0, "Debug")
    assert (configure("-DGPUDOCTOR_OPTIONS=--fix")[0], build_type()) == (0, "")
    assert (configure("-DGPUDOCTOR_OPTIONS=")[0], build_type()) == (0, "Debug")
    assert (configure("-DGPUDOCTOR_OPTIONS=--fix", "-DCMAKE_BUILD_TYPE=Debug")[0], build_type()) == (0, "Debug")


@needs("clang++")
def test_a_sound_toolchain_gets_the_same_commands_as_without_the_check():
    flags = r"""-Wall -Werror -fno-exceptions -include later.h -DNAME=\"a$b\" -fsanitize=address"""
    project(
        f"set(CMAKE_CXX_FLAGS [[{flags}]])", f"set(CMAKE_CUDA_FLAGS [[{flags} --keep]])", sources=("app.cpp", "app.cu")
    )
    code, said = configure(CXX="clang++", CUDAHOSTCXX="clang++")
    assert (code, build_type(), "Warning" in said, said.count("-- gpudoctor")) == (0, "", False, 1), said
    checked, lists = commands(), Path("CMakeLists.txt")
    lists.write_text(lists.read_text().replace("gpudoctor_check()", ""))
    assert (configure()[0], commands()) == (0, checked)


@needs("clang++")
@needs_gcc_12_2
def test_each_language_gets_the_cure_of_its_own_compiler():
    project(languages="C CXX CUDA", check="FIX", sources=("app.cpp", "app.cu"))
    assert configure("-DCMAKE_BUILD_TYPE=Release", CXX="clang++")[0] == 0
    assert ["-fno-store-merging" in commands()[name] for name in ("app.cpp", "app.cu")] == [False, True]
    assert programs_are_right()


@slow
@pytest.mark.parametrize(
    ("line", "option", "words"),
    [
        ("set(CMAKE_CUDA_ARCHITECTURES 70 80)", "", "error[arch-unsupported]"),
        ("set(CMAKE_CUDA_FLAGS -arch=sm_35)", "", "error[arch-unsupported]"),
        ("set(CMAKE_CUDA_ARCHITECTURES 90-real)", "--assume gpu=8.6", "error[no-kernel-image]"),
        ("set(CMAKE_BUILD_TYPE RelWithDebInfo)", "--policy conservative", "RelWithDebInfo is refused, by gcc-release"),
        ("", "--requires 'nccl>=99'", "Not usable: cuda-library"),
        ("", "--no-such-option", "No such option"),
        ("gpudoctor_check(RELEASE)", "", "takes only FIX"),
    ],
)
def test_an_error_stops_cmake_even_if_its_cause_comes_after_the_call(line, option, words):
    project(line)
    code, said = configure(f"-DGPUDOCTOR_OPTIONS={option}")
    assert code == 1 and words in said, said


@needs_gcc_12_2
def test_the_projects_config_holds_and_its_text_stays_text(tmp_path, monkeypatch):
    (tmp_path / "a b (c)").mkdir()
    monkeypatch.chdir("a b (c)")
    title = 'x") file(WRITE ran 1) ${PROJECT_NAME} ; @PROJECT_NAME@ \\'
    rule = f"[[rule]]\nid = 'own'\ntitle = '{title}'\nwhen = {{ gcc = '>=4' }}"
    Path("gpudoctor.toml").write_text(f"fix = true\narch = 86\n{rule}")
    project(languages="CXX")
    code, said = configure("-DCMAKE_BUILD_TYPE=Release")
    assert code == 0 and title in said and "arch in gpudoctor.toml is not used" in said, said
    assert programs_are_right() and not list(Path().rglob("ran"))


@needs_gcc_12_2
def test_a_multi_config_generator_is_left_with_debug():
    project()
    assert configure("-G", "Ninja Multi-Config")[0] == 0
    assert [path.name for path in Path("b").glob("build-*.ninja")] == ["build-Debug.ninja"]
    assert "Release is refused" in configure("-DCMAKE_CONFIGURATION_TYPES=Release")[1]


@needs_gcc_12_2
@pytest.mark.parametrize("generator", ["Unix Makefiles", pytest.param("Ninja", marks=slow)])
def test_the_cure_rebuilds_old_objects_and_the_other_commands_know_of_it(generator):
    project(check="FIX", sources=("app.cpp", "app.cu"))
    lists = Path("CMakeLists.txt")
    checked = lists.read_text()
    lists.write_text(checked.replace("gpudoctor_check(FIX)", ""))
    assert configure("-G", generator, "-DCMAKE_BUILD_TYPE=Release")[0] == 0 and not programs_are_right()
    lists.write_text(checked)
    assert programs_are_right()
    assert gpudoctor("run", "--fix", "--", "cmake", "--build", "b").code == 0
    assert as_json("check", "b", "--fail-on=warning").plan["build_type"] == "Release"


@needs_gcc_12_2
def test_check_path_says_debug_where_the_call_forces_it():
    project()
    assert as_json("check", ".").plan["build_type"] == "Debug"


@slow
def test_check_path_and_explain_see_through_a_call_that_stops_cmake():
    project("set(CMAKE_CUDA_ARCHITECTURES 70)", sources=("app.cu",))
    Path("app.cu").write_text("int main() { return cudaThreadSynchronize(); }")
    run = as_json("check", ".")
    assert set(run.ids("error")) == {"arch-unsupported", "source-predates-toolkit", "project-not-configured"}, run
    Path("log").write_text(configure()[1])
    assert as_json("explain", "log").ids("error") == ["arch-unsupported"]


@slow
@needs("clang++")
@needs_gcc_12_2
def test_a_refused_release_is_predicted_and_explained_and_its_remedies_work():
    project()
    run = as_json("check", ".", "--", "-DCMAKE_BUILD_TYPE=Release")
    assert run.code == 1 and "Release is refused" in run.finding("project-not-configured")["evidence"][0], run
    said = configure("-DCMAKE_BUILD_TYPE=Release", "-DGPUDOCTOR_OPTIONS=--host-compiler=clang++ -v")[1]
    assert "--host-compiler is not used" in said and "--build-type" not in said
    Path("log").write_text(said)
    assert as_json("explain", "log").ids("error") == ["gcc-store-merging"]
    shutil.rmtree("b")
    other_compiler = re.search("fresh folder with (.*)", said)[1].split()
    assert configure("-DCMAKE_BUILD_TYPE=Release", *other_compiler)[0] == 0 and programs_are_right()


@needs_gcc_12_2
@pytest.mark.parametrize("fix", [[], pytest.param(["--fix"], marks=slow)])
def test_under_run_its_plan_applies_and_lasts(fix):
    project()
    run = gpudoctor("run", *fix, "--", "sh", "-c", "cmake -B b -DCMAKE_EXPORT_COMPILE_COMMANDS=ON && cmake --build b")
    assert run.code == 0 and "whose plan applies" in run.out, run
    assert (configure()[0], build_type()) == (0, "" if fix else "Debug")
    assert programs_are_right()
    assert gpudoctor("check", ".", *fix).code == 0


@needs_gcc_12_2
def test_the_old_find_cuda_gets_the_cure():
    shutil.copy(PROGRAMS / "miscompile_store_merge.cpp", "app.cu")
    root = json.loads(gpudoctor("check", "--format=json").out)["facts"]["toolkit"]["root"]
    lines = ["cmake_minimum_required(VERSION 3.5)", "project(app C CXX)", "find_package(CUDA REQUIRED)", FIND]
    lines += ["gpudoctor_check(FIX)", "set(CUDA_NVCC_FLAGS -O3)", "cuda_add_executable(app_cu app.cu)"]
    Path("CMakeLists.txt").write_text("\n".join(lines))
    runtime = next(Path(root).glob("lib*/libcudart.so*"))
    code, said = configure("-Wno-deprecated", f"-DCUDA_TOOLKIT_ROOT_DIR={root}", f"-DCUDA_CUDART_LIBRARY={runtime}")
    assert code == 0 and programs_are_right(), said


def test_the_package_has_the_programs_version_and_is_found_behind_a_link(tmp_path):
    program = Path(sys.executable).with_name("gpudoctor")
    script(tmp_path / "shims" / "gpudoctor", f'exec {program} "$@"')
    lines = ["cmake_minimum_required(VERSION 3.18)", "project(p NONE)", "find_package(gpudoctor ${V} CONFIG REQUIRED)"]
    Path("CMakeLists.txt").write_text("\n".join(lines))
    assert configure(f"-DV={__version__};EXACT")[0] == 0 and configure("-DV=99")[0] == 1
    shutil.rmtree("b")
    elsewhere = {"program": shutil.which("cmake"), "PATH": f"{tmp_path / 'shims'}:/usr/bin:/bin"}
    assert configure(gpudoctor_DIR=gpudoctor("cmake").out.strip(), **elsewhere)[0] == 0


def test_the_manuals_hint_finds_the_package_behind_a_link(tmp_path):
    (tmp_path / "links").mkdir()
    (tmp_path / "links" / "gpudoctor").symlink_to(Path(sys.executable).with_name("gpudoctor"))
    elsewhere = {"program": shutil.which("cmake"), "PATH": f"{tmp_path / 'links'}:/usr/bin:/bin"}
    lines = re.search(r"(?s)```cmake\n(execute_process.*?)```", gpudoctor("manual", "cmake").out)[1]
    Path("CMakeLists.txt").write_text(f"cmake_minimum_required(VERSION 3.18)\nproject(p CXX)\n{lines}")
    code, said = configure(**elsewhere)
    assert code == 0 and "gpudoctor: checked" in said, said


@pytest.mark.toolchains
@needs_gcc_12_2
@pytest.mark.parametrize("version", ["3.18.4", "4"])
def test_the_oldest_and_the_newest_cmake(version):
    program = toolchains.cmake(version)
    project(before=["set(CMAKE_CUDA_ARCHITECTURES 80)"], check="FIX", sources=("app.cpp", "app.cu"))
    code, said = configure("-DCMAKE_BUILD_TYPE=Release", program=program)
    assert code == 0 and programs_are_right(program), said


@pytest.mark.toolchains
def test_before_cuda_is_enabled_fix_can_choose_a_compiler_that_nvcc_takes(tmp_path):
    script(tmp_path / "bin" / "gcc", f'exec {toolchains.host("gcc-16.2.0")} "$@"')
    script(tmp_path / "bin" / "g++-14", f'exec {toolchains.host("gcc-14.4.0")} "$@"')
    env = {"PATH": first_on_path(tmp_path / "bin"), "CUDACXX": toolchains.nvcc("13.0")}
    project("enable_language(CUDA)", languages="CXX", sources=("app.cu",))
    code, said = configure(**env)
    assert code == 1 and "error[host-compiler-unsupported]" in said, said
    code, said = configure("-DGPUDOCTOR_OPTIONS=--fix", **env)
    assert code == 0 and "g++-14" in commands()["app.cu"] and programs_are_right(), said
