"""`check PATH`, with the real build systems and compilers. TensorRT stands for a library that is missing anywhere."""

import importlib.util
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support import as_json, first_on_path, gpudoctor, needs, needs_gcc_12_2, script
from support.trees import CMAKE, NEEDS_TENSORRT, evidence, snapshot, write

KERNEL = "__global__ void k() {}\nint main() {}\n"
SYSTEMS = {
    "make": {
        "Makefile": "all:\n\t$(MAKE) -C src\n",
        "src/Makefile": "libp.so: b.cpp\n\tg++ -shared $< -lnvinfer -o $@\n",
    },
    "cmake": {"CMakeLists.txt": CMAKE + "add_library(p SHARED src/b.cpp)\ntarget_link_libraries(p nvinfer)"},
    "meson": {"meson.build": "project('p', 'cpp')\nshared_library('p', 'src/b.cpp', link_args: '-lnvinfer')"},
    "setup.py": {
        "setup.py": "from setuptools import Extension, setup\n"
        "setup(name='p', py_modules=[], ext_modules=[Extension('p', ['src/b.cpp'], libraries=['nvinfer'])])"
    },
    "scikit-build-core": {
        "pyproject.toml": '[build-system]\nbuild-backend = "scikit_build_core.build"\n[project]\nname = "p"\n'
        '[tool.scikit-build.cmake.define]\nLINKED = "nvinfer"\n',
        "CMakeLists.txt": CMAKE + "add_library(${SKBUILD_PROJECT_NAME} SHARED src/b.cpp)\nlink_libraries(m)\n"
        "target_link_libraries(p ${LINKED})",
    },
}  # fmt: skip


def check_makefile(recipe, files, *options):
    return as_json("check", write({"Makefile": f"all:\n\t{recipe}\n", **files}), *options)


@pytest.mark.parametrize("system", SYSTEMS)
def test_each_build_system_shows_its_headers_and_libraries_and_its_tree_stays_as_it_was(system):
    folder = write({"src/b.cpp": NEEDS_TENSORRT, **SYSTEMS[system]})
    before = snapshot(folder)
    run = as_json("check", folder, env={"PATH": first_on_path(os.path.dirname(sys.executable))})
    assert (run.code, run.ids("error"), run.json["facts"]["project"]["system"]) == (
        1,
        ["cuda-library-missing"],
        system,
    ), run
    assert "src/b.cpp:2 includes <NvInfer.h>" in evidence(run, "cuda-library-missing")
    assert "needs -lnvinfer" in evidence(run, "cuda-library-missing")
    assert snapshot(folder) == before


def test_a_build_folder_and_its_database_are_read_and_not_written():
    folder = write({"src/b.cpp": NEEDS_TENSORRT, **SYSTEMS["cmake"]})
    configure = ["cmake", "-S", folder, "-B", "b", "-GNinja", "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON"]
    subprocess.run(configure, check=True, capture_output=True)
    before = snapshot(Path())
    for path in ("b", "b/compile_commands.json"):
        run = as_json("check", path)
        assert (run.ids("error"), "b.cpp:2" in evidence(run, "cuda-library-missing")) == (
            ["cuda-library-missing"],
            True,
        )
    assert snapshot(Path()) == before


def test_without_a_path_no_build_script_is_run(tmp_path):
    env = {"OUT": tmp_path}
    write({"Makefile": "X := $(shell touch $$OUT/ran)\nall:\n\tg++ -c b.cpp\n", "b.cpp": ""}, ".")
    assert (as_json("check", env=env).json["facts"]["project"], Path("ran").exists()) == (None, False)
    assert (as_json("check", ".", "--unconfined", env=env).code, Path("ran").exists()) == (0, True)


