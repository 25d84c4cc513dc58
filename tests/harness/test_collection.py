"""Every declared case runs against its own reference, and no reference can end the run or touch the report."""

import os
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from gpudoctor import Dense, FunctionCompare
from support import REPOSITORY, as_json, gpudoctor

DOUBLES = """#include <gpudoctor.h>
GD_CPU_KERNEL(k) {
  for (int64_t i = 0; i < call.out(0).size; ++i) call.out(0).data<float>()[i] = 2 * call.in(0).data<float>()[i];
}"""
CASE = ".case([Dense(9)], [Dense(9)], places=['cpu'])"


@pytest.fixture(autouse=True)
def kernel(tmp_path):
    (tmp_path / "k.cu").write_text(DOUBLES)


def write(name, *lines):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text("\n".join(lines))


def operator(name, reference):
    return f"FunctionCompare({name!r}, kernel='k', source={os.path.abspath('k.cu')!r}, reference={reference})"


def results(*arguments):
    run = as_json("test", "--cpu-only", *arguments)
    assert run.code == any(case["status"] != "passed" for case in run.json["cases"]), run
    return {case["id"].removesuffix("/cpu"): case["status"] for case in run.json["cases"]}


@pytest.mark.parametrize("paths", [["."], ["a.py", "b.py", "ops.py"], ["ops.py", "b.py", "a.py", "."]])
def test_cases_that_several_files_add_to_one_operator_each_run_once(paths):
    write("ops.py", "from gpudoctor import *", f"k = {operator('k', 'lambda x: 2 * x')}", f"k{CASE}")
    for name, size in (("a", 3), ("b", 4)):
        write(f"{name}.py", "from ops import *", f"k{CASE.replace('9', str(size))}")
    write("setup.py", "raise SystemExit('must not be run')")
    assert results(*paths) == {"k[3]": "passed", "k[4]": "passed", "k[9]": "passed"}


def test_two_operators_of_one_name_both_run():
    for name, factor in (("a", 2), ("b", 3)):
        write(f"{name}.py", "from gpudoctor import *", operator("k", f"lambda x: {factor} * x") + CASE)
    assert results(".") == {"k[9]": "passed", "k[9#2]": "failed"}


@pytest.mark.parametrize(
    ("helper", "lines"),
    [
        ("reference.py", ["from reference import f"]),
        ("refs/deep.py", ["from refs.deep import f"]),
        (
            "lib/mine.py",
            ["import sys, os", "sys.path.append(os.path.dirname(__file__) + '/lib')", "from mine import f"],
        ),
        ("reference.py", ["import reference", "f = lambda x: reference.f(x)"]),
    ],
)
def test_each_file_gets_its_own_helper(helper, lines):
    for name, factor in (("a", 2), ("b", 3)):
        write(f"{name}/{helper}", f"f = lambda x: {factor} * x")
        write(f"{name}/test.py", "from gpudoctor import *", *lines, operator(name, "f") + CASE)
    assert results(".") == {"a[9]": "passed", "b[9]": "failed"}
    assert not list(Path().rglob("__pycache__"))


@pytest.mark.slow
def test_a_helper_that_is_imported_late_is_the_only_candidate_or_is_refused():
    for name in "ab":
        write(f"{name}/reference.py", "f = lambda x: 2 * x")
        write(
            f"{name}/test.py",
            "from gpudoctor import *",
            operator(name, "lambda x: __import__('reference').f(x)") + CASE,
        )
    assert results("a") == {"a[9]": "passed"}
    assert "each have a 'reference'" in as_json("test", "--cpu-only", ".").json["cases"][0]["detail"]


@pytest.mark.parametrize(
    ("line", "is_run"),
    [
        *((line, False) for line in ("from operator import add", "import os.add", "import os as add")),
        *((line, True) for line in ("from ops import add", "import os, ops.add as a", "from ops.add import (")),
    ],
)
def test_a_file_is_run_for_importing_a_test_module_and_not_its_namesake(line, is_run):
    write("ops/add.py", "from gpudoctor import *", operator("k", "lambda x: 2 * x") + CASE)
    write("train.py", "open('ran', 'w')", line, "Dense)" if line.endswith("(") else "")
    assert (gpudoctor("test", "--list", ".").code, Path("ran").exists()) == (0, is_run)


