"""Hostile tools and surroundings: a clear message, the right exit code, no traceback, and nothing left behind."""

import contextlib
import fcntl
import os
import pty
import shutil
import signal
import struct
import subprocess
import sys
import termios
import time
from pathlib import Path

import pytest

from support import GPUDOCTOR, PROGRAMS, REPOSITORY, as_json, environment, gpudoctor, script, slow_but

QUICK = ["--assume", "gcc=12.2", "--assume", "nvcc=13.0"]


def survivors(scratch):
    """Processes that inherited a TMPDIR inside `scratch`."""
    found = []
    # Path.glob would raise on a process that ends while it looks.
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError):
            if f"TMPDIR={scratch}".encode() in Path("/proc", pid, "environ").read_bytes():
                found.append(pid)
    return found


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    folder = tmp_path / "scratch"
    folder.mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    yield folder
    for _ in range(50):
        if survivors(folder):
            time.sleep(0.1)
    assert (list(folder.iterdir()), survivors(folder)) == ([], [])


@pytest.mark.parametrize(("option", "other"), [("--nvcc", "gcc=12.4"), ("--host-compiler", "nvcc=13.0")])
@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("sleep 600", "did not finish in 2 s"),
        ("trap '' TERM INT; sleep 600 & sleep 600", "did not finish"),
        ("kill -SEGV $$", "was killed by SIGSEGV"),
        ("sleep 600 & exit 3", "exited with 3"),
        (r"printf '\377\000\033[2J\033]0;x\007junk'", "not understood"),
        ("exec yes error", "was stopped after printing"),
    ],
)
def test_a_tool_that_misbehaves(option, other, body, words, scratch, tmp_path):
    timeout = 2 if "finish" in words else 60
    run = gpudoctor("check", option, script(tmp_path / "tool", body), "--assume", other, "--timeout", timeout)
    assert run.code == 1
    assert words in run.out
    assert ("error[tool-timeout]" in run.out) == ("finish" in words)
    assert "\x1b" not in run.out and len(run.out) < 5000


def test_a_compiler_that_hangs_only_when_it_compiles(scratch, tmp_path):
    compiler = script(tmp_path / "g++", f'case "$*" in *" -o "*) sleep 600;; esac\nexec {shutil.which("g++")} "$@"')
    assert as_json("check", "--host-compiler", compiler, "--assume=nvcc=13.0", "--timeout=2").ids("error") == [
        "tool-timeout"
    ]


def test_a_tool_that_speaks_another_language_is_asked_in_english(tmp_path):
    body = f'[ "$LC_ALL" = C ] || {{ echo "Fehler: unbekannt"; exit 1; }}\nexec {shutil.which("g++")} "$@"'
    env = {"LC_ALL": "de_DE.UTF-8", "LANGUAGE": "de"}
    assert (
        gpudoctor("check", "--host-compiler", script(tmp_path / "g++", body), "--assume=nvcc=13.0", env=env).code == 0
    )


@pytest.fixture(scope="module")
def fake_driver(tmp_path_factory):
    folder = tmp_path_factory.mktemp("driver")
    subprocess.run(["g++", "-shared", "-fPIC", PROGRAMS / "fake_driver.cpp", "-o", folder / "libcuda.so.1"], check=True)
    return folder


