"""`run` with real compilers and build systems: it does no harm, and nothing escapes it."""

import contextlib
import json
import os
import pty
import re
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

from support import (
    GPUDOCTOR,
    PROGRAMS,
    REPOSITORY,
    as_json,
    environment,
    first_on_path,
    gpudoctor,
    needs,
    needs_gcc_12_2,
    script,
    slow_but,
)
from support.projects import BUILDS, miscompiled_project, shell, witnessed, write_project

BUILD = "cmake -B build >/dev/null && cmake --build build >/dev/null && build/app"
CURE, MARK = "-fno-store-merging", "-frecord-gcc-switches"


def run(text, *options, **arguments):
    return gpudoctor("run", *options, "--", "sh", "-c", text, **arguments)


def recorded(text, *options, **arguments):
    result = run(text, "--record=record.json", *options, **arguments)
    result.record = json.loads(Path("record.json").read_text())
    result.rules = [finding["id"] for finding in result.record["findings"]]
    return result


@pytest.fixture(autouse=True)
def sources(tmp_path):
    shutil.copy(PROGRAMS / "miscompile_store_merge.cpp", tmp_path / "app.cpp")
    (tmp_path / "k.cu").write_text("__global__ void k() {}")


def is_level(word):
    return word.startswith("-O")


@needs_gcc_12_2
@needs("nvcc")
@pytest.mark.parametrize("system", slow_but(BUILDS, "make"))
def test_calls_differ_only_as_the_table_allows(system, tmp_path):
    files, text = BUILDS[system]
    seen = {}
    for name, prefix in {
        "alone": [],
        "fixed": [*GPUDOCTOR, "run", "--fix", "--"],
        "debug": [*GPUDOCTOR, "run", "--"],
    }.items():
        write_project(tmp_path / name, files)
        # In a file, since a command line that asks for Release is refused under Debug.
        seen[name] = witnessed([*prefix, script(tmp_path / "build.sh", text)], tmp_path / name)
    assert set(seen["alone"]) == set(seen["fixed"]) == set(seen["debug"]) >= {"a", "b"}
    precautions = as_json("check", "--fix").plan["precautions"]
    for name, own in seen["alone"].items():
        fixed, debug = seen["fixed"][name], seen["debug"][name]
        assert sorted(fixed) == sorted([*own, CURE, MARK, *precautions]), name
        assert list(filter(is_level, fixed)) == list(filter(is_level, own))
        # nvcc passes nothing for -O0, and a few options of its own for -g.
        assert set(filter(is_level, debug)) <= {"-O0"} and {CURE, "-g"} <= set(debug), name
        assert set(debug) - {"-O0", "-g", CURE, MARK} == {word for word in own if not is_level(word)} - {"-g"}, name


@needs_gcc_12_2
@pytest.mark.parametrize("options", [[], ["--fix"]])
@pytest.mark.parametrize(
    "compile_",
    [
        "./alias -O2 app.cpp -o app",
        "./wrapper app.cpp -o app",
        "usr/bin/copy -O2 -c app.cpp && g++ app.o -o app",
        f"{sys.executable} -c \"import subprocess; subprocess.run('c++ -O2 app.cpp -o app'.split())\"",
        "g++ -O2 -x c++ - -o app < app.cpp",
        "echo '-O2 app.cpp' > r; g++ @r -o app",
        "echo '-Xcompiler -O2' > r; nvcc -x cu -optf r app.cpp -o app",
        "g++ -O2 -flto -c app.cpp && g++ -O2 -flto app.o -o app",
    ],
)
def test_no_way_of_calling_the_compiler_escapes(compile_, options, tmp_path):
    real = os.path.realpath(shutil.which("g++"))
    os.symlink(real, "alias")
    os.makedirs("usr/bin")
    shutil.copy(real, "usr/bin/copy")
    for name in ("lib", "include"):
        os.symlink(Path(real).parents[1] / name, f"usr/{name}")
    script(tmp_path / "wrapper", 'exec g++ "$@" -O3')
    assert "OK" in run(f"{compile_} && ./app", *options).out