@needs("nvcc")
def test_all_the_faults_are_reported_at_once_each_under_its_own_name():
    source = "#include <NvInfer.h>\n#include <nowhere/lib.hpp>\nint f(cudaDeviceProp p) {\n  return p.clockRate;\n}\n"
    recipe = "nvcc -gencode arch=compute_35,code=sm_35 -gencode arch=compute_37,code=sm_37 k.cu -lnowhere -o app"
    run = check_makefile(recipe, {"k.cu": source})
    expected = {"arch-unsupported", "cuda-library-missing", "dependency-missing"}
    if int(run.json["facts"]["toolkit"]["version"].split(".")[0]) >= 13:
        expected.add("source-predates-toolkit")
        assert "k.cu:4: CUDA 13.0 removed clockRate; use cudaDeviceGetAttribute" in evidence(
            run, "source-predates-toolkit"
        )
    # A visible GPU gets no code from sm_37 either.
    assert set(run.ids("error")) - {"no-kernel-image"} == expected, run
    assert run.finding("arch-unsupported")["title"].endswith("sm_35, sm_37")
    assert run.finding("dependency-missing")["evidence"] == [
        "k.cu:2 includes <nowhere/lib.hpp>",
        "the link of app needs -lnowhere",
    ]


@pytest.mark.slow
def test_guards_comments_own_names_generated_files_and_unbuilt_sources_are_no_faults():
    source = """#ifdef WITH_TENSORRT
#include <NvInfer.h>
#endif
#if __has_include(<NvOnnxParser.h>)
#include <NvOnnxParser.h>
#endif
#include "version.h"
// #include <nccl.h>, and p.clockRate is gone.
struct Board { int clockRate; };
int main() { return Board{}.clockRate + sizeof("cudaBindTexture"); }
"""
    makefile = """app: k.cu version.h libown.a ; nvcc --threads=0 k.cu -L. -lown -o app
version.h: ; echo '#define V 1' > $@
libown.a: ; ar rc $@
unused: ; nvcc -arch=sm_20 old.cu
"""
    folder = write({"Makefile": makefile, "k.cu": source, "old.cu": NEEDS_TENSORRT})
    run = as_json("check", folder)
    assert (run.code, set(run.problems) - {"gcc-store-merging"}) == (0, set()), run
    assert subprocess.run(["make", "-C", folder], capture_output=True).returncode == 0
    assert as_json("check", folder, "--", "unused").code == 1


def test_a_plain_make_in_a_recipe_and_shell_loops_are_followed_with_what_is_exported():
    inner = "all:\n\tfor file in *.cpp; do \\\n\t$(COMPILER) $(EXTRA) -c $$file -o $${file}.o; done\n"
    folder = write({
        "Makefile": "export COMPILER = g++\nall:\n\tfor d in a b; do (cd $$d && make) || exit 1; done\n",
        "a/Makefile": inner, "a/one.cpp": "", "a/two.cpp": "",
        "b/Makefile": inner, "b/three.cpp": f"#ifdef TRT\n{NEEDS_TENSORRT}#endif",
    })  # fmt: skip
    plain, with_trt = as_json("check", folder), as_json("check", folder, "--", "EXTRA=-DTRT")
    assert (plain.code, plain.json["facts"]["project"]["sources"]) == (0, 3), plain
    assert "b/three.cpp:3" in evidence(with_trt, "cuda-library-missing")
    assert not list(folder.rglob("*.o"))


def test_a_make_that_runs_where_nothing_is_configured_yet_is_a_gap_and_no_fault():
    run = check_makefile("g++ -c b.cpp; (cd old && cmake .. && make); cd new && make all", {"b.cpp": "", "old/x": ""})
    assert (run.code, "project-partly-examined" in run.ids("info")) == (0, True), run


def test_a_call_in_c_of_a_function_that_is_gone_compiles_and_is_still_found():
    toolkit = as_json("check").json["facts"]["toolkit"]
    if int(toolkit["version"].split(".")[0]) < 13:
        pytest.skip("CUDA 13 removed it")
    recipe = f"gcc -std=gnu89 -Wfatal-errors -I{toolkit['include']} -c a.c"
    source = "#include <cuda_runtime.h>\nvoid f() { undeclared();\n%s(); }\n"
    gone = check_makefile(recipe, {"a.c": source % "cudaThreadSynchronize"})
    assert "a.c:3: CUDA 13.0 removed cudaThreadSynchronize" in evidence(gone, "source-predates-toolkit")
    renamed = "#define cudaThreadSynchronize cudaDeviceSynchronize\n"
    assert check_makefile(recipe, {"a.c": source.replace("void", renamed + "void") % "cudaThreadSynchronize"}).code == 0


def test_a_header_that_a_script_may_make_is_only_a_warning():
    run = check_makefile("./generate && g++ -c b.cpp", {"b.cpp": '#include "tables.h"'})
    assert (run.code, run.finding("dependency-missing")["severity"]) == (0, "warning")


