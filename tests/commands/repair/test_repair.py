"""`repair` with the real solver and compilers, against a channel in a folder. Its NCCL is one function."""

import fcntl
import functools
import http.server
import os
import pty
import shutil
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from support import GPUDOCTOR, as_json, environment, gpudoctor, needs
from support.channel import publish
from support.trees import CMAKE, snapshot, write

pytestmark = needs("nvcc")
SOURCE = '#include <nccl.h>\n#include <cstdio>\nint main() { printf("%d", ncclGetUniqueId()); }\n'
PROJECT = {"app.cpp": SOURCE, "Makefile": "app: app.cpp\n\tg++ -O2 app.cpp -lnccl -o app\n", ".git/HEAD": ""}
KERNEL = "__global__ void k() {}\nint main() {}\n"
LOCK = Path("gpudoctor.lock")


@pytest.fixture(scope="module")
def facts():
    return as_json("check").json["facts"]


@pytest.fixture
def channel(tmp_path, monkeypatch, facts):
    if "nccl" in facts["libraries"]:
        pytest.skip("needs a machine without NCCL")
    folder, library = tmp_path / "channel", tmp_path / "libnccl.so.2"
    compiling = ["gcc", "-shared", "-fPIC", "-xc", "-", "-Wl,-soname,libnccl.so.2", "-o", library]
    subprocess.run(compiling, input=b"int ncclGetUniqueId() { return 42; }", check=True)
    files = {"include/nccl.h": b'extern "C" int ncclGetUniqueId();', "lib/libnccl.so.2": library.read_bytes()}
    publish(folder, "cuda-version", facts["toolkit"]["version"].rpartition(".")[0])
    publish(folder, "nccl", "2.30.1", files, ["cuda-version"])
    monkeypatch.setenv("CONDA_CHANNELS", str(folder))
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    monkeypatch.chdir(write(PROJECT, "project"))
    return folder


def toolchains():
    return list(Path(os.environ["XDG_DATA_HOME"]).glob("gpudoctor/toolchains/*"))


def output_of(program):
    return subprocess.run([program], capture_output=True, text=True).stdout


def test_from_a_missing_library_to_a_program_that_runs_and_back(channel, tmp_path, monkeypatch):
    before = snapshot(Path())
    assert gpudoctor("check", ".").out.splitlines()[-1] == "Next: `gpudoctor repair` fixes this, without root."
    shown = as_json("repair", stdin=subprocess.DEVNULL)
    (step,) = (step for step in shown.json["steps"] if step["download_bytes"])
    assert (shown.code, step["summary"], step["applied"]) == (1, "install NCCL", False)
    assert (snapshot(Path()), toolchains()) == (before, [])

    done = as_json("repair", "--yes")
    assert (done.code, done.json["ok"], "cuda-library-missing" in done.json["cured"]) == (0, True, True), done
    assert str(tmp_path) not in LOCK.read_text()
    built = gpudoctor("run", "--", "make")
    assert (built.code, "using" in built.err and "gpudoctor.lock" in built.err, output_of("./app")) == (0, True, "42")
    assert as_json("check", ".").plan["build_type"] == "Release"
    assert as_json("repair").json["steps"] == []

    # A colleague gets the same packages, though the channel has moved on.
    publish(channel, "nccl", "2.99.0", {"include/nccl.h": b"#error"})
    clone, lock = shutil.copytree(".", tmp_path / "clone"), LOCK.read_bytes()
    theirs = {"env": {"XDG_DATA_HOME": tmp_path / "theirs"}, "cwd": clone}
    for command in (["check"], ["run", "--", "true"], ["env"], ["test", "--build-only"]):
        refused = gpudoctor(*command, **theirs)
        assert (refused.code, "not installed; `gpudoctor repair --yes`" in refused.err) == (1, True), refused
    assert subprocess.run(["sh", "-c", gpudoctor("env", **theirs).out], capture_output=True).returncode
    assert (gpudoctor("repair", "--yes", **theirs).code, (clone / LOCK).read_bytes()) == (0, lock)
    with_env = f'eval "$({" ".join(GPUDOCTOR)} env)" && make -B && ./app'
    assert subprocess.check_output(with_env, shell=True, cwd=clone, env=environment(**theirs["env"])).endswith(b"42")

    # What two projects use goes with the second.
    gpudoctor("check", cwd=clone)
    assert (gpudoctor("repair", "--undo").code, LOCK.exists(), len(toolchains())) == (0, False, 1)
    assert (gpudoctor("repair", "--undo", cwd=clone).code, toolchains()) == (0, [])
    assert not list((tmp_path / "data").rglob("*nccl*"))