@needs_gcc_12_2
@needs("ccache")
@pytest.mark.parametrize("launcher", ["ccache g++", "masquerade/g++", "static/ccache g++", "ccache ./mpicxx"])
@pytest.mark.slow
def test_a_warm_ccache_does_not_give_back_the_old_object(launcher, tmp_path):
    Path("masquerade").mkdir()
    os.symlink(shutil.which("ccache"), "masquerade/g++")
    script(tmp_path / "mpicxx", 'exec g++ "$@"')
    # As the released binaries are: nothing can be preloaded into it, and what it starts is not watched.
    Path("static").mkdir()
    source = f'unsetenv("LD_PRELOAD"); return execv("{shutil.which("ccache")}", v);'
    source = f"#include <stdlib.h>\n#include <unistd.h>\nint main(int c, char** v) {{ {source} }}"
    subprocess.run(["gcc", "-static", "-x", "c", "-", "-o", "static/ccache"], input=source, text=True, check=True)
    text, env = f"{launcher} -O2 -c app.cpp && g++ app.o -o app && ./app", {"CCACHE_DIR": tmp_path / "store"}
    assert "WRONG" in shell(text, **env).stdout
    assert ["OK" in run(text, "--fix", env=env).out for _ in range(2)] == [True, True]
    assert "direct_cache_hit\t1" in shell("ccache --print-stats", **env).stdout
    assert "WRONG" in shell(text, **env).stdout


@needs("sccache")
def test_an_sccache_daemon_that_we_start_works_after_we_have_gone(tmp_path):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        env = {"SCCACHE_SERVER_PORT": probe.getsockname()[1], "SCCACHE_DIR": tmp_path / "store"}
    wrapper = script(tmp_path / "g++", f'exec sccache {shutil.which("g++")} "$@"')
    try:
        assert gpudoctor("check", "--assume=nvcc=13.0", "--host-compiler", wrapper, env=env).code == 0
        assert shell("sccache g++ -O2 -c app.cpp", **env).returncode == 0
        watched = run("sccache g++ -O2 -c app.cpp && g++ app.o -o app && ./app", "--fix", env=env)
        assert "OK" in watched.out and "saw 1 compile, 1 link" in watched.err
        assert shell("sccache g++ -O1 -c app.cpp", **env).stderr == ""
    finally:
        shell("sccache --stop-server", **env)


@pytest.mark.parametrize("variable", ["", "ASAN_OPTIONS=detect_leaks=0"])
def test_a_program_built_with_asan_starts(variable):
    assert "OK" in run(f"g++ -O0 -fsanitize=address app.cpp -o app && {variable} ./app").out


def test_the_example_project_builds_and_runs():
    text = f"cmake -S {shlex.quote(str(REPOSITORY / 'examples/project'))} -B b && cmake --build b && b/example"
    assert "host: right" in run(text).out


@pytest.mark.slow
def test_an_awkward_folder_and_quoted_flags_reach_a_real_build_and_stay_in_its_folder(tmp_path):
    compiler = script(tmp_path / "Kim's tools" / "g++", f'exec {shutil.which("g++")} "$@"')
    Path("greet.cu").write_text("#include <cstdio>\nint main() { puts(GREETING); }")
    Path("CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.22)\nproject(p CXX CUDA)\nadd_executable(app greet.cu)"
    )
    options = ["--host-compiler", compiler, "--flags", shlex.quote('-DGREETING="it\'s a, b"')]
    result = run(f"make app.o >/dev/null && {BUILD}", *options)
    assert result.out == "it's a, b\n", result
    assert shell("cmake --build build --clean-first >/dev/null && build/app").stdout == result.out


@pytest.mark.parametrize(
    ("text", "code"), [("exit 42", 42), ("no-such-command", 127), ("kill -USR1 $$", -signal.SIGUSR1), ("g++ no.cpp", 1)]
)
def test_it_ends_as_the_command_does(text, code):
    assert run(text).code == code


