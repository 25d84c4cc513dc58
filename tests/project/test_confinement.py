"""`check PATH` and `bisect` change none of the user's files, and ordinary projects still get their verdict."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from gpudoctor.system import landlock
from support import PROGRAMS, Run, as_json, environment, needs
from support.projects import shell
from support.trees import CMAKE, evidence, write

pytestmark = pytest.mark.skipif(not landlock.version(), reason="needs Landlock")
MAIN = {"a.cpp": "int main() {}"}
PROGRAM = "add_executable(a a.cpp)\n"


def with_landlock(version, *arguments):
    """As under an older kernel, whose rules this one applies alike."""
    code = (
        f"from gpudoctor.system import landlock; landlock.version = lambda: {version}; import gpudoctor.cli.main as m"
    )
    command = [sys.executable, "-c", f"{code}; m.main()", arguments[0], "--format=json", *map(str, arguments[1:])]
    return Run(subprocess.run(command, capture_output=True, text=True, env=environment()))


def snapshot(folder="."):
    states = ((path, path.lstat()) for path in Path(folder).rglob("*"))
    return {path: (status.st_mode, status.st_size, status.st_mtime_ns) for path, status in states}


@pytest.mark.parametrize("version", [1, 2, landlock.version()])
def test_no_way_of_changing_a_file_gets_through_and_files_still_move_in_the_copy(version, tmp_path):
    kept = write({"kept": "hours of work"}, "home").absolute() / "kept"
    attempts = [f"echo > {kept}", f"rm {kept}", f"mv {kept} .", f"ln {kept} h && echo > h", f"chmod 0 {kept}"]
    attempts += [f"touch {kept}", f"mkdir {kept}.d", f"{sys.executable} -c 'import os; os.truncate(\"{kept}\", 0)'"]
    attempts += [f"env -i chmod 0 {kept}"]
    moves = "file(WRITE ${CMAKE_BINARY_DIR}/x/y/f 1)\nfile(RENAME ${CMAKE_BINARY_DIR}/x/y ${CMAKE_BINARY_DIR}/y)\n"
    lists = f"{CMAKE}{moves}execute_process(COMMAND sh harm.sh)\n{PROGRAM}"
    project = write({"CMakeLists.txt": lists, "harm.sh": "\n".join(attempts), **MAIN})
    before = snapshot()
    run = with_landlock(version, "check", project)
    assert (run.code, run.json["facts"]["project"]["sources"], snapshot()) == (0, 1, before), run
    assert str(kept) in evidence(run, "project-partly-examined")


def test_without_landlock_no_script_runs_unless_that_is_asked_for():
    project = write({"Makefile": f"X := $(shell touch {Path.cwd()}/ran)\nall: ; g++ a.cpp", **MAIN})
    for command in (["check", project], ["bisect", "--", "make", "-C", project]):
        refused = with_landlock(0, *command)
        assert (refused.code, "--unconfined" in refused.err, Path("ran").exists()) == (2, True, False)
    assert (with_landlock(0, "check", project, "--unconfined").code, Path("ran").exists()) == (0, True)


@pytest.mark.parametrize(
    "files",
    [
        {"CMakeLists.txt": CMAKE + "file(MAKE_DIRECTORY $ENV{OUT}/made/here)\n" + PROGRAM},
        {"Makefile": "ifneq ($(shell mkdir $(OUT)/made 2>&- && echo 1),1)\n$(error cannot go on)\nendif"},
        {"setup.py": "import os\nos.mkdir(os.environ['OUT'] + '/made')\next_modules = []"},
        {"Makefile": "all: ; ./g++ -c a.cpp", "g++": '#!/bin/sh -e\necho >> "$OUT/made"\nexec g++ "$@"'},
    ],
    ids=["cmake", "silent", "python", "wrapper"],
)
def test_a_refused_write_that_stops_the_build_is_named_and_no_tool_is_blamed(files, tmp_path):
    project = write({**files, **MAIN})
    for name in files:
        (project / name).chmod(0o755)
    run = as_json("check", project, env={"OUT": tmp_path})
    assert (run.code, set(run.ids("error")) - {"project-not-configured"}) == (1, {"write-refused"}), run
    assert f"{tmp_path}/made" in evidence(run, "write-refused") and not Path("made").exists()


def test_temporary_files_work_in_the_copy():
    build = "echo 'int main() { return !tmpfile(); }' | env -i PATH=$$PATH g++ -include stdio.h -xc++ - -o"
    makefile = f"X := $(shell {build} /tmp/t.$$$$ && {build} t && ./t && echo -DOK)\nall: ; g++ $(X) a.cpp"
    run = as_json("check", write({"Makefile": makefile, "a.cpp": "#ifndef OK\n#error no\n#endif"}))
    assert run.code == 0, run
    elsewhere = write({"Makefile": makefile.replace("/tmp/t.", f"{Path.cwd()}/t."), "a.cpp": "#error no"}, "other")
    assert as_json("check", elsewhere).ids("error") == ["write-refused"]


@needs("git")
def test_git_and_a_virtual_environment_work_in_the_copy(tmp_path):
    must = "execute_process(COMMAND {} WORKING_DIRECTORY ${{CMAKE_SOURCE_DIR}} COMMAND_ERROR_IS_FATAL ANY)\n"
    steps = ["git submodule update --init", "git commit --allow-empty -m x", "git describe --always --dirty"]
    steps += [f"{sys.executable} -m venv --without-pip .venv", '.venv/bin/python -c "import mine"']
    write(MAIN, "dep")
    write({"CMakeLists.txt": CMAKE + "".join(map(must.format, steps)) + "add_executable(a dep/a.cpp)"}, "main")
    write({".gitconfig": '[user]\nname = a\nemail = a@example.invalid\n[protocol "file"]\nallow = always'}, "home")
    made = shell(
        "set -e; for r in dep main; do git -C $r init; git -C $r add .; git -C $r commit -m x; done; cd main;"
        "git submodule add ../dep; git commit -m dep; git worktree add ../tree; cd ../tree;"
        f"{sys.executable} -m venv --without-pip .venv; cd .venv/lib/*/site-packages; mkdir mine",
        HOME=tmp_path / "home",
    )
    assert made.returncode == 0, made.stderr
    before = snapshot()
    run = as_json("check", "tree", env={"HOME": tmp_path / "home"})
    assert (run.code, run.json["facts"]["project"]["gaps"]["count"], snapshot()) == (0, 0, before), run


@pytest.mark.parametrize("launcher", [pytest.param(name, marks=needs(name)) for name in ("ccache", "sccache")])
def test_a_compilers_cache_lies_in_the_scratch_folder(launcher, tmp_path):
    os.mkdir("home")
    project = write({"meson.build": "project('p', 'cpp')\nexecutable('a', 'a.cpp')", **MAIN})
    arguments = (
        "--",
        "--native-file",
        write({"ini": f"[binaries]\ncpp = ['{launcher}', 'g++']"}, "n").absolute() / "ini",
    )
    run = as_json("check", project, *arguments, env={"HOME": tmp_path / "home"})
    assert (run.code, run.json["facts"]["project"]["gaps"]["count"], os.listdir("home")) == (0, 0, []), run


def test_bisect_builds_by_absolute_paths_in_its_copy_and_names_a_write_elsewhere(tmp_path, monkeypatch):
    project = write({"Makefile": f"all: ; g++ -O2 {tmp_path}/p/a.cpp -o {tmp_path}/p/a && ./a"}, "p")
    shutil.copy(PROGRAMS / "ub_aliasing.cpp", project / "a.cpp")
    monkeypatch.chdir(project)
    before = snapshot(tmp_path)
    assert as_json("bisect", "--", "make").json["cure"] == ["-fno-strict-aliasing"]
    refused = as_json("bisect", "--", "sh", "-c", f"make && cp a {tmp_path}/installed")
    assert (refused.code, refused.json["outcome"], snapshot(tmp_path)) == (1, "write-refused", before)
    assert f"{tmp_path}/installed" in refused.json["evidence"][0]
