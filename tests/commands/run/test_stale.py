"""Under `run`, exit 0 means that the code had the cure, whenever and however it was compiled."""

import shlex
import shutil
import sys
from pathlib import Path

import pytest

from support import PROGRAMS, gpudoctor, needs, needs_gcc_12_2
from support.projects import shell

pytestmark = needs_gcc_12_2
PYTHON = shlex.quote(sys.executable)
COMPILE = "g++ -O2 app.cpp -o app"


def run(text, *options):
    return gpudoctor("run", "--fix", *options, "--", "sh", "-c", text)


@pytest.fixture(autouse=True)
def sources(in_empty_folder):
    shutil.copy(PROGRAMS / "miscompile_store_merge.cpp", "app.cpp")


def test_each_way_to_start_a_compiler_without_our_variables_is_followed():
    Path("start.c").write_text(
        "#include <spawn.h>\n#include <stdlib.h>\n#include <sys/wait.h>\n#include <unistd.h>\n"
        'int main(int n, char** v) { char *words[] = {"sh", "-c", v[2], 0}, *none[] = {0}; int pid; clearenv();\n'
        "  if (*v[1] == 's') return system(v[2]);\n"
        '  if (*v[1] == \'l\') return execle("/bin/sh", "sh", "-c", v[2], NULL, none);\n'
        '  return posix_spawnp(&pid, "sh", 0, 0, words, none) || wait(0) < 0; }'
    )
    shell("gcc start.c -o start; echo 'int unused;' | gcc -shared -fPIC -xc - -o own.so")
    inner = shlex.quote(f"PATH=/usr/bin:/bin {COMPILE}")
    ways = [
        f"env -i sh -c {inner}",
        f"LD_PRELOAD=$PWD/own.so sh -c {inner}",
        *(f"./start {way} {inner}" for way in "slp"),
    ]
    ways.append(f"{PYTHON} -c 'import subprocess, sys; subprocess.run(sys.argv[1], shell=True, env={{}})' {inner}")
    result = run("; ".join(f"rm -f app; {way}; ./app" for way in ways))
    assert result.out.count("OK") == len(ways), result


def test_a_program_sees_the_environment_that_it_was_given():
    assert run("env -i A=1 env; env -i LD_PRELOAD=libm.so.6 env").out == "A=1\nLD_PRELOAD=libm.so.6\n"


@pytest.mark.parametrize(
    ("makefile", "named"),
    [
        ("app: app.cpp ; g++ -O2 -s $< -o $@", "app"),
        ("app: app.o ; g++ -flto $< -o $@\napp.o: app.cpp ; g++ -O2 -flto -c $<", "app.o"),
        ("app: lib.a ; g++ $< -o $@\nlib.a: app.cpp ; g++ -O2 -c $< && ar rc $@ app.o && rm app.o", "lib.a"),
        ("app: ; $(MAKE) -f Makefile inner && cp inner app\ninner: app.cpp ; g++ -O2 $< -o $@", "inner"),
        ("app: app.cpp ; g++ -O2 -flto $(shell echo app.cpp) -o $@", "app"),
        ("$(file >flags,-O2)\napp: app.cpp ; g++ -O2 $< -o full && strip -o $@ full && rm full", "app"),
        ("bin/a: app.cpp ; g++ -O2 $< -o a; mkdir -p bin; mv a bin; ln -sf bin/a app", "bin/a"),
    ],
)
def test_a_target_that_is_up_to_date_is_caught_until_it_is_built_under_the_plan(makefile, named):
    Path("Makefile").write_text(makefile)
    shell("make")
    stale = run("make -s && echo went on")
    assert (stale.code, stale.out, f"/{named} " in stale.err) == (1, "", True), stale
    assert "OK" in run("make -B && ./app").out
    again = run("make", "--fail-on=warning")
    assert (again.code, again.err) == (0, "")


def test_only_what_the_called_tool_builds_from_source_counts():
    Path("main.cpp").write_text("int main() {}")
    Path("Makefile").write_text(
        "all: main plain cured ; echo ran >> log && $(MAKE) plain\n"
        "main: main.cpp vendor.o vendor.a ; g++ -O2 $^ -o $@\n"
        "plain: app.cpp ; g++ $< -o $@\ncured: app.cpp ; g++ -O2 -fno-store-merging $< -o $@\n"
        f"app: app.cpp ; {COMPILE}"
    )
    shell("g++ -O2 -g -Dmain=probe -c app.cpp -o vendor.o; ar rc vendor.a vendor.o; make app plain cured")
    result = run("make", "--fail-on=warning")
    assert (result.code, Path("log").read_text()) == (0, "ran\n"), result
    assert [run("make app", *options).code for options in ([], ["--ignore=plan-escaped"])] == [1, 0]


def test_objects_that_are_older_than_a_folders_plan_are_stale():
    Path("CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.22)\nproject(p CXX)\nadd_executable(app app.cpp)"
    )
    build = "cmake -B b -DCMAKE_BUILD_TYPE=Release && cmake --build b && b/app"
    assert "WRONG" in shell(build).stdout
    result = run(build)
    assert "WRONG" not in result.out and result.code == int("OK" not in result.out), result


@pytest.mark.parametrize(
    ("file", "text", "build"),
    [
        ("SConstruct", "open('v.h', 'w')\nEnvironment(CXXFLAGS=['-O2']).Program('app.cpp')", f"{PYTHON} -m SCons"),
        (
            "setup.py",
            "from setuptools import Extension, setup\nsetup(name='p', ext_modules=[Extension('p', ['app.cpp'])])",
            f"{PYTHON} setup.py build_ext",
        ),
    ],
    ids=["scons", "setuptools"],
)
def test_a_tool_that_shows_no_recipe(file, text, build):
    Path(file).write_text(text)
    assert shell(build).returncode == 0
    assert run(build).code == 1
    assert run(f"rm -rf build app.o; {build} && {build}").code == 0


@pytest.mark.parametrize("compiler", ["g++", pytest.param("clang++", marks=needs("clang++"))])
def test_objects_of_other_tools_are_not_stale(compiler):
    Path("f.s").write_text("f: nop\n")
    Path("SConstruct").write_text(f"Environment(CXX='{compiler}', CXXFLAGS=['-O2']).Program(['app.cpp', 'f.s'])")
    assert [run(f"{PYTHON} -m SCons").code for _ in range(2)] == [0, 0]


def test_the_objects_behind_libtools_are_examined():
    Path("Makefile").write_text("app.lo: ; ./libtool --tag=CXX --mode=compile g++ -O2 -c -o app.lo app.cpp")
    shell("mkdir .libs; g++ -O2 -c app.cpp -o .libs/app.o; touch app.lo")
    assert "/.libs/app.o " in run("make").err


@needs("clang++")
@needs("nvcc")
def test_the_marks_of_clang_and_of_device_code():
    Path("k.cu").write_text("__global__ void k() {}")
    Path("Makefile").write_text("all: app.o k.o\napp.o: ; clang++ -Werror -O2 -c app.cpp\nk.o: ; nvcc -c k.cu")
    Path("gpudoctor.toml").write_text(
        '[[rule]]\nid = "ours"\ntitle = "Ours"\nwhen = { nvcc = ">=1" }\nforbids-release = true\nside = "device"'
    )
    shell("make")
    stale = run("make")
    assert (stale.code, "/app.o " in stale.err, "/k.o " in stale.err) == (1, True, True), stale
    assert run("make -B && make").code == 0
