"""`repair` against conda-forge and NVIDIA's wheels. Run with `make test-toolchains`."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from support import GPUDOCTOR, as_json, gpudoctor, script, toolchains
from support.trees import write

pytestmark = pytest.mark.toolchains
SOURCE = """#include <curand.h>
#include <cstdio>
#include <random>
__global__ void k(float* x) { x[0] = 1; }
int main() { int version; curandGetVersion(&version); printf("%d %d", CUDART_VERSION, __GNUC__); }
"""
CMAKE = """cmake_minimum_required(VERSION 3.22)
project(p CXX CUDA)
find_package(CUDAToolkit REQUIRED)
add_executable(app k.cu)
target_link_libraries(app CUDA::curand)
"""
MAKEFILE = "app: k.cu\n\tnvcc -O2 {} k.cu -lcurand -o app\n"


@pytest.fixture(autouse=True)
def shared_store(monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(toolchains.ROOT / "data"))
    write({"k.cu": SOURCE, ".git/HEAD": ""}, ".")


def repaired_and_built(*options, build="make", env=None):
    run = as_json("repair", "--yes", *options, env=env)
    assert run.code == 0, run
    built = gpudoctor("run", "--", "sh", "-c", build, env=env)
    assert built.code == 0, built
    return subprocess.check_output("./app", env={}, text=True).split()


@pytest.mark.parametrize(("gpu", "driver", "cuda"), [("6.1", 580, "120"), ("8.6", 535, "12020"), ("10.7", 620, "130")])
def test_the_toolkit_suits_the_gpu_and_the_driver(gpu, driver, cuda):
    Path("Makefile").write_text(MAKEFILE.format(f"-arch=sm_{gpu.replace('.', '')}"))
    assert repaired_and_built(f"--assume=gpu={gpu}", f"--assume=driver={driver}")[0].startswith(cuda)


def test_gcc_16_as_the_default_compiler(tmp_path):
    compiler = toolchains.host("gcc-16.2.0")
    tools = tmp_path.with_name(f"{tmp_path.name}-bin")
    for name in ("gcc", "cc", "g++", "c++"):
        script(tools / name, f'exec {str(compiler).replace("g++", "g++" if "++" in name else "gcc")} "$@"')
    for file in Path("/usr/bin").iterdir():
        if not (any(word in file.name for word in ("gcc", "g++", "clang")) or (tools / file.name).exists()):
            (tools / file.name).symlink_to(file)
    Path("CMakeLists.txt").write_text(CMAKE)
    build = "cmake -B b && cmake --build b && cp b/app ."
    assert repaired_and_built(build=build, env={"PATH": tools})[1] == "13"


@pytest.mark.skipif(os.geteuid(), reason="needs root, to hide this machine's tools and to become another user")
def test_an_ordinary_user_with_no_cuda_no_compiler_and_no_cmake(tmp_path):
    """Under /var/tmp, which that user can reach."""
    home = Path("/var/tmp") / f"gpudoctor-test-{os.getpid()}"
    write({"k.cu": SOURCE, "CMakeLists.txt": CMAKE, ".git/HEAD": ""}, home / "project")
    (home / "bin").mkdir()
    for name in ("sh", "env", "uname", "cp", "rm", "cat"):
        (home / "bin" / name).symlink_to(shutil.which(name))
    subprocess.run(["chown", "-hR", "12345:12345", home], check=True)
    hidden = [path for path in ("/usr/include", *Path("/usr/local").glob("cuda*")) if not os.path.islink(path)]
    hiding = "".join(f"mount -t tmpfs none {path} && " for path in hidden)
    doctor = " ".join(GPUDOCTOR)
    steps = f"{doctor} repair --yes --assume gpu=8.6 && {doctor} run -- sh -c 'cmake -B b && cmake --build b' && b/app"
    # The capability lets it read an interpreter that lies in root's home.
    user = (
        "setpriv --reuid 12345 --regid 12345 --clear-groups --inh-caps +dac_read_search --ambient-caps +dac_read_search"
    )
    own = f"env -u XDG_DATA_HOME -u XDG_CACHE_HOME HOME={home} PATH={home}/bin"
    try:
        command = ["unshare", "-m", "sh", "-c", f'{hiding}{user} {own} sh -c "{steps}"']
        run = subprocess.run(command, cwd=home / "project", capture_output=True, text=True)
    finally:
        shutil.rmtree(home)
    assert (run.returncode, run.stdout[-8:]) == (0, "13000 13"), run.stdout + run.stderr