def test_a_command_that_cannot_start_or_has_no_plan():
    assert [gpudoctor("run", "--", name).code for name in ("no-such-command", "./k.cu")] == [127, 126]
    assert gpudoctor("run", "--nvcc", "/none", "--", "touch", "ran").code == 1
    assert gpudoctor("run", "--assume", "gcc=5", "--", "touch", "ran").code == 2
    assert gpudoctor("run", "--record", "no/folder.json", "--", "touch", "ran").code == 2
    assert not Path("ran").exists()


@pytest.mark.parametrize(("number", "code"), [(signal.SIGTERM, 7), (signal.SIGKILL, -signal.SIGKILL)])
def test_a_signal_reaches_the_command(number, code):
    command = [*GPUDOCTOR, "run", "--", "sh", "-c", "trap 'exit 7' TERM; echo ready; while :; do sleep 0.1; done"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        process.stdout.readline()
        process.send_signal(number)
        assert process.stdout.read() == b""
    assert process.returncode == code


def test_a_compiler_that_is_killed_looks_killed_to_the_build():
    os.mkfifo("never.cpp")
    assert run("g++ -c never.cpp 2>/dev/null & sleep 2; kill $!; wait $!; echo $?; : > never.cpp").out == "143\n"


def test_the_terminal_keeps_its_colours_its_input_and_one_ctrl_c():
    Path("warns.cpp").write_text("#warning look")
    text = "g++ -c warns.cpp; read word; echo got-$word; trap 'echo interrupted' INT; echo ready; sleep 9; sleep 0.5"
    child, terminal = pty.fork()
    if child == 0:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        os.execve(sys.executable, [*GPUDOCTOR, "run", "--", "sh", "-c", text], environment(TERM="xterm"))
    shown, typed = b"", {b"#warning look": b"it\n", b"ready": b"\x03"}
    with contextlib.suppress(OSError):
        while data := os.read(terminal, 4096):
            shown += data
            for cue in [cue for cue in typed if cue in shown]:
                time.sleep(0.3)
                os.write(terminal, typed.pop(cue))
    assert os.waitpid(child, 0)[1] == 0
    assert b"\x1b[01;35m\x1b[Kwarning: " in shown and b"\r\r\n" not in shown
    assert (b"got-it" in shown, shown.count(b"interrupted")) == (True, 1)


def test_the_jobserver_of_an_outer_make_gets_through():
    Path("inner.mk").write_text(
        "all: a b\na b: ; touch $@; timeout 20 sh -c 'until [ -e a -a -e b ]; do sleep 0.1; done'"
    )
    Path("Makefile").write_text(f"all: ; +{shlex.join(GPUDOCTOR)} run -- make -f inner.mk")
    result = shell("make -j2")
    assert result.returncode == 0 and "jobserver" not in result.stderr


def test_a_check_inside_a_watched_build_is_not_edited():
    inside, outside = (
        shell(f"{prefix} {shlex.join(GPUDOCTOR)} check --no-cache --assume=nvcc=13.0")
        for prefix in (f"{shlex.join(GPUDOCTOR)} run --fix --", "")
    )
    assert re.sub("[0-9]+ GiB free", "", inside.stdout) == re.sub("[0-9]+ GiB free", "", outside.stdout)


@needs_gcc_12_2
@pytest.mark.parametrize("options", [[], ["--fix"]])
@pytest.mark.parametrize("source", slow_but(["app.cpp", "app.cu"], "app.cpp"))
def test_a_cmake_folder_keeps_the_plan_when_it_is_built_without_run(source, options):
    own = ['set(CMAKE_CXX_FLAGS "-Wall")', "set(CMAKE_BUILD_TYPE Release)", "target_compile_options(app PRIVATE -O2)"]
    miscompiled_project(*own, source=source)
    assert run("cmake -B build", *options).code == 0
    built = shell("cmake --build build --verbose && build/app").stdout
    assert "OK" in built and ("-O0 -g" in built.rpartition(" -O2")[2]) == (not options)
    assert run("touch app.c*; cmake --build build", *options).code == 0


def test_keeping_the_plan_breaks_no_later_configure_and_none_of_the_projects_own_hooks():
    Path("hook.cmake").write_text("function(own)\nendfunction()")
    Path("CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.22)\n"
        'set(CMAKE_PROJECT_INCLUDE ${CMAKE_SOURCE_DIR}/hook.cmake CACHE PATH "")\n'
        "project(p NONE)\nown()\nenable_language(CXX)\nadd_executable(app app.cpp)\n"
        "target_compile_options(app PRIVATE -O2 -Werror)\ntarget_precompile_headers(app PRIVATE <cstdio>)"
    )
    assert run("cmake -B build -DCMAKE_CXX_FLAGS=-bad", "--policy=conservative").code == 1
    assert shell("rm -r build/CMakeFiles; cmake -B build -DCMAKE_CXX_FLAGS=").returncode == 0
    assert run("cmake --build build", "--policy=conservative").code == 0
    assert "OK" in shell("touch app.cpp; cmake --build build && build/app").stdout


@needs_gcc_12_2
def test_old_objects_of_a_multi_configuration_folder_count_for_their_own_configuration():
    miscompiled_project()
    assert shell("cmake -B b -G 'Ninja Multi-Config' && cmake --build b --config Debug").returncode == 0
    assert run("cmake --build b --config Debug", "--fix").code == 0
    assert shell("cmake --build b --config Release").returncode == 0
    assert run("cmake --build b --config Release", "--fix").code == 1


@needs_gcc_12_2
def test_a_meson_folder_keeps_the_cure_when_it_is_built_without_run():
    Path("meson.build").write_text(
        "project('p', 'cpp', default_options: ['optimization=3'])\nexecutable('app', 'app.cpp')"
    )
    assert run("meson setup b", "--fix", env={"CXX": "g++"}).code == 0
    assert "OK" in shell("ninja -C b && b/app").stdout


@needs_gcc_12_2
@pytest.mark.parametrize("generator", slow_but(["Unix Makefiles", "Ninja"], "Ninja"))
def test_a_folder_is_refused_only_for_old_objects_that_contradict_the_plan(generator):
    miscompiled_project()
    assert shell("cmake -B build", CMAKE_BUILD_TYPE="Release", CMAKE_GENERATOR=generator).returncode == 0
    # Its files know nothing of the cure, but every object was watched.
    assert ["OK" in run("cmake --build build && build/app", "--fix").out for _ in range(2)] == [True, True]
    assert run("cmake --build build").code == 1
    assert "WRONG" in shell("cmake --build build --clean-first && build/app").stdout
    tool = "ninja" if generator == "Ninja" else "make"
    for text in (f"{tool} -Cbuild && build/app", f"cd build; {tool} || true"):
        refused = run(text, "--fix")
        assert (refused.code, "WRONG" in refused.out, "app.cpp.o" in refused.err) == (1, False, True)
    assert "OK" in run("cmake --build build --target clean && cmake --build build && build/app", "--fix").out


@pytest.mark.parametrize(
    ("text", "refused"),
    [
        ("cmake -B b -D CMAKE_BUILD_TYPE:STRING=relwithdebinfo", True),
        ("meson setup b --buildtype release", True),
        ("cmake -B b -G 'Ninja Multi-Config' && cmake --build b --config Release", True),
        ("cmake -B b && cmake --build b --config Release", False),
        ("cmake -B b -DCMAKE_BUILD_TYPE=Debug && echo Release", False),
    ],
)
def test_an_explicit_request_for_release_is_refused_under_debug(text, refused):
    miscompiled_project()
    result = run(text, "--policy=conservative")
    assert (result.code, "refused: the command asks for" in result.err) == (int(refused), refused)


@needs_gcc_12_2
def test_old_objects_are_mentioned_and_are_an_error_where_they_show_their_flags():
    shell("g++ -O2 -c app.cpp -o plain.o; g++ -O2 -g -c app.cpp -o wrong.o; g++ -O0 -g -c app.cpp -o right.o")
    results = [recorded(f"g++ {name}.o", "--fix") for name in ("plain", "wrong", "right")]
    assert [(r.code, r.rules[0]) for r in results[:2]] == [(0, "old-objects-linked"), (1, "plan-escaped")]
    assert (results[2].code, {"old-objects-linked", "plan-escaped"} & set(results[2].rules)) == (0, set())


def test_a_tool_that_compiles_out_of_sight_is_named(tmp_path):
    script(tmp_path / "docker", "true")
    assert ["no-call-seen" in recorded(text).rules for text in ("./docker run make", "true")] == [True, False]


def test_a_record_is_whole_and_masked_or_is_not_written():
    result = recorded("rm -f record.json; g++ -DAPI_TOKEN=s3cr3t4711x -c app.cpp")
    assert "s3cr3t" not in json.dumps(result.record) and result.record["calls"][0]["file"].endswith("app.cpp")
    assert run("g++ -c app.cpp; kill -KILL $PPID", "--record=record.json").code == -signal.SIGKILL
    assert json.loads(Path("record.json").read_text()) == result.record


def test_a_waiver_and_fail_on_hold():
    misses = ("nvcc -gencode arch=compute_90,code=sm_90 -c k.cu", "--fix", "--assume=gpu=8.6")
    options = (["--fail-on=warning"], ["--fail-on=error"], ["--fail-on=warning", "--ignore=no-kernel-image"])
    assert [run(*misses, *each).code for each in options] == [1, 1, 0]
    assert "arch-unsupported" not in recorded("nvcc -arch=sm_37 -c k.cu", "--ignore=arch-unsupported").rules


def test_release_is_only_a_permission_unless_it_is_asked_for():
    text = 'echo "${CMAKE_BUILD_TYPE-none}"; g++ -c app.cpp'
    permitted, asked = recorded(text, "--fix"), recorded(text, "--fix", "--build-type=release")
    assert [each.out for each in (permitted, asked)] == ["none\n", "Release\n"]
    assert ["-O3" in each.record["calls"][0]["added"] for each in (permitted, asked)] == [False, True]
    assert ["not optimised" in each.err for each in (permitted, asked)] == [True, False]


@needs("clang++")
def test_the_users_own_cxx_stays():
    assert run("echo $CXX", env={"CXX": "clang++"}).out == "clang++\n"


def test_a_full_temporary_folder_is_the_cause():
    os.mkdir("full")
    fills = "mount -t tmpfs -o size=4k none full && ! head -c 9999 /dev/zero > full/f"
    if shell(f"unshare -rm sh -c '{fills}'").returncode:
        pytest.skip("needs user namespaces")
    said = shell(f"unshare -rm sh -c '{fills}; TMPDIR=$PWD/full {shlex.join(GPUDOCTOR)} run -- nvcc -c k.cu'").stderr
    assert "error[disk-full]" in said and "host-compiler-broken" not in said


@needs_gcc_12_2
@needs("clang++")
def test_each_compiler_is_checked_when_it_is_called_and_gets_only_its_own_cure():
    text = "clang++ -O2 -Werror -c app.cpp && g++ -O2 app.cpp -o app && ./app"
    for options in (["--fix"], ["--host-compiler=clang++"]):
        result = recorded(text, *options)
        assert "OK" in result.out and "Also checked" in result.err, result
        assert [CURE in call["added"] for call in result.record["calls"]] == [False, True]
    refused = run(text, "--host-compiler=clang++", "--build-type=release")
    assert (refused.code, refused.out, "Release is forbidden" in refused.err) == (1, "", True)


def test_the_record_has_every_call_with_what_changed(tmp_path):
    result = recorded("gcc --version >/dev/null; g++ -O2 -c app.cpp && g++ app.o", "--build-type=debug")
    query, compile_, link = result.record["calls"]
    assert (result.record["schema"], query["stage"], link["file"], link["added"]) == (1, "query", None, [])
    assert (compile_["directory"], compile_["file"]) == (str(tmp_path), str(tmp_path / "app.cpp"))
    assert (compile_["removed"], compile_["arguments"]) == (["-O2"], ["g++", "-c", "app.cpp", *compile_["added"]])
    assert "saw 1 compile, 1 link, 1 probe; changed 1: added -O0" in result.err


@pytest.mark.slow
def test_a_missed_gpu_is_warned_of_at_the_first_call_and_judged_at_the_end():
    misses = "nvcc -gencode arch=compute_90,code=sm_90 -c k.cu"
    some = recorded(f"{misses}; echo between >&2; {misses}; nvcc -arch=sm_80 -c k.cu", "--assume=gpu=8.6")
    assert (
        some.err.index("which a 8.6 GPU cannot run") < some.err.index("between") and some.err.count("cannot run") == 1
    )
    assert "2 of 3 CUDA files" in some.err and "no-kernel-image" not in some.rules
    none = recorded(misses, "--assume=gpu=8.6")
    assert (none.code, none.rules[0]) == (0, "no-kernel-image")
    assert "cannot run" not in run(misses, "--assume=gpu=8.6", "--arch=86").err


def test_device_debug_under_release_is_pointed_out():
    assert "warning[device-debug-in-release]" in run("nvcc -G -c k.cu", "--fix").err
    assert "device-debug" not in run("nvcc -G -c k.cu", "--build-type=debug").err


def test_a_failed_build_is_explained_from_its_call_and_not_from_a_probe():
    probe, fails = "nvcc -arch=sm_35 -c k.cu -o /dev/null", "nvcc -arch=sm_37 -c k.cu"
    explained = recorded(f"{probe}; {fails}")
    assert (explained.code, explained.rules[0]) == (1, "arch-unsupported")
    assert "(nvcc 1" in explained.record["findings"][0]["title"] and "sm_37" in explained.record["findings"][0]["title"]
    assert "arch-unsupported" not in recorded(f"{probe}; g++ -c app.cpp; false").rules
    assert run(fails, "--fix").code == 0
    Path("typo.cpp").write_text("int main() { return nought; }")
    assert "No known toolchain fault" in run("g++ -c typo.cpp").err


def test_code_that_links_only_when_optimised_is_pointed_to_fix():
    Path("a.c").write_text("inline int f(void) { return 0; }\nint main(void) { return f(); }")
    assert "warning[code-needs-optimisation]" in run("gcc -O2 a.c", "--policy=conservative").err
    assert run("gcc -O2 a.c", "--fix").code == 0


@needs_gcc_12_2
@pytest.mark.slow
def test_where_calls_cannot_be_watched_the_variables_apply_and_it_says_so(tmp_path):
    for name in ("gcc", "cc", "g++"):
        body = f'case "$*" in *interposer.c*) echo "error: no C here"; exit 1;; esac\nexec {shutil.which(name)} "$@"'
        script(tmp_path / "bin" / name, body)
    Path("Makefile").write_text("CXXFLAGS += -O2\napp: app.cpp\n")
    for options, env in ((["--no-watch"], {}), ([], {"PATH": first_on_path(tmp_path / "bin")})):
        result = run("make -B && ./app", "--fix", *options, env=env)
        assert "OK" in result.out and "warning[build-not-watched]" in result.err
    assert "no C here" in result.err


def test_only_torch_gets_the_blind_architecture_and_is_told():
    text = 'echo "${CUDAARCHS-unset} ${CXXFLAGS-unset} $TORCH_CUDA_ARCH_LIST"; nvcc -DTORCH_EXTENSION_NAME=e -c k.cu'
    result = run(text, env={"CUDA_VISIBLE_DEVICES": ""})
    assert result.out.startswith("unset unset ") and result.out.endswith("+PTX\n")
    assert "torch was given the default architecture" in result.err
