"""Small projects for each build system, and a witness of how their files were really compiled."""

import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from support import PROGRAMS, environment, first_on_path, script

PYTHON = shlex.quote(sys.executable)
SETUP = """from setuptools import Extension, setup
setup(name="p", py_modules=[], ext_modules=[Extension("p", ["a.c", "b.cpp"], extra_compile_args=["-DOWN"])])
"""
CMAKE = """cmake_minimum_required(VERSION 3.22)
set(CMAKE_CUDA_ARCHITECTURES 80-real 86)
project(p C CXX CUDA)
set(CMAKE_CXX_FLAGS "-Wall -DOWN")
add_library(p STATIC a.c b.cpp k.cu)
target_compile_options(p PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-Ofast>)
"""
MAKEFILE = """CFLAGS += -O2
OPT = -Os -DOWN
p.a: a.o b.o k.o ; ar rc $@ $^
b.o: b.cpp ; $(shell command -v g++) $(OPT) -c b.cpp -o b.o
k.o: k.cu ; nvcc $(CFLAGS) -Xcompiler -O1,-fPIC -gencode arch=compute_80,code=sm_80 -arch=sm_86 -c k.cu
"""
MESON = "project('p', 'c', 'cpp', default_options: ['cpp_args=-DOWN'])\nlibrary('p', 'a.c', 'b.cpp')"
PYPROJECT = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
# pip's isolation, without the network: the backend is the project's own.
BACKEND = """import os, subprocess, zipfile
def build_wheel(folder, *_, **__):
    for command in ("cc -O2 -c a.c -o a.o", "c++ -O3 -DOWN -c b.cpp -o b.o"):
        subprocess.run(command.split(), check=True)
    with zipfile.ZipFile(os.path.join(folder, "p-1-py3-none-any.whl"), "w") as wheel:
        wheel.writestr("p-1.dist-info/METADATA", "Metadata-Version: 2.1\\nName: p\\nVersion: 1\\n")
        wheel.writestr("p-1.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n")
    return "p-1-py3-none-any.whl"
"""
# The files of each, and its command. The CMake ones name the type that `run` would otherwise give them.
BUILDS = {
    "make": ({"Makefile": MAKEFILE}, "make -j2"),
    "cmake-make": ({"CMakeLists.txt": CMAKE}, "CMAKE_BUILD_TYPE=Release cmake -B b && cmake --build b"),
    "cmake-ninja": ({"CMakeLists.txt": CMAKE}, "CMAKE_BUILD_TYPE=Release cmake -B b -GNinja && ninja -C b"),
    "meson": ({"meson.build": MESON}, "meson setup b -Doptimization=2 && meson compile -C b"),
    "setuptools": ({"setup.py": SETUP}, f"{PYTHON} setup.py -q build_ext"),
    "pip": ({"pyproject.toml": PYPROJECT, "backend.py": BACKEND}, f"{PYTHON} -m pip wheel -q --no-index --no-deps ."),
    "script": (
        {"flags": "-O2 '-DOWN=a b'"},
        "cc -c a.c -o a.o; g++ @flags -c b.cpp -o b.o; NVCC_APPEND_FLAGS=-O3 nvcc -c k.cu",
    ),
}


def write_project(folder, files):
    folder.mkdir()
    sources = {"a.c": "int a(void) { return 1; }", "b.cpp": "int b() { return 2; }", "k.cu": "__global__ void k() {}"}
    for name, text in {**sources, **files}.items():
        (folder / name).write_text(text)


def witnessed(command, folder):
    """Run a build, and give the options with which gcc made each of the three objects.

    gcc tells its assembler all its options, which no part of gpudoctor is between.
    """
    log = folder.parent / f"{folder.name}.log"
    script(
        folder.parent / "witness" / "as", f'echo "$COLLECT_GCC_OPTIONS" >> "$WITNESS"; exec {shutil.which("as")} "$@"'
    )
    env = environment(
        PATH=first_on_path(folder.parent / "witness"),
        WITNESS=log,
        CCACHE_DISABLE=1,
        CXX="g++",
        CC="cc",
        NVCC_CCBIN="g++",
    )
    result = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    calls = {}
    for line in log.read_text().replace(str(folder), ".").splitlines():
        words = shlex.split(line)
        stem = Path(words[words.index("-o") + 1]).name.split(".")[0] if "-o" in words else ""
        if stem in ("a", "b", "k"):
            calls[stem] = words
    return calls


def miscompiled_project(*lines, source="app.cpp"):
    """A CMake project whose program prints WRONG when gcc 12.2 optimises it."""
    shutil.copy(PROGRAMS / "miscompile_store_merge.cpp", source)
    languages = "CXX CUDA" if source.endswith(".cu") else "CXX"
    head = ["cmake_minimum_required(VERSION 3.22)", f"project(app {languages})"]
    Path("CMakeLists.txt").write_text("\n".join([*head, f"add_executable(app {source})", *lines]))


def shell(text, **env):
    return subprocess.run(["sh", "-c", text], capture_output=True, text=True, env=environment(**env))