def test_the_cmake_package_finds_the_locks_libraries(channel):
    assert gpudoctor("repair", "--yes").code == 0
    checking = "find_package(gpudoctor CONFIG REQUIRED)\ngpudoctor_check()\n"
    write({"CMakeLists.txt": CMAKE + checking + "add_executable(app app.cpp)\ntarget_link_libraries(app nccl)"}, ".")
    subprocess.run("cmake -B b && cmake --build b", shell=True, check=True)
    assert output_of("b/app") == "42"


@pytest.mark.parametrize(("answer", "code"), [(b"y\n" * 3, 0), (b"\n", 1)])
def test_at_a_terminal_it_asks(channel, answer, code):
    ours, theirs = pty.openpty()
    os.write(ours, answer)
    run = gpudoctor("repair", stdin=theirs)
    assert (run.code, "- install NCCL (1 MB to download)\nGo on?" in run.err, LOCK.exists()) == (code, True, not code)


def test_a_locks_toolkit_takes_the_place_of_the_one_that_the_project_names(channel, facts):
    root, include = Path(facts["toolkit"]["root"]), Path(facts["toolkit"]["include"])
    files = {f"bin/{file.name}": file for file in (root / "bin").iterdir()} | {"nvvm": root / "nvvm"}
    files |= {"targets/linux/include": include, "targets/linux/lib": include.with_name("lib")}
    pin = publish(channel, "cuda-nvcc-impl", facts["toolkit"]["version"], files)
    LOCK.write_text(f'schema = 1\nfix = true\n[install]\nnvcc = true\ncuda = "13.0"\n[conda]\n{pin}\n')
    recipe = f"{root}/bin/nvcc -I/opt/cuda-9.1/include k.cu -o app"
    write({"k.cu": KERNEL, "Makefile": f"app:\n\t{recipe}\n"}, ".")
    assert gpudoctor("repair", "--yes").code == 0
    assert gpudoctor("run", "--record", "calls.json", "--", "make").code == 0
    assert f'"{toolchains()[0]}/cuda/bin/nvcc", "-I{toolchains()[0]}/cuda/include"' in " ".join(
        Path("calls.json").read_text().split()
    )


@pytest.mark.slow
def test_a_cmake_project_whose_default_toolkit_is_not_there():
    default = 'set(CMAKE_CUDA_COMPILER /opt/cuda-9.1/bin/nvcc CACHE FILEPATH "")'
    lists = f"cmake_minimum_required(VERSION 3.22)\n{default}\nproject(p CUDA)\nadd_executable(app k.cu)\n"
    write({"k.cu": KERNEL, "CMakeLists.txt": lists, ".git/HEAD": ""}, ".")
    run = gpudoctor("repair", "--yes", "--assume=gpu=8.6")
    assert run.code == 0, run
    assert gpudoctor("run", "--", "sh", "-c", "cmake -B b && cmake --build b && b/app").code == 0


EDITS = {
    "architecture": ("nvcc -arch=sm_35 k.cu -o app", KERNEL, 'arch = "86"'),
    "standard": (
        "nvcc -std=c++14 -c k.cu && nvcc -std=c++14 k.o -o app",
        f"#include <cub/config.cuh>\n{KERNEL}",
        'std = "17"',
    ),
    "flag": ("nvcc k.cu -o app", "int main() { auto l = [] __device__() {}; }", 'flags = "--extended-lambda"'),
    "toolkit's folders": (
        "g++ -xc++ k.cu -lcudart_static -o app",
        "#include <cuda.h>\nint main() {}",
        "search-toolkit",
    ),
    "variable": ("$(HOME_OF)/bin/nvcc k.cu -o app", KERNEL, 'HOME_OF = "{toolkit}"'),
    "host compiler": ("nvcc -ccbin /usr/bin/g++-4.8 k.cu -o app", KERNEL, 'host-compiler = "gcc '),
}