@pytest.mark.parametrize(
    ("behaviour", "rule"),
    [
        ("crash", "driver-broken"),
        ("hang", "tool-timeout"),
        ("34", "driver-stub"),
        ("802", "fabric-manager-down"),
        ("100", "gpu-hidden"),
    ],
)
def test_a_driver_that_misbehaves_is_never_cached(behaviour, rule, fake_driver, scratch):
    env = {"LD_LIBRARY_PATH": fake_driver, "FAKE_DRIVER": behaviour, "CUDA_VISIBLE_DEVICES": ""}
    run = as_json("check", *QUICK, "--require-gpu", "--timeout", 4 if behaviour == "hang" else 60, env=env)
    assert run.code == 1
    assert rule in run.ids("error")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize(
    ("arguments", "stage"),
    [
        (["check", "--assume=nvcc=13.0"], "identify.cpp"),
        (["check", "--assume=nvcc=13.0"], "ieee.cpp"),
        (["test", "--cpu-only"], "sparse_mul.cu"),
        (["bisect", PROGRAMS / "ub_overflow.cpp"], "fsanitize"),
    ],
)
def test_a_signal_at_any_stage_ends_the_run_cleanly(number, arguments, stage, scratch, tmp_path):
    body = f'case "$*" in *{stage}*) touch {tmp_path}/reached; sleep 600;; esac\nexec {shutil.which("g++")} "$@"'
    command = [*GPUDOCTOR, *arguments, "--host-compiler", script(tmp_path / "g++", body)]
    interrupt(command, number, (tmp_path / "reached").exists)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_a_kernel_that_hangs(number, scratch):
    def kernel_is_loaded():
        with contextlib.suppress(OSError):
            return any(
                "/product" in Path(f"/proc/{pid}/maps").read_text() and "python" in os.readlink(f"/proc/{pid}/exe")
                for pid in survivors(scratch)
            )
        return False

    interrupt([*GPUDOCTOR, "test", PROGRAMS / "planted.py", "--cpu-only", "-k", "hang"], number, kernel_is_loaded)


def interrupt(command, number, ready):
    def listen():
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, preexec_fn=listen
    ) as process:
        while process.poll() is None and not ready():
            time.sleep(0.05)
        process.send_signal(number)
        _, errors = process.communicate(timeout=60)
    assert (process.returncode, errors) == (128 + number, f"gpudoctor: stopped by {number.name}\n")


@pytest.mark.parametrize(("arguments", "code"), [(["rules", "-v"], 0), (["check", *QUICK, "--build-type=release"], 1)])
def test_a_closed_pipe_keeps_the_exit_code(arguments, code):
    reading, writing = os.pipe()
    os.close(reading)
    result = subprocess.run([*GPUDOCTOR, *arguments], stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert (result.returncode, result.stderr) == (code, b"")


@pytest.mark.slow
def test_no_home_and_a_user_with_no_account():
    program = (
        "import os, pwd, sys; from gpudoctor.cli import main\n"
        "def nobody(uid): raise KeyError(uid)\n"
        "pwd.getpwuid = nobody; os.geteuid = lambda: 54321; main.main()"
    )
    env = environment(HOME=None, XDG_CACHE_HOME=None)
    result = subprocess.run(
        [sys.executable, "-c", program, "test", "--cpu-only", "-k", "sgd"], env=env, capture_output=True
    )
    assert (result.returncode, result.stderr, os.listdir()) == (0, b"", [])


@pytest.mark.slow
def test_a_user_without_roots_rights(tmp_path):
    command = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] * (os.geteuid() == 0)
    (tmp_path / "home").mkdir(mode=0o500)
    (tmp_path / "secret").mkdir(mode=0)
    env = environment(HOME=tmp_path / "home", XDG_CACHE_HOME=None, PATH=f"{tmp_path}/secret:{os.environ['PATH']}")
    result = subprocess.run([*command, *GPUDOCTOR, "test", "--cpu-only", "-k", "sgd"], env=env, capture_output=True)
    (tmp_path / "secret").chmod(0o700)
    assert (result.returncode, result.stderr, os.listdir("home")) == (0, b"", [])


def on_terminal(columns, *arguments, **env):
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, columns, 0, 0))
    env = environment(**{"TERM": "xterm", "NO_COLOR": None, "LC_ALL": "C.UTF-8", **env})
    shown = b""
    with subprocess.Popen([*GPUDOCTOR, *arguments], stdout=theirs, stderr=subprocess.DEVNULL, env=env):
        os.close(theirs)
        with contextlib.suppress(OSError):
            while data := os.read(ours, 4096):
                shown += data
    os.close(ours)
    return shown.decode()


def test_terminals_in_colour_plain_narrow_and_ascii():
    assert "\x1b[32m✓" in on_terminal(100, "check", *QUICK)
    narrow = on_terminal(40, "check", *QUICK, NO_COLOR="1", PYTHONIOENCODING="ascii")
    assert narrow.isascii() and "\x1b" not in narrow and "?" not in narrow
    assert max(map(len, narrow.splitlines())) <= 40
    assert "gcc-store-merging" in narrow


