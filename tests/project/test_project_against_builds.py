"""`check PATH` on builds that are easy to misread. Each verdict is compared with what the real build then does."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpudoctor.project.script import parse
from support import as_json, environment, first_on_path, gpudoctor, needs
from support.trees import CMAKE, NEEDS_TENSORRT, evidence, snapshot, write

SOURCES = {
    "good.cpp": "int main() {}",
    "bad.cpp": NEEDS_TENSORRT,
    "own.cpp": "#include <own.h>\nint main() {}",
    "inc/own.h": "",
    "tools/my-g++": '#!/bin/sh\nexec g++ "$@"',
    "guarded.cpp": '#include "config.h"\n#ifndef NO_TRT\n#include "trt.h"\n#endif\n',
    "unguarded.cpp": '#include "config.h"\n#include "trt.h"\n',
    "trt.h": "#ifndef TRT_H\n#define TRT_H\n#include <NvInfer.h>\n#endif\n",
    "sub/Makefile": "export CPATH = ../inc\nall:\n\tg++ -c ../own.cpp\n",
}
BUILDS, FAILS = True, False
MAKEFILES = [
    ("all:\n\tif [ -f good.cpp ]; then g++ -c good.cpp; else g++ -c bad.cpp; fi", BUILDS),
    ("all:\n\tif [ a = b ]; then :; elif ! test -d inc; then :; else g++ -c bad.cpp; fi", FAILS),
    ("all:\n\tg++ -c good.cpp; if g++ -c bad.cpp; then echo yes; fi", BUILDS),
    ("all:\n\tg++ -c good.cpp; case x in y|z) g++ -c bad.cpp;; *) :;; esac", BUILDS),
    ("all:\n\tg++ -c good.cpp\n\t(cd . && g++ -c bad.cpp) || echo skipped", BUILDS),
    ("all:\n\tg++ -c bad.cpp || { echo failed; exit 1; }", FAILS),
    ("all:\n\ttest -f bad.o || g++ -c bad.cpp", FAILS),
    ("all:\n\t[ -f bad.cpp ] && g++ -c bad.cpp", FAILS),
    ("all:\n\t[ -f nothing ] && g++ -c bad.cpp; g++ -c good.cpp", BUILDS),
    ("all:\n\tmkdir inc || true && g++ -c bad.cpp", FAILS),
    ("all:\n\ttouch new.h\n\tg++ -c good.cpp; test -f new.h || g++ -c bad.cpp", BUILDS),
    ("all:\n\t-$(CXX) -c bad.cpp\n\t$(CXX) -c good.cpp", BUILDS),
    ("all:\n\t-$(RM) $@\n\t$(CXX) -c bad.cpp", FAILS),
    ("all:\n\tfolder=$$(echo inc); compiler=g++; $$compiler -I$$folder -c own.cpp", BUILDS),
    ("all:\n\tcompiler=g++; $$compiler -c bad.cpp", FAILS),
    ("export CPATH = inc\nexport PATH := $(CURDIR)/tools:$(PATH)\nall:\n\tmy-g++ -c own.cpp", BUILDS),
    ("all:\n\t$(MAKE) -C sub", BUILDS),
    ("all:\n\t$(MAKE) -C sub\n\tg++ -c own.cpp", FAILS),
    ("all:\n\tCPATH=inc g++ -c own.cpp\n\texport CPATH=$$PWD/inc && g++ -c own.cpp", BUILDS),
    ("all:\n\t-grep -q MAJOR /usr/include/NvInfer.h\n\t-cp /nowhere/NvInfer.h .\n\tg++ -c bad.cpp", FAILS),
    ("all:\n\tls /usr/lib/libnvinfer.so || true\n\tg++ good.cpp -lnvinfer", FAILS),
    ("all:\n\tcp inc/*.h .\n\tg++ -I. -c own.cpp", BUILDS),
    ("all:\n\techo '#define NO_TRT' > config.h\n\tg++ -c guarded.cpp", BUILDS),
    ("all:\n\techo '#define NO_TRT' > config.h\n\tg++ -c unguarded.cpp", FAILS),
    ("all:\n\tg++ good.cpp -o test -lqtest", FAILS),
    ("all:\n\tg++ -c good.cpp; nice -n 10 timeout 9m env -u NAME g++ -c bad.cpp", FAILS),
    ("all:\n\tg++ -c good.cpp; env -C sub g++ -I../inc -c ../own.cpp", BUILDS),
]


def builds(folder, *command, env=None):
    return subprocess.run(command, cwd=folder, env=environment(**env or {}), capture_output=True).returncode == 0


@pytest.mark.parametrize(("makefile", "outcome"), MAKEFILES)
def test_a_recipe_is_judged_as_it_runs(makefile, outcome):
    folder = write({"Makefile": makefile + "\n", **SOURCES})
    (folder / "tools/my-g++").chmod(0o755)
    run = as_json("check", folder)
    assert (run.code, builds(folder, "make")) == (0 if outcome else 1, outcome), run


def test_the_makefile_that_is_named_is_read_though_make_prefers_another():
    folder = write({"GNUmakefile": "all: ; g++ -c good.cpp\n", "Makefile": "all: ; g++ -c bad.cpp\n", **SOURCES})
    assert (as_json("check", folder).code, builds(folder, "make")) == (0, True)
    assert (as_json("check", folder / "Makefile").code, builds(folder, "make", "-f", "Makefile")) == (1, False)


def test_a_project_inside_a_python_environment_inside_a_repository():
    app = {"env/src/app/Makefile": "all: ; g++ -c bad.cpp\n", "env/src/app/bad.cpp": NEEDS_TENSORRT}
    tree = write({".git/HEAD": "", "env/pyvenv.cfg": "", **app})
    assert as_json("check", tree / "env/src/app").ids("error") == ["cuda-library-missing"]


def test_a_setup_script_that_stops_in_silence_after_a_link_leaves_a_gap():
    lines = [
        "import os, subprocess",
        "from setuptools import Extension",
        "subprocess.run('g++ -c good.cpp -o good.o; g++ good.o -o good', shell=True)",
        "os._exit(3)  # before setup(ext_modules=[Extension(...)])",
    ]
    run = as_json("check", write({"setup.py": "\n".join(lines), **SOURCES}), "--python", sys.executable)
    assert "setup.py stopped short: exited with 3" in evidence(run, "project-partly-examined")


@needs("nvcc")
def test_a_misused_function_is_not_blamed_on_an_architecture_that_nvcc_no_longer_has():
    kernel = "__global__ void k(double* sum) { atomicAdd(sum[0], (double)1); }"
    write({"k.cu": kernel}, ".")
    run = gpudoctor("run", "--", "nvcc", "-c", "k.cu")
    assert run.code and "atomicAdd" in run.err and "error[arch-too-old" not in run.err, run


def test_the_links_of_a_cmake_project_behind_a_makefile():
    folder = write({
        "Makefile": "all:\n\tmkdir -p build && cd build && cmake .. && $(MAKE)\n",
        "CMakeLists.txt": CMAKE + "add_executable(p good.cpp)\ntarget_link_libraries(p nvinfer)", **SOURCES,
    })  # fmt: skip
    assert "the link of p needs -lnvinfer" in evidence(as_json("check", folder / "Makefile"), "cuda-library-missing")
    assert not builds(folder, "make")


def test_a_setup_script_that_drives_cmake_has_cmakes_own_tests_answered_truly():
    folder = write({
        "setup.py": "from subprocess import check_call\next_modules = []\n"
        "check_call(['cmake', '-B', 'b'])\ncheck_call(['cmake', '--build', 'b'])",
        "CMakeLists.txt": CMAKE + "try_run(RAN BUILT ${CMAKE_BINARY_DIR} ${CMAKE_SOURCE_DIR}/good.cpp)\n"
        "execute_process(COMMAND sh -c \"g++ good.cpp -o b/test && b/test\" COMMAND_ERROR_IS_FATAL ANY)\n"
        "add_library(p SHARED bad.cpp)", **SOURCES,
    })  # fmt: skip
    run = as_json("check", folder, env={"PATH": first_on_path(os.path.dirname(sys.executable))})
    assert (run.ids("error"), run.json["facts"]["project"]["sources"]) == (["cuda-library-missing"], 1), run


@pytest.mark.parametrize(
    ("header", "use", "outcome"),
    [
        ("#define CLOCK(p) \\\n  p.clockRate\n#define SPEED(p) CLOCK(p)", "return SPEED(p);", FAILS),
        ("template <class P>\nint speed(P p) { return p.clockRate; }", "return speed(p);", FAILS),
        (
            '#include "config.h"\n#ifndef NEW\nint f(cudaDeviceProp p) { return p.clockRate; }\n#endif',
            "return 0;",
            BUILDS,
        ),
        ('#include "config.h"\nint f(cudaDeviceProp p) { return p.clockRate; }', "return 0;", FAILS),
    ],
)
def test_a_removed_name_in_a_header_is_proved_where_it_is_used(header, use, outcome):
    toolkit = as_json("check").json["facts"]["toolkit"]
    if int(toolkit["version"].split(".")[0]) < 13:
        pytest.skip("CUDA 13 removed it")
    folder = write({
        "Makefile": f"all:\n\techo '#define NEW' > config.h\n\tg++ -I{toolkit['include']} -c *.cpp\n",
        "speed.h": f"#include <cuda_runtime.h>\n{header}\n",
        **{f"{name}.cpp": '#include "speed.h"' for name in "abcde"},
        "user.cpp": f'#include "speed.h"\nint use(cudaDeviceProp p) {{ {use} }}',
    })  # fmt: skip
    expected = [] if outcome else ["source-predates-toolkit"]
    assert (as_json("check", folder).ids("error"), builds(folder, "make")) == (expected, outcome)


@pytest.mark.parametrize("way", ["a path upward", "a variable, in a repository", "a link"])
def test_a_build_that_writes_beside_its_folder_writes_in_the_copy(way):
    common = {"a path upward": "../common", "a link": "linked"}.get(way, "$(TOP)/common")
    tree = write({
        "app/Makefile": f"TOP = ..\nall:\n\t$(MAKE) -C {common}\n",
        "common/Makefile": "all:\n\tg++ -c c.cpp\nc.d:\n\ttouch $@\ninclude c.d\n",
        "common/c.cpp": NEEDS_TENSORRT,
        **({".git/HEAD": ""} if "repository" in way else {}),
    })  # fmt: skip
    if way == "a link":
        (tree / "app/linked").symlink_to("../common")
    before = snapshot(tree)
    assert (as_json("check", tree / "app").ids("error"), snapshot(tree)) == (["cuda-library-missing"], before)


PIECES = ("if", "then", "elif", "else", "fi", "for", "in", "do", "done", "case", "esac", "while", *"(){};&|!'>x")


@given(st.lists(st.sampled_from(PIECES), max_size=30))
def test_no_broken_shell_text_hides_the_command_before_it(pieces):
    assert "words=['g++', 'a.c']" in repr(parse(f"g++ a.c ; {' '.join(pieces)}"))


def test_meson_names_the_cuda_module_that_it_lacks():
    line = "meson.build:2:6: ERROR: Dependency lookup for cuda with method 'system' failed: "
    Path("log").write_text(line + "Couldn't find requested CUDA module 'cublas'\n")
    assert as_json("explain", "log").ids("error") == ["cuda-library-missing"]