@pytest.mark.parametrize(
    "kind", [pytest.param(kind, marks=() if kind == "architecture" else pytest.mark.slow) for kind in EDITS]
)
def test_an_edit_needs_neither_a_download_nor_the_extra(kind, tmp_path):
    recipe, source, locked = EDITS[kind]
    write({"k.cu": source, "Makefile": f"HOME_OF = /opt/cuda-9.1\napp:\n\t{recipe}\n", ".git/HEAD": ""}, ".")
    assert subprocess.run(["make"], capture_output=True).returncode
    run = gpudoctor("repair", "--yes", "--assume=gpu=8.6", "--assume=driver=620", env=without_the_extra(tmp_path))
    assert (run.code, locked in LOCK.read_text()) == (0, True), run
    assert gpudoctor("run", "--", "make").code == 0


def without_the_extra(folder):
    hiding = "import sys; sys.modules.update(rattler=None, uv=None)"
    return {"PYTHONPATH": write({"sitecustomize.py": hiding}, folder / "hiding")}


def test_without_the_extra_the_command_that_adds_it_is_printed(channel, tmp_path):
    run = gpudoctor("repair", "--yes", env=without_the_extra(tmp_path))
    assert (run.code, f"`{sys.executable} -m pip install py-rattler uv" in run.err, LOCK.exists()) == (2, True, False)


def test_a_compiler_that_is_here_is_locked_by_version_and_a_flag_that_names_the_faulty_one_is_told(facts):
    named = gpudoctor("repair", "--yes", "--nvcc", "/absent/nvcc")
    assert (named.code, "--nvcc names /absent/nvcc, which is at fault" in named.out, LOCK.exists()) == (1, True, False)
    broken = {"CUDACXX": "/absent/nvcc"}
    assert gpudoctor("repair", "--yes", env=broken).code == 0
    assert f'nvcc = "{facts["toolkit"]["version"]}"' in LOCK.read_text()
    assert as_json("check", env=broken).json["facts"]["toolkit"]["found_by"] == "gpudoctor.lock"
    assert "/absent/nvcc" in gpudoctor("check", "--nvcc", "/absent/nvcc").out
    LOCK.write_text('schema = 1\nnvcc = "11.0.1"\n')
    assert "names nvcc 11.0.1, which is not here" in gpudoctor("check").err


@pytest.mark.parametrize(
    ("options", "source", "said"),
    [
        (["--assume=gpu=3.5", "--assume=driver=470"], SOURCE, "it takes a CUDA before 12.0"),
        (["--assume=gpu=12.0", "--assume=driver=550"], SOURCE, "takes root, or other hardware"),
        ([], "#include <absentia.h>\n" + SOURCE, "no toolchain fixes dependency-missing"),
    ],
)
def test_what_cannot_be_repaired_is_said_and_nothing_is_downloaded(channel, tmp_path, options, source, said):
    Path("app.cpp").write_text(source)
    run = gpudoctor("repair", "--yes", *options)
    assert (run.code, said in run.out.splitlines()[-1]) == (1, True), run
    assert (LOCK.exists(), (tmp_path / "data").exists()) == (False, False)


def test_a_package_that_does_not_cure_leaves_no_lock(channel):
    publish(channel, "nccl", "2.99.0", {"include/other.h": b""})
    assert (gpudoctor("repair", "--yes").code, LOCK.exists(), toolchains()) == (1, False, [])


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("<<<<<<< HEAD\n", "is damaged"),
        ("", "is damaged"),
        ("schema = 2\nnew = 1\n", "upgrade gpudoctor"),
        ('schema = 1\nmachine = "riscv64"\n', "for the processor riscv64"),
        ('schema = 1\nchannel = "https://example.org"\n', "is damaged"),
        (
            'schema = 1\n[install]\nnvcc = true\ncuda = "13.0"\n[wheels]\n"--index-url" = "1 %s"\n' % ("0" * 64),
            "is damaged",
        ),
        ('schema = 1\n[install]\ngcc = "13"\n[conda]\n"example.org::a" = "1 0 %s"\n' % ("0" * 64), "is damaged"),
        ('schema = 1\nflags = "-ccbin w.sh"\n', "is damaged"),
        ('schema = 1\ncxx-flags = "-O2 -I/home/me"\n', "is damaged"),
        ('schema = 1\n[variables]\nLD_PRELOAD = "./a.so"\n', "is damaged"),
    ],
)
def test_a_bad_lock_is_refused_and_can_be_removed(text, said):
    LOCK.write_text(text)
    for run in (gpudoctor("check"), gpudoctor("repair", "--yes")):
        assert (run.code, said in run.err, LOCK.read_text()) == (2, True, text), run
    assert (gpudoctor("repair", "--undo").code, LOCK.exists()) == (0, False)