@pytest.mark.slow
def test_the_projects_architectures_are_judged_against_the_assumed_gpu():
    recipe = "nvcc -gencode arch=compute_80,code=sm_80 k.cu"
    runs = [check_makefile(recipe, {"k.cu": KERNEL}, "--assume", f"gpu={gpu}") for gpu in ("8.6", "9.0")]
    assert [run.ids("error") for run in runs] == [[], ["no-kernel-image"]]


@needs("nvcc")
def test_a_standard_and_a_host_compiler_that_are_not_there():
    run = check_makefile("nvcc -std=c++29 -c k.cu; nvcc -ccbin /nowhere/gcc-6 -c k.cu", {"k.cu": KERNEL})
    assert set(run.ids("error")) == {"std-unsupported", "host-compiler-missing"}, run


@needs_gcc_12_2
@pytest.mark.parametrize(
    ("second_call", "build_type"),
    [
        pytest.param("nvcc -O2 -Xcompiler -fno-store-merging -c k.cu", "Release", marks=needs("nvcc")),
        ("g++ -O2 -c a.cpp", "Debug"),
        ("g++ -O2 -c a.cpp || true", "Debug"),
    ],
)
def test_release_is_kept_only_if_every_call_of_the_project_has_the_cure(second_call, build_type):
    run = check_makefile(f"g++ -O2 -fno-store-merging -c a.cpp; {second_call}", {"a.cpp": "", "k.cu": KERNEL})
    assert (run.plan["build_type"], "gcc-store-merging" in run.problems) == (build_type, build_type == "Debug"), run


@needs_gcc_12_2
def test_the_trials_run_under_each_set_of_flags_and_the_cure_is_still_verified():
    run = check_makefile("g++ -O2 -c a.cpp; g++ -O2 -ffast-math -c b.cpp", {"a.cpp": "", "b.cpp": ""})
    statuses = [
        next(outcome["status"] for outcome in tried["trials"] if outcome["trial"] == "ieee")
        for tried in run.json["facts"]["project"]["configurations"]
    ]
    assert (sorted(statuses), run.code) == (["passed", "run-failed"], 0)
    assert run.finding("gcc-store-merging")["remedies"][0]["verified"]


@pytest.mark.parametrize(
    ("line", "rule"),
    [
        ("find_package(Nowhere REQUIRED)", "dependency-missing"),
        ('message(FATAL_ERROR "Could not find TensorRT. Set TRT_HOME.")', "cuda-library-missing"),
        ('message(FATAL_ERROR "Could not find a licence")', "project-not-configured"),
        ("find_library(TENSORRT_LIBRARY nvinfer)\nlink_libraries(${TENSORRT_LIBRARY})", "cuda-library-missing"),
    ],
)
def test_a_failure_to_configure_is_explained(line, rule):
    run = as_json("check", write({"CMakeLists.txt": f"{CMAKE}{line}\nadd_executable(p b.cpp)", "b.cpp": ""}))
    assert (run.code, run.ids("error")) == (1, [rule]), run


def test_a_cmake_target_that_is_missing_is_no_library_of_its_namespace():
    lines = "add_executable(p b.cpp)\ntarget_link_libraries(p CUDA::cufile CUDA::nvjpeg)"
    run = as_json("check", write({"CMakeLists.txt": CMAKE + lines, "b.cpp": ""}))
    assert (run.code, "CUDA::cufile" in run.out, "-lCUDA" in run.out) == (1, True, False), run
    assert "CUDA::nvjpeg" in run.out or "nvjpeg" in run.json["facts"]["libraries"]


def test_cmake_leaves_nothing_in_the_home_folder(tmp_path):
    old = "cmake_minimum_required(VERSION 3.10)\nproject(p CXX)\nadd_library(p b.cpp)\nexport(PACKAGE p)"
    (tmp_path / "home").mkdir()
    assert as_json("check", write({"CMakeLists.txt": old, "b.cpp": ""}), env={"HOME": tmp_path / "home"}).code == 0
    assert not (tmp_path / "home" / ".cmake").exists()


