"""The cache may cost time, and must never change an answer."""

import os
import shutil
import stat
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest
from elftools.elf.elffile import ELFFile

from gpudoctor.compile.build import assemble, build_with_nvcc
from gpudoctor.compile.inputs import is_trackable
from gpudoctor.model.facts import Request
from gpudoctor.model.options import Options
from gpudoctor.plan.configure import configure, for_one_gpu
from gpudoctor.probe.fingerprint import fingerprint
from gpudoctor.probe.machine import probe_machine
from gpudoctor.system import cache
from gpudoctor.system.cache import Cache
from gpudoctor.system.workspace import open_workspace
from gpudoctor.toolchain.call import CompilerCall
from support import GPUDOCTOR, as_json, environment, script, slow_but


class Project:
    """A project with one trial, whose compiler logs each build and sits behind two wrappers."""

    def __init__(self, folder):
        self.folder, self.env = folder, {"XDG_CACHE_HOME": folder / "cache"}
        for name in ("early", "late"):
            (folder / name).mkdir()
        Path("late/answer.h").write_text("#ifndef ANSWER\n#define ANSWER 0\n#endif\n")
        Path("trial.cpp").write_text("#include <answer.h>\nint main() { return ANSWER; }\n")
        Path("gpudoctor.toml").write_text("[[trial]]\nid = 'mine'\nsource = 'trial.cpp'\n")
        self.inner("")
        script(
            folder / "g++", f'case "$*" in *trial.cpp*) echo >> {folder}/builds;; esac\nexec {folder}/inner $EXTRA "$@"'
        )

    def inner(self, flags):
        script(self.folder / "inner", f'exec {shutil.which("g++")} -Iearly -Ilate {flags} "$@"')

    def check(self, *arguments, **env):
        """Whether the trial passed, and whether it was compiled."""
        Path("builds").write_text("")
        run = as_json("check", "--assume=nvcc=13.0", "--host-compiler=./g++", *arguments, env=self.env | env)
        status = next(trial["status"] for trial in run.json["facts"]["trials"] if trial["trial"] == "mine")
        return status == "passed", bool(Path("builds").read_text())


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path)
    assert project.check() == (True, True)
    return project


def test_a_second_run_builds_nothing_unless_told_to(project):
    assert project.check() == (True, False)
    assert project.check("--no-cache") == (True, True)
    assert stat.S_IMODE((project.folder / "cache/gpudoctor").stat().st_mode) == 0o700


