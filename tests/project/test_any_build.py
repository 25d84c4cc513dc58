"""Builds whose calls no recipe shows, and faults that lie behind a missing package."""

import os
import sys

import pytest

from support import as_json, first_on_path, gpudoctor, needs, needs_gcc_12_2, script, slow_but
from support.trees import CMAKE, NEEDS_TENSORRT, evidence, snapshot, write

COMPILE = "g++ -c b.cpp -o b.o"
HIDING = {
    "script": {"Makefile": "all:\n\tsh build.sh\n", "build.sh": COMPILE},
    "wrapper": {"Makefile": "all:\n\tsh wrap -c b.cpp\n", "wrap": 'exec g++ "$@"'},
    "xargs": {"Makefile": "all:\n\techo b.cpp | xargs g++ -c\n"},
    "python": {"Makefile": f"all:\n\t{sys.executable} b.py\n", "b.py": f"import os\nos.system({COMPILE!r})"},
    "custom command": {
        "CMakeLists.txt": CMAKE + "add_custom_target(t ALL sh build.sh WORKING_DIRECTORY ${CMAKE_SOURCE_DIR})",
        "build.sh": COMPILE,
    },
    "configure": {"configure": f"printf 'all:\\n\\t{COMPILE}\\n' > Makefile", "Makefile.in": ""},
    "meson-python": {
        "pyproject.toml": '[build-system]\nbuild-backend = "mesonpy"\n[tool.meson-python.args]\nsetup = ["-Don=true"]',
        "meson_options.txt": "option('on', type: 'boolean', value: false)",
        "meson.build": "project('p', 'cpp')\nif get_option('on')\nshared_library('p', 'b.cpp')\nendif",
    },
    "scikit-build override": {
        "pyproject.toml": '[build-system]\nbuild-backend = "scikit_build_core.build"\n[[tool.scikit-build.overrides]]\n'
        'if.platform-system = "linux"\ncmake.define.SOURCE = "b.cpp"\n[[tool.scikit-build.overrides]]\n'
        'if.env.NEVER_SET = true\ncmake.define.SOURCE = "absent.cpp"',
        "CMakeLists.txt": CMAKE + "add_library(p ${SOURCE})",
    },
}


@pytest.mark.parametrize("kind", slow_but(HIDING, "script", "custom command", "configure", "meson-python"))
def test_a_call_is_seen_however_the_build_makes_it(kind):
    folder = write({"b.cpp": NEEDS_TENSORRT, **HIDING[kind]})
    before = snapshot(folder)
    run = as_json("check", folder, env={"PATH": first_on_path(os.path.dirname(sys.executable))})
    assert (run.ids("error"), snapshot(folder)) == (["cuda-library-missing"], before), run
    assert "b.cpp:2 includes <NvInfer.h>" in evidence(run, "cuda-library-missing")


@needs("cargo")
@pytest.mark.slow
def test_a_crates_build_script_is_followed():
    build = 'fn main() { std::process::Command::new("g++").args(["-c", "b.cpp"]).status().unwrap(); }'
    manifest = '[package]\nname = "k"\nversion = "0.1.0"\nedition = "2021"\n'
    folder = write({"Cargo.toml": manifest, "build.rs": build, "src/main.rs": "fn main() {}", "b.cpp": NEEDS_TENSORRT})
    assert "b.cpp:2 includes" in evidence(as_json("check", folder), "cuda-library-missing")


def test_any_command_is_watched_and_neither_its_tests_of_the_compiler_nor_its_generator_are_faults():
    build = """echo '#include <nowhere.h>' > probe.c; gcc -c probe.c 2>/dev/null || true
g++ generator.cpp -o generator && ./generator > made.h && g++ -c b.cpp && g++ b.o -o app"""
    generator = '#include <cstdio>\nint main() { puts("#define MADE 0"); }'
    folder = write({"go": build, "generator.cpp": generator, "b.cpp": '#include "made.h"\nint main() { return MADE; }'})
    run = as_json("check", folder, "--command", "sh go")
    assert (run.code, run.json["facts"]["project"]["sources"], (folder / "app").exists()) == (0, 2, False), run


def test_a_command_that_compiles_nothing_is_refused():
    run = gpudoctor("check", write({"b.cpp": ""}), "--command", "true")
    assert (run.code, "on no source" in run.err) == (2, True)


@pytest.mark.parametrize("command", ["check", "repair"])
@pytest.mark.parametrize("build", ["", " "])
def test_an_empty_command_is_refused(command, build):
    run = gpudoctor(command, write({"b.cpp": ""}), "--command", build)
    assert (run.code, "--command is empty" in run.err) == (2, True), run


def test_a_watched_build_cannot_reach_a_daemon_or_become_root(tmp_path):
    docker = script(tmp_path / "bin" / "docker", "true")
    folder = write({"b.cpp": "int b;"})
    run = as_json(
        "check", folder, "--command", f"{COMPILE} && docker run x", env={"PATH": first_on_path(docker.parent)}
    )
    assert "does not run docker" in evidence(run, "project-partly-examined")


@needs_gcc_12_2
def test_a_step_that_was_not_seen_gets_no_tick_and_cannot_lift_the_debug_fallback():
    makefile = "all:\n\tg++ -O2 -fno-store-merging -c b.cpp\n\tsh more.sh\n"
    folder = write({"Makefile": makefile, "b.cpp": "int b;", "more.sh": "g++ -O2 -fno-store-merging -c b.cpp"})
    assert as_json("check", folder).plan["build_type"] == "Release"
    # Unconfined, no recipe is run.
    unseen = gpudoctor("check", folder, "--unconfined")
    assert "`sh more.sh` may call a compiler" in unseen.out
    assert ("Build type: Debug" in unseen.out, "✓ make" in unseen.out) == (True, False)


@pytest.mark.parametrize(
    "files",
    [
        {"CMakeLists.txt": CMAKE + "find_package(Absentia REQUIRED)\nadd_library(p b.cpp)"},
        pytest.param(
            {"meson.build": "project('p', 'cpp')\ndependency('Absentia')\nshared_library('p', 'b.cpp')"},
            marks=[pytest.mark.slow, needs("pkg-config")],
        ),
    ],
)
def test_a_missing_package_hides_no_cuda_fault(files):
    run = as_json("check", write({"b.cpp": NEEDS_TENSORRT, **files}))
    assert "absentia" in evidence(run, "dependency-missing").lower()
    assert "b.cpp:2 includes <NvInfer.h>" in evidence(run, "cuda-library-missing")


def test_a_variable_that_the_project_never_reads_is_no_fault():
    folder = write({"Makefile": f"all:\n\t{COMPILE}\n", "b.cpp": "int b;"})
    assert as_json("check", folder, env={"CUDAARCHS": "35", "TORCH_CUDA_ARCH_LIST": "3.5"}).ids("error") == []


def test_an_empty_submodule_is_named():
    files = {"Makefile": f"all:\n\t{COMPILE} -Ilib\n", "b.cpp": "#include <own.h>", ".gitmodules": "\tpath = lib\n"}
    remedies = as_json("check", write(files)).finding("dependency-missing")["remedies"]
    assert remedies[0]["commands"] == [["git", "submodule", "update", "--init", "--recursive"]]