def test_cases_that_come_through_a_helper_or_lie_behind_a_link_run_and_other_files_do_not():
    write("tests/common.py", "from gpudoctor import *", f"unary = lambda f: {operator('k', 'f')}{CASE}")
    write("tests/double.py", "from common import unary", "unary(lambda x: 2 * x)")
    write("elsewhere/triple.py", "from gpudoctor import *", operator("t", "lambda x: 3 * x") + CASE)
    write("tests/query.py", "# not for gpudoctor", "sa.case(1)")
    os.symlink("../elsewhere", "tests/linked")
    os.symlink("..", "elsewhere/loop")
    assert results("tests") == {"k[9]": "passed", "t[9]": "failed"}


@pytest.mark.slow
def test_a_neighbour_beats_a_file_of_its_name_on_pythonpath_and_can_be_pickled():
    for name, factor in (("a", 2), ("b", 3), ("c", 0)):
        write(f"{name}/ref.py", f"def f(x): return {factor} * x")
    for name in "ab":
        write(f"{name}/t.py", "from gpudoctor import *", "import ref", operator(name, "ref.f") + CASE)
    run = as_json("test", "--cpu-only", "a", "b", env={"PYTHONPATH": f"a:{os.environ.get('PYTHONPATH', '')}"})
    assert [case["status"] for case in run.json["cases"]] == ["passed", "failed"]
    write("c/t.py", "from gpudoctor import *", operator("c", "lambda x: 2 * x") + CASE)
    pickling = "lambda x: pickle.loads(pickle.dumps(ref.f))(x)"
    write("a/t.py", "from gpudoctor import *", "import pickle, ref", operator("a", pickling) + CASE)
    assert results("a", "c") == {"a[9]": "passed", "c[9]": "passed"}


@pytest.mark.parametrize(
    ("deed", "words"),
    [
        ("sys.exit()", "SystemExit"),
        ("exec('raise KeyboardInterrupt')", "KeyboardInterrupt"),
        ("os._exit(0)", "exited with 0"),
        ("ctypes.string_at(0)", "killed by SIGSEGV"),
    ],
)
def test_a_reference_that_leaves_fails_its_own_case_and_the_others_run(deed, words):
    good = "lambda x: 2 * x"
    operators = [operator(name, code) + CASE for name, code in (("a", good), ("b", f"lambda x: {deed}"), ("c", good))]
    write("k.py", "import ctypes, os, sys", "from gpudoctor import *", *operators)
    run = as_json("test", "--cpu-only", "k.py", "--junit=out.xml")
    assert (run.code, [case["status"] for case in run.json["cases"]]) == (1, ["passed", "failed", "passed"])
    assert words in run.json["cases"][1]["detail"]
    assert ElementTree.parse("out.xml").find("testsuite").get("failures") == "1"


@pytest.mark.parametrize("deed", ["sys.exit()", "os._exit(0)"])
def test_a_file_that_leaves_while_it_is_loaded_is_refused(deed):
    write("k.py", "import os, sys", deed)
    run = gpudoctor("test", "--cpu-only", "k.py")
    assert (run.code, run.out) == (2, "")


@pytest.mark.parametrize("listing", [[], ["--list"]])
def test_what_users_code_prints_goes_to_standard_error(listing):
    write(
        "k.py",
        "import atexit, ctypes, os, sys",
        "from gpudoctor import *",
        "print('at load'); ctypes.CDLL(None).puts(b'from C'); atexit.register(print, 'at exit')",
        operator("k", "lambda x: (print('in it'), os.system('echo child'), os.chdir('/'), 2 * x)[-1]") + CASE,
    )
    run = as_json("test", "--cpu-only", "k.py", "--junit=out.xml", *listing)
    assert (run.code, len(run.json["cases"]), Path("out.xml").exists()) == (0, 1, not listing)
    assert all(words in run.err for words in ("at load", "from C", "at exit"))