def test_a_library_from_a_newer_system_is_a_fault_only_where_it_is_used():
    """A libnvinfer that needs a version of libstdc++ which none has."""
    folder = write({
        "future.cpp": 'extern "C" void future() {}',
        "future.map": "GLIBCXX_9.9 { future; };",
        "lib.cpp": 'extern "C" void future(); extern "C" int getInferLibVersion() { future(); return 1; }',
        "NvInfer.h": 'extern "C" int getInferLibVersion();',
        "uses.cpp": "#include <NvInfer.h>\nint main() { return getInferLibVersion(); }",
        "ignores.cpp": "int main() {}",
        "Makefile": "uses ignores: %: %.cpp ; g++ -I. $< -L. -Wl,--as-needed -lnvinfer -o $@",
    })  # fmt: skip
    make_it = """g++ -shared -fPIC future.cpp -Wl,--version-script=future.map,-soname=libstdc++.so.6 -o future.so
        gcc -shared -fPIC lib.cpp ./future.so -o libnvinfer.so"""
    subprocess.run(make_it, shell=True, check=True, cwd=folder)
    assert as_json("check", folder, "--", "uses").ids("error") == ["library-needs-newer-system"]
    assert as_json("check", folder, "--", "ignores").ids("error") == []
    built = [subprocess.run(["make", name], cwd=folder, capture_output=True).returncode for name in ("uses", "ignores")]
    assert built == [2, 0]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b'[{"directory": "/", "file": "a.c", "comm', "line 1"),
        (b'{"schema": 1}', "list"),
        (b'[{"directory": "/", "file": "a.c"}]', "command"),
        (b'[{"directory": "/", "file": "a.c", "command": "gcc \'a.c"}]', "quot"),
        (b'[{"directory": "/nowhere", "file": "a.c", "command": "gcc -c a.c"}]', "/nowhere, in which a call was made"),
        (b'[{"directory": "/", "file": "a.c", "command": "gcc -c a.c"}]', "none of the sources"),
        (b"[]", "no call"),
    ],
)
def test_a_damaged_database_is_refused_with_its_cause(content, cause):
    Path("compile_commands.json").write_bytes(content)
    run = gpudoctor("check", "compile_commands.json")
    assert (run.code, "compile_commands.json" in run.err, cause in run.err) == (2, True, True), run


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_database_as_an_editor_saves_it(encoding):
    write({"é.cpp": NEEDS_TENSORRT}, ".")
    entry = {"directory": os.getcwd(), "file": "é.cpp", "arguments": ["g++", "-c", "é.cpp"]}
    Path("db.json").write_text(json.dumps([entry], indent=1, ensure_ascii=False), encoding, newline="\r\n")
    assert "é.cpp:2" in evidence(as_json("check", "db.json"), "cuda-library-missing")


def test_what_is_no_project_is_refused():
    write({"notes.txt": ""}, "empty")
    for path, cause in (("empty", "is no project"), ("empty/notes.txt", "is no project"), ("gone", "does not exist")):
        run = gpudoctor("check", path)
        assert (run.code, cause in run.err) == (2, True), run


def test_a_configure_step_that_hangs_is_stopped(tmp_path):
    script(tmp_path / "bin" / "meson", "exec sleep 600")
    folder = write({"meson.build": ""})
    run = gpudoctor("check", folder, "--timeout", "0.5", env={"PATH": first_on_path(tmp_path / "bin")})
    assert (run.code, "--timeout" in run.err) == (2, True), run


def test_a_saved_report_holds_the_project():
    first = check_makefile("g++ -c b.cpp", {"b.cpp": NEEDS_TENSORRT})
    Path("report.json").write_text(first.out)
    shutil.rmtree("a project")
    assert as_json("check", "--from", "report.json").json["findings"] == first.json["findings"]


@pytest.mark.parametrize("compiler", ["works", "is missing"])
def test_the_torch_trial_compiles_with_the_cc_that_torch_would_use(compiler):
    torch = importlib.util.find_spec("torch")
    if not torch or not list(Path(torch.origin).parent.glob("lib/libtorch_cuda.so")):
        pytest.skip("needs a torch with CUDA")
    run = as_json("check", "--python", sys.executable, env={"CC": "gcc" if compiler == "works" else "/nowhere/gcc"})
    status = next(outcome["status"] for outcome in run.json["facts"]["trials"] if outcome["trial"] == "torch")
    assert (status, run.code) == (("passed", 0) if compiler == "works" else ("build-failed", 1)), run