def test_modules_in_the_working_folder_shadow_nothing():
    for name in ("numpy.py", "typer.py", "ctypes.py", "json.py", "checks/__init__.py", "doctor/__init__.py"):
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text("raise SystemExit('shadowed')")
    assert "Tests: 5 passed" in gpudoctor("test", "-k", "sgd[", "--cpu-only").out
    assert as_json("check", *QUICK).json["facts"]["driver"]["state"] != "failed"


@pytest.mark.parametrize("platform", ["darwin", "win32"])
def test_other_platforms_are_told_what_is_supported(platform):
    program = f"import sys; from gpudoctor.cli.main import main; sys.platform = '{platform}'; main()"
    result = subprocess.run([sys.executable, "-c", program, "check"], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (
        2,
        f"gpudoctor: this is {platform}; only Linux and WSL are supported\n",
    )


@pytest.mark.parametrize("path", [None, ""])
def test_no_path_gives_the_same_answer(path):
    usual = as_json("check", env={"PATH": "/usr/local/bin:/usr/bin:/bin"})
    bare = as_json("check", env={"PATH": path})
    assert (bare.code, bare.plan, bare.problems) == (0, usual.plan, usual.problems)


@pytest.mark.parametrize("closing", ["<&-", ">&-", "2>&-", "<&- >&- 2>&-"])
def test_closed_streams_give_the_same_exit_code(closing):
    def run(*arguments):
        command = ["sh", "-c", f'exec "$@" {closing}', "-", *GPUDOCTOR, *arguments]
        result = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL)
        assert "Traceback" not in result.stdout + result.stderr
        return result.returncode

    assert run("test", "--cpu-only", REPOSITORY / "examples/operator") == 0
    assert run("check", *QUICK, "--build-type=release") == 1
    assert run("explain", "-") == (2 if "<" in closing else 0)


def assert_right_or_clear(result):
    assert "Traceback" not in result.stderr, result.stderr
    assert result.returncode in (0, 2), result.stdout + result.stderr
    assert result.returncode == 0 or "aise the limit" in result.stderr, result.stderr


@pytest.mark.parametrize("mebibytes", slow_but([40, 70, 120, 200, 350, 600], 40, 120))
@pytest.mark.parametrize("arguments", [["check"], ["test", "--cpu-only", "-k", "sgd"]], ids=["check", "test"])
def test_a_low_memory_limit_gives_the_right_answer_or_names_the_limit(arguments, mebibytes, scratch):
    command = ["prlimit", f"--as={mebibytes * 2**20}", *GPUDOCTOR, *arguments, "--no-cache"]
    assert_right_or_clear(subprocess.run(command, capture_output=True, text=True))


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to become a user who has no other process")
@pytest.mark.parametrize("processes", slow_but([1, 2, 4, 6, 8, 11, 14], 1, 2, 4, 6))
@pytest.mark.slow
def test_a_low_process_limit_gives_the_right_answer_or_names_the_limit(processes, scratch):
    # The limit does not bind root. This user keeps only root's access to files.
    user = ["setpriv", f"--reuid={54000 + processes}", "--inh-caps=+dac_override", "--ambient-caps=+dac_override"]
    command = ["prlimit", f"--nproc={processes}", *user, *GPUDOCTOR, "check", "--no-cache"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert_right_or_clear(result)
    assert result.returncode == 2 or processes > 4


@pytest.mark.parametrize("stage", ["compiler", "kernel"])
def test_a_killed_gpudoctor_leaves_no_process_and_no_file(stage, scratch, tmp_path):
    hang = f"touch {tmp_path}/reached; sleep 600"
    Path("k.cu").write_text(
        f'#include <gpudoctor.h>\n#include <cstdlib>\nGD_CPU_KERNEL(k) {{ while (std::system("{hang}") || true); }}'
    )
    Path("k.py").write_text(
        "from gpudoctor import *\nFunctionCompare('k', reference=lambda: 0).case([], [Dense(1)], places=['cpu'])"
    )
    command = [*GPUDOCTOR, "test", "--cpu-only", "k.py"]
    if stage == "compiler":
        command += ["--host-compiler", script(tmp_path / "g++", hang)]
    with subprocess.Popen(command) as process:
        while process.poll() is None and not Path("reached").exists():
            time.sleep(0.05)
        assert len(survivors(scratch)) > 1
        process.kill()
    for _ in range(100):
        if any(scratch.iterdir()):
            time.sleep(0.1)