def test_a_header_that_changed_is_seen_even_with_its_old_size_and_date(project):
    header = Path("late/answer.h")
    before = header.stat()
    header.write_text(header.read_text().replace("0", "1"))
    os.utime(header, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert project.check() == (False, True)


def test_a_new_header_that_shadows_the_old_one_is_seen(project):
    Path("early/answer.h").write_text("#define ANSWER 1\n")
    assert project.check() == (False, True)


def test_a_change_behind_an_unchanged_wrapper_is_seen(project):
    project.inner("-DANSWER=1")
    assert project.check() == (False, True)


def test_changed_flags_and_variables_are_seen(project):
    assert project.check("--flags=-DANSWER=1") == (False, True)
    assert project.check(CXXFLAGS="-DANSWER=2") == (False, True)
    assert project.check(EXTRA="-DANSWER=1") == (False, True)


def test_a_changed_rule_is_judged_anew(project):
    with open("gpudoctor.toml", "a") as config:
        config.write("[[rule]]\nid = 'no-gcc'\ntitle = 't'\nseverity = 'error'\nwhen = { gcc = '>1' }\n")
    assert as_json("check", "--assume=nvcc=13.0", "--host-compiler=./g++", env=project.env).ids("error") == ["no-gcc"]


def test_a_damaged_or_unusable_cache_costs_only_time(project):
    for entry in (project.folder / "cache/gpudoctor").iterdir():
        entry.write_bytes(entry.read_bytes()[:-1] + b"?")
    assert project.check() == (True, True)
    assert project.check() == (True, False)
    assert project.check(XDG_CACHE_HOME="/dev/null/cache") == (True, True)


@pytest.mark.parametrize("mount", slow_but(["-o size=4k", "-o ro", "-o noexec"], "-o noexec"))
def test_a_full_read_only_or_noexec_cache_and_tmpdir_cost_only_time(mount, tmp_path):
    (tmp_path / "m").mkdir()
    command = ["unshare", "-rm", "sh", "-c", f'mount -t tmpfs {mount} none m && exec "$@"', "-"]
    if not shutil.which("unshare") or subprocess.run([*command, "true"], capture_output=True).returncode:
        pytest.skip("cannot mount here")
    env = environment(XDG_CACHE_HOME=tmp_path / "m", TMPDIR=tmp_path / "m")
    twice = ["sh", "-c", '"$@" && "$@"', "-", *GPUDOCTOR, "test", "--cpu-only", "-k", "sgd"]
    result = subprocess.run([*command, *twice], env=env, capture_output=True, text=True)
    assert (result.returncode, result.stderr, result.stdout.count("Tests: 5 passed")) == (0, "", 2)


def test_another_version_of_gpudoctor_shares_nothing(tmp_path, monkeypatch):
    store = Cache(tmp_path / "c")
    store.put("key", 1, [], time.time_ns())
    assert store.get("key").value == 1
    monkeypatch.setattr(cache, "VERSION", "99")
    assert store.get("key") is None


def test_a_file_that_changed_during_the_build_is_not_trusted(tmp_path):
    store, started = Cache(tmp_path / "c"), time.time_ns() - 10**9
    Path("header.h").touch()
    store.put("key", 1, ["header.h"], started)
    assert store.get("key") is None


def test_a_folder_that_others_could_write_is_not_read(tmp_path):
    Cache(tmp_path / "c").put("key", 1, [], 0)
    (tmp_path / "c").chmod(0o777)
    assert Cache(tmp_path / "c").get("key") is None


def test_the_size_is_bounded_with_writers_side_by_side(tmp_path):
    def write_and_read(number):
        store = Cache(tmp_path / "c", size_limit=100_000)
        store.put(number % 30, number % 30, [], 0, bytes([number % 30]) * 10_000)
        entry = store.get(number % 30)
        return entry is None or entry == (number % 30, bytes([number % 30]) * 10_000)

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(write_and_read, range(300)))
    write_and_read(0)
    assert 0 < sum(path.stat().st_size for path in (tmp_path / "c").iterdir()) <= 100_000


def answer(number):
    return f"int answer() {{ return {number}; }}"


def archive(path, number, mode="rc"):
    Path("member.cpp").write_text(answer(number))
    subprocess.run(["g++", "-fPIC", "-c", "member.cpp", "-o", "objects/member.o"], check=True)
    if path:
        subprocess.run(["ar", mode, path, "objects/member.o"], check=True)


def define(path, number):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(f"#define ANSWER {number}\n")


def precompile(number):
    define("b/p.h", number)
    subprocess.run(["g++", "-O3", "-DNDEBUG", "-x", "c++-header", "b/p.h", "-o", "b/p.h.gch"], check=True)


def write(path, text):
    return lambda: Path(path).write_text(text)