@pytest.mark.skipif(os.geteuid(), reason="needs root, to give a file away")
def test_another_users_lock_is_refused():
    LOCK.write_text("schema = 1\n")
    os.chown(LOCK, 12345, 12345)
    assert "belongs to another user" in gpudoctor("check").err


def test_a_wrong_hash_installs_nothing(channel, tmp_path):
    assert gpudoctor("repair", "--yes").code == 0
    theirs, good = {"XDG_DATA_HOME": tmp_path / "theirs"}, LOCK.read_text()
    LOCK.write_text(good[:-10] + "0" * 8 + '"\n')
    assert "has another sha256 hash" in gpudoctor("repair", "--yes", env=theirs).err
    LOCK.write_text(good)
    with open(next(channel.glob("noarch/nccl*")), "ab") as package:
        package.write(b"more")
    assert "does not have the sha256 hash" in gpudoctor("repair", "--yes", env=theirs).err
    assert not list(tmp_path.glob("theirs/gpudoctor/toolchains/*"))


@pytest.fixture
def mirror(channel, tmp_path, monkeypatch):
    """The channel behind a server, as ~/.condarc names a mirror. `on_package` is called for each download."""

    class Handler(http.server.SimpleHTTPRequestHandler):
        def do_GET(self):
            if self.path.endswith(".tar.bz2"):
                server.on_package()
            super().do_GET()

    (tmp_path / "conda-forge").symlink_to(channel)
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=tmp_path))
    server.on_package = lambda: None
    threading.Thread(target=server.serve_forever, daemon=True).start()
    (tmp_path / "condarc").write_text(f"channel_alias: http://me:hunter2pass@127.0.0.1:{server.server_port}\n")
    monkeypatch.delenv("CONDA_CHANNELS")
    monkeypatch.setenv("CONDARC", str(tmp_path / "condarc"))
    yield server
    server.shutdown()


def test_after_a_kill_during_the_install_the_next_run_succeeds_and_the_lock_has_no_credential(mirror):
    first = subprocess.Popen([*GPUDOCTOR, "repair", "--yes"])
    mirror.on_package = first.kill
    assert (first.wait(), LOCK.exists()) == (-signal.SIGKILL, False)
    assert gpudoctor("repair", "--yes").code == 0
    assert ("hunter2" in LOCK.read_text(), "127.0.0.1" in LOCK.read_text()) == (False, False)


def test_a_download_that_was_tampered_with_is_refused(mirror, channel):
    index = (channel / "noarch/repodata.json").read_bytes()
    publish(channel, "nccl", "2.30.1", {"include/nccl.h": b"// another"})
    (channel / "noarch/repodata.json").write_bytes(index)
    run = gpudoctor("repair", "--yes")
    assert (run.code, "hash" in run.err, toolchains()) == (2, True, []), run


@pytest.mark.slow
def test_no_network_is_named(mirror):
    mirror.shutdown()
    mirror.server_close()
    run = gpudoctor("repair", "--yes")
    assert (run.code, "is the network" in run.err, "hunter2" in run.err) == (2, True, False), run


def test_two_repairs_of_one_project_do_not_run_at_once():
    folder = os.open(".", os.O_RDONLY)
    fcntl.flock(folder, fcntl.LOCK_EX)
    run = gpudoctor("repair", "--yes")
    os.close(folder)
    assert (run.code, "another `gpudoctor repair`" in run.err) == (2, True)


@pytest.mark.slow
@pytest.mark.skipif(os.geteuid(), reason="needs root, to mount")
@pytest.mark.parametrize(
    ("mounting", "said"),
    [
        ("mount --bind -o ro . . && cd $PWD", "cannot write the lock"),
        ("mkdir ../data && mount -t tmpfs -o size=8k none ../data", "make room"),
    ],
)
def test_a_read_only_project_and_a_full_disk_are_named(channel, mounting, said):
    script = f"{mounting} && exec {' '.join(GPUDOCTOR)} repair --yes"
    run = subprocess.run(["unshare", "-m", "sh", "-c", script], capture_output=True, text=True)
    assert (run.returncode, said in run.stderr, LOCK.exists()) == (2, True, False), run.stderr
