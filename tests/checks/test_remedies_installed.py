"""The commands that remedies give are run as they stand, and each fault must go. Run with `make test-toolchains`."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support import REPOSITORY, Run, as_json, environment, first_on_path, gpudoctor, script, toolchains

pytestmark = pytest.mark.toolchains

USES_CURAND = "#include <curand.h>\nint main() { int v; return curandGetVersion(&v); }"
USES_DRIVER = "#include <cuda.h>\nint main() { return cuInit(0); }"


def command_in(run, rule, manager):
    """The first command for that package manager among the finding's remedies."""
    texts = " ".join(remedy["text"] for remedy in run.finding(rule)["remedies"])
    found = re.search(rf"`({manager} install [^`]*)`", texts)
    assert found, texts
    return shlex.split(found[1])


def conda(command, prefix):
    """micromamba takes conda's arguments."""
    place = [] if "-p" in command else ["-p", prefix]
    subprocess.run(["micromamba", *command[1:], *place, "-q", "-y"], check=True)


def conda_environment(folder, *packages):
    conda(["conda", "create", "-c", "conda-forge", *packages], folder)
    return folder


def project(source, library):
    Path("app.cu").write_text(source)
    Path("Makefile").write_text(f"app: app.cu\n\tnvcc app.cu -l{library} -o app\n")


def builds(env, *prefix):
    return subprocess.run([*prefix, "make", "-B"], env=environment(**env), capture_output=True).returncode == 0


def only_on_path(folder, *programs):
    folder.mkdir()
    for name in programs:
        (folder / name).symlink_to(shutil.which(name))
    return folder


@pytest.fixture
def wheel_toolkit(tmp_path):
    """A Python environment whose nvcc comes from NVIDIA's wheels, and the variables that choose both."""
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "env"], check=True)
    subprocess.run([tmp_path / "env/bin/pip", "install", "-q", *toolchains.WHEELS["13.0"]], check=True)
    (nvcc,) = tmp_path.glob("env/lib/*/site-packages/nvidia/cu13/bin/nvcc")
    return tmp_path / "env/bin", {"PATH": first_on_path(nvcc.parent), "XDG_DATA_HOME": tmp_path / "data"}


@pytest.mark.parametrize(
    ("source", "library"), [(USES_CURAND, "curand"), (USES_DRIVER, "cuda")], ids=["library", "stub"]
)
def test_conda_installs_what_a_conda_toolkit_lacks(source, library, tmp_path):
    prefix = conda_environment(tmp_path / "env", "cuda-nvcc-impl", "cuda-cudart-static", "cuda-version=12.8")
    env = {"PATH": first_on_path(prefix / "bin")}
    Path("project").mkdir()
    os.chdir("project")
    project(source, library)
    assert not builds(env)
    conda(command_in(as_json("check", ".", env=env), "cuda-library-missing", "conda"), prefix)
    assert (as_json("check", ".", env=env).code, builds(env)) == (0, True)


def test_conda_installs_a_compiler_that_this_nvcc_takes(tmp_path):
    prefix = conda_environment(tmp_path / "env", "cuda-nvcc-impl", "cuda-cudart-static", "cuda-version=12.8")
    tools = only_on_path(tmp_path / "tools", "sh", "rm")
    env = {"PATH": f"{prefix}/bin:{tools}", "CONDA_PREFIX": prefix}
    conda(command_in(as_json("check", env=env), "host-compiler-missing", "conda"), prefix)
    after = as_json("check", env=env)
    assert (after.code, after.plan["build_type"]) == (0, "Release"), after


def test_pip_installs_a_library_and_fix_leads_the_build_to_it(wheel_toolkit):
    programs, env = wheel_toolkit
    options = ["--python", programs / "python"]
    Path("project").mkdir()
    os.chdir("project")
    project(USES_CURAND, "curand")
    pip = re.escape(f"{programs}/python -m pip")
    subprocess.run(command_in(as_json("check", ".", *options, env=env), "cuda-library-missing", pip), check=True)
    # The wheel has no libcurand.so to link with.
    assert as_json("check", ".", *options, env=env).finding("cuda-library-missing")["remedies"][0]["verified"]
    assert as_json("check", ".", "--fix", *options, env=env).code == 0
    assert gpudoctor("run", "--fix", "--requires", "curand", *options, "--", "make", env=env).code == 0
    assert subprocess.run(["./app"]).returncode == 0


def test_a_wheel_toolkit_gets_its_stub_from_conda_since_no_wheel_has_one(wheel_toolkit, tmp_path):
    env = wheel_toolkit[1] | {"CONDA_PREFIX": conda_environment(tmp_path / "conda", "cuda-version=13.0")}
    Path("project").mkdir()
    os.chdir("project")
    project(USES_DRIVER, "cuda")
    conda(command_in(as_json("check", ".", env=env), "cuda-library-missing", "conda"), env["CONDA_PREFIX"])
    assert as_json("check", ".", "--fix", env=env).code == 0
    assert gpudoctor("run", "--fix", "--requires", "cuda", "--", "make", env=env).code == 0


@pytest.fixture
def debian(tmp_path):
    """Runs a command in a bare Debian 12 that has Python and gpudoctor."""
    if os.geteuid():
        pytest.skip("chroot needs root")
    root = tmp_path / "root"
    subprocess.run(["cp", "-a", toolchains.debian_root(), root], check=True)
    source = shutil.copytree(REPOSITORY, tmp_path / "source", ignore=shutil.ignore_patterns(".*", "build"))
    install = [sys.executable, "-m", "pip", "install", "-q", "--python-version=3.11", "--only-binary=:all:"]
    subprocess.run([*install, "--target", root / "opt/gpudoctor", source], check=True)
    (root / "etc/apt/sources.list").write_text(f"deb {toolchains.debian_mirror()} bookworm main\n")
    script(root / "usr/sbin/policy-rc.d", "exit 101")
    env = {"PATH": "/usr/sbin:/usr/bin", "PYTHONPATH": "/opt/gpudoctor", "DEBIAN_FRONTEND": "noninteractive"}
    env |= {name: value for name, value in os.environ.items() if name.lower().endswith("_proxy")}

    def inside(*command):
        namespace = [shutil.which("unshare"), "--fork", "--pid", "--mount-proc", f"--root={root}"]
        return subprocess.run([*namespace, *command], env=env, capture_output=True, text=True)

    inside("sh", "-c", "apt-get update && apt-get install -y --no-install-recommends python3").check_returncode()
    yield inside
    shutil.rmtree(root)


def test_apt_installs_a_compiler_a_library_and_the_stub(debian):
    def check(*options):
        return Run(debian("python3", "-m", "gpudoctor", "check", "--format", "json", *options))

    def apply(run, rule):
        debian(*command_in(run, rule, "apt"), "-y", "--no-install-recommends").check_returncode()

    apply(check(), "host-compiler-missing")
    assert "host-compiler-missing" not in check().ids()

    before = check("--requires", "curand,cuda")
    assert (
        "from Debian's contrib and non-free components" in before.finding("cuda-library-missing")["remedies"][0]["text"]
    )
    debian("sh", "-c", "sed -i 's/main$/main contrib non-free/' /etc/apt/sources.list && apt-get update")
    apply(before, "cuda-library-missing")
    assert "cuda-library-missing" not in check("--requires", "curand,cuda").ids("error")