FROM_HEADER = '#include "deep/answer.h"\nint main() { return ANSWER; }'
FROM_MACRO = "int main() { return ANSWER; }"
FROM_LIBRARY = "int answer();\nint main() { return answer(); }"
# The trial's text, the flags, what makes it pass, what then makes it fail, and whether the first build is cached.
EDITS = {
    "header": (FROM_HEADER, "-Ib", lambda: define("b/deep/answer.h", 0), lambda: define("b/deep/answer.h", 1), True),
    "beside-the-source": (
        *(FROM_HEADER, "-Ib", lambda: define("b/deep/answer.h", 0)),
        *(lambda: define("src/deep/answer.h", 1), True),
    ),
    "earlier-folder": (
        *(FROM_HEADER, "-Xcompiler -iquote,a -isystem ./b/", lambda: define("b/deep/answer.h", 0)),
        *(lambda: define("a/deep/answer.h", 1), True),
    ),
    "folder-that-was-not-there": (
        *(FROM_HEADER, "--include-path new/er,b", lambda: define("b/deep/answer.h", 0)),
        *(lambda: define("new/er/deep/answer.h", 1), True),
    ),
    "name-in-a-macro": (
        "#define H <deep/answer.h>\n#include H\nint main() { return ANSWER; }",
        *("-I./a -I./b", lambda: define("b/deep/answer.h", 0), lambda: define("a/deep/answer.h", 1), True),
    ),
    "precompiled-header": (FROM_MACRO, "-include b/p.h", lambda: precompile(0), lambda: precompile(1), False),
    "forced-header": (FROM_MACRO, "-Ib -include f.h", lambda: define("b/f.h", 0), lambda: define("f.h", 1), True),
    "has-include": (
        "int main() {\n#if __has_include(<deep/x.h>)\nreturn 1;\n#endif\n}",
        *("-Ia", lambda: None, lambda: define("a/deep/x.h", 1), False),
    ),
    "response-file": (FROM_MACRO, "-Xcompiler @a/r", write("a/r", "-DANSWER=0"), write("a/r", "-DANSWER=1"), True),
    "options-file": (FROM_MACRO, "-optf a/r", write("a/r", "-DANSWER=0"), write("a/r", "-DANSWER=1"), True),
    "second-source": (FROM_LIBRARY, "a/x.cpp", write("a/x.cpp", answer(0)), write("a/x.cpp", answer(1)), False),
    "object": (FROM_LIBRARY, "objects/member.o", lambda: archive("", 0), lambda: archive("", 1), True),
    "library": (FROM_LIBRARY, "-Lb -lx", lambda: archive("b/libx.a", 0), lambda: archive("b/libx.a", 1), True),
    "earlier-library": (
        FROM_LIBRARY,
        "-La,b -lx",
        lambda: archive("b/libx.a", 0),
        lambda: archive("a/libx.a", 1),
        True,
    ),
    "thin-library": (
        FROM_LIBRARY,
        "-nodlink -Lb -lx",
        lambda: archive("b/libx.a", 0, "rcT"),
        lambda: archive("", 1),
        False,
    ),
    "specs": (
        *(FROM_MACRO, "-Xcompiler -specs=s", write("s", "*cpp:\n+ -DANSWER=0\n")),
        *(write("s", "*cpp:\n+ -DANSWER=1\n"), False),
    ),
}


@pytest.fixture(scope="module")
def toolchain():
    """The real compilers, as a check finds them."""
    with open_workspace(os.environ, 120, use_cache=True) as workspace:
        return probe_machine(Options(), workspace)


def exit_code_and_cached(source, flags, facts, caplog):
    facts = replace(facts, request=Request(flags=tuple(flags.split())))
    caplog.clear()
    with caplog.at_level("INFO"), open_workspace(environment(XDG_CACHE_HOME=Path.cwd()), 120, True) as workspace:
        built = build_with_nvcc(source.absolute(), "program", configure(facts, "Release"), facts, workspace)
        assert built.result.ok, built.result.output
        return subprocess.run([built.path]).returncode, " cached " in caplog.text


@pytest.mark.parametrize("edit", EDITS)
def test_a_warm_build_is_right_after_any_edit(edit, toolchain, caplog):
    text, flags, prepare, spoil, is_cached = EDITS[edit]
    for folder in ("src/deep", "a/deep", "b", "objects", "gpudoctor"):
        Path(folder).mkdir(parents=True)
    source = Path("src/trial.cpp")
    source.write_text(text)
    prepare()
    assert exit_code_and_cached(source, flags, toolchain, caplog) == (0, False)
    assert exit_code_and_cached(source, flags, toolchain, caplog) == (0, is_cached)
    spoil()
    assert exit_code_and_cached(source, flags, toolchain, caplog) == (1, False)