@pytest.mark.parametrize(
    "arguments",
    [
        ["--cpu-only", "--fail-on=warning", "--policy=conservative"],
        ["--nvcc=/none"],
        ["--nvcc=/none", "--ignore=nvcc-missing"],
        ["--cpu-only", "-k", "every-pair"],
    ],
)
def test_junit_is_red_whenever_the_exit_code_is_1(arguments):
    assert gpudoctor("test", *arguments, "--junit=out.xml").code == 1
    assert ElementTree.parse("out.xml").findall("testsuite/testcase/error")


def test_declaring_a_case_takes_the_same_steps_however_many_there_are():
    axpy = FunctionCompare("axpy", source=REPOSITORY / "examples/operator/axpy.cu", reference=lambda x: x)

    def steps_for_one_more():
        steps = []
        sys.settrace(trace := lambda *_: steps.append(1) or trace)
        axpy.case([Dense(1)], [Dense(1)])
        sys.settrace(None)
        return len(steps)

    counts = [steps_for_one_more() for _ in range(300)]
    assert counts[299] == counts[5] > 0
    assert len({case.id for case in axpy.cases}) == 300


HANGS = {
    "asleep": "time.sleep(3600)",
    "looping": "any(False for _ in itertools.count())",
    "holding-the-interpreter": "ctypes.PyDLL(None).sleep(3600)",
}


@pytest.mark.parametrize(("how", "hook"), list(zip(HANGS, ["reference", "prepare", "fill"], strict=True)))
def test_code_that_hangs_fails_its_own_case_and_no_other(how, hook):
    write(
        "k.py",
        "import ctypes, itertools, time",
        "from gpudoctor import *",
        "def hook(name, x):",
        f"    if name == {hook!r} and len(x) == 3: open('hung', 'a').write('x'); {HANGS[how]}",
        "    return x",
        "k = " + operator("k", "lambda x: 2 * hook('reference', x), prepare=lambda x: hook('prepare', x)"),
        "fill = lambda random, shape: hook('fill', random.random(shape))",
        "for n in (2, 3, 4): k.case([Dense(n, fill=fill)], [Dense(n)], places=['cpu'])",
    )
    assert gpudoctor("test", "k.py", "--cpu-only", "--build-only").code == 0
    run = as_json("test", "k.py", "--cpu-only", "--timeout=2", timeout=60)
    assert (run.code, [case["status"] for case in run.json["cases"]]) == (1, ["passed", "failed", "passed"]), run
    assert "hung: it did not return in 2 s" in run.json["cases"][1]["detail"]
    assert len(Path("hung").read_text()) <= (2 if how == "holding-the-interpreter" else 1)


GREEN = '<?xml version="1.0"?>\n<testsuites><testsuite><testcase name="a"/></testsuite></testsuites>'


@pytest.mark.parametrize(
    "arguments", [["--no-such-option"], ["--seed"], ["--config=gone.toml"], ["broken.py"], ["killing.py"]]
)
def test_no_green_junit_file_outlives_a_run_that_fails_or_is_killed(arguments):
    write("out.xml", GREEN)
    write("broken.py", "import no_such_module")
    write("killing.py", "import os, time", "os.kill(os.getppid(), 9)", "time.sleep(9)")
    assert gpudoctor("test", "--junit", "out.xml", *arguments).code in (2, -9)
    assert ElementTree.parse("out.xml").findall("testsuite/testcase/error")


@pytest.mark.parametrize(
    ("text", "arguments"),
    [
        ("print()", ["test", "--no-such-option"]),
        (GREEN, ["test", "--help"]),
        (GREEN, ["fleet", "test", "-w=a", "--seed=x"]),
    ],
)
def test_a_file_is_left_alone_if_it_is_not_this_runs_junit_file(text, arguments):
    write("named", text)
    gpudoctor(*arguments, "--junit=named")
    assert Path("named").read_text() == text
