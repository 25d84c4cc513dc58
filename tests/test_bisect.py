import shutil
from pathlib import Path

import pytest

from support import PROGRAMS, as_json, gpudoctor, needs_gcc_12_2

FAST = ["--flags", "-Xcompiler -ffast-math -Xcompiler -funroll-loops"]
UB, SEMANTICS = "undefined-behaviour", "flag-semantics"


@pytest.mark.parametrize(
    ("program", "options", "cure", "verdict"),
    [
        ("ub_overflow", [], ["-fwrapv"], UB),
        ("ub_aliasing", [], ["-fno-strict-aliasing"], UB),
        ("ub_hang", [], ["-fwrapv"], UB),
        ("ub_null_check", [], ["-fno-delete-null-pointer-checks"], UB),
        ("ub_lifetime", [], ["-fno-lifetime-dse"], UB),
        ("fastmath_nan", FAST, ["-fno-finite-math-only"], SEMANTICS),
        ("fastmath_kahan", FAST, ["-fno-associative-math"], SEMANTICS),
        ("fastmath_ftz", ["--flags=-ffast-math"], ["-fno-fast-math"], SEMANTICS),
        ("assert_side_effect", [], ["-UNDEBUG"], SEMANTICS),
    ],
)
def test_cure_and_verdict(program, options, cure, verdict, tmp_path):
    run = as_json("bisect", PROGRAMS / f"{program}.cpp", *options)
    assert (run.code, run.json["side"], run.json["cure"], run.json["verdict"]) == (0, "host", cure, verdict), run
    assert run.json["builds"] <= 40
    assert list(tmp_path.iterdir()) == []


def test_a_missing_return_has_no_cure_and_the_warning_is_the_answer():
    run = as_json("bisect", PROGRAMS / "ub_missing_return.cpp")
    assert (run.code, run.json["cure"], run.json["verdict"]) == (0, [], UB), run
    assert "-Wreturn-type" in " ".join(run.json["evidence"])


@needs_gcc_12_2
def test_the_compiler_is_not_blamed_without_another_version_and_the_rule_can_be_pasted(tmp_path):
    Path("bin").mkdir()
    for name in ("g++", "as", "ld"):
        Path("bin", name).symlink_to(shutil.which(name))
    result = as_json("bisect", PROGRAMS / "miscompile_store_merge.cpp", env={"PATH": tmp_path / "bin"}).json
    assert (result["cure"], result["level"], result["verdict"]) == (["-fno-store-merging"], "-O2", "unknown")
    assert "no other version of gcc is installed" in result["evidence"][-1]
    Path("gpudoctor.toml").write_text(result["rule"])
    assert "project-release-failure" in as_json("check", "--assume", "gcc=12.2.0").plan["forced_by"]


@pytest.mark.parametrize(
    ("source", "outcome"),
    [
        ("int main() { return 0; }", "release-passes"),
        ("int main() { return 1; }", "debug-fails"),
        ('#include <cstdio>\nint main() { return std::remove("mark") == 0 || !std::fopen("mark", "w"); }', "flaky"),
    ],
)
def test_what_is_not_release_only_is_said_to_be_so(source, outcome):
    Path("program.cpp").write_text(source)
    run = as_json("bisect", "program.cpp")
    assert (run.code, run.json["outcome"], run.json["verdict"]) == (1, outcome, "unknown")


def test_needed_flags_stay_and_a_guilty_macro_is_named():
    Path("inc").mkdir()
    Path("inc/answer.h").write_text("#ifdef FAST_PATH\nconst int answer = 1;\n#else\nconst int answer = 0;\n#endif\n")
    Path("program.cpp").write_text("#include <answer.h>\nint main() { return answer; }")
    result = as_json("bisect", "program.cpp", "--flags", "-Iinc -DOTHER -DFAST_PATH").json
    assert (result["remove"], result["verdict"]) == (["-DFAST_PATH"], SEMANTICS)


def test_a_command_is_bisected_in_a_copy_of_its_tree(tmp_path):
    shutil.copy(PROGRAMS / "ub_aliasing.cpp", "app.cpp")
    Path("Makefile").write_text("CXXFLAGS = -O2\ncheck: app\n\t./app\n")
    Path("app").write_text("stale")
    before = {path: path.stat().st_mtime_ns for path in tmp_path.iterdir()}
    result = as_json("bisect", "--", "make", "check").json
    assert (result["cure"], result["verdict"]) == (["-fno-strict-aliasing"], UB)
    assert result["builds"] <= 40
    assert {path: path.stat().st_mtime_ns for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_a_command_that_ignores_the_flags_is_noticed(level):
    shutil.copy(PROGRAMS / "ub_aliasing.cpp", "app.cpp")
    run = as_json("bisect", "--", "sh", "-c", f"g++ {level} app.cpp && ./a.out")
    assert (run.code, run.json["outcome"]) == (1, "flags-ignored")


def test_bad_input_is_a_usage_error():
    Path("broken.cpp").write_text("int main( {")
    assert "does not build in Debug" in gpudoctor("bisect", "broken.cpp").err
    assert [gpudoctor("bisect", *words).code for words in (["gone.cpp"], [], ["--"], ["--", "no-such-tool"])] == [2] * 4


def test_a_command_that_cannot_start_shows_its_own_error():
    result = as_json("bisect", "--", "sh", "-c", "cmak -B build").json
    assert (result["outcome"], "cmak: " in result["evidence"][1]) == ("debug-fails", True)