def test_assembled_ptx_is_the_code_that_nvcc_makes_from_the_source(toolchain, caplog):
    def code(built):
        assert built.result.ok, built.result.output
        with built.path.open("rb") as file:
            return ELFFile(file).get_section_by_name(".text.k").data()

    def code_and_cached(factor, *flags):
        source = Path("k.cu").absolute()
        source.write_text(f'extern "C" __global__ void k(int* p) {{ p[0] = p[1] * {factor} + p[2]; }}')
        facts = replace(toolchain, request=Request(flags=flags))
        virtual, real = (for_one_gpu(configure(facts, "Release"), facts, name) for name in ("compute_86", "sm_86"))
        with caplog.at_level("INFO"), open_workspace(environment(XDG_CACHE_HOME=Path.cwd()), 120, True) as workspace:
            direct = code(build_with_nvcc(source, "cubin", real, facts, workspace))
            ptx = build_with_nvcc(source, "ptx", virtual, facts, workspace).path
            caplog.clear()
            assert code(assemble(ptx, real, facts, workspace)) == direct
        return direct, " cached " in caplog.text

    Path("gpudoctor").mkdir()
    first, again, unoptimised, other = (code_and_cached(*call) for call in ([3], [3], [3, "-Xptxas=-O0"], [5]))
    assert [run[1] for run in (first, again, unoptimised, other)] == [False, True, False, False]
    assert len({first[0], unoptimised[0], other[0]}) == 3


def test_a_header_that_only_device_code_reads_is_tracked(toolchain, caplog):
    Path("gpudoctor").mkdir()
    source = Path("k.cu")
    source.write_text('#ifdef __CUDA_ARCH__\n#include "device.h"\n#endif\nint main() {}')
    define("device.h", 0)
    assert [exit_code_and_cached(source, "", toolchain, caplog)[1] for _ in range(2)] == [False, True]
    define("device.h", 1)
    assert exit_code_and_cached(source, "", toolchain, caplog) == (0, False)


@pytest.mark.parametrize(
    "flags",
    [
        "-Xcompiler -march=native",
        "-forward-unknown-to-host-compiler -mcpu=native",
        "-Xcompiler -fplugin=p.so",
        "-Xcompiler -fprofile-use",
        "-Xcompiler --sysroot=s",
        "-Xlinker -T,script",
        "-Xcompiler -Wl\\,@list",
        "-Xcompiler @unreadable",
        "--an-option-of-tomorrow",
    ],
)
def test_what_depends_on_the_processor_or_an_untracked_file_is_never_cached(flags):
    assert is_trackable(CompilerCall.of_flags("nvcc", ["k.cu", "-O3", "-Xcompiler", "-march=haswell,-fPIC"]))
    assert not is_trackable(CompilerCall.of_flags("nvcc", ["k.cu", *flags.split()]))


@pytest.mark.parametrize("named", ['"$(dirname "$0")/flags"', "$PLACE/flags", "bin/flags"])
def test_a_file_that_a_wrapper_reads_only_while_compiling_is_seen_and_its_log_is_not(named, tmp_path):
    wrapper = script(tmp_path / "bin/cc", f'echo "$@" >> {tmp_path}/log; case $1 in -c) exec cc $(cat {named});; esac')
    seen = []
    with open_workspace({"PLACE": str(wrapper.parent)}, 10, False) as workspace:
        for changed in ("bin/flags", "log", "bin/flags"):
            with open(tmp_path / changed, "a") as file:
                file.write("-O1 ")
            seen.append(fingerprint(workspace, [], [str(wrapper)]))
    assert seen[0] == seen[1] != seen[2]
